"""Streaming a JSON Lines table as Arrow batches."""

import codecs
import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.json

from roomear.errors import RoomearError
from roomear.io.batch_reader import BLOCK_BYTES, BatchReader, RowFilter
from roomear.io.filesystem import PathLike, write_atomically
from roomear.io.tables import ARROW_TYPES, get_table_format


class JsonLinesReader(BatchReader):
    """Arrow parses the known keys. It would reject added keys of mixed types, or alter dates."""

    def _read_blocks(self) -> Iterator[bytes]:
        is_first = True
        with self._open_file() as file:
            while block := file.read(BLOCK_BYTES) + file.readline():
                if not (block := block.removeprefix(codecs.BOM_UTF8).strip()):
                    continue
                if is_first:
                    keys = json.loads(block.partition(b"\n")[0].decode())
                    self._check_required(list(keys) if isinstance(keys, dict) else [])
                is_first = False
                yield block

    def _parse_block(self, block: bytes, unknown_keys: str = "ignore") -> pa.RecordBatch:
        # pandas writes integers as floats in a column that has nulls.
        schema = pa.schema(
            field.with_type(pa.float64()) if field.type == pa.int64() else field
            for field in self._known_schema
        )
        if b"NaN" in block:  # not JSON, but Python's json module writes it
            block = re.sub(rb'":\s*NaN(?=\s*[,}])', b'": null', block)
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior=unknown_keys),
        )
        return pa.concat_batches(table.to_batches())

    def _read_added_fields(self) -> list[pa.Field]:
        types = defaultdict[str, set[type]](set)
        with self._wrap_parse_errors():
            for block in self._read_blocks():
                try:
                    self._parse_block(block, "error")
                except pa.ArrowInvalid:
                    self._parse_block(block)  # raises unless an added key was the cause
                    for record in map(json.loads, _split_lines(block)):
                        for key in (key for key in record if key not in self._known_names):
                            types[key].add(type(record[key]))
        return [pa.field(key, _choose_type(found - {type(None)})) for key, found in types.items()]

    def _read_stored_batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        added_fields = [field for field in schema if field.name not in self._known_names]
        with self._wrap_parse_errors():
            for block in self._read_blocks():
                batch = self._parse_block(block)
                records = list(map(json.loads, _split_lines(block))) if added_fields else []
                for field in added_fields:
                    values = [record.get(field.name) for record in records]
                    if field.type == pa.string():
                        values = list(map(_format_json_value, values))
                    batch = batch.append_column(field, pa.array(values, field.type))
                yield batch

    def copy_rows(self, output: PathLike, row_filter: RowFilter) -> None:
        """Write some rows. To JSON Lines, the lines are copied with all their keys."""
        if get_table_format(output) != ".jsonl":
            super().copy_rows(output, row_filter)
            return
        pending = deque[tuple[list[bytes], pa.RecordBatch]]()

        def parse_blocks() -> Iterator[pa.RecordBatch]:
            with self._wrap_parse_errors():
                for block in self._read_blocks():
                    batch = self._convert_batch(self._parse_block(block), self._known_schema)
                    if len(lines := _split_lines(block)) != len(batch):
                        raise RoomearError(f"{self._path} must have one record per line")
                    pending.append((lines, batch))
                    yield batch

        with write_atomically(output) as temporary, temporary.open("wb") as file:
            for batch, mask in row_filter(parse_blocks()):
                lines, stored = pending.popleft()
                names = [
                    name for name in batch.schema.names if not batch[name].equals(stored[name])
                ]
                if names:
                    lines = list(
                        map(_update_line, lines, batch.select(names).to_pylist(), strict=True)
                    )
                file.writelines(line + b"\n" for line in compress(lines, mask))


def _update_line(line: bytes, values: dict[str, Any]) -> bytes:
    return json.dumps(json.loads(line) | values, ensure_ascii=False).encode()


def _split_lines(block: bytes) -> list[bytes]:
    return list(filter(None, map(bytes.strip, block.split(b"\n"))))


def _choose_type(types: set[type]) -> str:
    """Return the Arrow type for JSON values of these types. Nested or mixed values are text."""
    if types == {int, float}:
        return "float64"
    return ARROW_TYPES.get(types.pop(), "string") if len(types) == 1 else "string"


def _format_json_value(value: Any) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
