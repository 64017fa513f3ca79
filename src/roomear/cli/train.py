"""`roomear train`."""

from typing import TYPE_CHECKING, Any

import click

from roomear.cli import options
from roomear.cli.display import ProgressBar, format_number, print_message
from roomear.cli.options import option
from roomear.errors import require_extra

if TYPE_CHECKING:
    from roomear.training.config import TrainingProgress


def _print_progress(bar: ProgressBar, progress: TrainingProgress) -> None:
    bar.update(completed=progress.fraction)
    if progress.message:
        print_message(progress.message)
    for arch, scores in progress.scores.items():
        training_rmse = format_number(scores.training_rmse_db, 2)
        print_message(
            f"{progress.seconds / 60:.1f} min, {progress.steps} steps: {arch} has a C50 RMSE of "
            f"{scores.validation_rmse_db:.2f} dB held out"
            + (f", {training_rmse} dB in training" if training_rmse else "")
        )


@click.command()
@options.paths_option("--speech", "Dry speech.", required=True)
@options.output_option(
    "The model file; with several architectures, a directory for them.", type=options.PATH
)
@options.rirs
@options.noise
@options.paths_option("--roomy-speech", "Speech with some reverberation, for scenes that mask it.")
@option("--from", "start", metavar="NAME_OR_PATH", multiple=True, help="Fine-tune this model.")
@option(
    "--arch",
    metavar="NAME",
    multiple=True,
    help="roomear (the default), large, nira, one of Gamper's such as mel128, or gamper for all "
    "eight.",
)
@option(
    "--minutes",
    metavar="M",
    type=click.FloatRange(0.01),
    help="Stop after this long; by default, 10.",
)
@options.integer_option("--steps", "N", "Stop after this many batches.")
@option(
    "--preset",
    type=click.Choice(["fast", "gamper"]),
    default="fast",
    help="gamper is that paper's SGD recipe.",
)
@option(
    "--learning-rate",
    metavar="X",
    type=click.FloatRange(1e-6, 100),
    help="A factor on the learning rates; by default 1, or 0.1 with --from.",
)
@options.integer_option("--views", "N", "How often each batch is trained on; by default, 2.")
@options.integer_option("--batch-size", "N", "Scenes per batch; by default, a fixed duration.")
@option(
    "--device", metavar="NAME", help="A torch device; by default cuda if there is one, else cpu."
)
@options.seed
@options.jobs
@options.force
def train(*, device: str | None, **settings: Any) -> None:
    """Train an estimator, or fine-tune one, on scenes that are mixed on the fly.

    If it is interrupted, the same command resumes from a checkpoint.

    Example: roomear train --speech dry/ --rirs my-rooms/ --from default --minutes 5 -o mine.onnx
    """
    require_extra("train")
    import torch

    from roomear.training.config import TrainingConfig
    from roomear.training.runner import train_estimators

    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    config = TrainingConfig(device=device, **settings)
    with ProgressBar("training", 1) as bar:
        train_estimators(config, lambda progress: _print_progress(bar, progress))
    print_message(f"wrote {config.output}")
