"""Options that several commands share, so that each has one name and one meaning."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path)


def option(*names: str, metavar: str | None = None, help: str, **settings: Any) -> Decorator:
    """Return a `click.option` whose help shows its default, if it has one."""
    return click.option(
        *names, metavar=metavar, help=help, show_default="default" in settings, **settings
    )


def output_option(help: str, **settings: Any) -> Decorator:
    """Return the -o option, which is required unless `settings` say otherwise."""
    return option("-o", "--output", metavar="OUT", help=help, **{"required": True} | settings)


def paths_option(name: str, help: str, **settings: Any) -> Decorator:
    """Return a repeatable option for files, directories or manifests."""
    return option(name, metavar="PATH", multiple=True, help=f"{help} Repeatable.", **settings)


def integer_option(name: str, metavar: str, help: str, minimum: int = 1) -> Decorator:
    """Return an option for an integer of at least `minimum`."""
    return option(name, metavar=metavar, type=click.IntRange(minimum), help=help)


table_output = output_option("Write a .csv, .jsonl or .parquet file.", required=False)
force = option("--force", is_flag=True, help="Replace an output that roomear did not write.")
model = option(
    "--model",
    metavar="NAME_OR_PATH",
    default="default",
    help="One of `roomear models`, or a model file.",
)
channel = integer_option("--channel", "N", "Only this channel, from 0.", minimum=0)
jobs = integer_option("--jobs", "N", "Cores to use; by default, all.")
ray = option("--ray", metavar="ADDRESS", help="Run on a Ray cluster, or on `local`.")
seed = option(
    "--seed",
    metavar="N",
    type=click.IntRange(0),
    default=0,
    help="The random seed.",
)
rirs = paths_option("--rirs", "Impulse responses; without them, synthetic ones are used.")
noise = paths_option("--noise", "Recorded noise; without it, synthetic noise is used.")
