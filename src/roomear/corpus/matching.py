"""Finding the result rows that describe each entry of a manifest, in O(n log n) time."""

import math
import os
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roomear.corpus.result_paths import create_path_normalizer, find_base_directory, get_file_name
from roomear.corpus.results import get_float_column
from roomear.errors import RoomearError
from roomear.io.urls import redact_url
from roomear.manifests.segment import AudioSegment

TOLERANCE_S = 0.002  # results round times to milliseconds
PATH_SAMPLE_COUNT = 16
PROGRESS_INTERVAL = 4096


@dataclass(frozen=True)
class Matches:
    """The entries of a manifest, and their rows.

    Attributes:
        entries: The `AudioSegment.entry` of each entry, shape (entries,).
        hours: The duration that the rows cover of each entry, shape (entries,).
        row_indices: The row of each match, shape (matches,).
        entry_indices: The index into `entries` of each match, ascending, shape (matches,).
    """

    entries: np.ndarray
    hours: np.ndarray
    row_indices: np.ndarray
    entry_indices: np.ndarray

    def compute_means(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Average one value per row over each entry's rows, ignoring NaN. NaN if none is left."""
        values = values[self.row_indices]
        weights = np.isfinite(values) * (1.0 if weights is None else weights[self.row_indices])
        sums, totals = (
            np.bincount(self.entry_indices, terms, len(self.entries))
            for terms in (np.nan_to_num(values) * weights, weights)
        )
        return np.asarray(sums / np.where(totals > 0, totals, np.nan))

    def compute_minima(self, values: np.ndarray, default: float) -> np.ndarray:
        """Return the minimum of `default` and of one value per row over each entry's rows."""
        minima = np.full(len(self.entries), default, values.dtype)
        np.fmin.at(minima, self.entry_indices, values[self.row_indices])
        return minima


class _SpanIndex:
    """Rows sorted by (key, start, end). Keys are 64-bit hashes, which keeps the index small."""

    def __init__(self, keys: np.ndarray, start_s: np.ndarray, end_s: np.ndarray) -> None:
        order = np.lexsort((end_s, start_s, keys))
        # Indexing a memoryview is several times as fast as indexing an array.
        self._rows = order.data
        self._keys = keys[order].data
        self._start_s = start_s[order].data
        self._end_s = end_s[order].data

    def find_candidates(self, key: int, start_s: float, end_s: float) -> Iterator[Sequence[int]]:
        """Yield the rows of `key` that may describe a span, the best fitting set first."""
        first = bisect_left(self._keys, key)
        if first == len(self._keys) or self._keys[first] != key:
            return
        stop = bisect_right(self._keys, key, first)
        # The rows from `low` to `middle` start with the span, and those up to `high` within it.
        low = bisect_left(self._start_s, start_s - TOLERANCE_S, first, stop)
        middle = bisect_right(self._start_s, start_s + TOLERANCE_S, low, stop)
        if middle - low == stop - first == 1:
            yield self._rows[first:stop]
            return
        exact_low = bisect_left(self._end_s, end_s - TOLERANCE_S, low, middle)
        exact_high = bisect_right(self._end_s, end_s + TOLERANCE_S, exact_low, middle)
        yield self._rows[exact_low:exact_high]
        high = bisect_left(self._start_s, end_s - TOLERANCE_S, middle, stop)
        rows, starts, ends = (
            np.asarray(values[first:high]) for values in (self._rows, self._start_s, self._end_s)
        )
        overlaps = ends > start_s + TOLERANCE_S
        starts_with_span = abs(starts - start_s) <= TOLERANCE_S
        overlaps |= starts_with_span
        if not overlaps.any() or starts[overlaps].min() > start_s + TOLERANCE_S:
            return  # the start of the span was not estimated
        covered_end_s = min(end_s, ends[overlaps].max()) - TOLERANCE_S
        is_inside = (starts >= start_s - TOLERANCE_S) & (ends <= end_s + TOLERANCE_S)
        reaches_end = is_inside & (ends >= covered_end_s)
        yield rows[starts_with_span & reaches_end].tolist()  # the span, cut off at the file's end
        if reaches_end.any() and (starts_with_span & is_inside).any():
            yield rows[is_inside].tolist()  # windows of the span
        yield rows[overlaps].tolist()  # windows of the whole file, or the whole file


def _iterate_strings(column: pa.ChunkedArray) -> Iterator[str]:
    return (text for chunk in column.chunks for text in chunk.fill_null("").to_pylist())


class _RowFinder:
    """Looks up a segment's rows by its file and id, or else among its file's rows without an id."""

    def __init__(self, results: pa.Table, normalize_path: Callable[[str], str]) -> None:
        files = map(normalize_path, _iterate_strings(results["file"]))
        self.file_keys = np.fromiter(map(hash, files), np.int64, len(results))
        self.id_keys = np.fromiter(map(hash, _iterate_strings(results["id"])), np.int64)
        # An error row may have no span. It gets a key of its own, since it applies only to the
        # segments that have no other row: it may stem from another, invalid entry for the file.
        self._spanless_bits = results["start_s"].is_null().cast(pa.int8()).to_numpy()
        self._is_error = pc.equal(results["status"], "error").to_numpy()
        self.start_s = np.nan_to_num(get_float_column(results, "start_s"), nan=0)
        self.end_s = np.nan_to_num(get_float_column(results, "end_s"), nan=math.inf)
        self._channels = np.nan_to_num(get_float_column(results, "channel"), nan=-1).data
        # The hash of "" is 0, so the key of a row without an id is the key of its file.
        keys = self.file_keys ^ (self.id_keys >> 1) ^ self._spanless_bits
        self._index = _SpanIndex(keys, self.start_s, self.end_s)

    @cached_property
    def _file_index(self) -> _SpanIndex:
        return _SpanIndex(self.file_keys ^ self._spanless_bits, self.start_s, self.end_s)

    def _list_candidates(self, segment: AudioSegment, file_key: int) -> Iterator[Sequence[int]]:
        span = (segment.start_s, segment.end_s)
        for key in (file_key ^ (hash(segment.id) >> 1), file_key) if segment.id else (file_key,):
            yield from self._index.find_candidates(key, *span)
            yield from self._index.find_candidates(key ^ 1, *span)
        # Another manifest, or release 0.2.0, may have given the same span another id.
        is_whole_member = segment.is_embedded and span == (0, math.inf)
        for rows in self._file_index.find_candidates(file_key, *span):
            if is_whole_member or all(
                abs(self.end_s[row] - span[1]) <= TOLERANCE_S for row in rows
            ):
                yield rows

    def find_rows(self, segment: AudioSegment, file: str) -> Sequence[int]:
        for rows in self._list_candidates(segment, hash(file)):
            if segment.channels:
                rows = [row for row in rows if self._channels[row] in (-1, *segment.channels)]
            if segment.error:
                rows = [row for row in rows if self._is_error[row]]
            if rows:
                return rows
        return ()


def _refuse_results(results_path: str, manifest: str, detail: str) -> NoReturn:
    raise RoomearError(
        f"{redact_url(results_path)} is not about the audio of {redact_url(manifest)}: {detail}. "
        "Run select in the directory in which estimate ran or, if the corpus was moved or "
        "copied since, use --match-ids"
    )


def match_entries(
    results: pa.Table,
    results_path: str,
    segments: Iterable[AudioSegment],
    *,
    match_ids: bool = False,
    on_progress: Callable[[int], object] | None = None,
) -> Matches:
    """Match the segments of a manifest to rows by audio file, id, span and channel.

    An entry of several segments has rows only if each of its segments does.

    Args:
        results: At least `status` and the `results.KEY_COLUMNS`.
        results_path: Where `results` are stored.
        segments: The manifest's segments; those of one entry are adjacent.
        match_ids: Whether to ignore the directories of the audio files.
        on_progress: Called with the number of entries so far.

    Raises:
        RoomearError: If no entry has a row, or an entry's id has rows only for other audio.
    """
    normalize_row_path: Callable[[str], str] = get_file_name
    normalize_entry_path = normalize_row_path
    if not match_ids:
        step = len(results) // PATH_SAMPLE_COUNT + 1
        sample = [results["file"][index].as_py() or "" for index in range(0, len(results), step)]
        normalize_row_path = create_path_normalizer(find_base_directory(results_path, sample))
        normalize_entry_path = create_path_normalizer(os.getcwd())
    finder = _RowFinder(results, normalize_row_path)
    entries, row_indices, row_counts, spans = array("q"), array("q"), array("q"), array("d")
    unmatched_id_keys, first_segment = array("q"), None
    for entry, group in groupby(segments, attrgetter("entry")):
        entry_rows: list[int] = []
        is_complete = True
        for segment in group:
            entry_rows += (rows := finder.find_rows(segment, normalize_entry_path(segment.file)))
            if not rows:
                is_complete = False
                if segment.id and not segment.error:
                    unmatched_id_keys.append(hash(segment.id))
        first_segment = first_segment or segment
        entries.append(entry)
        row_indices.extend(entry_rows if is_complete else ())
        row_counts.append(len(entry_rows) * is_complete)
        spans.extend((segment.start_s, segment.end_s))
        if on_progress and len(entries) % PROGRESS_INTERVAL == 0:
            on_progress(len(entries))
    entry_indices = np.repeat(np.arange(len(entries)), row_counts)
    matches = Matches(
        np.asarray(entries), np.zeros(len(entries)), np.asarray(row_indices), entry_indices
    )
    if first_segment:
        is_foreign = np.isin(finder.id_keys, unmatched_id_keys)
        is_foreign &= ~np.isin(finder.file_keys, finder.file_keys[matches.row_indices])
        manifest = first_segment.manifest or first_segment.file
        if is_foreign.any():
            row = results.slice(is_foreign.argmax(), 1).to_pylist()[0]
            _refuse_results(results_path, manifest, f"its {row['id']} is {redact_url(row['file'])}")
        if not row_indices:
            _refuse_results(results_path, manifest, f"it lacks {redact_url(first_segment.file)}")
    is_timed = finder.end_s < 1e12
    start_s = matches.compute_minima(np.where(is_timed, finder.start_s, np.inf), np.inf)
    end_s = -matches.compute_minima(np.where(is_timed, -finder.end_s, 0), 0)
    duration_s = np.minimum(end_s, spans[1::2]) - np.maximum(start_s, spans[::2])
    matches.hours[:] = duration_s.clip(0) / 3600
    return matches
