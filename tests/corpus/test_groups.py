import numpy as np
import pytest
from helpers import RATE, load_example, read_csv_rows, run_cli, write_audio, write_lines

import roomear
from roomear.corpus import groups
from roomear.corpus.estimation import EstimationConfig, estimate_corpus


def estimate(*inputs, **options):
    return estimate_corpus(EstimationConfig(inputs=inputs, jobs=1, **options))


@pytest.mark.parametrize("pool_size", [1, 1000])
def test_group_by_gives_each_speaker_pooled_parameters(kaldi, clips, pool_size, monkeypatch):
    monkeypatch.setattr(groups, "POOL_SIZE", pool_size)
    rows = estimate(kaldi, group_by="speaker").rows
    assert [(row.id, row.group) for row in rows] == [
        ("ann-1", "ann"),
        ("bob-1", "bob"),
        ("bob-2", "bob"),
    ]
    estimator = roomear.Estimator()
    ann = estimator.estimate(clips / "hall.wav")
    bob = estimator.pool(estimator.estimate_many([clips / "office.wav", clips / "voice.wav"]))
    assert [row.c50_db for row in rows] == [ann.c50_db, bob.c50_db, bob.c50_db]


def test_missing_group_column_is_refused(clips):
    assert "has no speaker" in run_cli("estimate", clips, "--group-by", "speaker", status=2).stderr


def test_group_by_keeps_each_rows_snr(tmp_path):
    speech = load_example()[: 6 * RATE]
    noise = np.random.default_rng(0).normal(0, speech.std() / 2, len(speech))
    write_audio(tmp_path / "clean.wav", speech)
    write_audio(tmp_path / "noisy.wav", speech + noise)
    alone, grouped = (estimate(tmp_path, group_by=column).rows for column in (None, "folder"))
    assert alone[0].snr_db > alone[1].snr_db + 10
    assert [(row.snr_db, row.snr_low_db) for row in grouped] == [
        (row.snr_db, row.snr_low_db) for row in alone
    ]
    assert grouped[0].c50_db == grouped[1].c50_db


def test_one_speaker_id_in_two_manifests_is_two_groups(clips, tmp_path):
    for name in ("hall", "voice"):
        write_lines(tmp_path / f"{name}.csv", ["path,speaker", f"clips/{name}.wav,s1"])
    for option in ("--group-by", "--summary"):
        result = run_cli("estimate", "hall.csv", "voice.csv", option, "speaker", cwd=tmp_path)
        assert {row["group"]: float(row["c50_db"]) for row in read_csv_rows(result)} == {
            f"{name}.csv:s1": roomear.estimate(clips / f"{name}.wav").c50_db
            for name in ("hall", "voice")
        }


def test_summary_has_one_row_per_group_with_its_hours(kaldi, tmp_path):
    arguments = ["estimate", kaldi, "-o", tmp_path / "r.csv"]
    run_cli(*arguments, "--summary", "speaker")
    rows = read_csv_rows(tmp_path / "r.csv")
    assert [(row["group"], row["row_count"]) for row in rows] == [("ann", "1"), ("bob", "2")]
    assert [3600 * float(row["hours"]) for row in rows] == pytest.approx([6, 12], abs=1e-3)
    run_cli(*arguments, "--group-by", "speaker")
    assert [row["c50_db"] for row in read_csv_rows(tmp_path / "r.csv")[:2]] == [
        row["c50_db"] for row in rows
    ]


def test_summary_counts_unreadable_rows_and_separates_channels(tmp_path):
    write_audio(tmp_path / "a.wav", np.c_[load_example("hall"), load_example()][: 4 * RATE])
    lines = ["path,room", "a.wav,x", "missing.wav,x", "missing2.wav,y"]
    summaries = estimate(write_lines(tmp_path / "m.csv", lines), summary="room").summaries
    rows = [summary.estimate for summary in summaries]
    assert [(row.group, row.channel, row.status) for row in rows] == [
        ("x", 0, "ok"),
        ("x", 1, "ok"),
        ("y", None, "error"),
    ]
    assert rows[0].c50_db < rows[1].c50_db - 5
    assert rows[0].message == "1 row(s) could not be read"
