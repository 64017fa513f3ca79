from itertools import product

import numpy as np
import pytest
from helpers import (
    EXAMPLES,
    RATE,
    compute_clarity_db,
    generate_decay,
    load_example,
    read_csv_rows,
    run_cli,
    write_audio,
    write_lines,
)

import roomear
from roomear.evaluation.anova import compute_effects
from roomear.evaluation.datasets import SCORED_PARAMETERS, TruthSet, read_truth_set
from roomear.evaluation.metrics import compute_score, score_models
from roomear.model_file import GAMPER_MODELS
from roomear.schema import INTERVAL_COLUMNS, PARAMETERS_WITH_INTERVALS


def test_score_matches_closed_forms():
    targets = np.arange(200.0)
    score = compute_score(targets, targets + np.tile([3, -1], 100), targets)
    expected = (5**0.5, 2, 1, 1)
    assert (score.rmse, score.mae, score.bias, score.pearson) == pytest.approx(expected, abs=2e-3)


def test_rmse_interval_resamples_rooms():
    targets = np.arange(2000.0)
    estimates = targets + np.repeat(np.random.default_rng(0).normal(size=20), 100)
    by_room, by_clip = (compute_score(targets, estimates, x) for x in (targets // 100, targets))
    assert by_room.rmse_high - by_room.rmse_low > 7 * (by_clip.rmse_high - by_clip.rmse_low)


@pytest.mark.parametrize("parameter", INTERVAL_COLUMNS)
def test_coverage_counts_missing_estimates_as_misses(parameter):
    targets = np.array([0.2, 0.4, 0.6, 0.8])
    truth = dict.fromkeys(SCORED_PARAMETERS, targets)
    clips = TruthSet([""] * 4, np.zeros(4), np.array([""] * 4), truth, is_full_band=False)
    columns = dict.fromkeys(PARAMETERS_WITH_INTERVALS, np.full(4, np.nan))
    estimates = np.array([0.2, 0.4, 0.9, np.nan])
    low, high = INTERVAL_COLUMNS[parameter]
    columns |= {parameter: estimates, low: estimates - 0.1, high: estimates + 0.1}
    scores = score_models(clips, {"model": columns})
    score = next(x for x in scores if (x.model, x.figure, x.by) == ("model", parameter, "all"))
    assert (score.coverage, score.unanswered, score.mae) == (0.5, 1, 0.15)


def test_anova_has_the_papers_degrees_of_freedom():
    rng = np.random.default_rng(0)
    conditions = [("none", np.inf), *product(("white", "babble"), range(2, 28, 5))] * 30
    noises, snrs_db = map(np.array, zip(*conditions, strict=True))
    truth = {"c50_db": rng.uniform(-3, 30, 390), "snr_db": snrs_db}
    clips = TruthSet([""] * 390, np.arange(390), noises, truth, is_full_band=False)
    estimates = {
        model: {"c50_db": rng.normal(truth["c50_db"], 5 if model.endswith("64") else 2)}
        for model in (*GAMPER_MODELS, "default")
    }
    effects = compute_effects(clips, estimates)
    assert [x.degrees_of_freedom for x in effects] == [(1, 102), (3, 100), (1, 94), (6, 97)]
    assert effects[0].p_value > 0.05
    assert effects[1].differing_pairs == [("64", "128"), ("64", "256"), ("64", "512")]


def test_command_scores_models_beside_the_dummy(tmp_path):
    output = tmp_path / "scores.csv"
    run_cli(
        "evaluate", EXAMPLES, "--model", "default", "--model", "mel128", "-o", output, "--jobs", 1
    )
    rmses = {
        (row["model"], row["figure"]): float(row["rmse"])
        for row in read_csv_rows(output)
        if row["by"] == "all"
    }
    truth = read_csv_rows(EXAMPLES / "truth.csv")
    targets = np.array([float(row["c50_db"]) for row in truth])
    errors = [roomear.estimate(EXAMPLES / row["file"]).c50_db for row in truth] - targets
    assert rmses["default", "c50_db"] == pytest.approx(np.sqrt(np.mean(errors**2)), abs=0.01)
    assert rmses["dummy", "c50_db"] == pytest.approx(targets.std(), abs=1e-3)
    assert ("mel128", "t60_s") not in rmses


def test_responses_supply_only_the_targets_that_the_table_lacks(responses, tmp_path):
    lines = ["file,rir,c50_db,c50_500_db", "a.wav,t0.55.wav,4,99"]
    truth = read_truth_set(write_lines(tmp_path / "truth.csv", lines), responses).truth
    expected = roomear.measure(responses / "t0.55.wav")
    assert [truth[name][0] for name in ("c50_500_db", "sti")] == [99, expected.sti]


@pytest.fixture
def ace_corpus(tmp_path):
    rooms = [("Office_1", "502", 0.35), ("Building_Lobby", "EE_lobby", 0.7)]
    for (room, number, t60_s), position in product(rooms, "12"):
        path = tmp_path / f"Single/{room}/{position}/Single_{number}_{position}_RIR.wav"
        write_audio(path, generate_decay(t60_s, 48_000) / 2, 48_000)
        for noise, snr_db in (("Fan", -1), ("Babble", 18)):
            name = f"Single_{room}_{position}_M8_s3_{noise}_{snr_db}dB.wav"
            write_audio(tmp_path / "Eval/Speech/Single" / name, load_example()[:RATE])
    return tmp_path


def test_ace_clips_get_full_band_targets_from_their_responses(ace_corpus):
    clips = read_truth_set(ace_corpus)
    expected = np.repeat([compute_clarity_db(0.7), compute_clarity_db(0.35)], 4)
    assert clips.is_full_band
    assert clips.truth["c50_db"] == pytest.approx(expected, abs=0.4)
    assert (list(clips.noises[:2]), list(clips.truth["snr_db"][:2])) == (
        ["babble", "fan"],
        [18, -1],
    )


@pytest.mark.slow
def test_plots_and_anova_are_written_without_replacing_foreign_files(ace_corpus):
    plots = ace_corpus / "plots"
    arguments = "evaluate", ace_corpus, "--model", "mel64", "--model", "stft128", "--plots", plots
    write_lines(plots / "errors.png", ["mine"])
    assert "--force" in run_cli(*arguments, status=2).stderr
    assert "Tukey" in run_cli(*arguments, "--force", "--jobs", 1).stdout
    assert [path.read_bytes()[:4] for path in plots.iterdir()] == [b"\x89PNG"] * 3
