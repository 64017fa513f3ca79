"""Reading Parquet and Arrow IPC files batch by batch, and the audio in their cells."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roomear.audio import AudioError
from roomear.errors import RoomearError
from roomear.io.filesystem import get_fingerprint, open_binary, wrap_read_errors
from roomear.io.urls import is_url, redact_url
from roomear.manifests.paths import get_extension
from roomear.manifests.records import SYNONYMS, find_field

SLICE_BYTES = 16 << 20
MAX_SLICE_ROWS = 16_384


def is_list_type(data_type: Any) -> bool:
    """Return whether `data_type` is any of Arrow's list types."""
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


class ParquetReader:
    """A Parquet file. A batch is a row group."""

    def __init__(self, file: Any) -> None:
        self._file = pq.ParquetFile(file)
        self.schema = self._file.schema_arrow
        self.batch_count = self._file.num_row_groups

    def read_slices(self, batch_index: int, columns: Sequence[str] | None) -> Iterator[Any]:
        """Yield a batch in record batches of bounded size. `columns` may name a struct's field."""
        group = self._file.metadata.row_group(batch_index)
        row_count = SLICE_BYTES * group.num_rows // max(group.total_byte_size, 1)
        size = min(max(row_count, 1), MAX_SLICE_ROWS)
        yield from self._file.iter_batches(size, [batch_index], columns, use_threads=False)

    def read_batch(self, batch_index: int, columns: Sequence[str]) -> Any:
        """Return `columns` of a whole batch."""
        return self._file.read_row_group(batch_index, columns, use_threads=False)

    def has_no_nulls(self, batch_index: int, column: str) -> bool:
        """Return whether the statistics show, without a read, that `column` has no null."""
        group = self._file.metadata.row_group(batch_index)
        chunks = map(group.column, range(group.num_columns))
        statistics = next((c.statistics for c in chunks if c.path_in_schema == column), None)
        return bool(statistics and statistics.has_null_count and not statistics.null_count)


class IpcReader:
    """An Arrow IPC file or stream, as `datasets` saves it. A local one is memory-mapped."""

    def __init__(self, file: Any) -> None:
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file).read_all()
        self._batches = table.to_batches(MAX_SLICE_ROWS)
        self.schema = table.schema
        self.batch_count = len(self._batches)

    def read_slices(self, batch_index: int, columns: Sequence[str] | None) -> Iterator[Any]:
        """Yield the batch. For a struct's field in `columns`, it has the whole struct."""
        batch = self._batches[batch_index]
        if columns is not None:
            names = (
                name if name in batch.schema.names else name.rpartition(".")[0] for name in columns
            )
            batch = batch.select(list(dict.fromkeys(names)))
        yield batch

    def read_batch(self, batch_index: int, columns: Sequence[str]) -> Any:
        """Return `columns` of a whole batch."""
        return self._batches[batch_index].select(columns)

    def has_no_nulls(self, batch_index: int, column: str) -> bool:
        """Return False, as there are no statistics and reading costs nothing."""
        return False


type TableReader = ParquetReader | IpcReader


@contextmanager
def open_table(path: str) -> Iterator[TableReader]:
    """Open a Parquet or Arrow file. Failures raise `RoomearError` with `path`."""
    is_parquet = get_extension(path) == ".parquet"
    with wrap_read_errors(path):
        try:
            with open_binary(path) if is_parquet or is_url(path) else pa.memory_map(path) as file:
                yield ParquetReader(file) if is_parquet else IpcReader(file)
        except RoomearError:
            raise
        except (pa.ArrowException, ValueError, LookupError) as error:
            kind = "Parquet" if is_parquet else "Arrow"
            raise RoomearError(f"{redact_url(path)} is not readable {kind}: {error}") from error


@lru_cache(maxsize=1)
def _read_audio_batch(
    path: str, fingerprint: object, column: str, batch_index: int
) -> tuple[Any, Any]:
    """Return a batch's audio column and any sample rates. They stay cached for its other rows."""
    with open_table(path) as reader:
        rate_column = find_field(reader.schema.names, SYNONYMS["sample_rate"])
        batch = reader.read_batch(batch_index, [column, *filter(None, [rate_column])])
        return batch[column], batch[rate_column] if rate_column else None


def _convert_samples(cell: Any) -> np.ndarray:
    """Return a list of samples, or a list of such lists, as an array."""
    if not is_list_type(cell.values.type):
        return np.asarray(cell.values.to_numpy(zero_copy_only=False))
    samples = np.asarray(cell.values.flatten().to_numpy(zero_copy_only=False))
    if len(set(cell.values.value_lengths().to_pylist())) > 1:
        raise AudioError("its channels differ in length")
    return samples.reshape(len(cell), -1) if samples.size else samples


def read_audio_cell(
    path: str, column: str, batch_index: int, row_index: int, list_index: int | None
) -> tuple[bytes | np.ndarray, float | None]:
    """Return a cell's encoded audio and None, or its samples and their rate in Hz.

    Raises:
        AudioError: The file cannot be read, the cell is null, or its samples have no rate.
    """
    try:
        cells, sample_rates = _read_audio_batch(path, get_fingerprint(path), column, batch_index)
    except RoomearError as error:
        raise AudioError(str(error)) from error
    cell = cells[row_index] if list_index is None else cells[row_index][list_index]
    sample_rate = sample_rates[row_index].as_py() if sample_rates is not None else None
    if pa.types.is_struct(cell.type) and cell.is_valid:
        if rate_field := find_field(list(cell), SYNONYMS["sample_rate"]):
            sample_rate = cell[rate_field].as_py()
        cell = next(
            (cell[name] for name in ("bytes", "array") if name in cell and cell[name].is_valid),
            None,
        )
    if cell is None or not cell.is_valid:
        raise AudioError("the row has no audio")
    if not is_list_type(cell.type):
        return bytes(cell.as_py()), None
    if not isinstance(sample_rate, int | float):
        raise AudioError("its samples have no `sampling_rate`")
    return _convert_samples(cell), sample_rate
