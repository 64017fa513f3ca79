import json
import re

import pyarrow.parquet
import pytest
from helpers import read_csv_rows, run_cli, write_lines

from roomear.corpus.selection import SelectionConfig, select_corpus
from roomear.io import csv_batches
from roomear.limits import Limits
from roomear.schema import Estimate

LINES = [
    "file,id,channel,start_s,end_s,status,c50_db,c50_low_db,snr_db,speech_s",
    "a.wav,a,0,0,3600,ok,30,24,25,2700",
    "a.wav,a,0,1800,5400,no_speech,,,,0",
    "b.wav,b,0,0,3600,ok,30,28,25,3000",
    "b.wav,b,1,0,3600,ok,20,18,25,1000",
    "c.wav,c,0,0,3600,ok,26,25.5,10,1800",
    "d.wav,d,,,,error,,,,",
]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "r.csv", LINES)
    write_lines(tmp_path / "m.csv", ["id,path", *(f"{name},{name}.wav" for name in "abcde")])


@pytest.fixture
def select_ids(tmp_path):
    def run_select(*options):
        stderr = run_cli("select", "r.csv", *options, "-o", "kept.csv").stderr
        return "".join(row["id"] for row in read_csv_rows(tmp_path / "kept.csv")), stderr

    return run_select


def test_entry_needs_all_rows_with_speech_to_pass(select_ids):
    ids, stderr = select_ids("--min-c50", 25, "--min-snr", 20, "--from", "m.csv")
    assert ids == "a"
    assert sorted(stderr.splitlines()) == [
        "  dropped 1 (0.000 hours): error",
        "  dropped 1 (0.000 hours): not in the results",
        "  dropped 1 (1.000 hours): c50_db below 25",
        "  dropped 1 (1.000 hours): snr_db below 20",
        "kept 1 of 5 entries: 1.500 of 3.500 hours",
    ]
    assert select_ids("--min-c50", 25, "--lower-bound", "--from", "m.csv")[0] == "c"
    assert select_ids("--min-c50", 25)[0] == "abc"
    assert select_ids("--min-c50", 25, "--from", "m.csv")[0] == "ac"


def test_limits_judge_single_estimate():
    limits = Limits(min_c50=20, max_t60=0.5)
    assert limits.find_violation(Estimate(status="ok", c50_db=20, t60_s=0.5)) is None
    assert limits.find_violation(Estimate(status="ok", c50_db=20)) == "t60_s above 0.5"
    assert limits.find_violation(Estimate(status="no_speech")) == "no_speech"


@pytest.mark.parametrize(
    ("options", "expected"),
    [([3], "abb"), ([2.9], "ab"), ([99], "abbc"), ([0.5], ""), ([2.5, "--from", "m.csv"], "ab")],
)
def test_keep_hours_prints_thresholds_that_reproduce_it(select_ids, options, expected):
    ids, stderr = select_ids("--keep-hours", *options)
    assert ids == expected
    if expected:
        thresholds = re.search("implied thresholds: (.*)", stderr)[1].split()
        assert select_ids(*thresholds, *options[1:])[0] == expected


def test_annotate_adds_speech_weighted_means(select_ids, tmp_path):
    select_ids("--from", "m.csv", "--annotate")
    rows = read_csv_rows(tmp_path / "kept.csv")
    assert list(rows[0]) == ["id", "path", "c50_db", "c50_low_db", "snr_db", "speech_s"]
    assert [float(row["c50_db"]) for row in rows] == [30, 27.5, 26]
    assert float(rows[1]["speech_s"]) == 2000


def test_small_batches_give_same_result(tmp_path, monkeypatch):
    windows = (f"a.wav,a,0,{5 * n},{5 * n + 10},ok,{n % 30},,40,9" for n in range(100))
    write_lines(tmp_path / "r.csv", [LINES[0], *windows, ",,,,,,,,,", *LINES[3:]])
    config = SelectionConfig(
        results="r.csv", output="k.csv", limits=Limits(min_c50=9), keep_hours=1.05
    )
    expected, expected_text = select_corpus(config), (tmp_path / "k.csv").read_text()
    monkeypatch.setattr(csv_batches, "BLOCK_BYTES", 256)
    progress = []
    result = select_corpus(config, lambda completed, total: progress.append(completed))
    assert len(progress) > 5
    assert (result.counts, (tmp_path / "k.csv").read_text()) == (expected.counts, expected_text)
    assert result.hours == pytest.approx(expected.hours)
    assert sum(result.hours.values()) == pytest.approx(3 + 505 / 3600)


