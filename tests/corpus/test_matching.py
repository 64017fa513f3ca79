import math
import shutil

import pyarrow as pa
import pytest
from helpers import run_cli, write_lines
from hypothesis import given, settings, strategies as st

from roomear import RoomearError
from roomear.corpus.matching import match_entries
from roomear.corpus.results import KEY_COLUMNS, SCHEMA
from roomear.manifests.segment import AudioSegment


def match_rows(rows, segments):
    """Return the row indices of each segment. A row is (file, id, channel, start_s, end_s)."""
    records = [dict(zip(KEY_COLUMNS, row, strict=True)) for row in rows]
    records = [r | {"status": "error" if r["end_s"] is None else "ok"} for r in records]
    results = pa.Table.from_pylist(records, SCHEMA)
    for entry, segment in enumerate(segments):
        segment.entry = entry
    matches = match_entries(results, "r.csv", segments)
    return [sorted(matches.row_indices[matches.entry_indices == i]) for i in range(len(segments))]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(0, 4), st.integers(1, 4)),
        min_size=1,
        unique=True,
    )
)
def test_overlapping_segments_without_ids_get_their_own_rows(spans):
    rows = [(file, None, 0, start, start + length) for file, start, length in spans]
    segments = [AudioSegment(f"x/../{row[0]}", start_s=row[3], end_s=row[4]) for row in rows]
    assert match_rows(rows, segments) == [[index] for index in range(len(rows))]


@pytest.mark.parametrize(
    ("spans", "span", "expected"),
    [
        ([(0, 5), (5, 10), (8, 13), (13, 18)], (8, 18), [2, 3]),
        ([(0, 10), (10, 20), (20, 30)], (10, 25), [1, 2]),
        ([(0, 6), (0, 12)], (0, math.inf), [1]),
        ([(0, 6), (6, 11.5)], (6, 12), [1]),
        ([(None, None)], (3, 4), [0]),
        ([(6, 12)], (0, 12), []),
    ],
    ids=["own windows", "file's windows", "whole file", "cut off", "error row", "start missing"],
)
def test_span_gets_best_fitting_rows(spans, span, expected):
    rows = [*(("a", None, None, *row_span) for row_span in spans), ("b", None, 0, 0, 1)]
    segments = [AudioSegment("a", start_s=span[0], end_s=span[1]), AudioSegment("b")]
    assert match_rows(rows, segments)[0] == expected


def test_invalid_entry_does_not_share_rows_with_valid_entry_of_same_file():
    rows = [("a", None, 0, 0, 6), ("a", None, None, None, None)]
    assert match_rows(rows, [AudioSegment("a"), AudioSegment("a", error="bad span")]) == [[0], [1]]


def test_channel_and_url_query_select_rows():
    urls = [f"https://ann:pw@example.org/a.wav?n={n}" for n in (1, 2)]
    rows = [(url, None, channel, 0, 1) for url in urls for channel in (0, 1)]
    segments = [AudioSegment(urls[1], channels=(1,)), AudioSegment(urls[0])]
    assert match_rows(rows, segments) == [[3], [0, 1]]


def test_partly_foreign_results_are_refused():
    rows = [("shared.wav", "u0", 0, 0, 1), ("clean/u1.wav", "u1", 0, 0, 1)]
    with pytest.raises(RoomearError, match=r"its u1 is clean/u1\.wav"):
        match_rows(rows, [AudioSegment("shared.wav", "u0"), AudioSegment("noisy/u1.wav", "u1")])


def test_results_apply_only_to_corpus_that_was_estimated(clips, tmp_path):
    for name in ("voice", "hall"):
        write_lines(tmp_path / name / "data/wav.scp", ["u0 u0.wav"])
        shutil.copy(clips / f"{name}.wav", tmp_path / name / "data/u0.wav")
    run_cli("estimate", "data", "-o", "../r.csv", cwd=tmp_path / "voice")
    select = ("select", "../r.csv", "-o", "kept", "--from")
    assert "--match-ids" in run_cli(*select, "data", cwd=tmp_path / "hall", status=2).stderr
    assert not (tmp_path / "hall/kept").exists()
    assert "kept 1 of 1" in run_cli(*select, "../voice/data", cwd=tmp_path / "hall").stderr
    (tmp_path / "voice").rename(tmp_path / "moved")
    assert "kept 1 of 1" in run_cli(*select, "data", "--match-ids", cwd=tmp_path / "moved").stderr


def test_results_without_journal_resolve_beside_them_unless_ambiguous(tmp_path):
    for name in "ab":
        write_lines(tmp_path / name / "m.csv", ["path", "u0.wav"])
        (tmp_path / name / "u0.wav").touch()
    results = write_lines(tmp_path / "a/r.csv", ["file,status,c50_db", "u0.wav,ok,20"])
    select = ("select", results, "-o", "kept.csv", "--from")
    assert "kept 1 of 1" in run_cli(*select, "a/m.csv", cwd=tmp_path).stderr
    assert "could be" in run_cli(*select, "m.csv", cwd=tmp_path / "b", status=2).stderr
