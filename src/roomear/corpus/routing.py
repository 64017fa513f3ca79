"""Splitting a corpus into one manifest per C50 bin: the library call behind `roomear asr route`."""

import os
import re
from dataclasses import asdict, dataclass
from functools import cache

import numpy as np

from roomear.corpus.estimation import EstimationConfig, estimate_corpus
from roomear.corpus.matching import match_entries
from roomear.corpus.results import KEY_COLUMNS, get_float_column, read_results
from roomear.corpus.runner import ProgressCallback
from roomear.errors import RoomearError
from roomear.inference.c50_bins import C50Bins, fill_missing_c50
from roomear.inference.estimator import Estimator
from roomear.io.filesystem import PathLike, get_absolute_path, path_exists
from roomear.io.locks import lock_output
from roomear.io.outputs import claim_corpus
from roomear.io.tables import write_table
from roomear.io.urls import is_url, join_path
from roomear.manifests.base import Manifest
from roomear.manifests.discovery import list_segments
from roomear.manifests.formats import open_manifest
from roomear.manifests.segment import AudioSegment
from roomear.model_file import DEFAULT_MODEL

ESTIMATES_NAME = "estimates.csv"
SUMMARY_NAME = "bands.csv"
SUMMARY_COLUMNS = {"band": int, "manifest": str, "from_db": float, "to_db": float, "entries": int}

_OUTPUT_NAME = re.compile(r"bands\.csv|estimates\.csv|band\d+[./].*")


@dataclass(frozen=True, kw_only=True)
class RoutingConfig:
    """The options of `route_corpus`.

    Attributes:
        source: A manifest, a data set or a directory of audio.
        output: The directory for the bins, `bands.csv` and `estimates.csv`.
        bands: The edges between bins in dB, such as "10,20", or a layout from "ms3" to "ms18".
        overlap: Extend each bin to the centers of its neighbors, for training.
        model: A bundled model's name, a model file, or a loaded `Estimator`.
        audio_column: The audio column of a `source` that has several.
        jobs: The number of worker processes; by default, one per core.
        force: Write into a directory that roomear did not write, or routed from another source.
    """

    source: PathLike
    output: PathLike
    bands: str = "10,20"
    overlap: bool = False
    model: PathLike | Estimator = DEFAULT_MODEL
    audio_column: str | None = None
    jobs: int | None = None
    force: bool = False


@dataclass(frozen=True)
class RoutedBin:
    """A row of `bands.csv`: `entries` with a C50 in [`from_db`, `to_db`) are in `manifest`."""

    band: int
    manifest: str
    from_db: float
    to_db: float
    entries: int


@dataclass(frozen=True)
class RoutingResult:
    """The bins, and the number of `error` rows in the table at `estimates_path`."""

    bins: list[RoutedBin]
    error_count: int
    estimates_path: str


def _compute_entry_c50s(
    estimates_path: str, source: Manifest | list[AudioSegment]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the key of each entry, and the mean C50 of its rows in dB."""
    results = read_results(estimates_path, KEY_COLUMNS)
    segments = source.read_segments() if isinstance(source, Manifest) else source
    matches = match_entries(results, estimates_path, segments)
    c50_db = matches.compute_means(get_float_column(results, "c50_db"))
    return matches.entries, np.nan_to_num(c50_db, nan=fill_missing_c50(None))


def _write_bins(
    config: RoutingConfig, bins: C50Bins, source: Manifest | list[AudioSegment]
) -> list[RoutedBin]:
    directory, summary = os.fspath(config.output), []
    entries, c50_db = _compute_entry_c50s(join_path(directory, ESTIMATES_NAME), source)
    for index, (low_db, high_db) in enumerate(bins.training_ranges):
        members = entries[(low_db <= c50_db) & (c50_db < high_db)].tolist()
        if isinstance(source, Manifest):
            name = f"band{index}{source.output_suffix}"
            source.write_subset(join_path(directory, name), set(members), force=config.force)
        else:
            name = f"band{index}.csv"
            rows = ({"path": get_absolute_path(source[entry].file)} for entry in members)
            write_table(join_path(directory, name), rows, {"path": str})
        summary.append(RoutedBin(index, name, low_db, high_db, len(members)))
    write_table(join_path(directory, SUMMARY_NAME), map(asdict, summary), SUMMARY_COLUMNS)
    return summary


def _get_unrecorded_run_time(directory: str, source: Manifest | list[AudioSegment]) -> float:
    """Return when release 0.2.0, which kept no record, routed `source` here; 0 if it did not."""
    if is_url(directory) or not path_exists(summary := join_path(directory, SUMMARY_NAME)):
        return 0
    try:
        _compute_entry_c50s(join_path(directory, ESTIMATES_NAME), source)
    except RoomearError:
        return 0
    return os.path.getmtime(summary)


def route_corpus(
    config: RoutingConfig, on_progress: ProgressCallback | None = None
) -> RoutingResult:
    """Estimate a corpus, and write each entry to every bin that holds the mean C50 of its rows.

    Bins have the layout of the source; audio without a manifest is listed in CSV files. A second
    call resumes the estimation, and deletes the bins that it does not write again.

    Args:
        config: The source, the output and the options.
        on_progress: Called with the numbers of completed and total files.

    Returns:
        The bins that were written.

    Raises:
        RoomearError: If the bins or the source are invalid, or the output may not be replaced or
            cannot be written.
    """
    bins = C50Bins.from_edges(*C50Bins.parse(config.bands).edges)
    source_path, directory = os.fspath(config.source), os.fspath(config.output)
    estimates_path = join_path(directory, ESTIMATES_NAME)
    source = open_manifest(source_path, audio_column=config.audio_column) or list_segments(
        [source_path]
    )
    for index, segment in enumerate(source if isinstance(source, list) else ()):
        segment.entry = index
    get_run_time = cache(lambda: _get_unrecorded_run_time(directory, source))

    def is_own_file(name: str) -> bool:
        run_time = get_run_time() if _OUTPUT_NAME.fullmatch(name) else 0
        return bool(run_time) and os.path.getmtime(join_path(directory, name)) <= run_time

    with (
        lock_output(directory),
        claim_corpus(
            directory, "asr route", [source_path], force=config.force, is_own_file=is_own_file
        ),
    ):
        estimation_config = EstimationConfig(
            inputs=source if isinstance(source, list) else [source_path],
            output=estimates_path,
            model=config.model,
            audio_column=config.audio_column,
            jobs=config.jobs,
            force=config.force,
        )
        status_counts = estimate_corpus(estimation_config, on_progress).status_counts
        summary = _write_bins(config, bins.add_overlap() if config.overlap else bins, source)
    return RoutingResult(summary, status_counts["error"], estimates_path)
