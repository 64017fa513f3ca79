"""Filtering results or a manifest by limits: the library call behind `roomear select`."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from roomear.corpus.results import (
    KEY_COLUMNS,
    compute_row_hours,
    get_float_column,
    normalize_batch,
    open_results,
    read_result_batches,
    read_results,
)
from roomear.corpus.verdicts import (
    KEPT,
    OVER_BUDGET,
    UNMATCHED,
    RowClassifier,
    choose_best,
    get_ranking_columns,
)
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike
from roomear.io.locks import lock_output
from roomear.io.outputs import check_output, claim_corpus
from roomear.io.signatures import has_signature
from roomear.io.urls import redact_url
from roomear.limits import Limits

if TYPE_CHECKING:
    from roomear.corpus.matching import Matches

type ProgressCallback = Callable[[int, int | None], object]


@dataclass(frozen=True, kw_only=True)
class SelectionConfig:
    """The options of `select_corpus`.

    Attributes:
        results: The table that `roomear estimate` wrote.
        output: A table of the passing rows or, with `manifest`, the filtered copy.
        limits: The limits that kept audio must meet.
        manifest: A manifest or data set, whose passing entries are copied in its own layout.
        keep_hours: Keep only the best audio that passes, up to this many hours.
        annotate: Add the estimates to the copy of `manifest` as columns.
        audio_column: The audio column of a `manifest` that has several.
        match_ids: Match entries by id and file name alone, for a corpus that has been moved.
        force: Replace an output that roomear did not write, or filtered from another source.

    Raises:
        RoomearError: If `keep_hours` is not positive, or an option needs a `manifest`.
    """

    results: PathLike
    output: PathLike
    limits: Limits = field(default_factory=Limits)
    manifest: PathLike | None = None
    keep_hours: float | None = None
    annotate: bool = False
    audio_column: str | None = None
    match_ids: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        if self.keep_hours is not None and not self.keep_hours > 0:
            raise RoomearError(f"--keep-hours must be positive; got {self.keep_hours:g}")
        for name in ("annotate", "audio_column", "match_ids"):
            if getattr(self, name) and not self.manifest:
                raise RoomearError(f"--{name.replace('_', '-')} needs --from")


@dataclass
class SelectionResult:
    """The outcome of `select_corpus`, in rows or, with a manifest, in entries.

    Attributes:
        counts: The number that were "kept", and dropped for each reason.
        hours: Their duration, with the same keys.
        min_c50_db: With `keep_hours`, the lowest C50 that was kept.
        min_snr_db: With `keep_hours`, the lowest SNR that was kept.
    """

    counts: dict[str, int] = field(default_factory=lambda: {KEPT: 0})
    hours: dict[str, float] = field(default_factory=lambda: {KEPT: 0.0})
    min_c50_db: float | None = None
    min_snr_db: float | None = None

    def add_verdicts(self, verdicts: Sequence[str], codes: np.ndarray, hours: np.ndarray) -> None:
        """Count items, given the index into `verdicts` and the duration of each."""
        counts, totals = np.bincount(codes), np.bincount(codes, hours)
        for code in np.flatnonzero(counts).tolist():
            verdict = verdicts[code]
            self.counts[verdict] = self.counts.get(verdict, 0) + int(counts[code])
            self.hours[verdict] = self.hours.get(verdict, 0) + float(totals[code])


class _Selector:
    """The state of one `select_corpus` call."""

    def __init__(self, config: SelectionConfig, on_progress: ProgressCallback | None) -> None:
        self.result = SelectionResult()
        self._config = config
        self._on_progress = on_progress or (lambda completed, total: None)
        self._classifier = RowClassifier(config.limits)
        self._ranking_columns = get_ranking_columns(config.limits) if config.keep_hours else ()
        self._columns = {*KEY_COLUMNS, *self._classifier.columns, *self._ranking_columns}
        self._previous_row: list[pa.RecordBatch] = []

    def _apply_budget(self, codes: np.ndarray, hours: np.ndarray, ranks: list[np.ndarray]) -> None:
        """Change the `codes` of the passing items that do not fit into `keep_hours`."""
        passing = np.flatnonzero(codes == self._classifier.kept_code)
        c50_db, snr_db = (values[passing] for values in ranks)
        best = choose_best(c50_db, snr_db, hours[passing], self._config.keep_hours or 0)
        codes[np.delete(passing, best)] = self._classifier.verdicts.index(OVER_BUDGET)
        self.result.min_c50_db, self.result.min_snr_db = (
            float(np.nanmin(values)) if np.isfinite(values).any() else None
            for values in (c50_db[best], snr_db[best])
        )

    def _classify_batch(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the verdict codes and hours of the next rows, whose windows may continue."""
        spans = pa.Table.from_batches([*self._previous_row, batch.select(KEY_COLUMNS)])
        self._previous_row = spans[-1:].to_batches()
        hours = compute_row_hours(spans)[len(spans) - len(batch) :]
        return self._classifier.classify_rows(batch), hours

    def _rank_rows(self) -> np.ndarray:
        """Read the results once to return the verdict codes of all rows, within `keep_hours`."""
        parts = [
            (*self._classify_batch(b), *(get_float_column(b, n) for n in self._ranking_columns))
            for b in read_result_batches(self._config.results, self._columns)
        ]
        self._previous_row = []
        if not parts:
            return np.zeros(0, np.int8)
        codes, hours, *ranks = map(np.concatenate, zip(*parts, strict=True))
        self._apply_budget(codes, hours, ranks)
        return np.asarray(codes)

    def select_rows(self) -> None:
        config, classifier = self._config, self._classifier
        reader = open_results(config.results)
        inputs, columns = [config.results], reader.iterate_column_names()
        check_output(config.output, "table", inputs=inputs, columns=columns, force=config.force)

        def filter_rows(
            batches: Iterator[pa.RecordBatch],
        ) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
            row_count = 0
            for stored_batch in batches:
                batch = normalize_batch(stored_batch, config.results)
                mask = batch["status"].is_valid().to_numpy(zero_copy_only=False).copy()
                codes, hours = self._classify_batch(batch if mask.all() else batch.filter(mask))
                if ranked_codes is not None:
                    codes = ranked_codes[row_count : row_count + len(codes)]
                self.result.add_verdicts(classifier.verdicts, codes, hours)
                mask[mask] = codes == classifier.kept_code
                yield batch, mask
                self._on_progress(row_count := row_count + len(codes), None)
            classifier.check_columns()

        with lock_output(config.output):
            ranked_codes = self._rank_rows() if config.keep_hours else None
            reader.copy_rows(config.output, filter_rows)

    def _choose_entries(self, results: pa.Table, matches: Matches) -> set[int]:
        classifier = self._classifier
        row_codes = classifier.classify_rows(results)
        classifier.check_columns()
        codes = matches.compute_minima(row_codes, classifier.verdicts.index(UNMATCHED))
        if self._config.keep_hours:
            is_passing = row_codes == classifier.kept_code
            ranks = [
                matches.compute_minima(
                    np.where(is_passing, get_float_column(results, name), np.nan), np.nan
                )
                for name in self._ranking_columns
            ]
            self._apply_budget(codes, matches.hours, ranks)
        self.result.add_verdicts(classifier.verdicts, codes, matches.hours)
        return set(matches.entries[codes == classifier.kept_code].tolist())

    def select_entries(self, source: str) -> None:
        from roomear.corpus.annotations import ANNOTATION_COLUMNS, create_annotations
        from roomear.corpus.matching import match_entries
        from roomear.manifests.formats import open_manifest

        config, output = self._config, os.fspath(self._config.output)
        if not (manifest := open_manifest(source, audio_column=config.audio_column)):
            raise RoomearError(f"{redact_url(source)} is neither a manifest nor a data set")
        path, is_directory = manifest.resolve_output(output)
        with (
            lock_output(path),
            claim_corpus(
                path,
                "select",
                [manifest.path],
                is_directory=is_directory,
                inputs=[config.results],
                force=config.force,
                is_own_file=lambda name: not name and has_signature(path, "table"),
            ),
        ):
            columns = {*self._columns, *(ANNOTATION_COLUMNS if config.annotate else ())}
            results = read_results(config.results, columns)
            matches = match_entries(
                results,
                os.fspath(config.results),
                manifest.read_segments(),
                match_ids=config.match_ids,
                on_progress=lambda completed: self._on_progress(completed, None),
            )
            entries = self._choose_entries(results, matches)
            annotations = create_annotations(results, matches) if config.annotate else None
            manifest.write_subset(output, entries, annotations, force=config.force)


def select_corpus(
    config: SelectionConfig, on_progress: ProgressCallback | None = None
) -> SelectionResult:
    """Write the result rows, or the entries of a manifest, that are within the limits.

    A row is judged alone. An entry is kept if all its channels and windows with speech pass.

    Args:
        config: The results, the output and the options.
        on_progress: Called with the number of rows or entries so far, and None for the total.

    Returns:
        The counts and hours that were kept and dropped.

    Raises:
        RoomearError: If an input is unreadable, the results are about another corpus or lack a
            limited column, or the output may not be replaced or cannot be written.
    """
    selector = _Selector(config, on_progress)
    if config.manifest:
        selector.select_entries(os.fspath(config.manifest))
    else:
        selector.select_rows()
    return selector.result
