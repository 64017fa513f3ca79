"""`roomear estimate`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from roomear.cli import jobs, options
from roomear.cli.display import ProgressBar, format_number, print_csv, print_message, print_table
from roomear.cli.options import option

if TYPE_CHECKING:
    from roomear.corpus.estimation import EstimationConfig
    from roomear.corpus.groups import GroupSummary
    from roomear.schema import Estimate

STATUSES = ("ok", "no_speech", "too_short", "error")


def _format_parameters(row: Estimate) -> dict[str, object]:
    interval = f"{format_number(row.c50_low_db, 0)} to {format_number(row.c50_high_db, 0)}"
    repeats_status = row.status == "no_speech" and ";" not in (row.message or "")
    return {
        "clarity": row.clarity or row.status.replace("_", " "),
        "C50 dB": format_number(row.c50_db),
        "90% range": "" if row.c50_low_db is None else interval,
        "T60 s": format_number(row.t60_s, 2),
        "DRR dB": format_number(row.drr_db, 0),
        "SNR dB": format_number(row.snr_db, 0),
        "note": None if repeats_status else row.message,
    }


def _format_table_row(row: Estimate, *, shows_time: bool) -> dict[str, object]:
    span = f"{format_number(row.start_s)}-{format_number(row.end_s)}"
    return {
        "file": row.id or row.file,
        "group": row.group,
        "ch": row.channel,
        "time s": span if row.end_s and (shows_time or row.start_s) else "",
    } | _format_parameters(row)


def _format_summary_row(summary: GroupSummary) -> dict[str, object]:
    row = summary.estimate
    labels = {"group": row.group, "ch": row.channel, "hours": format_number(summary.hours, 3)}
    return labels | _format_parameters(row)


def _print_rows(rows: Iterator[Any], config: EstimationConfig) -> None:
    if not sys.stdout.isatty():
        print_csv((row.as_dict() for row in rows), config.get_columns())
    elif config.summary:
        print_table(map(_format_summary_row, rows), left=("group", "note"))
    else:
        shows_time = bool(config.window or config.rttm)
        table_rows = (_format_table_row(row, shows_time=shows_time) for row in rows)
        print_table(table_rows, left=("file", "group", "note"))


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@options.table_output
@option("--window", metavar="S", type=float, help="One row for each window of S seconds.")
@option("--hop", metavar="S", type=float, help="Seconds between windows; by default, the window.")
@options.channel
@option(
    "--group-by",
    metavar="COLUMN",
    help="Give each row the pooled room parameters of its speaker, recording, folder or other "
    "column.",
)
@option(
    "--summary",
    metavar="COLUMN",
    help="One row for each speaker, recording, folder or other column, with its hours.",
)
@jobs.rttm
@jobs.audio_column
@option(
    "--format",
    type=click.Choice(["table", "brouhaha"]),
    default="table",
    help="brouhaha writes that tool's files into the directory OUT.",
)
@options.model
@options.jobs
@options.ray
@options.force
def estimate(**arguments: Any) -> None:
    """Estimate clarity, reverberation time, DRR and SNR from speech.

    INPUT is audio or video files, directories, manifests, URLs, or - for standard input. With -o,
    the same command resumes an interrupted job. The exit status is 1 if any file failed.

    Example: roomear estimate recordings/ -o results.csv
    """
    from roomear.corpus.estimation import EstimationConfig, estimate_corpus

    config = EstimationConfig(**arguments)
    print_error = jobs.ErrorPrinter()
    table_shows_errors = sys.stdout.isatty() and not (config.output or config.summary)
    with ProgressBar("estimating") as bar:
        result = estimate_corpus(
            config,
            lambda completed, total: bar.update(completed=completed, total=total),
            on_error=None if table_shows_errors else lambda row: print_error(row.file, row.message),
            on_rows=lambda rows: _print_rows(rows, config),
        )
    counts = result.status_counts
    if counts.total() > 1:
        parts = (f"{counts[status]} {status}" for status in STATUSES if counts[status])
        print_message(f"{counts.total()} rows: {', '.join(parts)}")
    jobs.print_file_counts(result.resumed_count, result.skipped_count)
    raise SystemExit(1 if counts["error"] else 0)
