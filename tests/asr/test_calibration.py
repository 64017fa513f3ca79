"""`asr calibrate`, on simulated recognizers whose error probabilities are known."""

import json
import math

import numpy as np
import pytest
from helpers import read_csv_rows, run_cli, write_lines
from scipy import special

from roomear import RoomearError
from roomear.asr import calibration
from roomear.asr.observations import RESULT_COLUMNS, SkippedCounts, collect_observations
from roomear.asr.wer_model import Observations, fit_wer_model
from roomear.corpus.results import read_results

WORD_COUNT = 20
HEADER = "file,id,channel,status,c50_db,snr_db,speech_s"
ARGUMENTS = ["asr", "calibrate", "results.csv", "--ref", "ref.txt", "--hyp", "hyp.txt"]


def compute_error_probability(c50_db, snr_db=20):
    """At 20 dB SNR: 10% in clear speech, and twice that at a C50 of 8 + 3 ln 5 = 12.8 dB."""
    log_odds = special.logit(0.1 + 0.6 * special.expit((8 - c50_db) / 3))
    return special.expit(log_odds + (20 - snr_db) / 40)


def simulate_observations(compute_probability, count, seed=0):
    rng = np.random.default_rng(seed)
    c50_db, snr_db = rng.uniform(-2, 35, count), rng.uniform(5, 35, count)
    errors = rng.binomial(WORD_COUNT, compute_probability(c50_db, snr_db))
    return Observations(c50_db, snr_db, np.full(count, WORD_COUNT), errors)


def write_inputs(directory, observations):
    words = [f"w{index}" for index in range(WORD_COUNT)]
    rows = list(enumerate(zip(*observations, strict=True)))
    write_lines(
        directory / "results.csv",
        [HEADER, *(f"a/{k}.wav,u{k},0,ok,{row[0]:.2f},{row[1]:.2f},5" for k, row in rows)],
    )
    write_lines(directory / "ref.txt", (f"u{k} {' '.join(words).upper()}" for k, _ in rows))
    write_lines(directory / "hyp.txt", (f"u{k} {' '.join(words[row[3] :])}." for k, row in rows))


def collect(directory, rows, references, hypotheses):
    return collect_observations(
        read_results(write_lines(directory / "results.csv", [HEADER, *rows]), RESULT_COLUMNS),
        write_lines(directory / "ref.txt", references),
        write_lines(directory / "hyp.txt", hypotheses),
    )


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "BOOTSTRAP_RESAMPLES", 10)
    write_inputs(tmp_path, simulate_observations(compute_error_probability, 400))
    rows = ["a.wav,,0,ok,2,20,1,x", "b.wav,,0,ok,30,20,3,y", "c.wav,,0,no_speech,,,0,z"]
    write_lines(tmp_path / "other.csv", [f"{HEADER},note", *rows])
    return tmp_path


@pytest.mark.parametrize(
    ("compute_probability", "expected_db"),
    [
        (compute_error_probability, 8 + 3 * math.log(5)),
        (lambda c50_db, snr_db: 0.08 + 0.02 * (20 - c50_db).clip(0), 16),
        (lambda c50_db, snr_db: 0.5 * np.exp(-c50_db / 15), 31.3 - 15 * math.log(2)),
    ],
    ids=["sigmoid", "hinge", "exponential"],
)
def test_fit_recovers_the_curve_and_its_doubling_point(compute_probability, expected_db):
    model = fit_wer_model(simulate_observations(compute_probability, 3000))
    c50_db, snr_db = np.array([2.0, 10, 18, 30, 30]), np.array([20.0, 20, 20, 10, 30])
    expected = 100 * compute_probability(c50_db, snr_db)
    assert model.predict_wer(c50_db, snr_db) == pytest.approx(expected, rel=0.12)
    assert model.find_doubling_c50() == pytest.approx(expected_db, abs=1.2)


@pytest.mark.parametrize("seed", range(3))
def test_prediction_never_rises_with_c50_or_snr(seed):
    model = fit_wer_model(simulate_observations(lambda c50_db, _: np.sin(c50_db) ** 2, 30, seed))
    values, constant = np.linspace(-30, 70, 101), np.full(101, 15.0)
    assert np.diff(model.predict_wer(values, constant)).max() < 1e-9
    assert np.diff(model.predict_wer(constant, values)).max() < 1e-9


@pytest.mark.parametrize(("low", "high"), [(0, 0), (1, 1), (1, 0)])
def test_fit_converges_on_degenerate_data(low, high):
    model = fit_wer_model(simulate_observations(lambda x, _: np.where(x < 15, low, high), 100))
    assert model.predict_wer(np.array([0.0, 30])) == pytest.approx([100 * low, 100 * high], abs=2)


