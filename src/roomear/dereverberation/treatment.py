"""Choosing a treatment from an estimate, and applying it to one channel of one block."""

import math
from dataclasses import dataclass

import numpy as np

from roomear.audio import FloatArray
from roomear.dereverberation.mask import predict_log_gain
from roomear.dereverberation.stft import (
    HOP_MS,
    Spectrogram,
    compute_power,
    compute_stft,
    get_hop_length,
    invert_stft,
)
from roomear.dereverberation.wpe import apply_wpe
from roomear.schema import Estimate

CLEAR_C50_DB = 18.0  # from here up, audio is not changed
REVERBERANT_C50_DB = 10.0  # from here down, the strength is 1
FILTER_LENGTH_PER_T60 = 0.5  # the filter spans the first 30 dB of the decay
MIN_TAP_COUNT = 8
MAX_TAP_COUNT = 24
MIN_FRAMES_PER_TAP = 8  # with fewer, the filter overfits and cancels speech
WPE_DELAY = 1
WPE_ITERATION_COUNT = 2
WPE_BIN_COUNT = 128  # up to 4 kHz
POWER_FLOOR = 1e-6  # of the mean power
MIN_GAIN = 0.05


@dataclass(frozen=True)
class Treatment:
    """The settings for one channel of one block.

    Attributes:
        tap_count: The length of the WPE filter, in frames of 16 ms. 0 skips WPE.
        strength: From 0 to 1. It scales the reverberation that WPE subtracts and the mask in dB.
    """

    tap_count: int
    strength: float


def select_treatment(estimate: Estimate) -> Treatment | None:
    """Return the treatment for audio with `estimate`, or None if it is clear or has no speech."""
    if estimate.c50_db is None or estimate.t60_s is None or estimate.c50_db >= CLEAR_C50_DB:
        return None
    tap_count = round(FILTER_LENGTH_PER_T60 * estimate.t60_s * 1000 / HOP_MS)
    strength = (CLEAR_C50_DB - estimate.c50_db) / (CLEAR_C50_DB - REVERBERANT_C50_DB)
    return Treatment(min(max(tap_count, MIN_TAP_COUNT), MAX_TAP_COUNT), min(strength, 1.0))


def _iterate_wpe(spectrogram: Spectrogram, tap_count: int) -> Spectrogram:
    result = spectrogram
    for _ in range(WPE_ITERATION_COUNT):
        power = compute_power(result)
        power += POWER_FLOOR * power.mean()
        result = apply_wpe(spectrogram, power, tap_count=tap_count, delay=WPE_DELAY)
    return result


def apply_treatment(
    waveform: FloatArray, sample_rate: float, treatment: Treatment, mask_exponent: float
) -> FloatArray:
    """Apply WPE and then the mask.

    Args:
        waveform: One channel that is not constant, shape (samples,).
        sample_rate: Its rate in Hz.
        treatment: The filter length and the strength.
        mask_exponent: The exponent of the predicted gains at full strength.

    Returns:
        The dereverberated waveform, shape (samples,).
    """
    centered = waveform - waveform.mean()
    peak = np.abs(centered).max()
    spectrogram = compute_stft(centered / peak, get_hop_length(sample_rate))
    if tap_count := min(treatment.tap_count, len(spectrogram) // MIN_FRAMES_PER_TAP):
        low_band = spectrogram[:, :WPE_BIN_COUNT]
        low_band += treatment.strength * (_iterate_wpe(low_band, tap_count) - low_band)
    log_gain = mask_exponent * predict_log_gain(compute_power(spectrogram))
    spectrogram *= np.exp(treatment.strength * np.maximum(log_gain, math.log(MIN_GAIN)))
    return invert_stft(spectrogram, len(waveform)) * peak
