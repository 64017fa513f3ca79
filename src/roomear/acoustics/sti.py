"""The speech transmission index (STI) of IEC 60268-16: male speech, reverberation alone."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from roomear.acoustics.parameters import (
    RIR,
    create_dither,
    design_octave_filter,
    find_onset,
    sum_blocks,
)

STI_OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000, 8000)
MODULATION_HZ = (0.63, 0.8, 1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8, 10, 12.5)
OCTAVE_WEIGHTS = (0.085, 0.127, 0.230, 0.233, 0.309, 0.224, 0.173)
REDUNDANCY_WEIGHTS = (0.085, 0.078, 0.065, 0.011, 0.047, 0.095)
MAX_SNR_DB = 15
ENVELOPE_RATE_HZ = 1000
RINGING_S = 0.1  # of the 125 Hz octave's filter
MIN_SAMPLE_RATE = 2 * STI_OCTAVES_HZ[-1]


@lru_cache(8)
def _build_modulation_matrix(length: int, hop_s: float) -> NDArray[np.float64]:
    """Return the cosines, then the sines, of the modulation frequencies, shape (length, 28)."""
    phase = 2 * np.pi * np.outer(np.arange(length) * hop_s, MODULATION_HZ)
    return np.hstack([np.cos(phase), np.sin(phase)])


def compute_sti_from_energies(energies: Iterable[RIR], sample_rate: float) -> float:
    """Compute the STI from band energies, by Schroeder's modulation transfer function.

    Args:
        energies: The energy per sample in each octave of `STI_OCTAVES_HZ`, all equally long.
        sample_rate: In Hz.

    Returns:
        The index, from 0 to 1.
    """
    hop = round(sample_rate / ENVELOPE_RATE_HZ)
    envelopes = np.stack([sum_blocks(x, hop) for x in energies])
    length = envelopes.shape[1]
    # Rounding the length up lets responses share a matrix.
    matrix = _build_modulation_matrix(1 << length.bit_length(), hop / sample_rate)[:length]
    magnitude = np.hypot(*np.split(envelopes @ matrix, 2, axis=1))
    transfer = (magnitude / (envelopes.sum(1, keepdims=True) + 1e-300)).clip(1e-9, 1 - 1e-9)
    snr_db = (10 * np.log10(transfer / (1 - transfer))).clip(-MAX_SNR_DB, MAX_SNR_DB)
    indices = np.mean(snr_db / (2 * MAX_SNR_DB) + 0.5, axis=1)
    redundancy = np.dot(REDUNDANCY_WEIGHTS, np.sqrt(indices[:-1] * indices[1:]))
    return min(1.0, float(np.dot(OCTAVE_WEIGHTS, indices) - redundancy))


def compute_sti(rir: RIR, sample_rate: float) -> float:
    """Compute the STI of a noise-free impulse response.

    Args:
        rir: The response, shape (samples,).
        sample_rate: In Hz.

    Returns:
        The index, from 0 to 1; NaN if `sample_rate` is below 16 kHz.
    """
    if sample_rate < MIN_SAMPLE_RATE:
        return float("nan")
    rir = rir[find_onset(rir) :]
    padded = create_dither(len(rir) + round(RINGING_S * sample_rate))
    padded[: len(rir)] += rir / np.abs(rir).max()
    filters = (design_octave_filter(hz, sample_rate) for hz in STI_OCTAVES_HZ)
    energies = (signal.sosfilt(sections, padded) ** 2 for sections in filters)
    return compute_sti_from_energies(energies, sample_rate)
