"""Long-running commands whose output is locked or cannot be written."""

import pytest
from helpers import DATA, EXAMPLES, run_cli

from roomear.io.locks import lock_output

COMMANDS = [
    ["segment", DATA / "words"],
    ["dereverb", DATA / "words"],
    ["simulate", DATA / "words"],
    pytest.param(["train", "--speech", EXAMPLES / "voice.flac"], marks=pytest.mark.slow),
    pytest.param(["asr", "train", EXAMPLES], marks=pytest.mark.slow),
]


@pytest.mark.parametrize("arguments", COMMANDS, ids=lambda arguments: arguments[0])
def test_second_job_on_one_output_is_refused(tmp_path, arguments):
    with lock_output(output := tmp_path / "out"):
        assert "another job" in run_cli(*arguments, "-o", output, status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["estimate", "measure", "simulate", "segment", "dereverb"])
def test_unwritable_output_is_named(tmp_path, command):
    (tmp_path / "file").touch()
    result = run_cli(command, DATA / "words", "-o", tmp_path / "file/out.csv", status=2)
    assert f"cannot write {tmp_path}/file/out.csv" in result.stderr
