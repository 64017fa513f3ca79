"""`roomear segment`."""

from typing import Any

import click

from roomear.cli import jobs, options
from roomear.cli.display import ProgressBar, print_message
from roomear.cli.limits import add_limit_options
from roomear.cli.options import option


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@options.output_option("The directory for the clips and their metadata.")
@option("--min-duration", metavar="S", default=3.0, help="The shortest clip.")
@option("--max-duration", metavar="S", default=20.0, help="The longest clip.")
@add_limit_options
@option(
    "--format",
    type=click.Choice(["audiofolder", "kaldi", "nemo", "lhotse"]),
    default="audiofolder",
    help="audiofolder writes audio and metadata.csv; the others, only a manifest of spans.",
)
@jobs.rttm
@jobs.audio_column
@options.channel
@options.model
@options.jobs
@options.ray
@options.force
def segment(**arguments: Any) -> None:
    """Cut long recordings into clips of speech that meet acoustic limits.

    Cuts lie in pauses. Music, noise and speech that misses a limit are left out. INPUT is as for
    `estimate`. The same command resumes a job. The exit status is 1 if any file failed.

    Example: roomear segment podcasts/ --min-c50 20 --min-snr 25 -o clips
    """
    from roomear.corpus.segmentation import SegmentationConfig, segment_corpus

    with ProgressBar("segmenting") as bar:
        result = segment_corpus(
            SegmentationConfig(**arguments),
            lambda completed, total: bar.update(completed=completed, total=total),
            on_message=jobs.ErrorPrinter(),
        )
    total = f"{result.kept_hours:.3f} of {result.input_hours:.3f} hours"
    print_message(f"kept {result.clip_count} clip(s): {total}")
    for reason, hours in result.dropped_hours.most_common():
        print_message(f"  dropped {hours:.4f} hours of speech: {reason}")
    jobs.print_file_counts(result.resumed_count, result.skipped_count)
    if result.error_count:
        print_message(f"{result.error_count} file(s) failed")
    raise SystemExit(1 if result.error_count else 0)
