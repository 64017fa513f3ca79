"""`roomear compare`."""

from typing import TYPE_CHECKING

import click

from roomear.assessment.parameters import PARAMETERS
from roomear.cli.assessment import add_assessment_options, print_json, print_paragraphs
from roomear.cli.display import print_table

if TYPE_CHECKING:
    from roomear.assessment.compare import RoomComparison


def _print_comparison(result: RoomComparison) -> None:
    print_paragraphs([result.summary], bold=True)
    click.echo()
    rows = [
        {
            "parameter": (parameter := PARAMETERS[name]).axis_label,
            "before": parameter.format_number(difference.before),
            "after": parameter.format_number(difference.after),
            "change": parameter.format_number(difference.change, "+"),
            "interval": parameter.format_range(difference.low, difference.high, "+"),
            "verdict": result.get_verdict(name),
        }
        for name, difference in result.differences.items()
    ]
    print_table(rows, left=("parameter", "verdict"))
    if notes := result.notes:
        print_paragraphs(["", *notes])


@click.command()
@click.argument("before")
@click.argument("after")
@add_assessment_options
def compare(
    before: str,
    after: str,
    output: str | None,
    sweep: str | None,
    channel: int | None,
    model: str,
    *,
    as_json: bool,
    force: bool,
) -> None:
    """Tell what changed between two recordings, and whether each change is real.

    BEFORE and AFTER are each about 30 seconds of speech, or an impulse response.

    Example: roomear compare bare.m4a with-panels.m4a -o compare.html
    """
    from roomear.assessment.compare import compare_rooms
    from roomear.inference.estimator import Estimator

    if output:
        from roomear.report.page import check_page_output, write_page

        check_page_output(output, [before, after, sweep or after], force=force)
    result = compare_rooms(before, after, channel=channel, sweep=sweep, estimator=Estimator(model))
    if as_json:
        print_json(result.as_dict())
    else:
        _print_comparison(result)
    if output:
        from roomear.report.recording import render_comparison_page

        write_page(output, render_comparison_page(result))
