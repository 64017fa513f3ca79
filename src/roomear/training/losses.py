"""The training losses of each architecture."""

import math
from functools import cache, cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from roomear.dsp.levels import ACTIVE_POWER_RATIO
from roomear.model_file import SIGMA_OUTPUTS
from roomear.networks import head
from roomear.networks.base import COMPONENT_COUNT, GROUP_COUNT
from roomear.networks.default import N_FFT, PoolingNetwork, build_input_matrix
from roomear.networks.gamper import C50_SCALE_DB, GamperNetwork
from roomear.networks.spectral import compute_power, compute_stft
from roomear.simulation.scene_generator import SceneBatch

PARAMETER_WEIGHTS = dict.fromkeys(head.SCALINGS, 0.25) | {
    "c50_db": 6.0,
    "t60_s": 1.8,
    "drr_db": 1.3,
    "snr_db": 1.2,
    "sti": 0.5,
}
SIGMA_WEIGHTS = dict.fromkeys(SIGMA_OUTPUTS, 0.03) | {"c50_db": 0.25}
HUBER_BETA = 0.3
REFERENCE_SIGMA_DB = 2.0
MIN_LOG_FRACTION = -4.5  # bels
GAMPER_GAIN_RANGE_DB = 6


class Loss(NamedTuple):
    """The scalar to minimize, each clip's C50 in dB, and any outputs of a `ParameterHead`."""

    value: Tensor
    c50_db: Tensor
    head_outputs: Tensor | None = None


class DistillationTarget(NamedTuple):
    """A teacher's `Loss.head_outputs` for a batch, and their weight in a student's loss."""

    head_outputs: Tensor
    weight: Tensor


class _Constants(NamedTuple):
    grouping: Tensor  # (bins, groups)
    parameter_weights: Tensor
    sigma_weights: Tensor
    sigma_columns: Tensor  # the parameter that each deviation belongs to


