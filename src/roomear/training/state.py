"""One network in training: its optimizers, its running error and its validation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from roomear.inference.pooling import NORMAL_90_SIGMAS
from roomear.model_file import SIGMA_OUTPUTS
from roomear.networks import head
from roomear.networks.base import Network
from roomear.networks.default import PoolingNetwork
from roomear.simulation.scene_generator import SceneBatch
from roomear.training.config import Scores
from roomear.training.losses import Loss, Targets
from roomear.training.optimizers import create_optimizers, step_optimizers
from roomear.training.registry import ARCHITECTURES

MAX_SCORED_C50_DB = 33  # errors are reported over the papers' range
MAX_GRADIENT_NORM = 3.0
INTERVAL_COVERAGE = 0.9
PRIOR_SCENE_COUNT = 100  # shrinks the calibration from a small validation set towards none


class TrainingState:
    """Trains `network` on `device`, with SGD or else with Muon, Adam and any auxiliary head."""

    def __init__(self, network: Network, device: torch.device, *, sgd: bool) -> None:
        if not sgd:
            network.add_auxiliary_head()
        self.network: Network = network.to(device).to(memory_format=torch.channels_last).train()
        self.optimizers = create_optimizers(self.network, sgd=sgd)
        self._device = device
        self._compute_loss = ARCHITECTURES[network.arch].compute_loss
        self._error_sums = torch.zeros(2, device=device)  # squared C50 error, and clip count
        self._training_rmse_db: float | None = None

    def list_stateful_parts(self) -> list[nn.Module | torch.optim.Optimizer]:
        """Return the objects whose state a checkpoint stores."""
        return [self.network, *self.optimizers]

    def update(self, targets: Targets, learning_rate_factor: Tensor) -> Loss:
        """Take one optimization step. Gradients that are not finite count as zero."""
        self.network.zero_grad()
        loss = self._compute_loss(self.network, targets)
        torch.autograd.backward(loss.value)
        for parameter in self.network.parameters():
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0, 0, 0)
        nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        step_optimizers(self.optimizers, learning_rate_factor)
        is_scored = targets.labels[:, 0] < MAX_SCORED_C50_DB
        squared_errors = torch.where(is_scored, (loss.c50_db - targets.labels[:, 0]).square(), 0)
        self._error_sums += torch.stack([squared_errors.sum(), is_scored.sum()])
        return loss

    @torch.no_grad()
    def _predict(self, batches: Sequence[SceneBatch]) -> tuple[Tensor, Tensor]:
        """Return the outputs and the labels of all clips, on the CPU."""
        self.network.eval()
        outputs = torch.cat([self.network(batch.audio.to(self._device)) for batch in batches])
        self.network.train()
        return outputs.cpu(), torch.cat([batch.labels for batch in batches])

    def validate(self, batches: Sequence[SceneBatch]) -> Scores:
        """Return the C50 error on `batches`, and on the training batches since the last call."""
        squared_error, clip_count = self._error_sums.tolist()
        if clip_count:
            self._training_rmse_db = (squared_error / clip_count) ** 0.5
            self._error_sums.zero_()
        outputs, labels = self._predict(batches)
        errors_db = (outputs[:, 0] - labels[:, 0])[labels[:, 0] < MAX_SCORED_C50_DB]
        return Scores(self._training_rmse_db, float(errors_db.square().mean().sqrt()))

    def calibrate(self, batches: Sequence[SceneBatch]) -> None:
        """Widen any intervals that cover less than 90% of `batches`.

        They are never narrowed: held-out scenes share their simulator with the training scenes,
        so they understate the error in real rooms.
        """
        if not isinstance(self.network, PoolingNetwork):
            return
        outputs, labels = self._predict(batches)
        errors = outputs[:, : labels.shape[1]] - labels
        errors[:, head.T60_INDEX] = (outputs[:, head.T60_INDEX] / labels[:, head.T60_INDEX]).log()
        errors = errors[:, [head.OUTPUTS.index(name) for name in SIGMA_OUTPUTS]]
        z_scores = errors.abs() / torch.split(outputs, head.OUTPUT_SPLIT, 1)[1]
        factors = z_scores.nanquantile(INTERVAL_COVERAGE, 0).nan_to_num(1) / NORMAL_90_SIGMAS
        scene_counts = z_scores.isfinite().sum(0)
        shrinkage = scene_counts / (scene_counts + PRIOR_SCENE_COUNT)
        self.network.head.scale_sigmas((factors.clamp(min=1) ** shrinkage).to(self._device))
