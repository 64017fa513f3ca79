"""`roomear asr route`, which needs no extra."""

from typing import Any

import click

from roomear.cli import jobs, options
from roomear.cli.display import ProgressBar, print_message
from roomear.cli.options import option


@click.command()
@click.argument("source", metavar="INPUT")
@options.output_option("A directory for band0, band1 ..., bands.csv and estimates.csv.")
@option(
    "--bands", metavar="EDGES", default="10,20", help="Edges in dB, or a layout from ms3 to ms18."
)
@option("--overlap", is_flag=True, help="For training: extend each bin to its neighbors' centers.")
@options.model
@jobs.audio_column
@options.jobs
@options.force
def route(**arguments: Any) -> None:
    """Split a corpus by C50 into manifests, one for each of your own acoustic models.

    Example: roomear asr route data/train --bands ms5 --overlap -o data/by-room
    """
    from roomear.corpus.routing import RoutingConfig, route_corpus

    with ProgressBar("estimating") as bar:
        result = route_corpus(
            RoutingConfig(**arguments), lambda done, total: bar.update(completed=done, total=total)
        )
    for row in result.bins:
        print_message(
            f"{row.manifest}: {row.entries} entries from {row.from_db:g} to {row.to_db:g} dB"
        )
    if result.error_count:
        print_message(
            f"{result.error_count} could not be read; {result.estimates_path} has the causes"
        )
        raise SystemExit(1)
