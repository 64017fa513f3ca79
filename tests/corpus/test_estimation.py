import json
import os
import pty
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import (
    COMMAND,
    DATA,
    RATE,
    load_example,
    read_csv_rows,
    run_cli,
    write_audio,
    write_lines,
)

import roomear
from roomear import parallel
from roomear.corpus import tasks
from roomear.corpus.estimation import EstimationConfig, estimate_corpus
from roomear.corpus.results import read_results
from roomear.manifests.segment import AudioSegment


def test_directory_with_mixed_contents(clips):
    stereo = np.c_[load_example("hall"), load_example()][: 3 * RATE]
    write_audio(clips / "deep/er/TWO.WAV", stereo)
    write_lines(clips / "notes.txt", ["x"])
    write_lines(clips / "broken.mp3", ["x"])
    (clips / "deep/loop").symlink_to(clips)
    os.mkfifo(clips / "pipe.wav")
    result = run_cli("estimate", clips, clips / "hall.wav", "--jobs", 2, status=1)
    rows = [(os.path.basename(r["file"]), r["channel"], r["status"]) for r in read_csv_rows(result)]
    assert rows == [
        ("broken.mp3", "", "error"),
        ("TWO.WAV", "0", "ok"),
        ("TWO.WAV", "1", "ok"),
        ("hall.wav", "0", "ok"),
        ("office.wav", "0", "ok"),
        ("pipe.wav", "", "error"),
        ("voice.wav", "0", "ok"),
    ]
    assert "skipped 1 " in result.stderr
    assert "broken.mp3: it is not audio" in result.stderr
    assert run_cli("estimate", clips, "--jobs", 1, status=1).stdout == result.stdout


def test_library_call_returns_rows_and_reports_progress(clips):
    progress = []
    result = estimate_corpus(EstimationConfig(inputs=clips), lambda *args: progress.append(args))
    assert result.rows == [
        roomear.Estimate(**roomear.estimate(path).as_dict()) for path in sorted(clips.iterdir())
    ]
    assert result.status_counts == {"ok": 3}
    assert (progress[0], progress[-1]) == ((0, 3), (3, 3))


@pytest.mark.slow
def test_spawned_workers_give_the_same_rows(clips, monkeypatch):
    config = EstimationConfig(inputs=[clips], jobs=1)
    expected = estimate_corpus(config).rows
    monkeypatch.setattr(parallel, "get_start_method", lambda: "spawn")
    assert estimate_corpus(config).rows == expected