def test_report_matches_the_simulated_recognizer(directory):
    report = json.loads(run_cli(*ARGUMENTS, "--json", cwd=directory).stdout)
    c50_db, snr_db, _, errors = simulate_observations(compute_error_probability, 400)
    assert (report["utterance_count"], report["word_count"]) == (400, 400 * WORD_COUNT)
    assert report["wer"] == pytest.approx(100 * errors.mean() / WORD_COUNT)
    expected = np.corrcoef(errors, compute_error_probability(c50_db, snr_db))[0, 1]
    assert report["cross_validation"]["correlation"] == pytest.approx(expected, abs=0.02)
    assert report["cross_validation"]["r_squared"] == pytest.approx(expected**2, abs=0.04)
    assert report["doubling_c50_db"] == pytest.approx(12.8, abs=2)
    low, high = report["doubling_interval_db"]
    assert 10 < low < high < 17
    text = run_cli(*ARGUMENTS, cwd=directory).stdout
    assert f"Errors double below a C50 of {report['doubling_c50_db']:.1f} dB" in text


def test_errors_unrelated_to_the_room_have_no_fit_and_no_threshold(directory):
    write_inputs(directory, simulate_observations(lambda c50_db, _: 0 * c50_db + 0.2, 100))
    report = json.loads(run_cli(*ARGUMENTS, "--json", cwd=directory).stdout)
    assert report["cross_validation"]["r_squared"] < 0.03
    assert report["doubling_c50_db"] is None
    assert "Errors do not double" in run_cli(*ARGUMENTS, cwd=directory).stdout


def test_predict_adds_a_column_and_keeps_the_others(directory):
    arguments = [*ARGUMENTS, "--predict", "other.csv"]
    printed = run_cli(*arguments, cwd=directory)
    for _ in range(2):  # a rerun replaces its own output
        result = run_cli(*arguments, "-o", "wer.csv", "--json", cwd=directory)
    for rows in (read_csv_rows(printed), read_csv_rows(directory / "wer.csv")):
        assert [row["note"] for row in rows] == ["x", "y", "z"]
        low, high = (float(row["expected_wer"]) for row in rows[:2])
        assert [low, high] == pytest.approx(
            100 * compute_error_probability(np.array([2, 30])), abs=4
        )
        assert rows[2]["expected_wer"] == ""
    expected_wer = json.loads(result.stdout)["prediction"]["expected_wer"]
    assert expected_wer == pytest.approx((low + 3 * high) / 4, abs=0.1)


def test_inputs_and_foreign_tables_are_not_replaced(directory):
    path = write_lines(directory / "mine.csv", ["a,b", "1,2"])
    assert "--force" in run_cli(*ARGUMENTS, "-o", path, cwd=directory, status=2).stderr
    result = run_cli(*ARGUMENTS, "-o", "results.csv", "--force", cwd=directory, status=2)
    assert "also an input" in result.stderr
    run_cli(*ARGUMENTS, "-o", path, "--force", cwd=directory)
    assert len(read_csv_rows(path)) == 400


def test_too_few_or_no_errors_are_refused(directory):
    result = run_cli(*ARGUMENTS[:-1], "ref.txt", cwd=directory, status=2)
    assert "no word error" in result.stderr
    write_lines(directory / "hyp.txt", ["u1 w0"])
    assert "only 1 utterances" in run_cli(*ARGUMENTS, cwd=directory, status=2).stderr


@pytest.mark.parametrize(
    "key", ["utt", "clips/my a.wav", "./clips/my a.wav", "/data/clips/my a.wav", "my a.wav"]
)
def test_key_is_an_id_a_path_or_a_file_name(key, tmp_path):
    rows = ["clips/my a.wav,utt,0,ok,5,20,1", "clips/b.wav,,0,ok,9,20,1"]
    observations, _, _ = collect(tmp_path, rows, ["b y", "utt x y z"], [f"{key} x z", "b.wav y"])
    assert np.transpose(observations).tolist() == [[5, 20, 3, 1], [9, 20, 1, 0]]


@pytest.mark.parametrize(
    ("key", "message"),
    [("1", "ambiguous: it matches both a/1.wav and b/1.wav"), ("c/1.wav", "no key is an id")],
)
def test_ambiguous_or_unknown_keys_are_refused(key, message, tmp_path):
    rows = ["a/1.wav,,0,ok,5,20,1", "b/1.wav,,0,ok,9,20,1"]
    with pytest.raises(RoomearError, match=message):
        collect(tmp_path, rows, [f"{key} x"], ["a/1.wav x"])


def test_windows_are_averaged_and_unusable_utterances_are_counted(tmp_path):
    rows = [
        "a.wav,,0,no_speech,,,0",
        "a.wav,,1,ok,4,10,3",
        "a.wav,,1,ok,8,30,1",
        "a.wav,,2,ok,30,30,4",
        "b.wav,,0,error,,,",
        "c.wav,,0,ok,9,20,1",
        "d.wav,,0,ok,9,20,1",
    ]
    references = ["a x y", "b x", "c x", "d [noise]", "e x"]
    observations, errors, skipped = collect(tmp_path, rows, references, ["a p q r", "b x", "d x"])
    assert (np.transpose(observations).tolist(), errors.tolist()) == ([[5, 15, 2, 2]], [3])
    assert skipped == SkippedCounts(1, 1, 1, 1)
