"""The power spectrogram and mel matrix that every network reads, in training and inference."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from roomear.audio import SAMPLE_RATE, FloatArray


@cache
def get_hann_window(length: int) -> FloatArray:
    """Return the periodic Hann window, shape (length,)."""
    return np.hanning(length + 1)[:-1].astype(np.float32)


def frame_signal(samples: FloatArray, frame_length: int, hop_length: int) -> FloatArray:
    """Return a read-only view of every whole frame of `samples`, shape (frames, frame_length)."""
    stride = samples.strides[0]
    count = max(0, (len(samples) - frame_length) // hop_length + 1)
    return as_strided(
        samples, (count, frame_length), (hop_length * stride, stride), writeable=False
    )


def compute_frame_power(frames: FloatArray) -> FloatArray:
    """Return |DFT / n_fft|^2 of Hann-windowed `frames`: (frames, n_fft) to (frames, bins)."""
    # With any other `norm`, NumPy transforms float32 in double precision, at half the speed.
    power = np.abs(np.fft.rfft(frames * get_hann_window(frames.shape[1]), norm="forward"))
    return np.square(power, out=power)


def compute_power_spectrogram(samples: FloatArray, n_fft: int) -> FloatArray:
    """Return the power of half-overlapping Hann frames, after removing the mean.

    Frame k is centered on sample k * n_fft / 2; the signal is reflected at both ends.

    Args:
        samples: One channel, shape (samples,).
        n_fft: The frame length.

    Returns:
        Power, shape (1 + samples // (n_fft / 2), n_fft / 2 + 1).
    """
    hop_length = n_fft // 2
    padded = np.concatenate([samples[hop_length:0:-1], samples, samples[-2 : -hop_length - 2 : -1]])
    padded -= samples.mean()
    return compute_frame_power(frame_signal(padded, n_fft, hop_length))


@cache
def build_mel_matrix(n_fft: int, band_count: int) -> FloatArray:
    """Return power-conserving mel triangles at least one bin wide, shape (bins, band_count)."""
    hz = np.fft.rfftfreq(n_fft, 1 / SAMPLE_RATE)
    centers = 700 * np.expm1(np.linspace(0, np.log1p(SAMPLE_RATE / 2 / 700), band_count + 2))
    width = np.maximum((centers[2:] - centers[:-2]) / 2, SAMPLE_RATE / n_fft)
    triangles = np.maximum(1 - np.abs(hz[:, None] - centers[1:-1]) / width, 0)
    return np.asarray(triangles / np.maximum(triangles.sum(1, keepdims=True), 0.5), np.float32)
