"""Streaming rows to CSV, JSON Lines or Parquet. Only Parquet imports pyarrow."""

import csv
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import IO, Any

from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike
from roomear.io.text import write_text_atomically
from roomear.io.urls import redact_url, split_query

type Row = Mapping[str, Any]
type Columns = Mapping[str, type]

EXTENSIONS = (".csv", ".jsonl", ".parquet")
# A spreadsheet evaluates a cell that starts with one of these, unless an apostrophe precedes it.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", "'", " ")
ARROW_TYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}
ROW_GROUP_SIZE = 16_384


def get_table_format(path: PathLike, extensions: Sequence[str] = EXTENSIONS) -> str:
    """Return a table's extension in lower case.

    Raises:
        RoomearError: If it is not one of `extensions`.
    """
    extension = os.path.splitext(split_query(os.fspath(path))[0])[1].lower()
    if extension not in extensions:
        raise RoomearError(
            f"{redact_url(path)}: a table's name must end in {', '.join(extensions)}"
        )
    return extension


def _escape_formula(value: Any) -> Any:
    is_formula = type(value) is str and value.startswith(FORMULA_PREFIXES) and value != "-"
    return f"'{value}" if is_formula else value


def write_csv(file: IO[str], rows: Iterable[Row], columns: Columns) -> None:
    """Write a header and `rows` as CSV in which strings stay text in a spreadsheet."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_escape_formula(row[name]) for name in columns] for row in rows)


def _write_parquet(path: PathLike, rows: Iterable[Row], columns: Columns) -> None:
    import pyarrow as pa

    from roomear.io.batch_writer import write_batches

    schema = pa.schema({name: ARROW_TYPES[kind] for name, kind in columns.items()})

    def build_batch(group: Sequence[Row]) -> pa.RecordBatch:
        cells = {name: [row[name] for row in group] for name in columns}
        for name in (name for name, kind in columns.items() if kind is str):
            cells[name] = [x and x.encode(errors="backslashreplace") for x in cells[name]]
        return pa.record_batch(cells, schema=schema)

    write_batches(path, schema, map(build_batch, batched(rows, ROW_GROUP_SIZE, strict=False)))


def write_table(path: PathLike, rows: Iterable[Row], columns: Columns) -> None:
    """Write a table atomically, in the format that the extension of `path` names.

    Args:
        path: A local path or a URL.
        rows: The values of each row, by column.
        columns: The type of each column (str, int, float or bool), in order.

    Raises:
        RoomearError: If the extension is unsupported, or writing fails.
    """
    if (extension := get_table_format(path)) == ".parquet":
        _write_parquet(path, rows, columns)
        return
    with write_text_atomically(path) as file:
        if extension == ".csv":
            write_csv(file, rows, columns)
        else:
            records = ({name: row[name] for name in columns} for row in rows)
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
