"""Streaming a CSV or TSV table, as spreadsheets and other tools save it, as Arrow batches."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from roomear.errors import RoomearError
from roomear.io.batch_reader import BLOCK_BYTES, BatchReader
from roomear.io.batch_writer import VERBATIM
from roomear.io.filesystem import PathLike
from roomear.io.text import find_header
from roomear.io.urls import redact_url

NULL_SPELLINGS = ("", "NA", "N/A", "n/a", "#N/A", "NULL")  # of R, spreadsheets and databases


class CsvReader(BatchReader):
    """Known columns are converted to their types. Added columns keep their exact text."""

    def __init__(self, path: PathLike, known_schema: pa.Schema, required: Sequence[str]) -> None:
        super().__init__(path, known_schema, required)
        self._header = find_header(path, required)
        self._names: list[str] = []
        for index, name in enumerate(self._header.names):
            if name not in known_schema.names:
                name = self._header.cells[index].strip()
                name = name if name and name not in self._names else f"{name or 'column'}_{index}"
            elif name in self._names:
                raise RoomearError(f"{redact_url(path)}: two columns are named {name}")
            self._names.append(name)
        self._check_required(self._names)

    def _read_added_fields(self) -> list[pa.Field]:
        # Spreadsheets append columns that have neither a name nor values.
        width = max(index for index, name in enumerate(self._header.names) if name) + 1
        names = [name for name in self._names[:width] if name not in self._known_names]
        return [pa.field(name, pa.string(), metadata=VERBATIM) for name in names]

    def _read_stored_batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        separator, key = self._header.separator, self._required[0]
        with self._open_file() as file:
            batches = pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(
                    column_names=self._names,
                    skip_rows=self._header.line_index,
                    block_size=BLOCK_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: (
                        "error" if row.text.strip(f" \t{separator}") else "skip"
                    ),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self._names, pa.string()),
                    include_columns=[name for name in self._names if name in (key, *schema.names)],
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            # The header is read as a row: concatenated files repeat it.
            header_cell = self._header.cells[self._names.index(key)].strip()
            for batch in batches:
                is_header = pc.equal(pc.ascii_trim_whitespace(batch[key]), header_cell)
                has_header = pc.any(is_header).as_py()
                yield batch.filter(pc.invert(is_header.fill_null(False))) if has_header else batch

    def _convert_column(self, values: pa.Array, field: pa.Field) -> pa.Array:
        if field.metadata == VERBATIM:
            return values
        if field.type == pa.string():
            text = values
            if pc.any(pc.starts_with(text, " ")).as_py():
                text = pc.ascii_ltrim(text, " ")
                text = pc.if_else(pc.equal(text, ""), None, text)
            is_escaped = pc.any(pc.starts_with(text, "'")).as_py()
            return pc.replace_substring_regex(text, "^'", "") if is_escaped else text
        with suppress(pa.ArrowInvalid):
            return values.cast(field.type)
        text = pc.utf8_trim_whitespace(values)
        if self._header.separator != ",":
            text = pc.replace_substring(text, ",", ".")
        is_null = pc.is_in(text, pa.array(NULL_SPELLINGS))
        return pc.if_else(is_null, None, text).cast(pa.float64()).cast(field.type)
