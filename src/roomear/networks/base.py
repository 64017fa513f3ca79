"""The interface between a network and the trainer and exporter."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from roomear.networks.spectral import compute_power, compute_stft

COMPONENT_COUNT = 3  # early speech, late reverberation, noise
GROUP_COUNT = 16  # groups of mel bands in which the components' power fractions are predicted


class Encoding(NamedTuple):
    """What a network computes for a batch of equal-length chunks.

    Attributes:
        evidence: Statistics that add up over steps and over chunks, (batch, steps, n).
        speech_logits: One logit per 32 ms, (batch, frames // 2).
        log_fractions: Log power fractions of the components, (batch, frames // 2, 3, groups).
    """

    evidence: Tensor
    speech_logits: Tensor | None = None
    log_fractions: Tensor | None = None


class Network(nn.Module, ABC):
    """Maps audio to additive evidence, and sums of evidence to acoustic parameters.

    Attributes:
        arch: The architecture's name in the registry and in model files.
        n_fft: The frame length of the power spectrogram that it reads.
        frame_multiple: It reads a multiple of this many frames.
        min_frames: The fewest frames that it accepts.
        outputs: The columns of `predict_parameters`.
        mel_matrix: The filter bank, (bins, bands), or None if it reads linear bins.
    """

    arch: str
    n_fft: int
    frame_multiple = 1
    min_frames: int
    outputs: tuple[str, ...]
    mel_matrix: Tensor | None

    @abstractmethod
    def encode_features(self, features: Tensor) -> Encoding:
        """Encode the output of `compute_features`."""

    @abstractmethod
    def predict_parameters(self, evidence: Tensor) -> Tensor:
        """Map summed `evidence`, (rows, n), to `outputs` in their own units, (rows, outputs)."""

    def fit_normalization(self, features: Iterable[Tensor]) -> None:
        """Set any input statistics of a new network from batches of `features`."""

    def add_auxiliary_head(self) -> None:
        """Add any output that serves training alone, beyond the published recipe."""

    def compute_model_input(self, audio: Tensor) -> Tensor:
        """Return the model file's input for `audio`, (batch, samples): (batch, frames, bins)."""
        power = compute_power(compute_stft(audio - audio.mean(1, keepdim=True), self.n_fft))
        return power[:, : power.shape[1] // self.frame_multiple * self.frame_multiple]

    def compute_features(self, audio: Tensor) -> Tensor:
        """Return the band power of `audio`, (batch, samples), as (batch, frames, bands)."""
        power = self.compute_model_input(audio)
        return power if self.mel_matrix is None else power @ self.mel_matrix

    def forward(self, audio: Tensor) -> Tensor:
        """Map `audio`, (batch, samples), to `outputs`, (batch, outputs)."""
        encoding = self.encode_features(self.compute_features(audio))
        return self.predict_parameters(encoding.evidence.sum(1))


def select_compute_dtype(tensor: Tensor) -> torch.dtype:
    """Return bfloat16 if the device of `tensor` has instructions for it, else float32."""
    if tensor.is_cuda:
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if has_bfloat16 else torch.float32


def autocast_training(tensor: Tensor) -> AbstractContextManager[object]:
    """Autocast to `select_compute_dtype` while gradients are on; inference keeps float32."""
    if torch.is_grad_enabled() and select_compute_dtype(tensor) == torch.bfloat16:
        return torch.autocast(tensor.device.type, torch.bfloat16, cache_enabled=False)
    return nullcontext()
