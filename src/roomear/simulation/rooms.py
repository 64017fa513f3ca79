"""Random impulse responses at 16 kHz: statistical, image-source, and perturbed measured ones."""

from collections.abc import Sequence

import numpy as np
import soxr
from numpy.random import Generator
from scipy import signal

from roomear.acoustics.parameters import find_onset
from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dsp.levels import db_to_amplitude
from roomear.simulation.rir_filters import (
    BAND_OCTAVES,
    MAX_RIR_LENGTH,
    apply_absorption,
    apply_minimum_phase_filter,
    compute_decay_envelope,
    compute_delays_s,
    normalize_energy,
    pad_rir,
    round_up_length,
    split_octaves,
    split_rir,
)
from roomear.simulation.sampling import (
    choose_item,
    compute_bin_octaves,
    sample_coloration,
    sample_log_uniform,
)

SOUND_SPEED_M_S = 343.0
ONSET_INDEX = 32  # samples ahead of the direct sound
MEASURED_PROBABILITY = 0.6


def _compute_decay_delays_s(t60_s: float) -> FloatArray:
    """Return the time axis of a synthetic response that is long enough for `t60_s`."""
    return compute_delays_s(round_up_length(1.1 * t60_s * SAMPLE_RATE + 800), ONSET_INDEX)


def sample_statistical_rir(rng: Generator) -> FloatArray:
    """Return direct sound plus reflections of rising density that decay with one or two slopes."""
    mid_t60_s = np.clip(np.exp(rng.normal(-0.8, 0.75)), 0.06, 5)
    trend = rng.normal(-0.03, 0.08) * BAND_OCTAVES
    trend -= rng.uniform(0, 0.05) * BAND_OCTAVES.clip(0) ** 2
    t60_s = mid_t60_s * np.exp(trend + rng.normal(0, 0.1, (7, 1)))
    slope_ratio = rng.uniform(1.4, 4) if rng.random() < 0.35 else 1
    delays_s = _compute_decay_delays_s(mid_t60_s * slope_ratio)
    envelope = compute_decay_envelope(delays_s, t60_s)
    if slope_ratio > 1:
        second_slope = compute_decay_envelope(delays_s, t60_s * slope_ratio)
        envelope += db_to_amplitude(rng.uniform(-38, -8)) * second_slope
    density = (((delays_s + 0.004) / sample_log_uniform(rng, 0.008, 0.25)) ** 2).clip(0.002, 1)
    taps = rng.standard_normal(len(density)) * (rng.random(len(density)) < density) / density**0.5
    gains = 10 ** ((rng.uniform(-1.5, 0.4) * BAND_OCTAVES + rng.normal(0, 1.2, (7, 1))) / 20)
    tail = (split_octaves(taps) * envelope * gains.astype(np.float32)).sum(0)
    rir = normalize_energy(tail * (delays_s > sample_log_uniform(rng, 0.001, 0.025)))
    ringing = rng.standard_normal(256) * np.exp(-np.arange(256) / rng.uniform(1.5, 20))
    direct = normalize_energy(np.r_[1, rng.uniform(0, 0.3) * ringing])
    drr_db = rng.uniform(-14, 20) + (rng.random() < 0.12) * rng.uniform(0, 25)
    rir[ONSET_INDEX : ONSET_INDEX + len(direct)] += direct * db_to_amplitude(drr_db)
    return rir


