import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import ROOT, run_cli

import roomear
from roomear.errors import EXTRAS

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_version_matches_pyproject_and_changelog():
    assert roomear.__version__ == PROJECT["version"]
    assert roomear.__version__ in run_cli("--version").stdout
    assert f"## {roomear.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_extras_match_pyproject():
    assert set(EXTRAS) == set(PROJECT["optional-dependencies"])


def test_typed_exports_match_lazy_exports():
    nodes = ast.walk(ast.parse(Path(roomear.__file__).read_text()))
    typed = {
        alias.name: node.module.removeprefix("roomear.")
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("roomear.")
        for alias in node.names
    }
    assert typed == roomear._MODULES


@pytest.mark.slow
def test_exports_import_without_extras():
    optional = sorted({module for modules in EXTRAS.values() for module in modules})
    code = "import sys; from roomear import *; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "roomear.inference.estimator" in imported
    assert not set(optional).intersection(imported)


def test_unknown_command_gets_suggestion():
    assert "estimate" in run_cli("estimat", status=2).stderr


@pytest.mark.parametrize("arguments", [["nonsense", "URL"], ["URL"], ["models", "URL"]])
def test_usage_error_has_no_url_secret(arguments):
    url = "http://alice:secret@127.0.0.1/a.wav?token=secret"
    assert "secret" not in run_cli(*(x.replace("URL", url) for x in arguments), status=2).stderr
