"""The default architecture: convolutions over mel bands, pooled with learned weights.

For every 32 ms it predicts the fractions of the power that are early speech, late reverberation
and noise. The resulting energies and the pooled features are the evidence for the parameters.
"""

import math

import torch
from torch import Tensor, nn

from roomear.dsp.spectral import build_mel_matrix
from roomear.networks.base import (
    COMPONENT_COUNT,
    GROUP_COUNT,
    Encoding,
    Network,
    autocast_training,
)
from roomear.networks.head import (
    ENERGY_COUNT,
    OUTPUTS,
    POOLING_HEADS,
    ParameterHead,
    stack_evidence,
)

N_FFT = 512
MEL_BANDS = 128
MIRRORED_BANDS = 3
PATCH_BANDS = 4  # adjacent mel bands that the first layer reads as channels
POOLING_DIM = 32
TRUNK_CHANNELS = 192
POWER_FLOOR = 1e-8  # relative to the chunk's mean band power


def build_conv(
    in_channels: int,
    out_channels: int,
    kernel_size: tuple[int, int],
    stride: tuple[int, int] = (1, 1),
    dilation: int = 1,
    gain: float = 2**0.5,
) -> nn.Conv2d:
    """Return a convolution over (time, band) that scales the standard deviation by `gain`."""
    padding = (dilation * ((kernel_size[0] - 1) // 2), (kernel_size[1] - 1) // 2)
    layer = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, (dilation, 1))
    nn.init.normal_(layer.weight, std=gain / math.sqrt(in_channels * math.prod(kernel_size)))
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def build_input_matrix() -> Tensor:
    """Return the mel matrix, (bins, MEL_BANDS), with its top bands mirrored from those below.

    Resamplers attenuate everything above 7.4 kHz, which must not move the estimate.
    """
    matrix = torch.tensor(build_mel_matrix(N_FFT, MEL_BANDS))
    top = MEL_BANDS - MIRRORED_BANDS
    matrix[:, top:] = matrix[:, top - MIRRORED_BANDS : top].flip(1)
    return matrix


def build_grouping_matrix() -> Tensor:
    """Return the matrix, (2 * MEL_BANDS, GROUP_COUNT), that sums two frames in groups of bands."""
    return torch.eye(GROUP_COUNT).repeat_interleave(MEL_BANDS // GROUP_COUNT, 0).repeat(2, 1)


def normalize_levels(power: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log of `power`, (batch, frames, bands), relative to each band's mean.

    Returns:
        The levels, (batch, PATCH_BANDS, frames, patches), and each band's long-term profile,
        (batch, 5 * PATCH_BANDS, 1, patches), where a patch is PATCH_BANDS adjacent bands.
    """
    band_count = power.shape[2]
    # Means over frames are products with these weights, since onnxruntime's mean is slow.
    frame_weights = torch.ones_like(power[:, None, :, 0]) / power.shape[1]
    band_power = frame_weights @ power
    mean_power = band_power.mean(2, keepdim=True) + 1e-30
    level = (power + POWER_FLOOR * mean_power).log()
    mean_level = frame_weights @ level
    level = level - mean_level
    profile_rows = [
        (mean_level - mean_power.log()) / 4 + 1,
        ((band_power + POWER_FLOOR * mean_power).log() - mean_level) / 2 - 1,
        (frame_weights @ (-0.5 * level).exp()).log() - 1,
        frame_weights @ level.abs() - 2,
        0 * band_power + torch.linspace(-1, 1, band_count, device=power.device),
    ]
    profile = torch.stack(profile_rows, 3).reshape(
        -1, 1, band_count // PATCH_BANDS, 5 * PATCH_BANDS
    )
    patches = torch.unflatten(0.35 * level, 2, (band_count // PATCH_BANDS, PATCH_BANDS))
    return patches.permute(0, 3, 1, 2), profile.permute(0, 3, 1, 2)


class ResidualBlock(nn.Module):
    """Adds a dilated convolution over time to its input."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.conv = build_conv(channels, channels, (3, 1), dilation=dilation, gain=0.4)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channels, time, bands) to the same shape."""
        return torch.relu_(x + self.conv(x))


class PoolingNetwork(Network):
    """A network with per-step evidence and a `ParameterHead`. A step is four frames, or 64 ms."""

    n_fft = N_FFT
    frame_multiple = 4
    min_frames = 8
    outputs = OUTPUTS
    head: ParameterHead

    def predict_parameters(self, evidence: Tensor) -> Tensor:
        """Map summed `evidence`, (rows, n), to `outputs` in their own units."""
        return self.head.denormalize_outputs(self.head(evidence))


class RoomNetwork(PoolingNetwork):
    """The network of the `default` model."""

    arch = "roomear"
    grouping: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mel_matrix", build_input_matrix(), persistent=False)
        self.register_buffer("grouping", build_grouping_matrix(), persistent=False)
        self.stem = build_conv(PATCH_BANDS, 32, (6, 3), (2, 1), gain=2)
        self.profile = build_conv(5 * PATCH_BANDS, 32, (1, 3), gain=0.5)
        self.front = nn.Sequential(
            build_conv(32, 48, (3, 3), (1, 2)),
            nn.ReLU(inplace=True),
            ResidualBlock(48, 2),
            build_conv(48, 64, (3, 3), (1, 2)),
            nn.ReLU(inplace=True),
            ResidualBlock(64, 3),
        )
        self.merge = build_conv(64, TRUNK_CHANNELS, (2, 8), (2, 1))
        self.merge.padding = (0, 0)
        self.trunk = nn.Sequential(
            nn.ReLU(inplace=True),
            *(ResidualBlock(TRUNK_CHANNELS, dilation) for dilation in (1, 2, 4, 1)),
        )
        self.values = build_conv(TRUNK_CHANNELS, POOLING_HEADS * POOLING_DIM, (1, 1))
        step_outputs = POOLING_HEADS + 2 * (ENERGY_COUNT + 1)
        self.out_frames = build_conv(TRUNK_CHANNELS, step_outputs, (1, 1), gain=0.1)
        self.out_local = build_conv(64, 2 * COMPONENT_COUNT, (1, 1), gain=0.1)
        self.head = ParameterHead(POOLING_DIM, 256)

    def encode_features(self, features: Tensor) -> Encoding:
        """Encode mel power, shape (batch, frames, MEL_BANDS)."""
        batch_size = features.shape[0]
        patches, profile = normalize_levels(features)
        with autocast_training(features):
            local = self.front(torch.relu_(self.stem(patches) + self.profile(profile)))
            x = self.trunk(self.merge(local))
            outputs = self.values(x).relu(), self.out_frames(x), self.out_local(local)
        values, steps, detail = (output.permute(0, 2, 3, 1).float() for output in outputs)
        weights, half_steps = torch.split(steps, [POOLING_HEADS, 2 * (ENERGY_COUNT + 1)], 3)
        half_steps = half_steps.reshape(-1, ENERGY_COUNT + 1)
        speech_logits, logits = torch.split(half_steps, [1, ENERGY_COUNT], 1)
        detail = detail.reshape(-1, GROUP_COUNT // 2, COMPONENT_COUNT, 2).transpose(1, 2)
        logits = 3 * (logits + detail.reshape(-1, ENERGY_COUNT))
        log_fractions = logits.reshape(batch_size, -1, COMPONENT_COUNT, GROUP_COUNT).log_softmax(2)
        speech_logits = speech_logits.reshape(batch_size, -1)
        group_power = features.reshape(batch_size, -1, 2 * MEL_BANDS) @ self.grouping
        evidence = stack_evidence(
            values.reshape(batch_size, -1, POOLING_HEADS, POOLING_DIM),
            weights[:, :, 0].sigmoid(),
            log_fractions.exp() * group_power[:, :, None],
            speech_logits,
        )
        return Encoding(evidence, speech_logits, log_fractions)
