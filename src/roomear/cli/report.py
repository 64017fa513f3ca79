"""`roomear report`."""

from typing import TYPE_CHECKING

import click

from roomear.cli import options
from roomear.cli.display import ProgressBar
from roomear.cli.limits import add_limit_options

if TYPE_CHECKING:
    from roomear.limits import Limits


@click.command()
@click.argument("source", metavar="RESULTS_OR_AUDIO")
@options.output_option("The page to write.", default="report.html", required=False)
@add_limit_options
@options.option("--audio", is_flag=True, help="Embed an excerpt of each listed clip.")
@options.force
def report(source: str, output: str, limits: Limits, *, audio: bool, force: bool) -> None:
    """Write one HTML page, which works offline, from results or from one recording.

    It takes the output of `estimate` or `measure`. Given limits, it lists the clips just either
    side of each, so that you can choose thresholds by ear.

    Example: roomear report results.csv --min-c50 20 --audio -o report.html
    """
    from roomear.report.writer import ReportConfig, write_report

    config = ReportConfig(
        source=source, output=output, limits=limits, embed_audio=audio, force=force
    )
    with ProgressBar("report") as bar:
        write_report(config, lambda completed, total: bar.update(completed=completed, total=total))
