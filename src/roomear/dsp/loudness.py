"""Integrated loudness (ITU-R BS.1770-4) from power spectra, without a time-domain filter."""

import math
from functools import lru_cache

import numpy as np

from roomear.audio import FloatArray
from roomear.dsp.spectral import compute_frame_power, frame_signal

# The standard's two biquads, (numerator, denominator), which it specifies at 48 kHz.
FILTER_SAMPLE_RATE = 48_000
SHELF_FILTER = (
    (1.53512485958697, -2.69169618940638, 1.19839281085285),
    (1.0, -1.69065929318241, 0.73248077421585),
)
HIGH_PASS_FILTER = ((1.0, -2.0, 1.0), (1.0, -1.99004745483398, 0.99007225036621))
HANN_MEAN_SQUARE = 3 / 8
OFFSET_DB = -0.691
STEP_S = 0.1
STEPS_PER_BLOCK = 4
HOPS_PER_STEP = 5
ABSOLUTE_GATE_LUFS = -70
RELATIVE_GATE_LU = -10


@lru_cache(maxsize=16)
def compute_k_weights(n_fft: int, sample_rate: float) -> FloatArray:
    """Return weights, shape (bins,), that map `compute_frame_power` to K-weighted mean square."""
    hz = np.minimum(np.fft.rfftfreq(n_fft, 1 / sample_rate), FILTER_SAMPLE_RATE / 2)
    z = np.exp(2j * np.pi * hz / FILTER_SAMPLE_RATE)
    response = np.prod(
        [np.polyval(b, z) / np.polyval(a, z) for b, a in (SHELF_FILTER, HIGH_PASS_FILTER)], axis=0
    )
    return np.asarray(2 / HANN_MEAN_SQUARE * np.abs(response) ** 2, np.float32)


def compute_integrated_loudness(step_power: np.ndarray) -> float | None:
    """Return the gated loudness in LUFS, or None if every block is below the absolute gate.

    Args:
        step_power: The K-weighted mean square of each STEP_S of one channel, shape (steps,).
    """
    if len(step_power) < STEPS_PER_BLOCK:
        return None
    blocks = np.convolve(step_power, np.full(STEPS_PER_BLOCK, 1 / STEPS_PER_BLOCK), "valid")
    blocks = blocks[blocks > 10 ** ((ABSOLUTE_GATE_LUFS - OFFSET_DB) / 10)]
    if not len(blocks):
        return None
    blocks = blocks[blocks > blocks.sum() / len(blocks) * 10 ** (RELATIVE_GATE_LU / 10)]
    return OFFSET_DB + 10 * math.log10(blocks.sum() / len(blocks))


def compute_loudness(samples: FloatArray, sample_rate: float) -> float | None:
    """Return the integrated loudness in LUFS of `samples`, shape (samples,), or None if silent."""
    hop_length = round(STEP_S * sample_rate / HOPS_PER_STEP)
    frames = frame_signal(np.pad(samples - samples.mean(), hop_length), 2 * hop_length, hop_length)
    power = compute_frame_power(frames) @ compute_k_weights(2 * hop_length, sample_rate)
    step_count = len(power) // HOPS_PER_STEP
    steps = power[: step_count * HOPS_PER_STEP].reshape(step_count, HOPS_PER_STEP)
    return compute_integrated_loudness(steps.mean(axis=1))
