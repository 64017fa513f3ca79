"""Effects that measured rooms and devices have and that the room models lack.

Training responses combine them at random: low-frequency modes, discrete echoes, an obstructed
direct path, source directivity, porous absorption, and the resonances of small devices.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft

from roomear.acoustics.parameters import compute_full_band_c50_db, find_onset
from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dsp.levels import db_to_amplitude
from roomear.simulation import rooms
from roomear.simulation.rir_filters import (
    BAND_OCTAVES,
    MAX_RIR_LENGTH,
    NEPERS_PER_T60,
    apply_absorption,
    apply_minimum_phase_filter,
    normalize_energy,
    pad_rir,
    split_rir,
)
from roomear.simulation.sampling import (
    choose_item,
    compute_bin_octaves,
    sample_coloration,
    sample_log_uniform,
)

ANECHOIC_PROBABILITY = 0.005
UNMODIFIED_PROBABILITY = 0.07
CLEAR_ROOM_C50_DB = 20
MODE_PROBABILITY = 0.15
CLEAR_ROOM_MODE_PROBABILITY = 0.35  # only in clear rooms can modes dominate the late energy


def add_room_modes(rng: Generator, rir: FloatArray) -> FloatArray:
    """Add damped resonances below a Schroeder frequency of 110 to 400 Hz."""
    t60_s = sample_log_uniform(rng, 0.2, 1.3)
    rir = pad_rir(rir, t60_s * SAMPLE_RATE)
    max_hz = sample_log_uniform(rng, 110, 400)
    mode_count = int(sample_log_uniform(rng, 3, 60))
    mode_hz = 40 + (max_hz - 40) * np.sqrt(rng.random(mode_count))
    decay_rates = NEPERS_PER_T60 / (t60_s * np.exp(rng.normal(0, 0.25, mode_count)))
    decay_rates *= (mode_hz / 100) ** rng.uniform(0, 0.7)
    bin_hz = fft.rfftfreq(len(rir), 1 / SAMPLE_RATE)
    laplace = 2j * np.pi * bin_hz[bin_hz < 4 * max_hz, None]
    poles = (laplace + decay_rates) ** 2 + (2 * np.pi * mode_hz) ** 2
    response = (rng.normal(size=mode_count) * laplace / poles).sum(1)
    response *= np.exp(-laplace[:, 0] * (find_onset(rir) / SAMPLE_RATE + rng.uniform(0.003, 0.012)))
    response *= np.cos(np.linspace(0, np.pi / 2, len(response))) ** 2
    spectrum = fft.rfft(rir)
    band = np.flatnonzero((bin_hz > 50) & (bin_hz < max_hz))
    gain = np.linalg.norm(spectrum[band]) / np.linalg.norm(response[band])
    spectrum[: len(response)] += gain * db_to_amplitude(rng.uniform(-14, 8)) * response
    return np.asarray(fft.irfft(spectrum, len(rir)))


def add_echoes(rng: Generator, rir: FloatArray) -> FloatArray:
    """Add copies of the first 2 to 15 ms: a flutter echo, one or two near 50 ms, or several."""
    rir = pad_rir(rir, 8192)
    direct, _ = split_rir(rir, sample_log_uniform(rng, 0.002, 0.015), 0.002)
    kind = rng.random()
    if kind < 0.17:
        order = np.arange(1, 40)
        delays_s = order * rng.uniform(0.008, 0.045)
        levels_db = rng.uniform(-28, -8) - order * rng.uniform(1.5, 6)
    elif kind < 0.62:
        delays_s = rng.triangular(0.025, 0.05, 0.1, rng.integers(1, 3))
        levels_db = rng.uniform(-28, -4, len(delays_s))
    else:
        delays_s = np.exp(rng.uniform(np.log(0.004), np.log(0.11), rng.integers(1, 9)))
        levels_db = rng.uniform(-16, 0, len(delays_s)) - rng.uniform(100, 400) * delays_s
    indices = (delays_s * SAMPLE_RATE).astype(int)
    taps = np.bincount(indices, 10 ** (levels_db / 20), len(rir))[: len(rir) - 256]
    echoes = fft.irfft(fft.rfft(direct) * fft.rfft(taps, len(rir)), len(rir))
    return rir + apply_minimum_phase_filter(echoes, sample_coloration(rng, len(rir), 4))


def apply_directivity(rng: Generator, rir: FloatArray) -> FloatArray:
    """Low-pass the reflections (a source facing the microphone) or an obstructed direct path."""
    direct, reflections = split_rir(pad_rir(rir), 0.002, 0.002)
    octaves = (compute_bin_octaves(len(direct)) - rng.uniform(0, 3)).clip(0)
    if rng.random() < 0.6:
        gain = 10 ** (-rng.uniform(0, 3) * octaves / 20)
        return direct + apply_minimum_phase_filter(reflections, gain)
    gain = 10 ** (-(rng.uniform(0, 14) + rng.uniform(0, 5) * octaves) / 20)
    return apply_minimum_phase_filter(direct, gain) + reflections


def add_porous_absorption(rng: Generator, rir: FloatArray) -> FloatArray:
    """Shorten the decay above a corner frequency, as in a treated booth."""
    absorbed = 1 / (1 + np.exp(-rng.uniform(1, 3) * (BAND_OCTAVES - rng.uniform(-2, 1.5))))
    inverse_t60 = sample_log_uniform(rng, 0.5, 9) * absorbed
    return apply_absorption(pad_rir(rir), find_onset(rir), 1 / inverse_t60)


def swap_tail(rng: Generator, rir: FloatArray, other: FloatArray) -> FloatArray:
    """Continue `rir` with the tail of `other`, matched in level at a split of 8 to 60 ms."""
    other = np.pad(other[find_onset(other) :], (find_onset(rir), 0))
    rir = pad_rir(rir, len(other))
    other = pad_rir(other, len(rir))
    split_s = sample_log_uniform(rng, 0.008, 0.06)
    head, own_tail = split_rir(rir, split_s, 0.005)
    _, new_tail = split_rir(other, split_s, 0.005)
    end = find_onset(rir) + int((split_s + 0.025) * SAMPLE_RATE)
    gain = float(np.linalg.norm(own_tail[:end]) / (np.linalg.norm(new_tail[:end]) + 1e-9))
    return head + min(gain, float(10 * np.abs(rir).max() / np.abs(other).max())) * new_tail


def apply_device_response(rng: Generator, rir: FloatArray) -> FloatArray:
    """Apply the band limits, peaks and notches of a laptop, a phone or a small loudspeaker."""
    octaves = compute_bin_octaves(len(rir))
    level_db = -rng.uniform(0, 18) * (rng.uniform(-1, 1.7) - octaves).clip(0, 3)
    level_db -= max(0, rng.uniform(-12, 18)) * (octaves - rng.uniform(4, 5.8)).clip(0)
    for _ in range(rng.integers(1, 6)):
        distance = (octaves - rng.triangular(-0.5, 5, 6)) / sample_log_uniform(rng, 0.05, 0.7)
        level_db += rng.normal(0, 6) / (1 + distance**2)
    return apply_minimum_phase_filter(rir, 10 ** (level_db / 20))


def sample_training_rir(rng: Generator, measured_rirs: Sequence[FloatArray]) -> FloatArray:
    """Return a random impulse response of unit energy and at most MAX_RIR_LENGTH samples."""
    if rng.random() < ANECHOIC_PROBABILITY:
        return np.ones(1, np.float32)
    if measured_rirs and rng.random() < UNMODIFIED_PROBABILITY:
        return normalize_energy(choose_item(rng, measured_rirs)[:MAX_RIR_LENGTH])
    rir = rooms.sample_room(rng, measured_rirs)
    if rng.random() < 0.15:
        rir = swap_tail(rng, rir, rooms.sample_room(rng, measured_rirs))
    effects = (add_porous_absorption, 0.17), (add_echoes, 0.22), (apply_directivity, 0.24)
    for effect, probability in effects:
        if rng.random() < probability:
            rir = effect(rng, rir).astype(np.float32)
    is_clear = compute_full_band_c50_db(rir) > CLEAR_ROOM_C50_DB
    if rng.random() < (CLEAR_ROOM_MODE_PROBABILITY if is_clear else MODE_PROBABILITY):
        rir = add_room_modes(rng, rir)
    rir = rooms.apply_microphone(rng, rir)
    if (transducer := rng.random()) < 0.12:
        rir = apply_minimum_phase_filter(rir, sample_coloration(rng, len(rir), 6))
    elif transducer < 0.27:
        rir = apply_device_response(rng, rir)
    return normalize_energy(rir)
