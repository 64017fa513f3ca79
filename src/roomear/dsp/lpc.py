"""Linear prediction and line spectral frequencies, for all frames at once."""

import numpy as np
from numpy.typing import NDArray

GRID_SIZE = 1024  # frequencies from 0 to pi between which roots are interpolated


def compute_lpc_filters(autocorrelation: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each row's prediction-error filter by Levinson's recursion, shape (frames, lags)."""
    a = np.zeros_like(autocorrelation)
    a[:, 0], error = 1, autocorrelation[:, 0] * (1 + 1e-5) + 1e-30
    for order in range(1, a.shape[1]):
        reflection = -(a[:, :order] * autocorrelation[:, order:0:-1]).sum(1) / error
        a[:, : order + 1] += reflection[:, None] * a[:, order::-1]
        error = error * (1 - reflection**2)
    return a


def compute_line_spectral_frequencies(a: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the frequencies in radians, shape (frames, order), for stable filters `a`.

    They are where the monotonic phase of A(w) exp(i w (order + 1) / 2) crosses a multiple of
    pi / 2.
    """
    order, w = a.shape[1] - 1, np.linspace(0, np.pi, GRID_SIZE + 1)
    spectrum = np.fft.rfft(a.astype(np.float32), 2 * GRID_SIZE, norm="forward")
    phase = np.arctan2(spectrum.imag, spectrum.real)
    steps = np.diff(phase, axis=1)
    steps -= np.float32(2 * np.pi) * np.round(steps / np.float32(2 * np.pi))
    unwrapped = np.pad(steps.cumsum(1), ((0, 0), (1, 0))) + w * (order + 1) / 2
    # With the rows concatenated, one interpolation inverts them all.
    offsets = np.arange(len(a))[:, None] * (order + 2) * np.pi
    crossings = offsets + np.arange(1, order + 1) * np.pi / 2
    return np.asarray(np.interp(crossings, (unwrapped + offsets).ravel(), np.tile(w, len(a))))
