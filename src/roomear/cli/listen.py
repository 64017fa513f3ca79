"""`roomear listen`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from roomear.cli import options
from roomear.cli.display import format_number, print_csv
from roomear.cli.options import option
from roomear.errors import RoomearError

if TYPE_CHECKING:
    from roomear.schema import Estimate

METER_RANGE_DB = (-5, 45)
METER_WIDTH = 25


def _format_meter(row: Estimate) -> str:
    if row.c50_db is None:
        return f"[{' ' * METER_WIDTH}] waiting for speech"
    low_db, high_db = METER_RANGE_DB
    filled = round(METER_WIDTH * min(max((row.c50_db - low_db) / (high_db - low_db), 0), 1))
    text = f"[{'#' * filled:.<{METER_WIDTH}}] C50 {row.c50_db:5.1f} dB {row.clarity:<11}"
    if row.t60_s:
        text += f"  T60 {format_number(row.t60_s, 2)} s  SNR {format_number(row.snr_db, 0)} dB"
    return text


def _flush_after_each(rows: Iterable[Estimate]) -> Iterator[dict[str, Any]]:
    for row in rows:
        yield row.as_dict()
        sys.stdout.flush()


@click.command()
@click.argument("source", metavar="[-]", required=False)
@option(
    "--window",
    metavar="S",
    type=click.FloatRange(0.5, 600),
    default=5.0,
    help="Estimate from the last S seconds.",
)
@options.channel
@options.integer_option("--rate", "HZ", "Standard input is raw 16-bit mono at this rate.")
@option("--device", metavar="NAME", help="A microphone's index, or part of its name.")
@options.model
def listen(
    *,
    source: str | None,
    window: float,
    channel: int | None,
    rate: int | None,
    device: str | None,
    model: str,
) -> None:
    """Show a live clarity meter, from the microphone or from standard input.

    It updates twice a second until Ctrl-C. Into a pipe, it writes a CSV row for each update.

    Example: arecord -f S16_LE -r 16000 | roomear listen
    """
    from roomear.audio.live import is_stdin_piped
    from roomear.inference.monitoring import MonitorConfig, monitor_audio
    from roomear.schema import COLUMNS

    if source not in (None, "-"):
        raise RoomearError(
            "listen takes the microphone or `-`; for a file, run: roomear estimate --window "
            f"{window:g} {source}"
        )
    config = MonitorConfig(
        use_stdin=source == "-" or (device is None and is_stdin_piped()),
        raw_sample_rate=rate,
        device=device,
        channel=channel or 0,
        window_s=window,
        model=model,
    )
    with suppress(KeyboardInterrupt):
        if sys.stdout.isatty():
            for row in monitor_audio(config):
                print(f"\r{_format_meter(row)}\x1b[K", end="", flush=True)
        else:
            print_csv(_flush_after_each(monitor_audio(config)), COLUMNS)
    if sys.stdout.isatty():
        print()
