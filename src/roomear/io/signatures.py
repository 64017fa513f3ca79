"""Recognizing the files that roomear wrote by their content."""

import csv
import json
import os
from collections.abc import Callable, Iterable
from typing import IO, Literal

from roomear.io.filesystem import open_binary
from roomear.io.tables import get_table_format
from roomear.schema import COLUMNS

type FileKind = Literal["table", "page", "plot", "audio", "model", "recognizer"]

SOFTWARE_TAG = "roomear"
SCAN_BYTES = 1 << 20

_RESULT_COLUMNS = {"file", "status", "c50_db", "format"}  # estimates and measurements
_ESTIMATE_COLUMNS = {*_RESULT_COLUMNS, "speech_s", "model"}
_SCORE_COLUMNS = {"model", "figure", "rmse", "rmse_low", "rmse_high"}
# The ONNX metadata entry with the key "roomear", as protobuf encodes it.
_MODEL_METADATA = b"\n\x07roomear\x12"


def _read_column_names(file: IO[bytes], extension: str) -> set[str]:
    if extension == ".parquet":
        import pyarrow.parquet

        return set(pyarrow.parquet.read_schema(file).names)
    line = file.readline(SCAN_BYTES).decode("utf-8-sig")
    return set(next(csv.reader([line])) if extension == ".csv" else json.loads(line))


def _is_table(names: set[str], new_columns: Iterable[str]) -> bool:
    if names >= _ESTIMATE_COLUMNS:  # any other column is the user's, and would be lost
        return names <= COLUMNS.keys() or names <= {*COLUMNS, *new_columns}
    if names >= _RESULT_COLUMNS or names >= _SCORE_COLUMNS:
        return True
    new_names = set(new_columns)
    return names == new_names or _RESULT_COLUMNS - {"format"} <= names <= new_names


def _is_page(file: IO[bytes]) -> bool:
    head = file.read(SCAN_BYTES)
    return b"<title>roomear: " in head or b'<meta name="generator" content="roomear' in head


def _is_plot(file: IO[bytes]) -> bool:
    head = file.read(512)
    # Release 0.2.0 set no tag. Its plots are Matplotlib's, at 110 dpi (4331 pixels per meter).
    is_untagged = b"Software\0Matplotlib" in head and b"pHYs" + (4331).to_bytes(4) in head
    return is_untagged or b"Software\0" + SOFTWARE_TAG.encode() in head


def _is_audio(file: IO[bytes]) -> bool:
    import soundfile

    with soundfile.SoundFile(file) as audio:
        return bool(audio.software.startswith(SOFTWARE_TAG) or audio.comment == SOFTWARE_TAG)


def _is_model(file: IO[bytes]) -> bool:
    file.seek(max(0, file.seek(0, os.SEEK_END) - SCAN_BYTES))
    return _MODEL_METADATA in file.read()


def _is_recognizer(file: IO[bytes]) -> bool:
    import zipfile

    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return "recogniser.json" in archive.namelist()


_PREDICATES: dict[FileKind, Callable[[IO[bytes]], bool]] = {
    "page": _is_page,
    "plot": _is_plot,
    "audio": _is_audio,
    "model": _is_model,
    "recognizer": _is_recognizer,
}


def has_signature(path: str, kind: FileKind, columns: Iterable[str] = ()) -> bool:
    """Return whether the file at `path` is a `kind` of output that any release of roomear wrote.

    Args:
        path: An existing local file or URL.
        kind: The expected kind of file.
        columns: For a table, the columns that would replace it.

    Raises:
        OSError: If the file cannot be read.
    """
    with open_binary(path) as file:
        try:
            if kind == "table":
                return _is_table(_read_column_names(file, get_table_format(path)), columns)
            return _PREDICATES[kind](file)
        except ValueError, TypeError, RuntimeError, csv.Error:  # the parsers' errors
            return False
