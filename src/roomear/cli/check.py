"""`roomear check`."""

from typing import TYPE_CHECKING

import click

from roomear.assessment.parameters import PARAMETERS
from roomear.assessment.requirements import OWN_SOURCE, USE_PROFILES
from roomear.cli.assessment import add_assessment_options, print_json, print_paragraphs
from roomear.cli.display import print_table
from roomear.cli.options import option

if TYPE_CHECKING:
    from roomear.assessment.check import RoomCheck


def _print_check(result: RoomCheck) -> None:
    print_paragraphs([result.summary], bold=True)
    rows = [
        {
            "aspect": "" if index else name,
            "parameter": (parameter := PARAMETERS[criterion.parameter]).label,
            "value": parameter.format_value(criterion.value),
            "interval": parameter.format_range(criterion.low, criterion.high),
            "limit": criterion.format_limit(),
            "verdict": criterion.verdict,
        }
        for name, aspect in result.aspects.items()
        for index, criterion in enumerate(aspect.criteria)
    ]
    notes = list(result.notes)
    if rows:
        click.echo()
        print_table(rows, left=("aspect", "parameter", "limit", "verdict"))
        source = result.room.criteria[0].limit_source if result.room.criteria else OWN_SOURCE
        notes.insert(
            0,
            f"The limits are {OWN_SOURCE}."
            if source == OWN_SOURCE
            else f"The T60 limit is from {source}; the others are {OWN_SOURCE}.",
        )
    click.echo()
    print_paragraphs([result.advice.summary], bold=True)
    print_paragraphs([result.advice.explanation, *([""] if notes else []), *notes])


@click.command()
@click.argument("recording")
@option(
    "--use",
    type=click.Choice(list(USE_PROFILES)),
    default="podcast",
    help="What the room is for; it selects the limits.",
)
@option("--volume", metavar="M3", type=float, help="The room's volume in cubic meters.")
@add_assessment_options
def check(
    recording: str,
    use: str,
    volume: float | None,
    output: str | None,
    sweep: str | None,
    channel: int | None,
    model: str,
    *,
    as_json: bool,
    force: bool,
) -> None:
    """Judge a room, the microphone's placement and the noise, and say what to change.

    RECORDING is about 30 seconds of speech, or an impulse response.

    Example: roomear check memo.m4a --use podcast --volume 40 -o room.html
    """
    from roomear.assessment.check import check_room
    from roomear.inference.estimator import Estimator

    if output:
        from roomear.report.page import check_page_output, write_page

        check_page_output(output, [recording, sweep or recording], force=force)
    estimator = Estimator(model)
    result = check_room(
        recording, use=use, volume_m3=volume, channel=channel, sweep=sweep, estimator=estimator
    )
    if as_json:
        print_json(result.as_dict())
    else:
        _print_check(result)
    if output:
        from roomear.report.recording import render_check_page

        write_page(output, render_check_page(result, recording, estimator=estimator))
