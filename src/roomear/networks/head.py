"""The mapping from pooled evidence to acoustic parameters and their deviations."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from roomear.model_file import SIGMA_OUTPUTS
from roomear.networks.base import COMPONENT_COUNT, GROUP_COUNT
from roomear.schema import OCTAVE_COLUMNS


class Scaling(NamedTuple):
    """A parameter is `offset + scale * output`; for `t60_s`, its natural logarithm is."""

    offset: float
    scale: float


SCALINGS = {
    "c50_db": Scaling(15, 10),
    "t60_s": Scaling(-0.6, 1),
    "drr_db": Scaling(3, 10),
    "snr_db": Scaling(0, 10),
    **dict.fromkeys(OCTAVE_COLUMNS, Scaling(15, 10)),
    "sti": Scaling(0.75, 0.12),
}
OUTPUTS = (*SCALINGS, *SIGMA_OUTPUTS.values(), "speech_logit")
OUTPUT_SPLIT = [len(SCALINGS), len(SIGMA_OUTPUTS), 1]
T60_INDEX = OUTPUTS.index("t60_s")
SNR_INDEX = OUTPUTS.index("snr_db")
SIGMA_SCALE = 0.2  # the deviation, in normalized units, at an output of zero
SPEECH_LOGIT_SCALE = 3
POOLING_HEADS = 8
ENERGY_COUNT = COMPONENT_COUNT * GROUP_COUNT
MAX_STEPS = 256  # 16 s; more audio than the longest training clip does not narrow the intervals


def stack_evidence(
    values: Tensor, weights: Tensor, energy: Tensor, speech_logits: Tensor
) -> Tensor:
    """Return the evidence of each 64 ms step, (batch, steps, n).

    Args:
        values: Features to pool, (batch, steps, POOLING_HEADS, dim).
        weights: Their pooling weights, (batch, steps, POOLING_HEADS).
        energy: Each component's energy per 32 ms, (batch, 2 * steps, 3, GROUP_COUNT).
        speech_logits: One logit per 32 ms, (batch, 2 * steps).
    """
    batch_size = values.shape[0]
    energy = energy.reshape(batch_size, -1, 2 * ENERGY_COUNT)
    columns = [
        (values * weights[..., None]).flatten(2),
        weights,
        energy[..., :ENERGY_COUNT] + energy[..., ENERGY_COUNT:],
        speech_logits.sigmoid().reshape(batch_size, -1, 2).mean(2, keepdim=True),
        torch.ones_like(weights[..., :1]),
    ]
    return torch.cat(columns, 2)


class ParameterHead(nn.Module):
    """Two hidden layers over the pooled features, the components' energies and the duration."""

    offset: Tensor
    scale: Tensor
    sigma_scale: Tensor

    def __init__(self, pooling_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.pooling_dim = pooling_dim
        energy_start = POOLING_HEADS * (pooling_dim + 1)
        self.energy_columns = (energy_start, energy_start + ENERGY_COUNT)
        offset, scale = torch.tensor(list(SCALINGS.values())).T.contiguous()
        sigma_scale = [SIGMA_SCALE * SCALINGS[name].scale for name in SIGMA_OUTPUTS]
        self.register_buffer("offset", offset, persistent=False)
        self.register_buffer("scale", scale, persistent=False)
        self.register_buffer("sigma_scale", torch.tensor(sigma_scale), persistent=False)
        self.hidden = nn.Linear(energy_start + ENERGY_COUNT + 3, hidden_dim)
        self.residual = nn.Linear(hidden_dim, hidden_dim)
        self.out_parameters = nn.Linear(hidden_dim, len(OUTPUTS))

    def forward(self, evidence: Tensor) -> Tensor:
        """Map summed `evidence`, (rows, n), to OUTPUTS in normalized units."""
        sizes = [POOLING_HEADS * self.pooling_dim, POOLING_HEADS, ENERGY_COUNT, 1, 1]
        values, weights, energy, speech_steps, steps = torch.split(evidence, sizes, 1)
        weights, steps = weights + 1e-2, steps + 1e-2
        energy = energy / (energy.sum(1, keepdim=True) + 1e-30) + 1e-9
        speech, noise = (x.sum(1, keepdim=True) for x in torch.split(energy, 2 * GROUP_COUNT, 1))
        log_activity = ((speech_steps + 0.1) / steps).log()
        snr_bels = ((speech / noise).log() - log_activity) / math.log(10)
        inputs = [
            (values.reshape(-1, POOLING_HEADS, self.pooling_dim) / weights[..., None]).flatten(1),
            (weights * (MAX_STEPS / steps).clamp(max=1)).log() / 3,
            energy.log() / 4 + 1.5,
            snr_bels / 2,
            log_activity,
            steps.clamp(max=MAX_STEPS).log() - 4,
        ]
        hidden = self.hidden(torch.cat(inputs, 1)).relu()
        outputs = self.out_parameters(hidden + self.residual(hidden).relu())
        before, snr, after = torch.split(outputs, [SNR_INDEX, 1, len(OUTPUTS) - SNR_INDEX - 1], 1)
        return torch.cat([before, snr + snr_bels, after], 1)

    def normalize_labels(self, labels: Tensor) -> Tensor:
        """Convert `labels`, (rows, len(SCALINGS)), to the units of `forward`."""
        labels = labels.clone()
        labels[:, T60_INDEX] = labels[:, T60_INDEX].log()
        return (labels - self.offset) / self.scale

    def denormalize_outputs(self, outputs: Tensor) -> Tensor:
        """Convert the result of `forward` to each output's own unit."""
        values, log_sigmas, logit = torch.split(outputs, OUTPUT_SPLIT, 1)
        sizes = [T60_INDEX, 1, len(SCALINGS) - T60_INDEX - 1]
        before, log_t60, after = torch.split(values * self.scale + self.offset, sizes, 1)
        sigmas = self.sigma_scale * log_sigmas.exp()
        return torch.cat([before, log_t60.exp(), after, sigmas, SPEECH_LOGIT_SCALE * logit], 1)

    @torch.no_grad()
    def scale_sigmas(self, factors: Tensor) -> None:
        """Multiply the predicted deviations by `factors`, one for each of SIGMA_OUTPUTS."""
        self.out_parameters.bias[len(SCALINGS) : -1] += factors.log()
