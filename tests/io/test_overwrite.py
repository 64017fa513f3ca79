import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import DATA, EXAMPLES, ROOT, write_lines

from roomear import RoomearError
from roomear.io.filesystem import list_remote_files, write_atomically
from roomear.io.locks import lock_output
from roomear.io.outputs import check_output, claim_corpus
from roomear.io.signatures import SOFTWARE_TAG
from roomear.io.urls import join_path

RELEASED_FILES = [
    (DATA / "format-1/results.csv", "table"),
    (DATA / "format-1/results.jsonl", "table"),
    (DATA / "format-1/results.parquet", "table"),
    (DATA / "format-1/words.asr", "recognizer"),
    (ROOT / "src/roomear/assets/mel64.onnx", "model"),
]


def write_corpus(output, names, sources=("train",), **options):
    with claim_corpus(output, "select", sources, **options):
        for name in names:
            with write_atomically(join_path(str(output), name), durable=False) as temporary:
                temporary.write_text("roomear's")


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*"))


@pytest.mark.parametrize(("source", "kind"), RELEASED_FILES, ids=lambda x: getattr(x, "name", x))
def test_check_output_accepts_own_file_and_refuses_other_content(tmp_path, source, kind):
    check_output(path := Path(shutil.copy(source, tmp_path)), kind)
    for content in (b"file,status,format\na.wav,ok,wav\n", b'{"file": "a"}\n', b"\xff\0PK"):
        path.write_bytes(content)
        with pytest.raises(RoomearError, match="--force"):
            check_output(path, kind)
    check_output(path, kind, force=True)
    assert list(tmp_path.iterdir()) == [path]


def test_check_output_recognizes_pages_and_tagged_audio(tmp_path):
    check_output(write_lines(tmp_path / "a.html", ["<title>roomear: r.csv</title>"]), "page")
    with soundfile.SoundFile(tmp_path / "a.flac", "w", 16_000, 1) as audio:
        audio.software = SOFTWARE_TAG
        audio.write(np.zeros(100))
    check_output(tmp_path / "a.flac", "audio")
    shutil.copy(EXAMPLES / "voice.flac", tmp_path / "a.flac")
    write_lines(tmp_path / "a.html", ["<title>Notes on roomear</title>"])
    for name, kind in (("a.flac", "audio"), ("a.html", "page")):
        with pytest.raises(RoomearError, match="--force"):
            check_output(tmp_path / name, kind)


def test_check_output_protects_added_columns_and_inputs(tmp_path):
    header = (DATA / "format-1/results.csv").read_text().splitlines()[0]
    path = write_lines(tmp_path / "r.csv", [f"{header},license"])
    with pytest.raises(RoomearError, match="--force"):
        check_output(path, "table")
    check_output(path, "table", columns=["license"])
    with pytest.raises(RoomearError, match="also an input"):
        check_output(path, "table", inputs=[tmp_path / "x/../r.csv"], force=True)


def test_claim_refuses_foreign_directory_and_force_deletes_nothing(tmp_path):
    text = write_lines(tmp_path / "text", ["mine"])
    write_lines(tmp_path / "audio/a.wav", ["mine"])
    with pytest.raises(RoomearError, match="did not write"):
        write_corpus(tmp_path, ["text"])
    assert sorted(tmp_path.iterdir()) == [tmp_path / "audio", text]
    assert text.read_text() == "mine\n"
    write_corpus(tmp_path, ["text"], force=True)
    write_corpus(tmp_path, ["wav.scp"])
    assert list_files(tmp_path) == ["audio", "audio/a.wav", "wav.scp"]


def test_rerun_deletes_stale_files_and_keeps_users_files(tmp_path):
    write_corpus(tmp_path, ["a/text", "b/text", "c/text"])
    write_lines(tmp_path / "c/notes", ["mine"])
    write_corpus(tmp_path, ["d"], keep_file=lambda name: name == "a/text")
    assert list_files(tmp_path) == ["a", "a/text", "c", "c/notes", "d"]
    with pytest.raises(RoomearError, match="notes exists"):
        write_corpus(tmp_path, ["c/notes"])
    assert (tmp_path / "c/notes").read_text() == "mine\n"


def test_claim_refuses_other_source_and_modified_file(tmp_path):
    write_corpus(tmp_path, ["text"])
    with pytest.raises(RoomearError, match=r"another source, .*train"):
        write_corpus(tmp_path, ["text"], sources=["test"])
    write_corpus(tmp_path, ["text"], sources=["train", "test"])
    write_lines(tmp_path / "text", ["corrected"])
    with pytest.raises(RoomearError, match="text was modified"):
        write_corpus(tmp_path, ["text"], sources=["train", "test"])


def test_rerun_works_after_kill_and_move(tmp_path):
    output = tmp_path / "old/out"
    with claim_corpus(output, "select", [tmp_path / "old/train"]):
        write_lines(output / "partial", ["x"])
        shutil.copytree(tmp_path / "old", tmp_path / "new")  # what a kill would leave
    write_corpus(tmp_path / "new/out", ["text"], sources=[tmp_path / "new/train"])
    assert list_files(tmp_path / "new/out") == ["text"]


def test_failed_first_run_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), claim_corpus(tmp_path / "out", "select", ["train"]):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


def test_url_output_is_claimed_and_locked(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    url = (tmp_path / "out").as_uri()
    (tmp_path / "out").mkdir()
    with lock_output(url):
        with pytest.raises(RoomearError, match="another job"), lock_output(url):
            pass
        write_corpus(url, ["a", "b"])
    write_corpus(url, ["b"])
    assert list_remote_files(url) == [".roomear.idx", "b"]
    with pytest.raises(RoomearError, match="another source"):
        write_corpus(url, ["b"], sources=["test"])