@pytest.mark.parametrize("max_segments", [2, 100])
def test_tasks_group_segments_by_file_in_memory_and_on_disk(max_segments, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SEGMENTS_IN_MEMORY", max_segments)
    segments = [AudioSegment(file, key) for file, key in ("b1", "a2", "b3", "b1")]
    with tasks.collect_tasks(tasks.JobConfig(inputs=segments)) as task_list:
        assert len(task_list) == 2
        assert [[segment.id for segment in task] for task in task_list] == [["1", "3"], ["2"]]


def test_manifest_warning_reaches_the_row(clips):
    segment = AudioSegment(str(clips / "hall.wav"), warning="another file matches too")
    (row,) = estimate_corpus(EstimationConfig(inputs=[segment])).rows
    assert (row.status, row.message) == ("ok", "another file matches too")


def test_audio_column_selects_the_audio(clips, tmp_path):
    columns = {
        name: [{"bytes": (clips / f"{name}.wav").read_bytes(), "path": "a.wav"}]
        for name in ("hall", "voice")
    }
    pq.write_table(pa.table(columns), tmp_path / "data.parquet")
    for name in columns:
        result = run_cli("estimate", tmp_path / "data.parquet", "--audio-column", name)
        (row,) = read_csv_rows(result)
        assert float(row["c50_db"]) == roomear.estimate(clips / f"{name}.wav").c50_db


def test_standard_input_with_channel_and_windows(tmp_path):
    stereo = np.c_[load_example("hall"), load_example()]
    content = write_audio(tmp_path / "a.flac", stereo).read_bytes()
    options = ["--channel", 1, "--window", 10, "--hop", 5]
    rows = read_csv_rows(run_cli("estimate", "-", *options, input=content))
    assert [(row["file"], row["channel"], row["start_s"]) for row in rows] == [
        ("-", "1", f"{start_s}.0") for start_s in (0, 5, 10)
    ]
    assert float(rows[0]["c50_db"]) == roomear.estimate(load_example()[: 10 * RATE], RATE).c50_db


def test_table_formats_round_trip_and_names_stay_text(tmp_path):
    names = ["=1+1.wav", "'quoted.wav", "-dash.wav", 'a,"b"\nc.wav', " é;.wav", "@x.wav"]
    for name in names:
        write_audio(tmp_path / name, load_example()[: 2 * RATE])
    for output in ("r.csv", "r.jsonl", "r.parquet"):
        run_cli("estimate", "-o", output, "--jobs", 1, "--", *names, cwd=tmp_path)
    rows = pq.read_table(tmp_path / "r.parquet").to_pylist()
    assert [row["file"] for row in rows] == names
    assert rows[0] == roomear.estimate(tmp_path / names[0]).as_dict() | {"file": names[0]}
    assert rows == [json.loads(line) for line in (tmp_path / "r.jsonl").read_text().splitlines()]
    for output in ("r.csv", "r.jsonl", "r.parquet"):
        assert read_results(tmp_path / output).to_pylist() == rows
    for row in read_csv_rows(tmp_path / "r.csv"):
        assert not row["file"].startswith(("=", "-", "@"))


def test_file_name_that_is_not_utf8(tmp_path):
    write_audio(tmp_path / os.fsdecode(b"caf\xe9.wav"), load_example()[: 2 * RATE])
    for output in ("r.csv", "r.parquet"):
        run_cli("estimate", tmp_path, "-o", tmp_path / output)
        assert read_results(tmp_path / output)["status"].to_pylist() == ["ok"]


@pytest.mark.parametrize("name", ["results.csv", "results.jsonl", "results.parquet"])
def test_released_results_open_and_can_be_replaced(name, clips, tmp_path):
    lines = (DATA / "format-1/results.jsonl").read_text().splitlines()
    rows = read_results(DATA / "format-1" / name).to_pylist()
    for row, expected in zip(rows, map(json.loads, lines), strict=True):
        assert {column: row[column] for column in expected} == expected
    output = (DATA / "format-1" / name).copy_into(tmp_path)
    run_cli("estimate", clips / "hall.wav", "-o", output)
    assert len(read_results(output)) == 1


def test_invalid_requests_leave_files_unchanged(clips, tmp_path):
    manifest = write_lines(tmp_path / "list.csv", ["path", "clips/hall.wav"])
    earlier = write_lines(tmp_path / "earlier.csv", ["earlier"])
    (tmp_path / "link.csv").symlink_to(manifest)
    (tmp_path / "empty").mkdir()
    for cause, arguments in {
        "also an input": [manifest, "-o", tmp_path / "link.csv", "--force"],
        "must end in": [clips, "-o", clips / "hall.wav"],
        "use --force": [clips, "-o", earlier],
        "bad.csv": [write_lines(tmp_path / "bad.csv", ["a,b"]), "-o", earlier, "--force"],
        "no such model": [clips, "--model", "nope", "-o", earlier, "--force"],
        "found no audio": [tmp_path / "empty", "-o", earlier, "--force"],
        "cannot write": [clips, "-o", manifest / "r.csv"],
        "at least 0.5": [clips, "--window", 0],
        "contradicts": [clips, "--summary", "recording", "--group-by", "folder"],
    }.items():
        assert cause in run_cli("estimate", *arguments, status=2).stderr
    assert (manifest.read_text(), earlier.read_text()) == ("path\nclips/hall.wav\n", "earlier\n")
    run_cli("estimate", manifest, "-o", earlier, "--force")
    assert len(read_csv_rows(earlier)) == 1


@pytest.mark.slow
def test_terminal_gets_a_table_with_escaped_names(clips):
    reader, writer = pty.openpty()
    (clips / "office.wav").rename(clips / "[red]\x1bo.wav")
    environment = os.environ | {"COLUMNS": "120"}
    subprocess.run(
        [*COMMAND, "estimate", "."], cwd=clips, stdout=writer, check=True, env=environment
    )
    lines = os.read(reader, 1 << 16).decode().splitlines()
    assert "roomy" in next(line for line in lines if r"[red]\x1bo.wav" in line)


@pytest.mark.slow
def test_one_file_needs_no_heavy_imports(tmp_path):
    path = write_audio(tmp_path / "one.flac", load_example()[: 2 * RATE])
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "estimate", path]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "numpy" in packages
    assert not packages & {"sqlite3", "multiprocessing", "rich", "pyarrow", "scipy", "torch", "av"}
