"""Streaming a stored CSV, JSON Lines or Parquet table as typed Arrow batches."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa

from roomear.errors import RoomearError
from roomear.io.batch_writer import write_batches
from roomear.io.filesystem import PathLike, open_binary, wrap_read_errors
from roomear.io.tables import EXTENSIONS, ROW_GROUP_SIZE, get_table_format
from roomear.io.urls import redact_url

BLOCK_BYTES = 2 << 20  # also the maximum length of a CSV row


type RowFilter = Callable[[Iterator[pa.RecordBatch]], Iterator[tuple[pa.RecordBatch, np.ndarray]]]


class BatchReader(ABC):
    """A table whose known columns have fixed types, and to which users may have added others.

    Args:
        path: A local path or a URL.
        known_schema: The known columns. Those that the table lacks are read as nulls.
        required: Columns that the table must have. The first one identifies a CSV header.
    """

    def __init__(self, path: PathLike, known_schema: pa.Schema, required: Sequence[str]) -> None:
        self._path = path
        self._known_schema = known_schema
        self._known_names = set(known_schema.names)
        self._required = required

    @contextmanager
    def _wrap_parse_errors(self) -> Iterator[None]:
        try:
            with wrap_read_errors(self._path):
                yield
        except (pa.ArrowException, json.JSONDecodeError, OverflowError) as error:
            raise RoomearError(f"{redact_url(self._path)} is malformed: {error}") from error

    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        with self._wrap_parse_errors(), open_binary(self._path) as file:
            yield file

    def _check_required(self, names: Sequence[str]) -> None:
        if missing := [name for name in self._required if name not in names]:
            raise RoomearError(f"{redact_url(self._path)} has no column {missing[0]}")

    @abstractmethod
    def _read_added_fields(self) -> list[pa.Field]:
        """Return the columns that are not known, in their stored order."""

    @abstractmethod
    def _read_stored_batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield at least those columns of `schema` that the table has, in any type."""

    @cached_property
    def full_schema(self) -> pa.Schema:
        """The known columns, followed by the added ones."""
        return pa.schema([*self._known_schema, *self._read_added_fields()])

    def iterate_column_names(self) -> Iterator[str]:
        """Yield the known columns, then the added ones. Finding those may read the whole file."""
        yield from self._known_schema.names
        yield from self.full_schema.names[len(self._known_schema) :]

    def _convert_column(self, values: pa.Array, field: pa.Field) -> pa.Array:
        return values.cast(field.type)

    def _convert_batch(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        stored, columns = dict(zip(batch.schema.names, batch.columns, strict=True)), []
        for field in schema:
            values = stored.get(field.name)
            try:
                columns.append(
                    pa.nulls(len(batch), field.type)
                    if values is None or values.null_count == len(values)
                    else self._convert_column(values, field)
                )
            except pa.ArrowException as error:
                raise RoomearError(f"{self._path}, column {field.name}: {error}") from error
        return pa.record_batch(columns, schema=schema)

    def read_batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield the rows in batches that have exactly the known or added columns of `schema`.

        Raises:
            RoomearError: If the file is unreadable, lacks a required column, or has a value of
                the wrong type.
        """
        for batch in self._read_stored_batches(schema):
            yield self._convert_batch(batch, schema)

    def copy_rows(self, output: PathLike, row_filter: RowFilter) -> None:
        """Write some rows, with all known and added columns, atomically.

        Args:
            output: A table in any format.
            row_filter: Yields each batch that it receives, with the mask of the rows to write.

        Raises:
            RoomearError: If reading or writing fails.
        """
        schema = self.full_schema
        pairs = row_filter(self.read_batches(schema))
        write_batches(output, schema, (batch.filter(pa.array(mask)) for batch, mask in pairs))


class _ParquetReader(BatchReader):
    def _read_added_fields(self) -> list[pa.Field]:
        import pyarrow.parquet

        with self._open_file() as file:
            schema = pyarrow.parquet.read_schema(file)
        return [field for field in schema if field.name not in self._known_names]

    def _read_stored_batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet

        with self._open_file() as file:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            self._check_required(stored_names := table.schema_arrow.names)
            names = [name for name in schema.names if name in stored_names]
            yield from table.iter_batches(ROW_GROUP_SIZE, columns=names, use_threads=False)


def open_table(path: PathLike, known_schema: pa.Schema, required: Sequence[str]) -> BatchReader:
    """Return the reader for the format that the extension of `path` names; see `BatchReader`.

    Raises:
        RoomearError: If the extension is unsupported, or a CSV file has no suitable header.
    """
    extension = get_table_format(path, (*EXTENSIONS, ".tsv"))
    if extension == ".parquet":
        return _ParquetReader(path, known_schema, required)
    if extension == ".jsonl":
        from roomear.io.jsonl_batches import JsonLinesReader

        return JsonLinesReader(path, known_schema, required)
    from roomear.io.csv_batches import CsvReader

    return CsvReader(path, known_schema, required)
