"""The large architecture: convolutions over all FFT bins, then attention over time."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from roomear.networks.base import COMPONENT_COUNT, GROUP_COUNT, Encoding, autocast_training
from roomear.networks.default import (
    PATCH_BANDS,
    PoolingNetwork,
    build_conv,
    build_grouping_matrix,
    build_input_matrix,
    normalize_levels,
)
from roomear.networks.head import ENERGY_COUNT, POOLING_HEADS, ParameterHead, stack_evidence

BIN_COUNT = 240  # up to 7.5 kHz, above which resamplers attenuate
POOLING_DIM = 48
TRUNK_DIM = 320
ATTENTION_DIM = 64


def _build_linear(in_features: int, out_features: int, gain: float = 1.0) -> nn.Linear:
    """Return a linear layer that scales the standard deviation by `gain`."""
    layer = nn.Linear(in_features, out_features)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(in_features))
    nn.init.zeros_(layer.bias)
    return layer


class ContextBlock(nn.Module):
    """A residual convolution, plus each band's mean over the chunk as context."""

    def __init__(self, channels: int, band_kernel_size: int, dilation: int) -> None:
        super().__init__()
        kernel_size = (3, band_kernel_size)
        self.conv = build_conv(channels, channels, kernel_size, dilation=dilation, gain=0.4)
        self.context = build_conv(channels, channels, (1, 3), gain=0.2)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channels, time, bands) to the same shape."""
        return torch.relu_(self.conv(x) + x + self.context(x.mean(2, keepdim=True)))


class AttentionBlock(nn.Module):
    """A convolution over time, self-attention without positions, and a feed-forward layer."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.conv = _build_linear(3 * TRUNK_DIM, TRUNK_DIM, 0.5)
        self.qkv = _build_linear(TRUNK_DIM, 3 * TRUNK_DIM)
        self.projection = _build_linear(TRUNK_DIM, TRUNK_DIM, 0.2)
        self.expand = _build_linear(TRUNK_DIM, 2 * TRUNK_DIM)
        self.contract = _build_linear(2 * TRUNK_DIM, TRUNK_DIM, 0.3)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, steps, TRUNK_DIM) to the same shape."""
        shift = self.dilation
        normalized = F.layer_norm(x, [TRUNK_DIM])
        padded = F.pad(normalized, (0, 0, shift, shift))
        taps = torch.cat([padded[:, : -2 * shift], normalized, padded[:, 2 * shift :]], 2)
        x = x + F.gelu(self.conv(taps))
        qkv = self.qkv(F.layer_norm(x, [TRUNK_DIM])).unflatten(2, (3, -1, ATTENTION_DIM))
        attended = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        output: Tensor = x + self.contract(F.gelu(self.expand(F.layer_norm(x, [TRUNK_DIM]))))
        return output


class LargeNetwork(PoolingNetwork):
    """The network of the `large` model, which also teaches the default one."""

    arch = "large"
    input_matrix: Tensor
    grouping: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mel_matrix", None, persistent=False)
        self.register_buffer("input_matrix", build_input_matrix(), persistent=False)
        self.register_buffer("grouping", build_grouping_matrix(), persistent=False)
        self.stem = build_conv(PATCH_BANDS, 64, (6, 3), (2, 1), gain=2)
        self.profile = build_conv(5 * PATCH_BANDS, 64, (1, 3), gain=0.5)
        self.band_embedding = nn.Parameter(torch.zeros(1, 64, 1, BIN_COUNT // PATCH_BANDS))
        self.front = nn.Sequential(
            ContextBlock(64, 1, 2),
            build_conv(64, 96, (3, 3), (1, 2)),
            nn.ReLU(inplace=True),
            ContextBlock(96, 3, 1),
            ContextBlock(96, 1, 4),
            build_conv(96, 128, (3, 3), (1, 2)),
            nn.ReLU(inplace=True),
            ContextBlock(128, 3, 2),
            ContextBlock(128, 1, 6),
            build_conv(128, 128, (2, 1), (2, 1)),
            nn.ReLU(inplace=True),
        )
        self.merge = _build_linear(BIN_COUNT // 16 * 128, TRUNK_DIM)
        self.trunk = nn.Sequential(*(AttentionBlock(dilation) for dilation in (1, 2, 4, 1)))
        self.values = _build_linear(TRUNK_DIM, POOLING_HEADS * POOLING_DIM)
        self.out_weights = _build_linear(TRUNK_DIM, POOLING_HEADS, 0.1)
        self.out_speech = _build_linear(TRUNK_DIM, 2, 0.1)
        self.out_fractions = _build_linear(TRUNK_DIM, 2 * ENERGY_COUNT, 0.1)
        self.head = ParameterHead(POOLING_DIM, 384)

    def encode_features(self, features: Tensor) -> Encoding:
        """Encode a power spectrogram, shape (batch, frames, 257)."""
        batch_size = features.shape[0]
        patches, profile = normalize_levels(features[..., :BIN_COUNT])
        with autocast_training(features):
            x = self.stem(patches)
            x = torch.relu_(x + (self.profile(profile) + self.band_embedding).to(x.dtype))
            x = self.merge(self.front(x).permute(0, 2, 3, 1).flatten(2))
            x = F.layer_norm(self.trunk(x.float()), [TRUNK_DIM])
        logits = 3 * self.out_fractions(x).reshape(batch_size, -1, COMPONENT_COUNT, GROUP_COUNT)
        log_fractions, speech_logits = logits.log_softmax(2), self.out_speech(x).flatten(1)
        frame_pairs = (features @ self.input_matrix).reshape(batch_size, -1, len(self.grouping))
        evidence = stack_evidence(
            self.values(x).relu().unflatten(2, (POOLING_HEADS, POOLING_DIM)),
            self.out_weights(x).sigmoid(),
            log_fractions.exp() * (frame_pairs @ self.grouping)[:, :, None],
            speech_logits,
        )
        return Encoding(evidence, speech_logits, log_fractions)
