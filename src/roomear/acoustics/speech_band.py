"""The parameters that `estimate` estimates, from a measured response that may hold noise."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from roomear.acoustics import parameters
from roomear.acoustics.iso import (
    DECAY_FIT_LEVELS_DB,
    FULL_BAND_WIDTH_HZ,
    BandResponse,
    Result,
    correct_energy_ratio_db,
    fit_straight_decay_s,
)
from roomear.acoustics.noise_floor import subtract_noise_floor
from roomear.acoustics.parameters import DIRECT_S, EARLY_S, MIN_FREQUENCY_HZ, RIR
from roomear.audio import SAMPLE_RATE, FloatArray, resample
from roomear.schema import MID_OCTAVES_HZ, OCTAVE_COLUMNS, OCTAVES_HZ

LEAD_S = 0.002  # kept ahead of the onset
RESAMPLING_PADDING_S = 0.01
HIGH_PASS_HZ = MIN_FREQUENCY_HZ + 10
MIN_T60_RANGE_DB = 20
NOISE_HEADROOM_DB = 5
MIN_KEPT_SIGNAL_FRACTION = 1e-3


def _resample_rir(rir: RIR, sample_rate: float) -> FloatArray:
    """Return a response at 16 kHz, peak-normalized, from just before its onset to its end."""
    samples = np.trim_zeros(rir / np.abs(rir).max(), "b").astype(np.float32)
    if sample_rate != SAMPLE_RATE:
        samples = resample(np.pad(samples, round(RESAMPLING_PADDING_S * sample_rate)), sample_rate)
    return samples[max(0, parameters.find_onset(samples) - round(LEAD_S * SAMPLE_RATE)) :]


def preprocess_rir(rir: RIR, sample_rate: float) -> FloatArray:
    """Prepare a measured response for convolution with speech.

    Args:
        rir: A response that is not silent, shape (samples,).
        sample_rate: In Hz.

    Returns:
        The response at 16 kHz from 2 ms before its onset, faded out where its noise dominates.
    """
    samples = _resample_rir(rir, sample_rate)
    start = parameters.find_onset(samples) + round(DIRECT_S * SAMPLE_RATE)
    decay = subtract_noise_floor(np.square(samples[start:], dtype=float), SAMPLE_RATE)
    if (fractions := decay.signal_fractions) is None:
        return samples
    samples[start:] *= np.sqrt(fractions)
    last = np.flatnonzero(fractions > MIN_KEPT_SIGNAL_FRACTION).max(initial=0)
    return samples[: start + int(last) + 1]


@cache
def _design_high_pass() -> NDArray[np.float64]:
    """Return the speech band's filter. It rejects mains hum, and a steeper one would ring."""
    return np.asarray(signal.butter(6, HIGH_PASS_HZ, "high", fs=SAMPLE_RATE, output="sos"))


def _compute_t60_s(octaves: Mapping[int, BandResponse], sample_rate: float) -> Result:
    """Return `parameters.compute_t60_s` of the tails without their noise."""
    times_s = []
    for tail in (octaves[hz].tail for hz in MID_OCTAVES_HZ):
        headroom_db = 0 if tail.signal_fractions is None else NOISE_HEADROOM_DB
        if tail.compute_range_db() < (min_range_db := MIN_T60_RANGE_DB + headroom_db):
            return f"the reverberation at 500 Hz or 1 kHz falls by less than {min_range_db} dB"
        curve_db = parameters.compute_decay_curve(tail.energy)
        result = fit_straight_decay_s(curve_db, sample_rate, *DECAY_FIT_LEVELS_DB["t20"])
        if isinstance(result, str):
            return result
        times_s.append(result)
    return sum(times_s) / len(times_s)


def compute_speech_parameters(
    rir: RIR, sample_rate: float, octaves: Mapping[int, BandResponse]
) -> dict[str, Result]:
    """Compute C50, DRR, T60 and the octaves' C50, corrected for the noise floor.

    Args:
        rir: A response, shape (samples,).
        sample_rate: In Hz.
        octaves: The same response filtered, by center frequency; 500 Hz and 1 kHz at least.

    Returns:
        A value, or the reason for none, by column name.
    """
    samples = _resample_rir(rir, sample_rate)
    band = signal.sosfilt(_design_high_pass(), parameters.get_reverberant_tail(samples) + 1e-20)
    tail = subtract_noise_floor(band**2, SAMPLE_RATE, bandwidth_hz=FULL_BAND_WIDTH_HZ)
    c50_db, *octave_c50s_db = parameters.compute_energy_ratios_db(samples, EARLY_S).tolist()
    drr_db = float(parameters.compute_energy_ratios_db(samples, DIRECT_S)[0])
    late_s = EARLY_S - DIRECT_S
    results = {
        "c50_db": correct_energy_ratio_db(c50_db, tail, round(late_s * SAMPLE_RATE)),
        "drr_db": correct_energy_ratio_db(drr_db, tail, 0),
        "t60_s": _compute_t60_s(octaves, sample_rate),
    }
    return results | {
        column: correct_energy_ratio_db(ratio_db, octaves[hz].tail, round(late_s * sample_rate))
        for column, hz, ratio_db in zip(OCTAVE_COLUMNS, OCTAVES_HZ, octave_c50s_db, strict=True)
        if hz in octaves
    }