def sample_shoebox_rir(rng: Generator) -> FloatArray:
    """Return the image sources of a box with a directional source, faded into a diffuse tail."""
    width_m = sample_log_uniform(rng, 2.2, 16)
    height_m = rng.uniform(2.2, 2.8) + width_m * rng.random() / 3
    box = np.array([width_m * rng.uniform(1, 1.8), width_m, height_m])
    source = np.r_[box[:2] * rng.uniform(0.1, 0.9, 2), rng.uniform(1.0, 1.8)]
    direction = rng.normal(size=3) * (1, 1, 0.3)
    offset = direction / np.linalg.norm(direction) * sample_log_uniform(rng, 0.12, width_m)
    microphone = np.clip(source + offset, 0.03, box - 0.03)
    trend = rng.normal(0.06, 0.08) * BAND_OCTAVES + rng.normal(0, 0.12, (7, 1))
    absorption = (sample_log_uniform(rng, 0.07, 0.8) * np.exp(trend)).clip(0.02, 0.95)
    volume_m3 = box.prod()
    surface_m2 = 2 * (box * np.roll(box, 1)).sum()
    air_nepers_per_m = 0.012 * 3.0 ** (BAND_OCTAVES - 3.5)
    eyring_area_m2 = 4 * air_nepers_per_m * volume_m3 - surface_m2 * np.log1p(-absorption)
    t60_s = 0.161 * volume_m3 / eyring_area_m2 * rng.uniform(1, 1.5)
    delays_s = _compute_decay_delays_s(t60_s[2:4].max())

    order = np.arange(-6, 7)[:, None]
    x, y, z = (order * box + np.where(order % 2, box - source, source) - microphone).T ** 2
    distance_m = np.sqrt(x[:, None, None] + y[:, None] + z).ravel() + 0.02
    x, y, z = (np.abs(order) * rng.uniform(0.5, 1.5, 3)).T
    reflection_count = (x[:, None, None] + y[:, None] + z).ravel()
    lags = (distance_m - distance_m.min()) / SOUND_SPEED_M_S * SAMPLE_RATE
    indices = lags.round().astype(int) + ONSET_INDEX
    mixing_time_s = min(0.08, 3 * box.min() / SOUND_SPEED_M_S)
    is_early = indices < 2 * mixing_time_s * SAMPLE_RATE
    signs = np.where(reflection_count > 2.5, rng.choice([-1, 1], len(indices)), 1)[is_early]
    gains = np.sqrt(1 - absorption) ** reflection_count[is_early] / distance_m[is_early] * signs
    directivity_db = rng.uniform(-0.8, 1.3) * (BAND_OCTAVES[:, 0] + 2.5)
    gains[:, distance_m[is_early].argmin()] *= 10 ** (directivity_db / 20)
    taps = np.stack([np.bincount(indices[is_early], band, len(delays_s)) for band in gains])

    envelope = compute_decay_envelope(delays_s + distance_m.min() / SOUND_SPEED_M_S, t60_s)
    diffuse = (split_octaves(rng.standard_normal(len(delays_s))) * envelope).sum(0)
    diffuse *= np.sqrt(4 * np.pi * SOUND_SPEED_M_S / volume_m3 / SAMPLE_RATE)
    fade = (delays_s / mixing_time_s / 2).clip(0, 1) * (np.pi / 2)
    return np.asarray(split_octaves(taps).sum(0) * np.cos(fade) + diffuse * np.sin(fade), "f4")


def perturb_rir(rng: Generator, measured_rir: FloatArray) -> FloatArray:
    """Return `measured_rir` with a random change of room size, distance and absorption."""
    rir = measured_rir[max(0, find_onset(measured_rir) - ONSET_INDEX) :][: 2 * MAX_RIR_LENGTH]
    rir = soxr.resample(rir, SAMPLE_RATE, SAMPLE_RATE * np.exp(rng.uniform(-0.1, 0.25)), "MQ")
    rir = pad_rir(rir, len(rir) + 256)
    direct, tail = split_rir(rir, sample_log_uniform(rng, 0.002, 0.012), 0.002)
    if rng.random() < 0.5:
        inverse_t60 = rng.uniform(0, 1.4) ** 2 * np.exp(rng.normal(0, 0.25) * BAND_OCTAVES)
        tail = apply_absorption(tail, find_onset(rir), 1 / (inverse_t60 + 1e-3))
    if rng.random() < 0.5:
        tail = apply_minimum_phase_filter(tail, sample_coloration(rng, len(rir), 2.5))
    gain = db_to_amplitude(rng.uniform(-14, 8)) if rng.random() < 0.7 else 1
    return np.asarray(direct + gain * tail, np.float32)


def apply_microphone(rng: Generator, rir: FloatArray) -> FloatArray:
    """Apply a microphone's coloration and high-pass, and sometimes reflections within 2 ms."""
    if rng.random() < 0.25:
        taps = np.zeros(32, np.float32)
        taps[rng.integers(2, 32, 3)] = rng.normal(0, 0.25, 3)
        taps[0] = 1
        rir = signal.convolve(rir, taps, method="direct")[: len(rir)]
    corner_hz = sample_log_uniform(rng, 70, 350) if rng.random() < 0.25 else 35
    bin_hz = 125 * 2 ** compute_bin_octaves(len(rir))
    attenuation = np.sqrt(1 + (corner_hz / bin_hz) ** 4).clip(max=100)
    return apply_minimum_phase_filter(rir, sample_coloration(rng, len(rir), 3) / attenuation)


def sample_room(rng: Generator, measured_rirs: Sequence[FloatArray] = ()) -> FloatArray:
    """Return a room's response without a microphone: a perturbed measured one, or a synthetic."""
    if measured_rirs and rng.random() < MEASURED_PROBABILITY:
        return perturb_rir(rng, choose_item(rng, measured_rirs))
    return choose_item(rng, [sample_statistical_rir, sample_shoebox_rir])(rng)


def sample_rir(rng: Generator) -> FloatArray:
    """Return a synthetic impulse response of unit energy, with a microphone's response."""
    return normalize_energy(apply_microphone(rng, sample_room(rng)))
