"""`roomear asr train` and `roomear asr experiment`."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from roomear.cli import options
from roomear.cli.display import format_number, print_message, print_table
from roomear.cli.options import option
from roomear.errors import require_extra

if TYPE_CHECKING:
    from roomear.asr.experiment_output import ExperimentResult

GAIN_HEADINGS = {"all": "gain, all", "reverberant": "gain, reverberant"}

lexicon_option = option(
    "--lexicon",
    metavar="FILE",
    help="A pronunciation lexicon; by default a *.dic in or above the corpus, else CMUdict.",
)
lm_option = option(
    "--lm",
    metavar="FILE",
    help="An ARPA model, or sentences; by default a *.lm or lm_text.txt.gz in or above the "
    "corpus, else the transcripts.",
)


def _create_progress_printer() -> Callable[[str], None]:
    start_time = time.monotonic()
    return lambda text: print_message(f"{(time.monotonic() - start_time) / 60:5.1f} min: {text}")


@click.command()
@click.argument("corpus")
@options.output_option("The recognizer file.")
@option("--system", metavar="NAME", default="best", help="multi, ms11+hlda, best, or another.")
@options.rirs
@options.noise
@lexicon_option
@lm_option
@options.model
@options.seed
@options.jobs
@options.force
def train(**settings: Any) -> None:
    """Train a recognizer on a Kaldi data directory of clean speech, with wav.scp and text.

    After an interruption, the same command resumes.

    Example: roomear asr train data/train --system ms11+hlda --rirs responses/ -o words.asr
    """
    require_extra("asr")
    from roomear.asr.config import RecognizerTrainingConfig
    from roomear.asr.training import train_recognizer

    config = RecognizerTrainingConfig(**settings)
    train_recognizer(config, _create_progress_printer())
    print_message(f"wrote {config.output}")


def _print_result(result: ExperimentResult) -> None:
    rows = {row.system: {"system": row.system} for row in result.wers}
    for wer in result.wers:
        rows[wer.system][wer.condition] = format_number(wer.wer)
    for row in rows.values():
        row |= dict.fromkeys(GAIN_HEADINGS.values(), "")
    for gain in result.gains:
        if heading := GAIN_HEADINGS.get(gain.condition):
            interval = f"{gain.gain_low:.1f} to {gain.gain_high:.1f}"
            rows[gain.system][heading] = f"{gain.gain:.1f} ({interval})"
    title = "Word error rates in percent, and the percentage of multi's errors that is saved"
    print_table(rows.values(), left=("system",), title=title)


@click.command()
@click.argument("corpus")
@options.output_option("A directory for hypotheses, tables, plots and finished stages.")
@options.paths_option("--train-rirs", "Impulse responses for training; by default, synthetic ones.")
@options.paths_option("--test-rirs", "Impulse responses for the test; by default, synthetic ones.")
@options.noise
@options.paths_option("--test-noise", "Noise for the test; by default, --noise.")
@option(
    "--systems",
    metavar="A,B,C",
    default="multi,ms11+hlda,best",
    help="System names, or `all`. NAME@MODEL uses another estimator.",
)
@option(
    "--protocol",
    type=click.Choice(["default", "paper"]),
    default="default",
    help="`default` trains multi on about eight renderings of each utterance, and adapts it to "
    "each C50 bin. `paper` follows Parada et al.: multi has one rendering in 24 impulse "
    "responses, and each bin's model has one of its own.",
)
@lexicon_option
@lm_option
@option(
    "--model",
    metavar="NAME_OR_PATH",
    default="default",
    help="The estimator, or `oracle` for the true C50.",
)
@options.seed
@options.jobs
@options.force
def experiment(*, train_rirs: tuple[str, ...], systems: str, **settings: Any) -> None:
    """Train systems, and score them on clean speech and in rooms of low, mid and high C50.

    CORPUS holds the Kaldi data directories train/ and test/. After an interruption, the same
    command resumes.

    Example: roomear asr experiment an4 --train-rirs rooms/a --test-rirs rooms/b -o an4-run
    """
    require_extra("asr")
    from roomear.asr.config import ExperimentConfig
    from roomear.asr.experiment import run_experiment

    names = [name.strip() for name in systems.split(",")]
    config = ExperimentConfig(rirs=train_rirs, systems=names, **settings)
    _print_result(run_experiment(config, _create_progress_printer()))
