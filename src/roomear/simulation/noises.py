"""Noise generators at 16 kHz. Each returns `length` samples at an arbitrary level."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dsp.levels import db_to_amplitude, normalize_power
from roomear.simulation.sampling import (
    apply_coloration,
    choose_item,
    compute_bin_octaves,
    sample_log_uniform,
    sample_loop,
)

BABBLE_SPEAKER_COUNT = 50
WAVETABLE_LENGTH = 2048  # samples per period
MAJOR_SCALE_SEMITONES = (0, 2, 4, 5, 7, 9, 11, 12)


def generate_white_noise(rng: Generator, length: int) -> FloatArray:
    """Return Gaussian noise of unit variance."""
    return rng.standard_normal(length, np.float32)


def generate_babble(
    rng: Generator,
    length: int,
    speech: Sequence[FloatArray],
    speaker_count: int = BABBLE_SPEAKER_COUNT,
) -> FloatArray:
    """Return the sum of `speaker_count` random excerpts of `speech`."""
    total = np.zeros(length, np.float32)
    for _ in range(speaker_count):
        total += sample_loop(rng, choose_item(rng, speech), length)
    return total


def generate_shaped_noise(rng: Generator, length: int, recording: FloatArray) -> FloatArray:
    """Return Gaussian noise with the long-term spectrum of `recording`."""
    excerpt = sample_loop(rng, recording, 4 * SAMPLE_RATE)
    bin_hz, power = signal.welch(excerpt, SAMPLE_RATE, nperseg=512)
    gain = np.sqrt(np.interp(fft.rfftfreq(length, 1 / SAMPLE_RATE), bin_hz, power))
    return normalize_power(fft.irfft(fft.rfft(generate_white_noise(rng, length)) * gain, length))


def generate_colored_noise(rng: Generator, length: int, depth_db: float = 15) -> FloatArray:
    """Return Gaussian noise of unit power with a smooth random spectrum."""
    return normalize_power(apply_coloration(rng, generate_white_noise(rng, length), depth_db))


def _sample_modulation(rng: Generator, length: int, knot_rate_hz: float) -> FloatArray:
    """Interpolate standard normal knots linearly."""
    knots = rng.normal(size=int(length / SAMPLE_RATE * knot_rate_hz) + 2)
    positions = np.linspace(0, len(knots) - 1, length)
    return np.interp(positions, np.arange(len(knots)), knots).astype(np.float32)


def _sample_wavetable(rng: Generator, max_f0_hz: float) -> FloatArray:
    """Return one period with random harmonics, none of which aliases at `max_f0_hz`."""
    count = int(np.clip(min(sample_log_uniform(rng, 1, 80), 7500 / max_f0_hz), 1, None))
    amplitudes = np.arange(1, count + 1) ** -rng.uniform(0.3, 2)
    amplitudes *= np.exp(rng.normal(0, rng.uniform(0, 0.8), count))
    amplitudes[1::2] *= rng.random() < 0.75
    spectrum = np.r_[0, amplitudes * np.exp(2j * np.pi * rng.random(count))]
    return normalize_power(fft.irfft(spectrum, WAVETABLE_LENGTH))


def _synthesize_tone(wavetable: FloatArray, f0_hz: np.ndarray) -> FloatArray:
    phase = np.cumsum(f0_hz * (WAVETABLE_LENGTH / SAMPLE_RATE), dtype=np.float64)
    return np.asarray(wavetable[phase.astype(np.int64) % WAVETABLE_LENGTH])


def generate_hum(rng: Generator, length: int) -> FloatArray:
    """Return a harmonic tone, steady or drifting: mains hum, a motor or a whistle."""
    is_mains = rng.random() < 0.5
    f0_hz = choose_item(rng, [50, 60, 100, 120]) if is_mains else sample_log_uniform(rng, 30, 3000)
    drift = rng.choice([0, 0.003, 0.3], p=[0.5, 0.35, 0.15]) * _sample_modulation(rng, length, 0.7)
    return _synthesize_tone(_sample_wavetable(rng, f0_hz), f0_hz * np.exp(drift))


def generate_siren(rng: Generator, length: int) -> FloatArray:
    """Return a harmonic tone whose pitch follows a sine, square or sawtooth wave."""
    phase = 2 * np.pi * sample_log_uniform(rng, 0.15, 6) * np.arange(length) / SAMPLE_RATE
    contour = choose_item(rng, [np.sin, signal.square, signal.sawtooth])(phase)
    f0_hz = sample_log_uniform(rng, 200, 1500) * np.exp(rng.uniform(0.1, 0.6) * contour)
    return _synthesize_tone(_sample_wavetable(rng, f0_hz.max()), f0_hz)


def generate_sweeps(rng: Generator, length: int) -> FloatArray:
    """Return a repeated linear or exponential sine sweep, with or without pauses."""
    duration_s = sample_log_uniform(rng, 0.3, 20)
    period_s = duration_s * max(1, rng.uniform(0.5, 1.6))
    times_s = (np.arange(length) / SAMPLE_RATE + rng.uniform(0, duration_s / 2)) % period_s
    start_hz, end_hz = sample_log_uniform(rng, 20, 200), rng.uniform(2000, 7900)
    sweep = signal.chirp(times_s, start_hz, duration_s, end_hz, choose_item(rng, ["log", "linear"]))
    return np.asarray(sweep * (times_s < duration_s), np.float32)


def generate_fan_noise(rng: Generator, length: int) -> FloatArray:
    """Return amplitude-modulated colored noise plus a motor tone."""
    beat_hz = sample_log_uniform(rng, 0.3, 40)
    modulation: np.ndarray
    if rng.random() < 0.5:
        modulation = np.sin(np.arange(length) * (2 * np.pi * beat_hz / SAMPLE_RATE))
    else:
        modulation = _sample_modulation(rng, length, sample_log_uniform(rng, 0.3, 8))
    airflow = generate_colored_noise(rng, length, 14) * np.exp(rng.uniform(0, 0.9) * modulation)
    motor = db_to_amplitude(rng.uniform(-30, 0)) * generate_hum(rng, length)
    return normalize_power(airflow) + motor


def generate_rumble(rng: Generator, length: int) -> FloatArray:
    """Return low-frequency noise, as from traffic, wind or handling."""
    octaves = (compute_bin_octaves(length) - rng.uniform(-3.5, 0.5)).clip(0)
    gain = np.exp2(-rng.uniform(1, 3) * octaves) + db_to_amplitude(rng.uniform(-80, -35))
    envelope = np.exp(rng.uniform(0, 0.7) * _sample_modulation(rng, length, 1.5))
    noise = fft.irfft(fft.rfft(generate_white_noise(rng, length)) * gain, length)
    return normalize_power(noise * envelope)


def generate_clicks(rng: Generator, length: int) -> FloatArray:
    """Return periodic or random impulses over a noise floor: ticks, keys, crackle or drums."""
    interval = SAMPLE_RATE / sample_log_uniform(rng, 0.6, 60)
    count = int(length / interval) + 1
    is_periodic = rng.random() < 0.35
    offsets = np.arange(count) * interval if is_periodic else rng.uniform(0, length, count)
    amplitudes = rng.lognormal(0, 0.2 if is_periodic else 1, count)
    pulses = np.bincount(offsets.astype(int) % length, amplitudes, length)
    decay = np.exp(-np.arange(4096) / sample_log_uniform(rng, 4, 900))
    clicks = signal.fftconvolve(pulses, generate_white_noise(rng, 4096) * decay)[:length]
    floor = db_to_amplitude(rng.uniform(-45, -8)) * generate_colored_noise(rng, length, 12)
    return normalize_power(apply_coloration(rng, clicks, 12)) + floor


def _generate_melody(rng: Generator, length: int, note_length: int, root_hz: float) -> FloatArray:
    note_count = length // note_length + 1
    times_s = np.arange(note_length, dtype=np.float32) / SAMPLE_RATE
    pitch_hz = root_hz * 2 ** (rng.choice(MAJOR_SCALE_SEMITONES, (note_count, 1)) / 12)
    vibrato = (rng.random() < 0.3) * rng.uniform(0, 0.02) * np.sin(times_s * rng.uniform(25, 45))
    attack = (times_s / sample_log_uniform(rng, 0.001, 0.1)).clip(max=1)
    decay = np.exp(-times_s * sample_log_uniform(rng, 0.1, 15))
    release = (times_s[-1] * rng.uniform(0.6, 1.1) - times_s) / sample_log_uniform(rng, 0.002, 0.1)
    gains = rng.uniform(0.4, 1, (note_count, 1)) * (rng.random((note_count, 1)) < 0.9)
    tone = _synthesize_tone(_sample_wavetable(rng, 2 * root_hz), (pitch_hz * (1 + vibrato)).ravel())
    return np.asarray((tone * (attack * decay * release.clip(0, 1) * gains).ravel())[:length])


def generate_music(rng: Generator, length: int) -> FloatArray:
    """Return one to four melodies in one scale, sometimes with drums."""
    total = np.zeros(length, np.float32)
    beat_length = SAMPLE_RATE * sample_log_uniform(rng, 0.12, 0.7)
    root_hz = sample_log_uniform(rng, 55, 330)
    for _ in range(rng.integers(1, 5)):
        note_length = int(beat_length * rng.choice([1, 1, 2, 4]))
        total += _generate_melody(rng, length, note_length, root_hz * 2.0 ** rng.integers(3))
    if rng.random() < 0.35:
        drums = db_to_amplitude(rng.uniform(-15, 0)) * generate_clicks(rng, length)
        return normalize_power(total) + drums
    return total
