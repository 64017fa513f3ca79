"""Reading from a loopback server that fails in the ways that real servers do."""

import base64
import re
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import RATE, load_example, read_csv_rows, run_cli, write_audio, write_lines

from roomear.io import http
from roomear.io.filesystem import get_fingerprint, list_remote_files, open_binary, path_exists

CONTENT = np.random.default_rng(0).bytes(50_000)


class FaultyHandler(BaseHTTPRequestHandler):
    """Serves `server.content` at every path, with the fault named by `server.fault`."""

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Authorization"]))
        fault, size = server.fault, len(server.content)
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        if fault == "stall":
            server.released.wait()
            return
        if fault == "500 once":
            server.fault = None
        if fault in ("500", "500 once") or (fault == "500 midway" and start > size // 3):
            self.send_error(500)
            return
        is_whole = fault == "no range" or (fault == "no range midway" and start > 0)
        start, stop = (0, size) if is_whole else (start, min(last + 1, size))
        self.send_response(200 if is_whole else 206)
        self.send_header("Content-Length", stop - start)
        if not is_whole:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        if server.modified:
            self.send_header("Last-Modified", server.modified)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(
                server.content[start : size // 2 if fault == "disconnect" else stop][: stop - start]
            )

    def log_message(self, *_):
        pass


@pytest.fixture
def start_server(monkeypatch):
    monkeypatch.setattr(http, "RETRY_DELAYS_S", (0, 0))
    monkeypatch.setattr(http, "MIN_BLOCK_BYTES", 4096)
    monkeypatch.setattr(http, "MAX_BLOCK_BYTES", 16_384)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(handler):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.released = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        return server

    yield start
    for server in servers:
        server.released.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start_server):
    server = start_server(FaultyHandler)
    server.content, server.fault, server.modified, server.requests = CONTENT, None, "Monday", []
    return server


def encode_example(tmp_path, name):
    return write_audio(tmp_path / ".served.wav", load_example(name)[: 3 * RATE]).read_bytes()


@pytest.mark.parametrize("fault", [None, "500 once", "no range", "no range midway"])
def test_random_reads_return_content(server, fault):
    server.fault = fault
    with open_binary(f"{server.url}/a.bin") as file:
        for start, length in np.random.default_rng(1).integers(0, 55_000, (10, 2)).tolist():
            file.seek(start)
            assert file.read(length) == CONTENT[start : start + length]


@pytest.mark.parametrize(
    ("fault", "message"),
    [("500", "500"), ("500 midway", "500"), ("disconnect", "connection"), ("stall", "nothing")],
)
def test_fault_raises_after_bounded_retries(server, monkeypatch, fault, message):
    server.fault = fault
    monkeypatch.setenv(http.TIMEOUT_VARIABLE, "0.1" if fault == "stall" else "60")
    with pytest.raises(OSError, match=message), open_binary(f"{server.url}/a.bin") as file:
        file.read()
    assert len(server.requests) < 10


def test_change_during_read_raises(server):
    with open_binary(f"{server.url}/a.bin") as file:
        server.modified = "Tuesday"
        with pytest.raises(OSError, match="changed"):
            file.read()


def test_index_pages_are_listed_recursively(start_server, tmp_path):
    for name in ("d/a b.wav", "d/e/c.wav"):
        write_lines(tmp_path / name, [name])
    url = start_server(partial(SimpleHTTPRequestHandler, directory=tmp_path)).url
    assert path_exists(f"{url}/d", is_directory=True)
    assert not path_exists(f"{url}/d")
    assert not path_exists(f"{url}/missing")
    assert list_remote_files(f"{url}/d") == ["a%20b.wav", "e/c.wav"]
    assert get_fingerprint(f"{url}/d/a%20b.wav")[0] == len("d/a b.wav\n")


@pytest.mark.parametrize("fault", ["500 midway", "disconnect"])
def test_failed_url_is_error_row_and_is_redone(server, tmp_path, fault):
    server.content, server.fault = encode_example(tmp_path, "office"), fault
    command = ("estimate", f"{server.url}/a.wav", "-o", tmp_path / "r.csv")
    run_cli(*command, status=1)
    (row,) = read_csv_rows(tmp_path / "r.csv")
    assert row["status"] == "error"
    assert "cut off" not in row["message"]
    server.fault = None
    run_cli(*command)
    assert [(r["status"], r["end_s"]) for r in read_csv_rows(tmp_path / "r.csv")] == [("ok", "3.0")]


@pytest.mark.parametrize("dates", [("Monday", "Tuesday"), (None, None)])
def test_changed_file_of_same_size_is_redone(server, tmp_path, dates):
    c50_db = []
    for name, server.modified in zip(("voice", "hall"), dates, strict=True):
        server.content = encode_example(tmp_path, name)
        run_cli("estimate", f"{server.url}/a.wav", "-o", tmp_path / "r.csv")
        c50_db.append(float(read_csv_rows(tmp_path / "r.csv")[0]["c50_db"]))
    assert c50_db[0] > c50_db[1] + 10


def test_secrets_reach_server_and_filtered_manifest_only(server, tmp_path):
    server.content = encode_example(tmp_path, "office")
    urls = [f"{server.url}/a.wav?t=SECRET{n}".replace("//", "//ann:SECRET@") for n in (1, 2)]
    write_lines(tmp_path / "m.csv", ["path", *urls])
    estimate = ("estimate", "m.csv", "-o", "r.csv", "--jobs", 1)
    select = ("select", "r.csv", "--from", "m.csv", "-o", "kept.csv")
    messages = "".join(run_cli(*args, cwd=tmp_path).stderr for args in (estimate, estimate, select))
    assert (
        "/a.wav?t=SECRET2",
        f"Basic {base64.b64encode(b'ann:SECRET').decode()}",
    ) in server.requests
    assert "2 file(s) were unchanged" in messages
    assert "SECRET" not in messages
    assert len({row["file"] for row in read_csv_rows(tmp_path / "r.csv")}) == 2
    assert [row["path"] for row in read_csv_rows(tmp_path / "kept.csv")] == urls
    leaks = {path.name for path in tmp_path.iterdir() if b"SECRET" in path.read_bytes()}
    assert leaks == {"m.csv", "kept.csv"}


def test_local_files_import_no_network_library():
    code = (
        "import sys; from roomear.io import filesystem, outputs;"
        "filesystem.open_binary(sys.executable).close();"
        "print(*{'requests', 'urllib3', 'fsspec', 'ssl'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
