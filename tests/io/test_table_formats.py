"""The vectorized writers against Python's csv and json modules, and the readers against both."""

import csv
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from roomear.io.batch_reader import open_table
from roomear.io.batch_writer import write_batches
from roomear.io.disk_map import DiskMap
from roomear.io.tables import write_table

COLUMNS = {"count": int, "name": str, "level": float}
SCHEMA = pa.schema({"count": "int64", "name": "string", "level": "float64"})
ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "count": st.integers(-(10**9), 10**9),
            "name": st.none() | st.text("a é,\"'\\=+-@\n\t\x01", min_size=1, max_size=5),
            "level": st.none() | st.integers(-(10**8), 10**8).map(lambda n: n / 100),
        }
    ),
    max_size=6,
)


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
@settings(derandomize=True, max_examples=25, deadline=None)
@given(rows=ROWS)
def test_row_and_batch_writers_agree_and_round_trip(tmp_path_factory, extension, rows):
    directory = tmp_path_factory.mktemp("tables")
    row_path, batch_path = directory / f"rows.{extension}", directory / f"batches.{extension}"
    write_table(row_path, rows, COLUMNS)
    write_batches(batch_path, SCHEMA, [pa.RecordBatch.from_pylist(rows, SCHEMA)])
    if extension != "parquet":
        assert batch_path.read_text("utf-8") == row_path.read_text("utf-8")
    batches = open_table(row_path, SCHEMA, ["count"]).read_batches(SCHEMA)
    assert pa.Table.from_batches(batches, SCHEMA).to_pylist() == rows


def test_nested_and_infinite_values_are_valid_text(tmp_path):
    batch = pa.record_batch({"tags": [["a", "b"]], "level": [float("inf")], "=name": ["=1"]})
    for name in ("t.csv", "t.jsonl"):
        write_batches(tmp_path / name, batch.schema, [batch])
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1] == [
        '["a", "b"]',
        "inf",
        "'=1",
    ]
    assert json.loads((tmp_path / "t.jsonl").read_text()) == {
        "tags": ["a", "b"],
        "level": None,
        "=name": "=1",
    }


def test_disk_map_marks_only_conflicting_keys():
    pairs = [("a", "1"), ("a", "1"), ("b", "1"), ("b", "2")]
    with DiskMap(pairs, "table", conflict_value="?") as values:
        assert [values.get(key) for key in "abc"] == ["1", "?", None]
