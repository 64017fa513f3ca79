"""The options and the progress of a training run. Importing this module needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from roomear.io.filesystem import PathLike

DEFAULT_MINUTES = 10.0
DEFAULT_VIEWS = 2
FINE_TUNING_LEARNING_RATE = 0.1
# Gamper 2020, section V: 100 epochs of 20,000 scenes in batches of 128, by SGD.
GAMPER_BATCH_SIZE = 128
GAMPER_STEPS = 100 * 20_000 // GAMPER_BATCH_SIZE


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The options of `train_estimators`.

    Attributes:
        speech: Dry speech: files, directories or manifests.
        output: The model file, or with several architectures a directory for them.
        roomy_speech: Speech with some reverberation, used only in scenes that mask it.
        rirs: Measured impulse responses. Without them, all rooms are synthetic.
        noise: Recorded noise. Without it, all noise is synthetic.
        start: Bundled models' names or model files to fine-tune, one per architecture.
        arch: Architectures to train on the same scenes; by default, those of `start` or "roomear".
            "large" teaches "roomear" when both are trained.
        minutes: Stop after this long. Without `steps`, the default is DEFAULT_MINUTES.
        steps: Stop after this many batches.
        preset: "gamper" is that paper's SGD recipe.
        learning_rate: A factor on the learning rates; by default 1, or 0.1 with `start`. A new
            network beside a fine-tuned one ignores it.
        views: How often each batch is trained on, on average. A GPU trains on each once.
        batch_size: Scenes per batch; by default, as many as make a fixed duration.
        device: A torch device, such as "cuda".
        seed: Seeds the weights and the scenes.
        jobs: Cores to use; by default, all.
        force: Replace an output that roomear did not write.
    """

    speech: Sequence[PathLike]
    output: Path
    roomy_speech: Sequence[PathLike] = ()
    rirs: Sequence[PathLike] = ()
    noise: Sequence[PathLike] = ()
    start: PathLike | Sequence[PathLike] | None = None
    arch: Sequence[str] = ()
    minutes: float | None = None
    steps: int | None = None
    preset: Literal["fast", "gamper"] = "fast"
    learning_rate: float | None = None
    views: int | None = None
    batch_size: int | None = None
    device: str = "cpu"
    seed: int = 0
    jobs: int | None = None
    force: bool = False


@dataclass(frozen=True)
class Schedule:
    """A `TrainingConfig`'s budget and optimization settings, with every default resolved."""

    minutes: float | None
    steps: int | None
    learning_rate: float
    views: int
    batch_size: int | None
    sgd: bool
    seed: int

    @classmethod
    def from_config(cls, config: TrainingConfig) -> Schedule:
        """Apply the preset and the defaults to `config`."""
        is_paper = config.preset == "gamper"
        steps = config.steps or (GAMPER_STEPS if is_paper else None)
        return cls(
            minutes=config.minutes or (None if steps else DEFAULT_MINUTES),
            steps=steps,
            learning_rate=config.learning_rate
            or (FINE_TUNING_LEARNING_RATE if config.start else 1),
            views=config.views or (1 if is_paper else DEFAULT_VIEWS),
            batch_size=config.batch_size or (GAMPER_BATCH_SIZE if is_paper else None),
            sgd=is_paper,
            seed=config.seed,
        )

    def compute_fraction(self, steps: int, seconds: float) -> float:
        """Return the fraction of the budget that `steps` and `seconds` have used."""
        time_fraction = seconds / 60 / self.minutes if self.minutes else 0
        return max(time_fraction, steps / self.steps if self.steps else 0)


@dataclass(frozen=True)
class Scores:
    """C50 RMSE in dB on recent training scenes, if any, and on held-out scenes."""

    training_rmse_db: float | None
    validation_rmse_db: float


@dataclass(frozen=True)
class TrainingProgress:
    """The state of a run, as `on_progress` receives it.

    Attributes:
        fraction: How much of the budget is used.
        scores: Each architecture's scores, when they were just measured.
        message: Describes the training and validation split, before the first step.
    """

    steps: int = 0
    scenes: int = 0
    seconds: float = 0.0
    fraction: float = 0.0
    scores: dict[str, Scores] = field(default_factory=dict)
    message: str | None = None
