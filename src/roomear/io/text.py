"""Reading and writing UTF-8 text, and delimited tables as spreadsheets and scripts save them."""

import csv
import io
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, NamedTuple, cast

from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, open_binary, wrap_read_errors, write_atomically
from roomear.io.urls import redact_url, split_query

MAX_HEADER_LINE = 50
MAX_CELL_LENGTH = 1 << 24  # characters
SEPARATORS = ",;\t|"


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, with underscores for spaces and hyphens."""
    return "_".join(name.casefold().replace("-", " ").split())


def _is_compressed(path: PathLike) -> bool:
    return split_query(str(path))[0].lower().endswith(".gz")


def _open_gzip(file: IO[bytes], mode: str) -> IO[bytes]:
    import gzip  # Most commands never need it.

    return cast("IO[bytes]", gzip.GzipFile("", mode, fileobj=file))


@contextmanager
def open_text(path: PathLike, errors: str = "strict") -> Iterator[IO[str]]:
    """Open UTF-8 text, decompressing a .gz file. Failures raise `RoomearError` with `path`."""
    with wrap_read_errors(path), open_binary(path) as file:
        stream = _open_gzip(file, "rb") if _is_compressed(path) else file
        with io.TextIOWrapper(stream, "utf-8-sig", errors, newline="") as text:
            yield text


@contextmanager
def write_text_atomically(path: PathLike, errors: str = "backslashreplace") -> Iterator[IO[str]]:
    """Yield a UTF-8 stream that replaces `path` on success, compressing a .gz file."""
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        stream = _open_gzip(file, "wb") if _is_compressed(path) else file
        with io.TextIOWrapper(stream, "utf-8", errors, newline="") as text:
            yield text


def read_lines(path: PathLike, errors: str = "strict") -> Iterator[tuple[int, str]]:
    """Yield the one-based number and the stripped text of each line that is not blank."""
    with open_text(path, errors) as text:
        yield from ((number, line) for number, raw in enumerate(text, 1) if (line := raw.strip()))


class Header(NamedTuple):
    """A table's header: its zero-based line index, its separator and its cells as written."""

    line_index: int
    separator: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        """The normalized column names."""
        return [normalize_column_name(cell) for cell in self.cells]

    def normalize_decimal(self, cell: str | None) -> str | None:
        """Replace a decimal comma in `cell` by a point, unless the separator is a comma."""
        return cell.replace(",", ".") if cell and self.separator != "," else cell


class TableRow(NamedTuple):
    """A row: its first line's number, its unquoted cells, its source text and any parse error."""

    line_number: int
    cells: list[str]
    text: str
    error: str | None

    def split_raw_cells(self, separator: str) -> list[str]:
        """Return the source text of each of `cells`, with its quotes."""
        pieces = iter(self.text.split(separator))
        return [separator.join(islice(pieces, cell.count(separator) + 1)) for cell in self.cells]


def quote_cell(cell: str, separator: str) -> str:
    """Return `cell` in quotes if it contains `separator`, a quote or a line break."""
    needs_quotes = separator in cell or '"' in cell or "\n" in cell or "\r" in cell
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell


def find_header(path: PathLike, column_names: Collection[str]) -> Header:
    """Find the first line of a table that has one of `column_names`, below any title.

    Args:
        path: A local path or a URL.
        column_names: Normalized names, at least one of which the header must have.

    Returns:
        The header, with the separator that splits it into the most cells.

    Raises:
        RoomearError: There is no such line, or it has one of `column_names` twice.
    """
    csv.field_size_limit(MAX_CELL_LENGTH)
    with open_text(path) as text:
        for line_index in range(MAX_HEADER_LINE):
            line = text.readline(MAX_CELL_LENGTH)
            headers = [
                Header(line_index, separator, cells)
                for separator in SEPARATORS
                for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
            ]
            if matches := [header for header in headers if set(header.names) & set(column_names)]:
                header = max(matches, key=lambda header: len(header.cells))
                if repeated := [name for name in column_names if header.names.count(name) > 1]:
                    raise RoomearError(f"{redact_url(path)}: two columns are named {repeated[0]}")
                return header
    raise RoomearError(
        f"{redact_url(path)}: found no header with a column named {' or '.join(column_names)}"
    )


def _parse_quoted_row(
    lines: list[str], following: Iterator[str], header: Header
) -> list[str] | None:
    """Parse the row that starts with `lines[0]`, appending each further line that is consumed.

    Returns None if the quotes are part of the text. TSV files often leave them unescaped, so there
    a quote never continues from one complete row into the next.
    """
    tab_count = len(header.cells) - 1
    is_complete_tsv_row = header.separator == "\t" and lines[0].count("\t") == tab_count

    def iterate_lines() -> Iterator[str]:
        yield lines[0]
        for line in following:
            lines.append(line)
            if is_complete_tsv_row and line.count("\t") >= min(tab_count, 1):
                return
            yield line

    reader = csv.reader(
        iterate_lines(), delimiter=header.separator, skipinitialspace=True, strict=True
    )
    try:
        cells = next(reader)
    except csv.Error:
        return None
    return None if is_complete_tsv_row and len(cells) != len(header.cells) else cells


def _split_rows(text: IO[str], header: Header) -> Iterator[tuple[int, list[str], str]]:
    pushed_back = deque[str]()

    def read_line() -> str:
        return pushed_back.popleft() if pushed_back else text.readline()

    line_number = header.line_index + 2
    for line in islice(iter(read_line, ""), header.line_index + 1, None):
        if '"' in line:
            consumed = [line]
            if (cells := _parse_quoted_row(consumed, iter(read_line, ""), header)) is not None:
                yield line_number, cells, "".join(consumed).rstrip("\r\n")
                line_number += len(consumed)
                continue
            pushed_back.extendleft(reversed(consumed[1:]))
        line = line.rstrip("\r\n")
        yield line_number, line.split(header.separator), line
        line_number += 1


def read_table_rows(path: PathLike, header: Header) -> Iterator[TableRow]:
    """Yield the rows below `header`, without empty rows and repetitions of the header.

    Each row has as many cells as the header. One that had more has an `error`.
    """
    width = len(header.cells)
    with open_text(path) as text:
        for line_number, cells, row_text in _split_rows(text, header):
            if not "".join(cells).strip() or cells == header.cells:
                continue
            error = None
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    error = f"it has {len(cells)} cells, and the header {width}"
                cells = (cells + [""] * width)[:width]
            yield TableRow(line_number, cells, row_text, error)


def read_records(path: PathLike, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number, and its stripped cells by normalized column name.

    Raises:
        RoomearError: A row has more cells than `header`.
    """
    names = header.names
    for row in read_table_rows(path, header):
        if row.error:
            raise RoomearError(f"{redact_url(path)}, line {row.line_number}: {row.error}")
        yield row.line_number, dict(zip(names, map(str.strip, row.cells), strict=True))
