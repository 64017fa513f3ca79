"""CSV and TSV manifests with a column of paths: Common Voice, SpeechBrain, AudioFolder."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from roomear.errors import RoomearError
from roomear.io.filesystem import path_exists
from roomear.io.text import Header, find_header, quote_cell, read_table_rows, write_text_atomically
from roomear.manifests.audiofolder import RecordManifest, is_file_name_field
from roomear.manifests.base import TABLE_EXTENSIONS, Subset
from roomear.manifests.paths import PathResolver, get_extension, get_sibling
from roomear.manifests.records import RecordParser, find_field
from roomear.manifests.segment import AudioSegment
from roomear.manifests.spans import FieldError


class DelimitedManifest(RecordManifest):
    """A table with a header. An entry is a row."""

    output_extensions = TABLE_EXTENSIONS
    can_replace_audio = True

    @cached_property
    def _header(self) -> Header:
        return find_header(self.path, self.path_fields)

    def list_path_columns(self) -> list[str]:
        """Return the column that is read, then any other AudioFolder path columns."""
        names = self._header.cells
        column = find_field(names, self.path_fields) or ""
        return [column, *(name for name in names if name != column and is_file_name_field(name))]

    def _create_resolver(self) -> PathResolver:
        is_common_voice = "client_id" in self._header.names and path_exists(
            get_sibling(self.path, "clips"), is_directory=True
        )
        return PathResolver(self.path, "clips" if is_common_voice else "")

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        header, resolver = self._header, self._create_resolver()
        path_column = self.list_path_columns()[0]
        parser = RecordParser(
            columns,
            has_decimal_comma=header.separator != ",",
            may_hold_clips=self.describes_directory,
        )
        try:
            parser.list_used_fields(header.cells)
        except FieldError as error:
            raise RoomearError(f"{self.display_name}: {error}") from error
        manifest_name = self.display_name
        for entry, row in enumerate(read_table_rows(self.path, header)):
            record = dict(zip(header.cells, map(str.strip, row.cells), strict=True))
            location = f"{manifest_name}, line {row.line_number}"
            if row.error or not record[path_column]:
                cause = row.error or f"`{path_column}` is empty"
                segment = AudioSegment(self.path, error=f"{location}: {cause}")
            else:
                segment = resolver.create_segment(record[path_column])
            parser.apply(segment, record, location)
            segment.entry = entry
            yield segment

    def _choose_separator(self, output: str) -> str:
        """Keep the source's separator, unless the output's name calls for another."""
        if get_extension(output) != get_extension(self.path):
            return "\t" if get_extension(output) == ".tsv" else ","
        return "," if self._is_audiofolder_at(output) else self._header.separator

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write the header and the kept rows. Cells that do not change keep their quoting."""
        output = self.get_output_file(output)
        header, separator = self._header, self._choose_separator(output)
        paths = self.create_path_writer(self._create_resolver(), output, subset)
        path_indices = [header.cells.index(name) for name in self.list_path_columns()]
        names = header.cells + [name for name in subset.added_columns if name not in header.cells]
        added_indices = [names.index(name) for name in subset.added_columns]
        padding = [""] * (len(names) - len(header.cells))
        with write_text_atomically(output) as text:
            text.write(separator.join(quote_cell(name, separator) for name in names) + "\n")
            for entry, row in enumerate(read_table_rows(self.path, header)):
                if entry not in subset.entries:
                    continue
                if row.error:
                    text.write(row.text + "\n")
                    continue
                if separator == header.separator:
                    cells = row.split_raw_cells(separator) if '"' in row.text else row.cells.copy()
                else:
                    cells = [quote_cell(self._convert_cell(x), separator) for x in row.cells]
                for index in path_indices:
                    path = row.cells[index].strip()
                    cells[index] = quote_cell(paths.rewrite(entry, path), separator)
                if added_indices:
                    cells += padding
                    values = subset.get_added_values(entry).values()
                    for index, value in zip(added_indices, values, strict=True):
                        cells[index] = "" if value is None else quote_cell(str(value), separator)
                text.write(separator.join(cells) + "\n")

    def _convert_cell(self, cell: str) -> str:
        """Replace a decimal comma, which a table with another separator would not read."""
        is_number = cell.strip().removeprefix("-").replace(",", "", 1).isdecimal()
        return self._header.normalize_decimal(cell) or "" if is_number else cell
