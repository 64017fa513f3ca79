"""`roomear simulate`."""

from typing import Any

import click

from roomear.cli import jobs, options
from roomear.cli.display import ProgressBar, print_message
from roomear.cli.options import option


@click.command()
@click.argument("speech", nargs=-1, required=True)
@options.output_option("The directory for the audio, truth.csv and the Kaldi tables.")
@options.rirs
@options.noise
@option(
    "--preset",
    type=click.Choice(["field", "gamper-train", "gamper-eval", "parada"]),
    default="field",
    help="The distribution of rooms, noises and SNRs.",
)
@option(
    "--rooms",
    type=click.Choice(["random", "even"]),
    help="Override the preset: draw rooms at random, or evenly over C50.",
)
@option("--snr", metavar="LOW HIGH", type=float, nargs=2, help="Override the preset's SNR, in dB.")
@option("--match", metavar="RESULTS", help="Copy the C50, T60, DRR and SNR of these estimates.")
@options.integer_option("--count", "N", "The number of clips; by default, one per utterance.")
@options.seed
@jobs.audio_column
@options.jobs
@options.force
def simulate(**settings: Any) -> None:
    """Make a labeled reverberant corpus from dry speech: files, directories or manifests.

    Example: roomear simulate data/train --rirs responses/ --noise noises/ -o data/reverberant
    """
    from roomear.simulation.writer import SimulationConfig, simulate_corpus

    config = SimulationConfig(**settings)
    with ProgressBar("simulating") as bar:
        clip_count = simulate_corpus(
            config, lambda completed, total: bar.update(completed=completed, total=total)
        )
    print_message(f"wrote {clip_count} clip(s) to {config.output}")
