import os
import resource
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import (
    COMMAND,
    RATE,
    load_example,
    read_csv_rows,
    run_cli,
    run_cli_process,
    write_audio,
)

import roomear
from roomear.corpus import worker
from roomear.corpus.estimation import EstimationConfig, estimate_corpus
from roomear.corpus.journal import read_working_directory
from roomear.io.locks import lock_output

FILE_COUNT = 40


@pytest.fixture
def many_files(tmp_path):
    source = write_audio(tmp_path / "source.wav", load_example()[: 3 * RATE])
    (directory := tmp_path / "many").mkdir()
    for index in range(FILE_COUNT):
        (directory / f"{index:03}.wav").symlink_to(source)
    return directory


class AudioHandler(BaseHTTPRequestHandler):
    """Serves `server.content` at any path, without ranges. `server.is_cut` drops half of it."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.content)))
        if self.server.etag:
            self.send_header("ETag", self.server.etag)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        content = self.server.content
        with suppress(ConnectionError):
            self.wfile.write(content[: len(content) // 2] if self.server.is_cut else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(clips, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), AudioHandler) as server:
        server.content, server.etag, server.is_cut = (clips / "hall.wav").read_bytes(), '"1"', False
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def wait_until_journaled(process, output):
    log = output.with_name(f".{output.name}.resume-wal")
    while not (log.exists() and b"000.wav" in log.read_bytes()):
        assert process.poll() is None
        time.sleep(0.01)


def count_resumed(source, output, **options):
    config = EstimationConfig(inputs=[source], output=output, jobs=1, **options)
    return estimate_corpus(config).resumed_count


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_stopped_job_finishes_with_each_row_once(many_files, tmp_path, stop_signal):
    (output := tmp_path / "r.csv").write_text("earlier")
    os.mkfifo(pipe := tmp_path / "pipe.wav")  # as the last input, it keeps the job from finishing
    arguments = ["estimate", many_files, pipe, "-o", output, "--jobs", "1", "--force"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stderr=subprocess.PIPE,
        # A shell's background job ignores SIGINT, and passes that on to its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until_journaled(process, output)
        with open(pipe, "wb"):  # returns once the job has reached the pipe
            process.send_signal(stop_signal)
            errors = process.stderr.read()  # returns once the workers have exited
    assert b"Traceback" not in errors
    assert output.read_text() == "earlier"
    assert count_resumed(many_files, output, force=True) > 0
    assert [row["file"] for row in read_csv_rows(output)] == sorted(map(str, many_files.iterdir()))
    assert not list(tmp_path.glob(".r.csv.*.*"))


def test_only_changed_files_are_redone_and_options_never_mix(clips, tmp_path):
    output = tmp_path / "r.csv"
    assert count_resumed(clips, output) == 0
    write_audio(clips / "hall.wav", load_example()[: 6 * RATE])
    (clips / "voice.wav").unlink()
    assert count_resumed(clips, output) == 1
    hall, office = read_csv_rows(output)
    assert hall["c50_db"] == office["c50_db"]
    assert count_resumed(clips, output, window=3) == 0
    assert count_resumed(clips, output, window=3, model="mel128") == 0


def test_resumed_rows_pool_like_new_ones(kaldi, tmp_path):
    count_resumed(kaldi, output := tmp_path / "r.csv", group_by="speaker")
    expected = output.read_text()
    assert count_resumed(kaldi, output, group_by="speaker") == 3
    assert output.read_text() == expected


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(("failure", "message"), [("kill", "worker died"), ("raise", "KeyError")])
def test_failure_costs_one_file(many_files, jobs, failure, message, monkeypatch):
    open_recording = worker.open_recording

    def open_or_fail(segment):
        if segment.file.endswith("001.wav"):
            if failure == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyError
        return open_recording(segment)

    monkeypatch.setattr(worker, "open_recording", open_or_fail)
    rows = estimate_corpus(
        EstimationConfig(inputs=sorted(many_files.iterdir())[:10], jobs=jobs)
    ).rows
    assert [row.status for row in rows] == ["ok", "error"] + ["ok"] * 8
    assert message in rows[1].message


@pytest.mark.slow
def test_full_disk_loses_nothing(many_files, tmp_path):
    (output := tmp_path / "r.csv").write_text("earlier")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    arguments = ["estimate", many_files, "-o", output, "--jobs", 1, "--force", "--window", 1]
    result = run_cli_process(*arguments, status=2, preexec_fn=limit_file_size)
    assert "cannot write" in result.stderr
    assert output.read_text() == "earlier"
    count_resumed(many_files, output, force=True)
    assert len(read_csv_rows(output)) == FILE_COUNT


def test_second_job_on_one_output_is_refused(clips, tmp_path):
    with lock_output(output := tmp_path / "r.csv"):
        assert "another job" in run_cli("estimate", clips, "-o", output, status=2).stderr


def test_url_secrets_are_not_stored_and_resuming_matches(server, tmp_path):
    url = f"http://alice:secret-password@{server.host}/a.wav?token=secret-"
    arguments = ["estimate", url + "1", url + "2", "-o", tmp_path / "out/r.csv"]
    results = [run_cli(*arguments, "--group-by", "recording") for _ in range(2)]
    assert "2 file(s) were unchanged" in results[1].stderr
    assert len({row["file"] for row in read_csv_rows(tmp_path / "out/r.csv")}) == 2
    for path in (tmp_path / "out").iterdir():
        assert b"secret" not in path.read_bytes()


def test_io_failure_is_an_error_row_that_is_redone(server, tmp_path):
    url, output = f"http://{server.host}/a.wav", tmp_path / "r.csv"
    for server.is_cut, status in ((True, "error"), (False, "ok")):
        assert count_resumed(url, output) == 0
        assert [row["status"] for row in read_csv_rows(output)] == [status]
    assert count_resumed(url, output) == 1


def test_source_without_a_validator_is_redone(server, clips, tmp_path):
    url, output = f"http://{server.host}/a.wav", tmp_path / "r.csv"
    server.etag = None
    count_resumed(url, output)
    server.content = (clips / "voice.wav").read_bytes()  # of the same size
    assert count_resumed(url, output) == 0
    assert float(read_csv_rows(output)[0]["c50_db"]) == roomear.estimate(server.content).c50_db


def test_journal_of_format_2_is_erased(clips, tmp_path):
    with closing(sqlite3.connect(journal := tmp_path / ".r.csv.resume")) as database, database:
        database.executescript(
            "CREATE TABLE job (key TEXT); INSERT INTO job VALUES ('2 {}'); "
            "CREATE TABLE tasks (task BLOB UNIQUE, stamp TEXT, rows TEXT)"
        )
        database.execute("INSERT INTO tasks VALUES (1, '', ?)", ["?token=secret" * 5000])
    assert count_resumed(clips / "hall.wav", tmp_path / "r.csv") == 0
    assert b"secret" not in journal.read_bytes()


def test_journal_records_the_working_directory(clips, tmp_path):
    assert read_working_directory(tmp_path / "r.csv") is None
    run_cli("estimate", "hall.wav", "-o", "../r.csv", cwd=clips)
    assert read_working_directory(tmp_path / "r.csv") == str(clips.resolve())
