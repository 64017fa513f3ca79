"""The options and the terminal output that `check` and `compare` share."""

import json
import shutil
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click

from roomear.cli import options
from roomear.cli.display import escape_control_characters

MAX_LINE_LENGTH = 100


def add_assessment_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add -o, --json, --sweep, --channel, --model and --force to a command function."""
    decorators = [
        options.output_option("Also write an HTML page; needs [plot].", required=False),
        options.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
        options.option("--sweep", metavar="FILE", help="The sweep that was played and recorded."),
        options.integer_option(
            "--channel", "N", "From 0; by default, the first with speech or a response.", minimum=0
        ),
        options.model,
        options.force,
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def print_json(result: Mapping[str, Any]) -> None:
    """Print `result` as indented JSON."""
    click.echo(json.dumps(result, indent=2))


def print_paragraphs(paragraphs: Iterable[str], *, bold: bool = False) -> None:
    """Print each of `paragraphs`, wrapped to the terminal's width."""
    width = min(MAX_LINE_LENGTH, shutil.get_terminal_size((MAX_LINE_LENGTH, 0)).columns)
    for paragraph in paragraphs:
        click.secho(textwrap.fill(escape_control_characters(paragraph), width), bold=bold)
