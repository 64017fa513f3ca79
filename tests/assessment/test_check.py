import io
import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    DATA,
    EXAMPLES,
    RATE,
    compute_clarity_db,
    generate_decay,
    load_example,
    run_cli,
    write_audio,
)
from scipy.signal import chirp, fftconvolve

from roomear import RoomearError
from roomear.assessment.check import check_room
from roomear.assessment.compare import compare_rooms

HALL = EXAMPLES / "hall.flac"


def generate_room(t60, seed=0):
    """Diffuse decay behind a direct sound whose energy equals that of a 0.5 s decay."""
    rir = generate_decay(t60, seed=seed)
    rir[0] = np.linalg.norm(generate_decay(0.5))
    return rir / rir[0]


def reverberate(speech, rir):
    wet = fftconvolve(speech, rir)[: len(speech)]
    return wet / np.abs(wet).max() / 2 + np.random.default_rng(0).normal(0, 3e-4, len(wet))


def test_hall_passes_no_aspect():
    report = json.loads(run_cli("check", HALL, "--volume", 900, "--json").stdout)
    assert report == json.loads(json.dumps(check_room(HALL, volume_m3=900).as_dict()))
    assert report["room"]["verdict"] == report["placement"]["verdict"] == "fail"
    assert report["noise"]["verdict"] != "pass"
    (t60,) = report["room"]["criteria"]
    assert t60["low"] < t60["value"] < t60["high"]
    assert t60["value"] == pytest.approx(1.26, rel=0.3)
    assert (t60["limit"], t60["limit_source"]) == (0.4, "roomear's own")


def test_terminal_names_the_standard_and_the_caveat():
    text = " ".join(run_cli("check", HALL, "--use", "classroom", "--volume", 400).stdout.split())
    assert "at most 0.7 s fail" in text
    assert "ANSI S12.60" in text
    assert "m² of absorption" in text
    assert "no certified measurement" in text


@pytest.mark.slow
def test_terminal_verdict_needs_no_plotting_or_scipy():
    code = (
        "import sys; from roomear.cli import run_command; run_command(sys.argv[1:]); "
        "assert not {'matplotlib', 'scipy', 'torch'} & sys.modules.keys()"
    )
    assert b"the room" in subprocess.check_output([sys.executable, "-c", code, "check", HALL])


@pytest.mark.parametrize(
    "audio",
    [np.zeros(5 * RATE), np.zeros(0), load_example()[: 2 * RATE], DATA / "words/stop.flac"],
    ids=["silence", "empty", "two seconds", "one word"],
)
def test_too_little_speech_says_what_to_record(audio):
    check = check_room(audio, RATE if isinstance(audio, np.ndarray) else None)
    assert (check.verdict, check.advice.action) == (None, "record_more")
    assert "needs at least 3 s" in check.summary


def test_silent_first_channel_is_skipped():
    speech = load_example("hall")[: 8 * RATE]
    check = check_room(np.stack([0 * speech, speech]), RATE)
    assert (check.analysis.channel, check.room.verdict) == (1, "fail")


def test_open_file_gives_the_verdict_of_its_path():
    assert check_room(io.BytesIO(HALL.read_bytes())).room == check_room(HALL).room


def test_clipping_comes_before_all_other_advice():
    speech = load_example("hall")[: 8 * RATE]
    check = check_room((6 * speech / np.abs(speech).max()).clip(-1, 1), RATE)
    assert (check.noise.verdict, check.advice.action) == ("fail", "lower_gain")


@pytest.mark.parametrize("command", [["check"], ["compare", DATA / "words/yes.flac"]])
@pytest.mark.parametrize("name", ["missing.wav", "text.wav", "directory"])
def test_unreadable_input_is_named(tmp_path, command, name):
    (tmp_path / "text.wav").write_text("not audio")
    (tmp_path / "directory").mkdir()
    assert f"error: {name}: " in run_cli(*command, name, cwd=tmp_path, status=2).stderr


def test_impulse_response_is_measured():
    check = check_room(generate_decay(0.9), RATE, use="meeting", volume_m3=200)
    assert check.analysis.kind == "impulse_response"
    assert check.room.criteria[0].value == pytest.approx(0.9, rel=0.1)
    assert check.placement.criteria[0].value == pytest.approx(compute_clarity_db(0.9), abs=0.5)
    assert (check.room.verdict, check.noise.verdict) == ("fail", None)


@pytest.mark.slow
def test_compare_finds_a_shorter_decay(tmp_path):
    speech = load_example("voice")
    for name, t60 in {"before": 0.9, "after": 0.45}.items():
        write_audio(tmp_path / f"{name}.wav", reverberate(speech, generate_room(t60)))
    report = json.loads(
        run_cli("compare", "before.wav", "after.wav", "--json", cwd=tmp_path).stdout
    )
    t60 = report["differences"]["t60_s"]
    assert t60["low"] < t60["change"] < t60["high"] < 0
    assert t60["change"] == pytest.approx(-0.45, abs=0.15)
    assert t60["verdict"] == report["differences"]["c50_db"]["verdict"] == "better"
    assert "more reverberant" in run_cli("compare", "after.wav", "before.wav", cwd=tmp_path).stdout


def test_compare_ignores_gain_and_a_later_start():
    comparison = compare_rooms(load_example(), load_example()[2 * RATE :] / 4, RATE)
    assert [x.is_real for x in comparison.differences.values()] == [False] * 5
    assert comparison.summary.startswith("No real change")


@pytest.mark.slow
def test_compare_sets_a_recorded_sweep_beside_speech(tmp_path):
    rir = generate_room(0.5)
    sweep = chirp(np.arange(3 * RATE) / RATE, 20, 3, RATE / 2, "logarithmic", phi=-90) / 2
    recorded = fftconvolve(sweep, rir)
    comparison = compare_rooms(
        reverberate(load_example("voice"), rir),
        recorded / np.abs(recorded).max() / 2,
        RATE,
        sweep=write_audio(tmp_path / "sweep.wav", sweep),
    )
    assert (comparison.before.kind, comparison.after.kind) == ("speech", "impulse_response")
    assert comparison.differences["t60_s"].after == pytest.approx(0.5, rel=0.15)
    assert comparison.get_verdict("t60_s") == "agrees"
    assert "snr_db" not in comparison.differences


def test_compare_refuses_too_little_speech():
    with pytest.raises(RoomearError, match=r"the second recording: found .* Record about"):
        compare_rooms(load_example()[: 8 * RATE], np.zeros(RATE), RATE)