def test_added_csv_columns_survive_every_format(tmp_path):
    write_lines(tmp_path / "r.csv", ["Zip Code,file,status,c50_db,gain", '007,a.wav,ok,30,"-3,5"'])
    for source, output in [
        ("r.csv", "1.csv"),
        ("1.csv", "2.parquet"),
        ("2.parquet", "3.jsonl"),
    ] * 2:
        run_cli("select", source, "-o", output)
    for row in (*read_csv_rows(tmp_path / "1.csv"), json.loads((tmp_path / "3.jsonl").read_text())):
        assert (row["Zip Code"], row["gain"]) == ("007", "-3,5")


def test_added_json_keys_of_any_type_survive(tmp_path):
    added = [{"day": "2026-01-02", "take": 1}, {"take": 2.5, "tags": {"a": [1]}}]
    records = [{"file": "a.wav", "status": "ok", "c50_db": 30} | keys for keys in added]
    write_lines(tmp_path / "r.jsonl", map(json.dumps, records))
    for output in ("k.jsonl", "k.jsonl", "k.parquet"):
        run_cli("select", "r.jsonl", "-o", output)
    assert (tmp_path / "k.jsonl").read_text() == (tmp_path / "r.jsonl").read_text()
    table = pyarrow.parquet.ParquetFile(tmp_path / "k.parquet").read(["day", "take", "tags"])
    assert table.to_pydict() == {
        "day": ["2026-01-02", None],
        "take": [1, 2.5],
        "tags": [None, '{"a": [1]}'],
    }


@pytest.mark.parametrize("output", ["k.csv", "k.jsonl"])
def test_secrets_in_old_results_are_not_copied(tmp_path, output):
    record = {"file": "https://ann:SECRET@example.org/a?t=SECRET", "status": "ok", "c50_db": 3}
    run_cli("select", write_lines(tmp_path / "r.jsonl", [json.dumps(record)]), "-o", output)
    assert "https://example.org/a?redacted-" in (tmp_path / output).read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--min-drr 0 -o k.csv", "no drr_db"),
        ("--min-drr 0 --from m.csv -o k.csv", "no drr_db"),
        ("--min-c50 nan -o k.csv", "not a number"),
        ("--lower-bound -o k.csv", "needs --min-c50"),
        ("--keep-hours 0 -o k.csv", "positive"),
        ("--annotate -o k.csv", "needs --from"),
        ("--from m.csv --from m.csv -o k.csv", "2 times"),
        ("--from m.csv -o k.parquet", r"must end in \.csv"),
        ("-o k.xlsx", r"must end in \.csv"),
        ("-o m.csv", "--force"),
        ("--from m.csv -o r.csv --force", "also an input"),
    ],
)
def test_invalid_options_write_nothing(tmp_path, options, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert re.search(message, run_cli("select", "r.csv", *options.split(), status=2).stderr)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("name", "output"), [("m.csv", "kept.csv"), ("wav.scp", "kept")])
def test_corpus_filtered_from_other_source_needs_force(tmp_path, name, output):
    for source, key in (("train", "a"), ("test", "c")):
        lines = [f"{key} ../{key}.wav"] if name == "wav.scp" else ["id,path", f"{key},../{key}.wav"]
        write_lines(tmp_path / source / name, lines)
    command = ("select", "r.csv", "-o", output, "--from")
    run_cli(*command, f"train/{name}")
    run_cli(*command, f"train/{name}", "--min-c50", 5)
    assert "another source" in run_cli(*command, f"test/{name}", status=2).stderr
    run_cli(*command, f"test/{name}", "--force")
    assert "c.wav" in next(tmp_path.glob(f"{output}/{name}"), tmp_path / output).read_text()
