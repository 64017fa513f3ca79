"""Mel cepstra and their deltas, for NIRA and for the recognizer."""

from functools import cache

import numpy as np

from roomear.audio import FloatArray

DELTA_RADIUS = 2  # frames on each side


@cache
def build_dct_matrix(band_count: int, coefficient_count: int) -> FloatArray:
    """Return the first columns of the orthonormal DCT-II, shape (band_count, coefficient_count)."""
    phase = np.outer(np.arange(band_count) + 0.5, np.arange(coefficient_count))
    basis = np.cos(np.pi / band_count * phase)
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)


def compute_deltas(features: FloatArray) -> FloatArray:
    """Return the slope per frame of `features`, shape (frames, n), by regression over 5 frames."""
    padded = np.pad(features, ((DELTA_RADIUS, DELTA_RADIUS), (0, 0)), "edge")
    lags, count = range(1, DELTA_RADIUS + 1), len(features)
    differences = (
        lag * (padded[DELTA_RADIUS + lag :][:count] - padded[DELTA_RADIUS - lag :][:count])
        for lag in lags
    )
    return np.asarray(sum(differences) / (2 * sum(lag * lag for lag in lags)), np.float32)


def append_deltas(cepstra: FloatArray) -> FloatArray:
    """Append the deltas and the delta-deltas: shape (frames, n) to (frames, 3 * n)."""
    deltas = compute_deltas(cepstra)
    return np.concatenate([cepstra, deltas, compute_deltas(deltas)], axis=1)