@cache
def _get_constants(device: torch.device) -> _Constants:
    grouping = build_input_matrix().reshape(N_FFT // 2 + 1, GROUP_COUNT, -1).sum(2)
    return _Constants(
        grouping.to(device),
        torch.tensor(list(PARAMETER_WEIGHTS.values()), device=device),
        torch.tensor(list(SIGMA_WEIGHTS.values()), device=device),
        torch.tensor([head.OUTPUTS.index(name) for name in SIGMA_WEIGHTS], device=device),
    )


class Targets:
    """A batch with the frame targets derived from it, each computed once for all networks."""

    def __init__(self, batch: SceneBatch) -> None:
        self.audio = batch.audio
        self.labels = batch.labels
        self.distillation: DistillationTarget | None = None
        self._components = batch.components

    @cached_property
    def group_power(self) -> Tensor:
        """Each component's power per 32 ms and band group, (batch, frames // 2, 3, groups)."""
        power = compute_power(compute_stft(self._components, N_FFT)[:, :, :-1])
        self._components = self._components[:0].clone()  # the replay buffer keeps this object
        power = power @ _get_constants(power.device).grouping
        return (power[:, :, ::2] + power[:, :, 1::2]).transpose(1, 2)


def compute_fraction_loss(log_fractions: Tensor, group_power: Tensor) -> Tensor:
    """Return the Huber loss in bels of natural-log power fractions. Tiny ones weigh less."""
    target = group_power / (group_power.sum(2, keepdim=True) + 1e-30)
    target = target.log10().clamp(min=MIN_LOG_FRACTION)
    estimate = log_fractions / math.log(10)
    estimate = torch.where(
        target <= MIN_LOG_FRACTION, estimate.clamp(min=MIN_LOG_FRACTION), estimate
    )
    loss = F.smooth_l1_loss(estimate, target, beta=HUBER_BETA, reduction="none")
    return (loss * torch.where(target < -2.5, 0.4, 1.0)).mean()


def _compute_parameter_loss(outputs: Tensor, labels: Tensor, normalized_labels: Tensor) -> Tensor:
    """Return the Huber loss of the parameters, plus the likelihood losses of errors and speech."""
    _, parameter_weights, sigma_weights, sigma_columns = _get_constants(labels.device)
    estimates, log_sigmas, logit = torch.split(outputs, head.OUTPUT_SPLIT, 1)
    is_labeled = labels.isfinite()
    # Very dry rooms and very low noise cannot be told apart, so they weigh less.
    weights = is_labeled * parameter_weights * torch.where(labels[:, :1] > 35, 0.45, 1.0)
    weights[:, head.SNR_INDEX] *= torch.where(labels[:, head.SNR_INDEX] > 40, 0.25, 1.0)
    # Most of the error in an uncertain clip cannot be learned, and only adds gradient noise.
    c50_sigma_db = (
        head.SIGMA_SCALE * head.SCALINGS["c50_db"].scale * log_sigmas[:, 0].detach().exp()
    )
    weights[:, 0] *= (REFERENCE_SIGMA_DB / c50_sigma_db).clamp(0.5, 1.5)
    targets = normalized_labels.nan_to_num()
    errors = F.smooth_l1_loss(estimates, targets, beta=HUBER_BETA, reduction="none")
    z_scores = (
        (estimates.detach() - targets)[:, sigma_columns] / log_sigmas.exp() / head.SIGMA_SCALE
    )
    likelihood = log_sigmas + F.huber_loss(z_scores, torch.zeros_like(z_scores), "none", 3.0)
    speech_loss = F.binary_cross_entropy_with_logits(
        head.SPEECH_LOGIT_SCALE * logit, is_labeled[:, :1].float()
    )
    sigma_loss = (likelihood * is_labeled[:, sigma_columns] * sigma_weights).sum(1).mean()
    return (weights * errors).sum(1).mean() + sigma_loss + 1.5 * speech_loss


def _compute_distillation_loss(outputs: Tensor, teacher_outputs: Tensor, labels: Tensor) -> Tensor:
    """Return the distance of a student's parameters and speech logit from its teacher's."""
    (estimates, _, logit), (targets, _, target_logit) = (
        torch.split(x, head.OUTPUT_SPLIT, 1) for x in (outputs, teacher_outputs)
    )
    weights = labels.isfinite() * _get_constants(labels.device).parameter_weights
    errors = F.smooth_l1_loss(estimates, targets, beta=HUBER_BETA / 2, reduction="none")
    speech_loss = F.binary_cross_entropy_with_logits(
        head.SPEECH_LOGIT_SCALE * logit, (head.SPEECH_LOGIT_SCALE * target_logit).sigmoid()
    )
    return (weights * errors).sum(1).mean() + speech_loss


def compute_room_loss(network: PoolingNetwork, targets: Targets) -> Loss:
    """Return the loss on the parameters, the power fractions and the speech activity."""
    encoding = network.encode_features(network.compute_features(targets.audio))
    assert encoding.speech_logits is not None
    assert encoding.log_fractions is not None
    outputs = network.head(encoding.evidence.sum(1))
    normalized_labels = network.head.normalize_labels(targets.labels)
    early_power = targets.group_power[:, :, 0].sum(2)
    is_speech = early_power > ACTIVE_POWER_RATIO * early_power.amax(1, keepdim=True)
    loss = (
        _compute_parameter_loss(outputs, targets.labels, normalized_labels)
        + 3 * compute_fraction_loss(encoding.log_fractions, targets.group_power)
        + 0.4 * F.binary_cross_entropy_with_logits(encoding.speech_logits, is_speech.float())
    )
    if distillation := targets.distillation:
        distance = _compute_distillation_loss(outputs, distillation.head_outputs, targets.labels)
        loss = loss + distillation.weight * distance
    outputs = outputs.detach()
    return Loss(loss, network.head.denormalize_outputs(outputs)[:, 0], outputs)


def compute_gamper_loss(network: GamperNetwork, targets: Targets) -> Loss:
    """Return the squared error of C50 under a random gain.

    With an auxiliary head, earlier steps' estimates and the power fractions count too.
    """
    levels_db = network.compute_levels_db(network.compute_features(targets.audio))
    gain_db = torch.empty_like(levels_db[:, :1, :1]).uniform_(-1, 1) * GAMPER_GAIN_RANGE_DB
    c50_db, hidden = network.predict_steps(levels_db + gain_db)
    squared_errors = ((c50_db - targets.labels[:, :1]).nan_to_num() / C50_SCALE_DB).square()
    if network.out_fractions is None:
        return Loss(squared_errors[:, -1].mean(), c50_db[:, -1].detach())
    weights = torch.linspace(0, 1, c50_db.shape[1], device=c50_db.device).square()
    logits = 3 * network.out_fractions(hidden).reshape(
        len(hidden), -1, COMPONENT_COUNT, GROUP_COUNT
    )
    group_power = targets.group_power[:, 1 : 1 + logits.shape[1]]
    fraction_loss = compute_fraction_loss(logits.log_softmax(2), group_power)
    loss = (squared_errors @ weights).mean() / weights.sum() + 0.5 * fraction_loss
    return Loss(loss, c50_db[:, -1].detach())
