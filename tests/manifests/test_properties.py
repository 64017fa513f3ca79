"""Random corpora in every format, whole and damaged."""

import csv
import gzip
import io
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write_lines
from hypothesis import given, settings, strategies as st

from roomear import RoomearError
from roomear.manifests.discovery import find_segments
from roomear.manifests.formats import open_manifest

QUICK = settings(max_examples=15, deadline=None, derandomize=True, database=None)
ALPHABET = "abZ09-_=,;'\"#é字"


def build_words(alphabet):
    return st.text(alphabet, max_size=5).map("x{}y".format)


EIGHTHS = st.integers(1, 3000).map(lambda count: count / 8)
FILES = build_words(ALPHABET + " ").map("audio/{}.wav".format)
# id, file, start, duration, speaker
ROWS = st.lists(
    st.tuples(build_words(ALPHABET), FILES, EIGHTHS, EIGHTHS, build_words(ALPHABET)),
    min_size=1,
    max_size=5,
    unique_by=lambda row: row[0],
)
COLUMNS = ("id", "audio_filepath", "offset", "duration", "speaker")


def write_kaldi(directory, rows):
    keys = {file: f"r{index}" for index, (_, file, *_) in enumerate(rows)}
    write_lines(directory / "segments", (f"{i} {keys[f]} {s} {s + d}" for i, f, s, d, _ in rows))
    write_lines(directory / "utt2spk", (f"{row[0]} {row[-1]}" for row in rows))
    return write_lines(directory / "wav.scp", (f"{key} {file}" for file, key in keys.items()))


def write_nemo(directory, rows):
    records = (dict(zip(COLUMNS, row, strict=True)) for row in rows)
    return write_lines(directory / "m.json", map(json.dumps, records))


def write_cuts(directory, rows):
    def encode_cut(key, file, start, duration, speaker):
        recording = {"id": file, "sources": [{"type": "file", "channels": [0], "source": file}]}
        cut = {"id": key, "type": "MonoCut", "start": start, "duration": duration, "channel": 0}
        return json.dumps(cut | {"recording": recording, "supervisions": [{"speaker": speaker}]})

    return write_lines(directory / "m.jsonl", (encode_cut(*row) for row in rows))


def write_compressed_cuts(directory, rows):
    content = gzip.compress(write_cuts(directory, rows).read_bytes(), mtime=0)
    path = (directory / "m.jsonl").rename(directory / "m.jsonl.gz")
    path.write_bytes(content)
    return path


def write_csv(directory, rows):
    csv.writer(text := io.StringIO()).writerows([COLUMNS, *rows])
    return write_lines(directory / "m.csv", text.getvalue().splitlines())


def write_parquet(directory, rows):
    records = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    pq.write_table(pa.Table.from_pylist(records), path := directory / "m.parquet")
    return path


def read_rows(manifest):
    return [
        (s.id, os.path.realpath(s.file), s.start_s, s.end_s - s.start_s, s.values["speaker"])
        for s in find_segments([manifest], ["speaker"])
    ]


WRITERS = [write_kaldi, write_nemo, write_cuts, write_compressed_cuts, write_csv, write_parquet]


@pytest.mark.parametrize("write", WRITERS)
@QUICK
@given(rows=ROWS, entries=st.sets(st.integers(0, 4)))
def test_any_subset_round_trips(write, rows, entries):
    with tempfile.TemporaryDirectory() as name:
        manifest = write(directory := Path(name).resolve(), rows)
        expected = [(key, str(directory / file), *others) for key, file, *others in rows]
        assert read_rows(manifest) == expected
        copy = directory / "else/where" / manifest.name
        open_manifest(str(manifest)).write_subset(str(copy), entries)
        assert read_rows(copy) == [row for index, row in enumerate(expected) if index in entries]


@QUICK
@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    letter_case=st.sampled_from([str, str.upper, str.title]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    title=st.sampled_from([[], [["My corpus, 2027"], []]]),
)
def test_table_dialect_makes_no_difference(
    rows, separator, line_end, quoting, letter_case, encoding, title
):
    mark = "." if separator == "," else ","
    cells = [[str(x).replace(".", mark) if type(x) is float else x for x in row] for row in rows]
    writer = csv.writer(
        text := io.StringIO(), delimiter=separator, lineterminator=line_end, quoting=quoting
    )
    writer.writerows([*title, map(letter_case, COLUMNS), [""] * 5, *cells, []])
    with tempfile.TemporaryDirectory() as name:
        (path := Path(name, "saved.csv")).write_bytes(text.getvalue().encode(encoding))
        assert read_rows(path) == read_rows(write_csv(Path(name), rows))


@pytest.mark.parametrize("write", [*WRITERS, "m.tar", "m.tgz"])
def test_damage_gives_valid_segments_or_an_error_with_the_file(corpus, tmp_path, write):
    rows = [(f"u{index}", f"{index}.wav", 0.5, 1.5, "s") for index in range(3)]
    if isinstance(write, str):
        corpus.write({write: [("a.wav", b"123"), ("a.json", '{"speaker": 1}')]})
    manifest = tmp_path / write if isinstance(write, str) else write(tmp_path, rows)
    originals = {path: path.read_bytes().rstrip(b"\0") for path in sorted(tmp_path.iterdir())}
    rng, failure_count = np.random.default_rng(0), 0
    replacements = np.frombuffer(b'\0\n\t "{}[],:.-e19|\xff', np.uint8)
    for path in rng.choice(list(originals), 60):
        original = path.read_bytes()
        data = np.frombuffer(original, np.uint8).copy()
        data[rng.integers(len(originals[path]), size=2)] = rng.choice(replacements, 2)
        data[: rng.integers(len(data)) if rng.random() < 0.2 else None].tofile(path)
        try:
            segments = corpus.list(manifest, ["speaker"])
        except RoomearError as error:
            failure_count += 1
            assert str(tmp_path) in str(error)  # noqa: PT017
        else:
            assert all(0 <= segment.start_s <= segment.end_s for segment in segments)
            failure_count += any(segment.error for segment in segments)
            with suppress(RoomearError):
                open_manifest(str(manifest)).write_subset(f"kept/{manifest.name}", range(9))
        path.write_bytes(original)
    assert failure_count
