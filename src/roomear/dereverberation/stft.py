"""An invertible STFT whose bins are about 31.25 Hz apart at every sample rate."""

import numpy as np
from numpy.typing import NDArray

from roomear.audio import FloatArray
from roomear.dsp.spectral import frame_signal, get_hann_window

type Spectrogram = NDArray[np.complex64]

HOP_MS = 16  # the Hann window is twice as long


def get_hop_length(sample_rate: float) -> int:
    """Return HOP_MS in samples. Rounding the rate to whole kHz keeps the FFT size composite."""
    return HOP_MS * round(sample_rate / 1000)


def compute_stft(waveform: FloatArray, hop_length: int) -> Spectrogram:
    """Return half-overlapping frames, shape (frames, hop_length + 1). Two cover each sample."""
    padded = np.pad(waveform, (hop_length, hop_length + -len(waveform) % hop_length))
    frames = frame_signal(padded, 2 * hop_length, hop_length) * get_hann_window(2 * hop_length)
    return np.fft.rfft(frames, norm="ortho")


def invert_stft(spectrogram: Spectrogram, sample_count: int) -> FloatArray:
    """Invert `compute_stft` by weighted overlap-add, and return `sample_count` samples."""
    hop_length = spectrogram.shape[1] - 1
    window = get_hann_window(2 * hop_length)
    frames = np.fft.irfft(spectrogram, norm="ortho")
    frames *= window / (window**2 + np.roll(window, hop_length) ** 2)
    return np.ravel(frames[:-1, hop_length:] + frames[1:, :hop_length])[:sample_count]


def compute_power(spectrogram: Spectrogram) -> FloatArray:
    """Return the squared magnitude of each value."""
    return np.square(np.abs(spectrogram))
