"""Single-channel weighted prediction error (WPE) dereverberation.

Nakatani et al., "Speech dereverberation based on variance-normalized delayed linear prediction",
IEEE Transactions on Audio, Speech, and Language Processing 18(7), 2010.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from roomear.audio import FloatArray
from roomear.dereverberation.stft import Spectrogram

BINS_PER_BATCH = 4  # keeps the stacked frames in the CPU cache


def apply_wpe(
    spectrogram: Spectrogram,
    speech_power: FloatArray,
    *,
    tap_count: int,
    delay: int,
    regularization: float = 1e-4,
) -> Spectrogram:
    """Subtract from each frame what earlier frames predict: one iteration of WPE.

    Args:
        spectrogram: Complex STFT, shape (frames, bins).
        speech_power: Positive estimate of the early speech's power, shape (frames, bins).
            Its inverse weights the prediction error.
        tap_count: Length of the prediction filter, in frames.
        delay: Frames between a frame and the latest one that predicts it.
        regularization: Diagonal loading, relative to the mean diagonal of the covariance.

    Returns:
        The prediction error, shape (frames, bins).
    """
    width = tap_count + delay
    history = sliding_window_view(np.pad(spectrogram.T, ((0, 0), (width - 1, 0))), width, axis=1)
    deviation = np.sqrt(np.ascontiguousarray(speech_power.T))[..., None]
    weights = (1 / deviation).astype(spectrogram.dtype)
    result = np.empty_like(spectrogram.T, order="C")
    for start in range(0, len(result), BINS_PER_BATCH):
        bins = slice(start, start + BINS_PER_BATCH)
        # Each row holds one frame in its last column, after the `width - 1` frames before it.
        weighted = np.multiply(history[bins], weights[bins], order="C")
        covariance = _compute_gram_matrix(weighted)
        past, cross = covariance[:, :tap_count, :tap_count], covariance[:, :tap_count, -1:]
        diagonal = np.einsum("bii->bi", past)
        diagonal += regularization * diagonal.mean(1, keepdims=True) + 1e-20
        prediction = weighted[..., :tap_count] @ np.linalg.solve(past, cross)
        result[bins] = spectrogram.T[bins] - (prediction * deviation[bins])[..., 0]
    return result.T


def _compute_gram_matrix(matrices: Spectrogram) -> Spectrogram:
    """Return AᴴA for each matrix A. BLAS's real symmetric product needs half the operations."""
    parts = matrices.view(matrices.real.dtype)
    gram = (parts.mT @ parts).view(matrices.dtype)
    return np.asarray(gram[:, ::2] - 1j * gram[:, 1::2])
