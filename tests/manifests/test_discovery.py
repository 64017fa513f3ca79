"""Directories, several inputs, URLs and standard input; copies that refer to new audio."""

import functools
import io
import json
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from roomear.manifests.discovery import find_segments
from roomear.manifests.formats import open_manifest
from roomear.manifests.huggingface import infer_split


@pytest.fixture
def server_url(corpus, tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://ann:secret@127.0.0.1:{server.server_port}"
        server.shutdown()


def test_plain_directory_ignores_archives_and_unrelated_tables(corpus):
    corpus.write({"d/b/2.wav": 2, "d/a.wav": 1, "d/old.tar": [("x.wav", 9)], "d/r.parquet": "?"})
    corpus.write({"d/metadata.csv": "title,year\nx,2020\n"})
    skipped = []
    assert corpus.read_levels("d", on_skipped=skipped.append) == [1, 2]
    assert (len(skipped), open_manifest("d")) == (3, None)


def test_audiofolder_has_columns_splits_and_unlisted_audio(corpus):
    for split, level in {"train": 1, "dev": 2}.items():
        corpus.write(
            {f"d/{split}/a.wav": level, f"d/{split}/metadata.csv": "file_name,id\na.wav,u"}
        )
    corpus.write({"d/unlisted.wav": 3})
    result = [(corpus.read_level(s), s.id, s.values) for s in corpus.list("d", ["split"])]
    assert result == [
        (2, "u", {"split": "validation"}),
        (1, "u", {"split": "train"}),
        (3, None, {}),
    ]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("data/train.clean.100-00000-of-00004.parquet", "train.clean.100"),
        ("en/test/audio-00000-of-00002.tar", "test"),
        ("corpus-dev-00000-of-00002.tar", "validation"),
        ("other/data-00000-of-00001.arrow", "other"),
        ("latest/shard-000.tar", None),
    ],
)
def test_infer_split(path, expected):
    assert infer_split(path) == expected


def test_damaged_shard_costs_that_shard_alone(corpus):
    corpus.write({"d/0.parquet": "?", "d/.cache/1.tar": "?", "d/3.tar": [("a.wav", 3)]})
    pq.write_table(pa.table({"audio": [corpus.encode(1)]}), "d/1.parquet")
    pq.write_table(pa.table({"word": ["text only"]}), "d/2.parquet")
    assert corpus.read_levels("d") == [None, 1, 3]
    assert corpus.read_levels(corpus.select("d", "kept", [3])) == [3]


def test_failing_input_does_not_end_the_listing(corpus, server_url):
    corpus.write({"a.wav": 1, "bad.csv": "no header"})
    inputs = ["bad.csv", f"{server_url}/missing.csv?token=secret", "missing.tar", "a.wav"]
    segments = list(find_segments(inputs))
    assert list(map(corpus.read_level, segments)) == [None, None, None, 1]
    assert not any("secret" in segment.error for segment in segments[:-1])


@pytest.mark.parametrize("name", ["s.tar", "s.tgz", "m.csv", "wav.scp", "m.parquet"])
def test_query_does_not_hide_the_format(corpus, server_url, name):
    corpus.write({"d/a.wav": 1, "d/s.tar": [("a.wav", 1)], "d/s.tgz": [("a.wav", 1)]})
    corpus.write({"d/m.csv": "path\na.wav", "d/wav.scp": "u a.wav"})
    pq.write_table(pa.table({"audio": [corpus.encode(1)]}), "d/m.parquet")
    url = f"{server_url}/d/{name}?token=secret"
    assert corpus.read_levels(url) == [1]
    kept = corpus.select(url, f"kept/{name}", [1])
    assert b"secret" not in kept.read_bytes()
    assert corpus.read_levels(kept) == [1]


def test_dataset_on_another_filesystem(corpus):
    filesystem = fsspec.filesystem("memory")
    corpus.write({"d/train/0.tar": [("a.wav", 1), ("b.wav", 2)], "d/test/0.tar": [("c.wav", 3)]})
    filesystem.put("d", url := f"memory://{os.getpid()}/d", recursive=True)
    assert [segment.split for segment in corpus.list(url)] == ["test", "train", "train"]
    corpus.select(url, f"{url}-kept", [2])
    assert [segment.file for segment in corpus.list(f"{url}-kept")] == [
        f"{url}-kept/train/0.tar/b.wav"
    ]


def test_standard_input_is_one_segment(corpus, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(corpus.encode(7))))
    assert [(s.file, corpus.read_level(s)) for s in find_segments(["-", "-"])] == [("-", 7)]


def create_cut(path):
    recording = {"id": "r", "sources": [{"type": "file", "channels": [0], "source": path}]}
    cut = {"id": "u", "type": "MonoCut", "start": 0.5, "duration": 0.25, "channel": 0}
    return json.dumps(cut | {"recording": recording, "supervisions": [{"text": "hi"}]})


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "r sox a.wav -t wav - remix 1 |", "segments": "u r 0.5 0.75", "text": "u hi"},
        {"wav.scp": "u sox a.wav -c 1 -t wav - |", "text": "u hi"},
        {"m.csv": "path,start,text\na.wav,0.5,hi"},
        {"m.json": '{"audio_filepath": "a.wav", "offset": 0.5, "text": "hi"}'},
        {"cuts.jsonl": create_cut("a.wav")},
        {"s.tar": [("a.wav", 1), ("a.txt", "hi")]},
        {"metadata.csv": "a|hi", "wavs/a.wav": 1},
    ],
)
def test_write_with_audio_keeps_spans_and_transcripts(corpus, files):
    corpus.write({f"in/{name}": content for name, content in (files | {"a.wav": 1}).items()})
    corpus.write({"out/new.wav": 9})
    manifest = open_manifest(f"in/{next(iter(files))}")
    output = manifest.write_with_audio("out", lambda segment: "out/new.wav")
    (old,), (new,) = manifest.read_segments(), corpus.list(output, ["text"])
    assert os.path.samefile(new.file, Path("out/new.wav"))
    assert (new.id, new.start_s, new.end_s, new.channels) == (
        old.id,
        old.start_s,
        old.end_s,
        old.channels,
    )
    assert new.values == {"text": "hi"}
