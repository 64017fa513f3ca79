"""Runs the docs' `sh` and `python` blocks. Those marked `console` are slow or need more.

A `text` block directly after one is its expected output, which every `python` block must have.
"""

import contextlib
import io
import re
import shlex
import shutil

import click
import pytest
from helpers import EXAMPLES, ROOT, run_cli

from roomear.cli.app import app

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"^```(sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")


def run_example(language, code, directory):
    if language == "python":
        with contextlib.chdir(directory), contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code, {"__name__": "__main__"})
        return output.getvalue()
    commands = [shlex.split(line, comments=True) for line in code.splitlines()]
    assert {command[0] for command in commands} == {"roomear"}
    return "".join(run_cli(*command[1:], cwd=directory).stdout for command in commands)


def assert_similar_output(output, expected):
    """Words must be equal. Numbers may differ as 8-bit layers do between processors."""
    assert NUMBER.sub(" ", output).split() == NUMBER.sub(" ", expected).split(), output
    numbers, expected_numbers = ([float(x) for x in NUMBER.findall(x)] for x in (output, expected))
    assert numbers == pytest.approx(expected_numbers, rel=0.03, abs=0.2), output


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_give_documented_output(page, kaldi, clips, responses, tmp_path):
    directory = tmp_path / "home"
    sources = {
        "recordings": clips,
        "data/clips": clips,
        "data/train": kaldi,
        "responses": responses,
    }
    for name, source in sources.items():
        shutil.copytree(source, directory / name)
    shutil.copy(EXAMPLES / "office.flac", directory / "meeting.flac")
    for language, code, expected in EXAMPLE.findall(page.read_text()):
        output = run_example(language, code, directory)
        if expected or language == "python":
            assert_similar_output(output, expected)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def iterate_commands(command):
    yield command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from iterate_commands(command.get_command(context, name))


def test_every_help_has_an_example():
    commands = list(iterate_commands(app))
    assert len(commands) > 20
    assert [command.name for command in commands if "Example: " not in command.help] == []
