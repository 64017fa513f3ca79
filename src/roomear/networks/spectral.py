"""Batched short-time Fourier transforms in torch, with the framing of `dsp.spectral`."""

import torch
import torch.nn.functional as F
from torch import Tensor


def compute_stft(audio: Tensor, n_fft: int, hop_length: int | None = None) -> Tensor:
    """Return the spectra of centered Hann frames.

    Args:
        audio: Samples, shape (..., samples).
        n_fft: The frame length.
        hop_length: Samples between frames; by default, half a frame.

    Returns:
        Complex spectra, shape (..., 1 + samples // hop_length, n_fft // 2 + 1).
    """
    padded = F.pad(audio.reshape(-1, audio.shape[-1]), (n_fft // 2, n_fft // 2), "reflect")
    window = torch.hann_window(n_fft, device=audio.device) / n_fft
    spectrum: Tensor = torch.fft.rfft(padded.unfold(1, n_fft, hop_length or n_fft // 2) * window)
    return spectrum.reshape(*audio.shape[:-1], *spectrum.shape[1:])


def compute_istft(spectrum: Tensor) -> Tensor:
    """Invert `compute_stft` at a hop of a quarter frame, for (batch, frames, bins).

    Unlike `torch.istft`, it never synchronizes with the host.
    """
    frames = torch.fft.irfft(spectrum, norm="forward")
    frames = frames * (torch.hann_window(frames.shape[2], device=frames.device) / 1.5)
    quarters = F.pad(frames.reshape(*frames.shape[:2], 4, -1), (0, 0, 0, 0, 1, 1))
    hop_count = frames.shape[1] - 1
    overlapping = [quarters[:, 3 - k : 3 - k + hop_count, k] for k in range(4)]
    return torch.stack(overlapping).sum(0).flatten(1)


def compute_power(spectrum: Tensor) -> Tensor:
    """Return the squared magnitude of a complex tensor."""
    return torch.addcmul(spectrum.real.square(), spectrum.imag, spectrum.imag)
