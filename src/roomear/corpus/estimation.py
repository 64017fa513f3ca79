"""Estimating a whole corpus: the library call behind `roomear estimate`."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, Literal

from roomear.corpus import brouhaha
from roomear.corpus.groups import (
    SUMMARY_COLUMNS,
    GroupSummary,
    ScopedEstimate,
    assign_groups,
    pool_groups,
    summarize_groups,
)
from roomear.corpus.runner import ProgressCallback, run_tasks
from roomear.corpus.tasks import JobConfig, collect_tasks
from roomear.corpus.worker import EstimationWorker
from roomear.errors import RoomearError
from roomear.inference.estimator import Estimator
from roomear.inference.windows import Windows
from roomear.io.filesystem import PathLike
from roomear.io.tables import write_table
from roomear.manifests.segment import AudioSegment
from roomear.model_file import DEFAULT_MODEL
from roomear.schema import COLUMNS, Estimate


@dataclass(frozen=True, kw_only=True)
class EstimationConfig(JobConfig):
    """The options of `estimate_corpus`, in addition to those of `JobConfig`.

    Attributes:
        model: A bundled model's name, a model file, or a loaded `Estimator`.
        channel: The only channel to estimate, from 0; by default, all.
        window: The length of each row's window, in seconds; by default, the whole segment.
        hop: The seconds between window starts; by default, `window`.
        group_by: Give each row the pooled room parameters of its "speaker", "recording", "folder"
            or other manifest column.
        summary: Like `group_by`, but with one row per group and channel.
        rttm: An RTTM file, or a directory of them. Each turn gets a row, without overlapped speech.
        format: "table" for the format that `output`'s extension names, or "brouhaha" for that
            tool's files in the directory `output`.

    Raises:
        RoomearError: Options contradict each other.
    """

    model: PathLike | Estimator = DEFAULT_MODEL
    channel: int | None = None
    window: float | None = None
    hop: float | None = None
    group_by: str | None = None
    summary: str | None = None
    rttm: PathLike | None = None
    format: Literal["table", "brouhaha"] = "table"

    def __post_init__(self) -> None:
        if self.format not in ("table", "brouhaha"):
            raise RoomearError(f"format must be table or brouhaha, not {self.format!r}")
        if self.format == "brouhaha" and (not self.output or self.get_group_column()):
            raise RoomearError(
                "--format brouhaha needs a directory as -o, "
                "and takes no --group-by, --summary or --rttm"
            )
        if self.summary and self.group_by not in (None, self.summary):
            raise RoomearError(f"--summary {self.summary} contradicts --group-by {self.group_by}")
        if self.summary and self.window and self.hop not in (None, self.window):
            raise RoomearError("--summary counts each second once, so it takes no --hop")

    def get_group_column(self) -> str | None:
        """Return the column that fills each row's `group`, if any."""
        return self.summary or self.group_by or ("speaker" if self.rttm else None)

    def get_columns(self) -> dict[str, type]:
        """Return the name and type of each column of the result table."""
        return SUMMARY_COLUMNS if self.summary else COLUMNS


@dataclass
class EstimationResult:
    """The outcome of `estimate_corpus`.

    Attributes:
        rows: The estimates in input order, grouped by audio file. Empty if they were written to an
            output or passed to `on_rows`.
        summaries: The rows of a `summary`, under the same condition.
        status_counts: The number of estimates with each status.
        resumed_count: Files whose rows were kept from an earlier run.
        skipped_count: Files in input directories that have no audio or video extension.
    """

    rows: list[Estimate] = field(default_factory=list)
    summaries: list[GroupSummary] = field(default_factory=list)
    status_counts: Counter[str] = field(default_factory=Counter)
    resumed_count: int = 0
    skipped_count: int = 0


def _create_worker(config: EstimationConfig) -> EstimationWorker:
    windows = Windows.from_options(config.window, config.hop)
    estimator = config.model if isinstance(config.model, Estimator) else Estimator(config.model)
    if config.format == "brouhaha":
        windows = windows or brouhaha.WINDOWS
        return EstimationWorker(estimator, config.channel or 0, windows, adds_whole_row=True)
    is_pooled = bool(config.group_by or config.summary)
    return EstimationWorker(estimator, config.channel, windows, keeps_evidence=is_pooled)


def _prepare_segments(
    segments: Iterator[AudioSegment], config: EstimationConfig
) -> Iterator[AudioSegment]:
    if config.rttm:
        from roomear.corpus.rttm import Diarization

        segments = Diarization(config.rttm).split_segments(segments)
    if column := config.get_group_column():
        segments = assign_groups(segments, column, is_diarized=bool(config.rttm))
    return segments


def estimate_corpus(
    config: EstimationConfig,
    on_progress: ProgressCallback | None = None,
    *,
    on_error: Callable[[Estimate], object] | None = None,
    on_rows: Callable[[Iterator[Any]], object] | None = None,
) -> EstimationResult:
    """Estimate all audio in `config.inputs`, in parallel. With an output, a second call resumes.

    A file that cannot be read gets an `error` row, and the job continues.

    Args:
        config: The inputs, the output and the options.
        on_progress: Called with the numbers of completed and total files.
        on_error: Called with each `error` row as it arrives.
        on_rows: Without an output, consumes the `Estimate`s or `GroupSummary`s as they arrive, so
            that they are not held in memory.

    Returns:
        The counts and, without an output or `on_rows`, the rows.

    Raises:
        RoomearError: An option or the only input is invalid, or the output cannot be written.
    """
    result, claim = EstimationResult(), None
    paths, _ = config.split_inputs()
    if config.output and config.format == "brouhaha":
        claim = brouhaha.claim_directory(os.fspath(config.output), paths, force=config.force)
    elif config.output:
        from roomear.io.outputs import check_output

        all_columns = COLUMNS | SUMMARY_COLUMNS
        check_output(config.output, "table", inputs=paths, columns=all_columns, force=config.force)
    worker = _create_worker(config)

    def count_rows(results: Iterable[list[ScopedEstimate]]) -> Iterator[ScopedEstimate]:
        for row in chain.from_iterable(results):
            result.status_counts[row.estimate.status] += 1
            if on_error and row.estimate.status == "error":
                on_error(row.estimate)
            yield row

    def emit_rows[T: (Estimate, GroupSummary)](rows: Iterator[T], collected: list[T]) -> None:
        if config.output:
            write_table(config.output, (row.as_dict() for row in rows), config.get_columns())
        else:
            (on_rows or collected.extend)(rows)

    columns = list(filter(None, (config.get_group_column(), "recording" if config.rttm else None)))
    with collect_tasks(config, columns, partial(_prepare_segments, config=config)) as tasks:
        if claim:
            brouhaha.check_unique_names(tasks.iterate_segments())
        with run_tasks(worker, tasks, config, on_progress, claim) as results:
            rows = count_rows(results)
            if config.summary:
                emit_rows(summarize_groups(rows, worker.estimator), result.summaries)
            elif config.group_by:
                emit_rows(pool_groups(rows, worker.estimator), result.rows)
            elif config.output and claim:
                brouhaha.write_brouhaha(os.fspath(config.output), (row.estimate for row in rows))
            else:
                emit_rows((row.estimate for row in rows), result.rows)
    result.resumed_count, result.skipped_count = tasks.resumed_count, tasks.skipped_count
    return result
