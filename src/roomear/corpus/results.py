"""Reading the stored results of `roomear estimate`, from any release and in any format."""

from collections.abc import Collection, Iterator
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roomear.errors import RoomearError, check_format_version
from roomear.io.batch_reader import BatchReader, open_table
from roomear.io.filesystem import PathLike
from roomear.io.tables import ARROW_TYPES
from roomear.io.urls import redact_text, redact_url
from roomear.schema import COLUMNS, RESULT_FORMAT, Status

type ResultTable = pa.Table | pa.RecordBatch

REQUIRED_COLUMNS = ("status", "c50_db", "file")
KEY_COLUMNS = ("file", "id", "channel", "start_s", "end_s")  # they identify the audio of a row
SCHEMA = pa.schema({name: ARROW_TYPES[kind] for name, kind in COLUMNS.items()})
STATUSES: tuple[str, ...] = get_args(Status.__value__)

_FILLER_PATTERN = r"(?i)^\s*((grand )?totals?|sum|mean|average)?:?\s*$"


def open_results(path: PathLike) -> BatchReader:
    """Return a reader of the results at `path`. Pass its batches through `normalize_batch`."""
    return open_table(path, SCHEMA, REQUIRED_COLUMNS)


def normalize_batch(batch: pa.RecordBatch, path: PathLike) -> pa.RecordBatch:
    """Validate rows of `path`, and return them with `status` in lower case and URLs redacted.

    The status of a row that is no result, such as an empty row or a row of totals, is null.

    Raises:
        RoomearError: If a status is unknown, or the format version is newer than this release's.
    """
    status = batch["status"]
    if not set(pc.unique(status).to_pylist()) <= set(STATUSES):
        status = pc.utf8_lower(pc.utf8_trim_whitespace(status.fill_null("")))
        has_no_file = pc.match_substring_regex(batch["file"].fill_null(""), _FILLER_PATTERN)
        status = pc.if_else(pc.and_(pc.equal(status, ""), has_no_file), None, status)
    version = pc.max(batch["format"].filter(status.is_valid())).as_py()
    check_format_version(redact_url(path), "result", version or 0, RESULT_FORMAT)
    if unknown := set(pc.unique(status).to_pylist()) - {*STATUSES, None}:
        raise RoomearError(
            f"{redact_url(path)} is not a table of estimates: a row has the status {min(unknown)!r}"
        )
    columns = dict(zip(batch.schema.names, batch.columns, strict=True)) | {"status": status}
    for name in columns.keys() & {"file", "group", "message"}:  # release 0.2.0 stored raw URLs
        if pc.any(pc.match_substring_regex(columns[name], r"://.*[@?]")).as_py():
            redact = redact_text if name == "message" else redact_url
            columns[name] = pa.array([text and redact(text) for text in columns[name].to_pylist()])
    return pa.record_batch(columns, schema=batch.schema)


def _get_schema(columns: Collection[str]) -> pa.Schema:
    names = {*columns, *REQUIRED_COLUMNS, "format"}
    return pa.schema(field for field in SCHEMA if field.name in names)


def read_result_batches(
    path: PathLike, columns: Collection[str] = COLUMNS
) -> Iterator[pa.RecordBatch]:
    """Yield what `read_results` returns, a batch at a time."""
    for stored_batch in open_results(path).read_batches(_get_schema(columns)):
        batch = normalize_batch(stored_batch, path)
        yield batch.filter(batch["status"].is_valid()) if batch["status"].null_count else batch


def read_results(path: PathLike, columns: Collection[str] = COLUMNS) -> pa.Table:
    """Read the rows that `roomear estimate` wrote.

    Args:
        path: A CSV, TSV, JSON Lines or Parquet file, or its URL.
        columns: The columns that are needed; by default, all fields of the result record.

    Returns:
        At least `columns`. Those that the file lacks, such as the newer ones, are null.

    Raises:
        RoomearError: If the file is unreadable, or is not a table of estimates.
    """
    return pa.Table.from_batches(read_result_batches(path, columns), _get_schema(columns))


def get_float_column(table: ResultTable, name: str) -> np.ndarray:
    """Return a column as float64, shape (rows,), with NaN for null."""
    return np.asarray(table[name].cast(pa.float64()).to_numpy(zero_copy_only=False))


def find_continuation_rows(table: ResultTable) -> np.ndarray:
    """Return the mask of the rows that are a later window of the previous row's audio."""
    start_s = get_float_column(table, "start_s")
    end_s = get_float_column(table, "end_s")
    mask = np.zeros(len(table), bool)
    mask[1:] = (start_s[1:] > start_s[:-1]) & (end_s[1:] >= end_s[:-1])
    for name in ("file", "id", "channel") if mask.any() else ():
        column = table[name].cast(pa.string()).fill_null("")
        mask[1:] &= pc.equal(column[1:], column[:-1]).to_numpy(zero_copy_only=False)
    return mask


def compute_row_hours(table: ResultTable) -> np.ndarray:
    """Return the hours that each row adds, shape (rows,). Overlap between windows counts once."""
    start_s = get_float_column(table, "start_s")
    end_s = get_float_column(table, "end_s")
    start_s = np.where(find_continuation_rows(table), np.fmax(start_s, np.roll(end_s, 1)), start_s)
    return np.asarray(np.nan_to_num(end_s - start_s, posinf=0, neginf=0) / 3600)
