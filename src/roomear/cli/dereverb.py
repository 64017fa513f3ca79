"""`roomear dereverb`."""

from typing import Any

import click

from roomear.cli import jobs, options
from roomear.cli.display import ProgressBar, print_message
from roomear.dereverberation.presets import DEFAULT_PRESET, MASK_EXPONENTS


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@options.output_option("The directory for the audio files and manifests.")
@options.option(
    "--for",
    "preset",
    type=click.Choice(MASK_EXPONENTS),
    default=DEFAULT_PRESET,
    help="What the audio is for. Whisper needs a milder mask than the others.",
)
@jobs.audio_column
@options.jobs
@options.ray
@options.force
def dereverb(**arguments: Any) -> None:
    """Remove reverberation from speech, as far as its estimated C50 calls for.

    INPUT is whatever `estimate` takes. Each recording becomes OUT/<stem>.flac, with the same
    length, sample rate and channels; clear speech is copied unchanged. Manifests and transcripts
    are copied too. The same command resumes an interrupted job. The exit status is 1 if any file
    failed.

    Example: roomear dereverb recordings/ -o dry/
    """
    from roomear.corpus.dereverberation import DereverberationConfig, dereverberate_corpus

    print_error = jobs.ErrorPrinter()
    with ProgressBar("dereverberating") as bar:
        result = dereverberate_corpus(
            DereverberationConfig(**arguments),
            lambda completed, total: bar.update(completed=completed, total=total),
            lambda row: print_error(row.file, row.message) if row.message else None,
        )
    counts = result.status_counts
    summary = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    print_message(f"{counts.total()} file(s): {summary}")
    jobs.print_file_counts(result.resumed_count, result.skipped_count)
    raise SystemExit(1 if counts["error"] else 0)
