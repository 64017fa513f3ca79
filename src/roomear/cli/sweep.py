"""`roomear sweep`."""

import shlex
from typing import Any

import click

from roomear.cli import options
from roomear.cli.display import print_message
from roomear.cli.options import option


@click.command()
@options.output_option("The .wav or .flac file to write.")
@option(
    "--duration", "duration_s", metavar="S", default=10.0, help="Longer is more robust to noise."
)
@option("--tail", "tail_s", metavar="S", default=3.0, help="Silence after the sweep.")
@option("--low", "low_hz", metavar="HZ", default=40.0, help="The start frequency.")
@option(
    "--high",
    "high_hz",
    metavar="HZ",
    type=float,
    help="The end frequency; by default 20000, or just under half the sample rate.",
)
@option("--sample-rate", metavar="HZ", default=48_000, help="The file's sample rate.")
@option("--level", "level_db", metavar="DB", default=-6.0, help="The peak level in dBFS.")
@options.force
def sweep(*, output: str, force: bool, **settings: Any) -> None:
    """Write an exponential sine sweep to play in a room, for `roomear measure --sweep`.

    Example: roomear sweep -o sweep.wav
    """
    from roomear.acoustics.sweep import SweepConfig, write_sweep

    write_sweep(output, SweepConfig(**settings), force=force)
    print_message(
        f"wrote {output}; play it while you record, then run: "
        f"roomear measure RECORDING --sweep {shlex.quote(output)}"
    )
