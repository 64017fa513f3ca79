"""Streaming Arrow batches to CSV, JSON Lines or Parquet, formatted as `tables` formats rows."""

import csv
import json
import re
from collections.abc import Iterable
from typing import IO, Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from roomear.io.filesystem import PathLike, write_atomically
from roomear.io.tables import FORMULA_PREFIXES, ROW_GROUP_SIZE, get_table_format

# Field metadata of a column that was read from CSV as it is, and is not escaped when written.
VERBATIM = {b"roomear": b"verbatim"}

_FORMULA_PATTERN = f"^(?:[{re.escape(''.join(FORMULA_PREFIXES).replace('-', ''))}]|-(?s:.))"


def _concatenate(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _is_string(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string())


def _is_number(values: pa.Array) -> bool:
    return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type))


def _format_numbers(values: pa.Array) -> pa.Array:
    """Format numbers. A whole float gets ".0", so that readers infer the column's type."""
    text = values.cast(pa.string())
    if pa.types.is_integer(values.type):
        return text
    has_no_point = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 1e10))
    return _concatenate(text, pc.if_else(has_no_point, ".0", ""))


def _encode_json_values(values: pa.Array) -> pa.Array:
    if _is_number(values):
        return _format_numbers(pc.if_else(pc.is_finite(values), values, None))
    if _is_string(values) and not pc.any(pc.match_substring_regex(values, r"[\x00-\x1f]")).as_py():
        escaped = pc.replace_substring(values.cast(pa.string()), "\\", "\\\\")
        return _concatenate('"', pc.replace_substring(escaped, '"', '\\"'), '"')
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    return pa.array([None if x is None else encode(x) for x in values.to_pylist()], pa.string())


def _encode_csv_cells(values: pa.Array, field: pa.Field) -> pa.Array:
    if _is_number(values):
        return _format_numbers(values)
    if pa.types.is_nested(values.type) or "binary" in str(values.type):
        values = _encode_json_values(values)
    text = values.cast(pa.string())
    is_formula = pc.match_substring_regex(text, _FORMULA_PATTERN)
    if field.metadata != VERBATIM and pc.any(is_formula).as_py():
        text = pc.if_else(is_formula, _concatenate("'", text), text)
    needs_quotes = pc.match_substring_regex(text, '[,"\r\n]')
    if pc.any(needs_quotes).as_py():
        quoted = _concatenate('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(needs_quotes, quoted, text)
    return text


def _write_lines(file: IO[bytes], parts: list[Any], null_text: str) -> None:
    """Write, for each row, the concatenation of `parts`, which are strings and string arrays."""
    lines = pc.binary_join_element_wise(
        *parts, "", null_handling="replace", null_replacement=null_text
    )
    file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _write_text_batch(file: IO[bytes], batch: pa.RecordBatch, extension: str) -> None:
    parts: list[Any] = []
    for field, values in zip(batch.schema, batch.columns, strict=True):
        if extension == ".csv":
            parts += ["," if parts else "", _encode_csv_cells(values, field)]
        else:
            key = json.dumps(field.name, ensure_ascii=False)
            parts += [f"{', ' if parts else '{'}{key}: ", _encode_json_values(values)]
    if extension == ".csv":
        _write_lines(file, [*parts, "\n"], "")
    else:
        _write_lines(file, [*parts, "}\n"], "null")


def _write_parquet(path: PathLike, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        pending = schema.empty_table()
        for batch in batches:
            pending = pa.concat_tables([pending, pa.table(batch)])
            if len(pending) >= ROW_GROUP_SIZE:
                writer.write_table(pending)
                pending = schema.empty_table()
        if len(pending):
            writer.write_table(pending)


def write_batches(path: PathLike, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write `batches` of one `schema` atomically, in the format that the extension names.

    Raises:
        RoomearError: If the extension is unsupported, or writing fails.
    """
    extension = get_table_format(path)
    with write_atomically(path) as temporary:
        if extension == ".parquet":
            _write_parquet(temporary, schema, batches)
            return
        with temporary.open("w", encoding="utf-8", newline="") as file:
            if extension == ".csv":
                csv.writer(file, lineterminator="\n").writerow(schema.names)
                file.flush()
            for batch in filter(len, batches):
                _write_text_batch(cast("IO[bytes]", file.buffer), batch, extension)
