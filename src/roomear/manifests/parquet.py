"""Parquet and Arrow tables whose audio column holds encoded audio, samples or paths."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from roomear.errors import RoomearError
from roomear.io.filesystem import write_atomically
from roomear.io.tables import ARROW_TYPES
from roomear.io.urls import join_path
from roomear.manifests.arrow_files import TableReader, is_list_type, open_table
from roomear.manifests.audiofolder import AudioPathWriter, RecordManifest, is_file_name_field
from roomear.manifests.base import ARROW_EXTENSIONS, NoAudioError, Subset
from roomear.manifests.locators import TableCell
from roomear.manifests.paths import PathResolver, get_extension
from roomear.manifests.records import Record, RecordParser, find_field
from roomear.manifests.segment import AudioSegment

# Other numeric lists may be embeddings, so samples are recognized by their column's name.
AUDIO_COLUMNS = ("audio", "speech", "wav", "waveform", "audio_bytes", "bytes", "samples", "array")
BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())
STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())

type ColumnKind = Literal["struct", "binary", "samples", "path"]
type Reference = tuple[str | None, bool]  # a path, and whether the audio itself is in the cell


def _is_samples_type(data_type: Any) -> bool:
    if not is_list_type(data_type):
        return False
    element = data_type.value_type
    return (
        pa.types.is_floating(element) or pa.types.is_integer(element) or _is_samples_type(element)
    )


def _is_audio_list_type(data_type: Any) -> bool:
    return is_list_type(data_type) and not _is_samples_type(data_type)


def _classify_type(data_type: Any) -> ColumnKind | None:
    """Return how a column of `data_type` can hold audio, if it can."""
    if _is_audio_list_type(data_type):
        data_type = data_type.value_type
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    if pa.types.is_struct(data_type):
        return "struct" if {"bytes", "array", "path"} & set(data_type.names) else None
    if _is_samples_type(data_type):
        return "samples"
    return "binary" if data_type in BINARY_TYPES else "path" if data_type in STRING_TYPES else None


def _list_references(cells: Any, is_embedded: bool = False) -> list[Reference]:
    """Return the reference of each cell, without converting any audio to Python objects."""
    if not pa.types.is_struct(cells.type):
        if _classify_type(cells.type) == "path":
            return [(path, False) for path in cells.to_pylist()]
        return [(None, is_valid) for is_valid in cells.is_valid().to_pylist()]
    fields = dict(zip(cells.type.names, cells.flatten(), strict=True))
    paths = fields["path"].to_pylist() if "path" in fields else [None] * len(cells)
    masks = [fields[name].is_valid().to_pylist() for name in ("bytes", "array") if name in fields]
    return [(path, is_embedded or any(mask)) for path, *mask in zip(paths, *masks, strict=True)]


def _list_row_references(cells: Any, is_embedded: bool = False) -> list[list[Reference]]:
    if not _is_audio_list_type(cells.type):
        return [[reference] for reference in _list_references(cells, is_embedded)]
    references = iter(_list_references(cells.flatten()))
    lengths = cells.value_lengths().to_pylist()
    return [[next(references) for _ in range(length or 0)] for length in lengths]


def _rewrite_cell(cell: Any, entry: int, paths: AudioPathWriter) -> Any:
    if isinstance(cell, list):
        return [_rewrite_cell(element, entry, paths) for element in cell]
    if isinstance(cell, dict) and cell.get("bytes") is None and cell.get("array") is None:
        return cell | {"path": _rewrite_cell(cell.get("path"), entry, paths)}
    return paths.rewrite(entry, cell) if isinstance(cell, str) else cell


class ArrowManifest(RecordManifest):
    """A Parquet or Arrow IPC file. An entry is a row."""

    output_extensions = ARROW_EXTENSIONS

    @cached_property
    def _schema(self) -> Any:
        with open_table(self.path) as reader:
            return reader.schema

    @cached_property
    def _column_kinds(self) -> dict[str, ColumnKind]:
        kinds = {field.name: _classify_type(field.type) for field in self._schema}
        return {name: kind for name, kind in kinds.items() if kind is not None}

    @cached_property
    def _column(self) -> str:
        """The column of audio to read."""
        kinds = self._column_kinds
        if self.audio_column:
            if column := find_field(list(kinds), self.path_fields):
                return column
            raise NoAudioError(
                f"{self.display_name} has no audio column `{self.audio_column}`; its columns are "
                + ", ".join(self._schema.names)
            )

        def list_columns(*selected: ColumnKind) -> list[str]:
            return [name for name in kinds if kinds[name] in selected and name.lower() != "image"]

        structs = list_columns("struct")
        if structs:
            column = find_field(structs, ["audio"])
        else:
            column = find_field(list_columns("binary", "samples"), AUDIO_COLUMNS)
        candidates = structs or list_columns("binary")
        if not column and not candidates:
            column = find_field(list_columns("path"), self.path_fields)
        if column or len(candidates) == 1:
            return column or candidates[0]
        if candidates:
            raise RoomearError(
                f"{self.display_name} has several audio columns ({', '.join(candidates)}); "
                "choose one with --audio-column"
            )
        raise NoAudioError(
            f"{self.display_name} has no audio column; name one of "
            f"{', '.join(self._schema.names)} with --audio-column"
        )

    @property
    def is_results_table(self) -> bool:
        """Whether the table has the columns of roomear's results."""
        return {"file", "status", "format"} <= set(self._schema.names)

    def list_path_columns(self) -> list[str]:
        """Return every column that may refer to audio files."""
        return [
            name
            for name, kind in self._column_kinds.items()
            if kind == "struct"
            or (kind == "path" and (name == self._column or is_file_name_field(name)))
        ]

    def _read_rows(
        self, reader: TableReader, batch_index: int, fields: list[str]
    ) -> Iterator[tuple[list[Reference], dict[str, Any]]]:
        """Yield each row's audio references and `fields`. Embedded audio is skipped if possible."""
        column_type = reader.schema.field(self._column).type
        has_path = pa.types.is_struct(column_type) and "path" in column_type.names
        is_embedded = has_path and reader.has_no_nulls(batch_index, f"{self._column}.bytes")
        audio_field = f"{self._column}.path" if is_embedded else self._column
        for rows in reader.read_slices(batch_index, [audio_field, *fields]):
            records = rows.select(fields).to_pylist() if fields else [{}] * len(rows)
            yield from zip(
                _list_row_references(rows[self._column], is_embedded), records, strict=True
            )

    def _iterate_rows(
        self, fields: list[str]
    ) -> Iterator[tuple[TableCell, list[Reference], Record]]:
        """Yield each row's audio cell, its references and its `fields`."""
        with open_table(self.path) as reader:
            for batch_index in range(reader.batch_count):
                for row_index, row in enumerate(self._read_rows(reader, batch_index, fields)):
                    yield TableCell(self.path, self._column, batch_index, row_index), *row

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        resolver, column = PathResolver(self.path), self._column
        is_path_table = self._column_kinds[column] == "path" and not self.describes_directory
        parser = RecordParser(columns, may_hold_clips=not is_path_table)
        fields = [name for name in parser.list_used_fields(self._schema.names) if name != column]
        is_list = _is_audio_list_type(self._schema.field(column).type)
        names, manifest_name = set[str](), self.display_name
        for entry, (cell, references, record) in enumerate(self._iterate_rows(fields)):
            for list_index, (path, is_embedded) in enumerate(references or [(None, False)]):
                index = f"{entry}.{list_index}" if is_list else str(entry)
                if is_embedded:
                    name = (path or index).lstrip("/")
                    names.add(name := f"{name}~{index}" if name in names else name)
                    locator = replace(cell, list_index=list_index) if is_list else cell
                    segment = AudioSegment(join_path(self.path, name), locator=locator)
                elif path:
                    segment = resolver.create_segment(path)
                else:
                    segment = AudioSegment(
                        join_path(self.path, index), error="the row has no audio"
                    )
                parser.apply(segment, record, f"{manifest_name}, row {entry}")
                segment.entry = entry
                yield segment

    def _rewrite_rows(
        self, rows: Any, entries: list[int], subset: Subset, paths: AudioPathWriter
    ) -> dict[str, Any]:
        """Return the columns of the kept `rows` by name, with new paths and added columns."""
        arrays = dict(zip(rows.schema.names, rows.columns, strict=True))
        for name in self.list_path_columns():
            references = _list_row_references(arrays[name])
            if any(path and not is_embedded for row in references for path, is_embedded in row):
                cells = zip(arrays[name].to_pylist(), entries, strict=True)
                rewritten = [_rewrite_cell(cell, entry, paths) for cell, entry in cells]
                arrays[name] = pa.array(rewritten, arrays[name].type)
        added = [subset.get_added_values(entry) for entry in entries] if subset.annotations else []
        return arrays | {name: [values[name] for values in added] for name in subset.added_columns}

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write the kept rows, with every column and the schema's metadata."""
        output = self.get_output_file(output)
        paths = self.create_path_writer(PathResolver(self.path), output, subset)
        fields = {field.name: field for field in self._schema}
        fields |= {
            name: pa.field(name, ARROW_TYPES[kind]) for name, kind in subset.added_columns.items()
        }
        schema = pa.schema(fields.values(), self._schema.metadata)
        with ExitStack() as stack:
            reader = stack.enter_context(open_table(self.path))
            temporary = str(stack.enter_context(write_atomically(output)))
            create_writer = (
                pq.ParquetWriter if get_extension(output) == ".parquet" else pa.ipc.new_stream
            )
            writer = stack.enter_context(create_writer(temporary, schema))
            offset = 0
            for batch_index in range(reader.batch_count):
                for rows in reader.read_slices(batch_index, None):
                    indices = [
                        index for index in range(len(rows)) if offset + index in subset.entries
                    ]
                    if indices:
                        entries = [offset + index for index in indices]
                        arrays = self._rewrite_rows(rows.take(indices), entries, subset, paths)
                        writer.write_batch(pa.record_batch(arrays, schema=schema))
                    offset += len(rows)
