"""`roomear measure`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from roomear.cli import jobs, options
from roomear.cli.display import ProgressBar, format_number, print_csv, print_message, print_table
from roomear.cli.options import option

if TYPE_CHECKING:
    from roomear.acoustics.measurement import Measurement

MAX_MESSAGE_COUNT = 8


def _print_tables(rows: Sequence[Measurement]) -> None:
    from roomear.acoustics.summary import BAND_PARAMETERS, MAIN_COLUMNS, format_band_rows

    if not (measured := [row for row in rows if row.status == "ok"]):
        return
    table = (
        {"response": row.name, "ch": row.channel}
        | {
            heading: format_number(row.parameters.get(column), digits)
            for column, (heading, digits) in MAIN_COLUMNS.items()
        }
        for row in measured
    )
    print_table(table, left=("response",))
    if len(measured) == 1:
        print_table(format_band_rows(measured), title="\nBy band")
    else:
        title = f"\nBy band: mean ±standard deviation of {len(measured)} responses"
        print_table(format_band_rows(measured, list(BAND_PARAMETERS)[:5]), title=title)
    for row in measured if len(measured) <= MAX_MESSAGE_COUNT else ():
        if row.message:
            print_message(f"{row.name}: {row.message}")


@click.command()
@click.argument("inputs", metavar="RESPONSES...", nargs=-1, required=True)
@options.table_output
@option("--sweep", metavar="FILE", help="The inputs are recordings of this sweep.")
@option(
    "--bands",
    type=click.Choice(["octave", "third"]),
    default="octave",
    help="`third` adds third octaves.",
)
@option(
    "--save-response",
    metavar="PATH",
    help="Write the impulse response to a .wav or .flac file, or several to a directory.",
)
@option("--report", metavar="HTML", help="Write a page with plots and the mean over positions.")
@options.channel
@jobs.audio_column
@options.jobs
@options.force
def measure(*, report: str | None, **settings: Any) -> None:
    """Measure impulse responses or recorded sweeps: T60, C50, DRR, ISO 3382-1 parameters and STI.

    A terminal shows the main parameters and a table by band. -o or a pipe gets all columns.

    Example: roomear measure takes/ --sweep sweep.wav --report room.html
    """
    from roomear.acoustics.measurement import get_columns
    from roomear.corpus.measurement import MeasurementConfig, measure_corpus

    config = MeasurementConfig(**settings)
    with ProgressBar("measuring") as bar:

        def show_progress(completed: int, total: int) -> None:
            bar.update(completed=completed, total=total)

        if report:
            from roomear.report.measurement import write_room_report

            rows = write_room_report(config, report, on_progress=show_progress)
        else:
            rows = measure_corpus(config, show_progress)
    if not config.output and sys.stdout.isatty():
        _print_tables(rows)
    elif not config.output:
        print_csv((row.as_dict() for row in rows), get_columns(config.bands))
    failed = [row for row in rows if row.status == "error"]
    print_error = jobs.ErrorPrinter()
    for row in failed:
        channel = "" if row.channel is None else f", channel {row.channel}"
        print_error(row.name + channel, row.message)
    raise SystemExit(1 if failed else 0)
