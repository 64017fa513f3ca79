"""`write_report`: the page that fits a table of results or an audio file."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from roomear.assessment.analysis import convert_estimate
from roomear.assessment.check import check_room, judge_room
from roomear.corpus.results import read_results
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike
from roomear.io.urls import split_query
from roomear.limits import Limits
from roomear.report.corpus_data import get_rows
from roomear.report.page import check_page_output, write_page

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet")
DURATION_TOLERANCE_S = 0.1


@dataclass(frozen=True, kw_only=True)
class ReportConfig:
    """What `write_report` reads and writes.

    Attributes:
        source: Results of `estimate` or `measure`, or an audio file.
        output: The HTML page.
        limits: For estimates: the page lists the clips just either side of each limit.
        embed_audio: For estimates: each listed clip gets a player with an excerpt.
        force: Whether to replace an `output` that roomear did not write.
    """

    source: PathLike
    output: PathLike = "report.html"
    limits: Limits = field(default_factory=Limits)
    embed_audio: bool = False
    force: bool = False

    @property
    def is_for_selection(self) -> bool:
        """Whether an option asks for the corpus page's aids to choosing thresholds."""
        return self.embed_audio or bool(self.limits.to_list())


def _render_single_recording(results: pa.Table) -> str | None:
    """Return the page of `check` if `results` describe one recording, and None otherwise."""
    from roomear.report.recording import render_check_page

    if any(len(pc.unique(results[name])) != 1 for name in ("file", "id")):
        return None
    first = get_rows(results, [max(0, pc.index(results["status"], "ok").as_py())])[0]
    if first.status == "error":
        return None
    if first.file and os.path.isfile(first.file):
        with suppress(RoomearError):
            check = check_room(first.file, channel=first.channel)
            duration_s = (check.analysis.estimate and check.analysis.estimate.end_s) or 0
            # The rows may cover only a span, or another file that had this relative path.
            start_s, end_s = pc.min(results["start_s"]).as_py(), pc.max(results["end_s"]).as_py()
            if not start_s and abs(duration_s - (end_s or 0)) <= DURATION_TOLERANCE_S:
                return render_check_page(check, first.file)
    is_one_row_a_channel = len(pc.unique(results["channel"])) == len(results)
    return render_check_page(judge_room(convert_estimate(first))) if is_one_row_a_channel else None


def _check_no_selection_options(config: ReportConfig) -> None:
    if config.is_for_selection:
        raise RoomearError(
            f"{config.source}: limits and --audio need a table of estimates, such as the output of "
            "`roomear estimate --window 10 -o results.csv`"
        )


def _render_table(config: ReportConfig, on_progress: Callable[[int, int], None] | None) -> str:
    from roomear.report.corpus import render_corpus_page

    source = os.fspath(config.source)
    results = read_results(source)
    if results["model"].null_count == len(results):  # spares estimates the import of SciPy
        from roomear.corpus.measurement import is_measurement_table, read_measurements
        from roomear.report.measurement import render_measurement_page

        if is_measurement_table(source):
            _check_no_selection_options(config)
            return render_measurement_page(read_measurements(source), source)
    page = None if config.is_for_selection else _render_single_recording(results)
    return page or render_corpus_page(
        results, source, config.limits, embed_audio=config.embed_audio, on_progress=on_progress
    )


def _render_audio(config: ReportConfig) -> str:
    from roomear.report.recording import render_check_page

    _check_no_selection_options(config)
    try:
        check = check_room(config.source)
    except RoomearError as error:
        raise RoomearError(
            f"{error} (report takes one audio file, or a .csv, .jsonl or .parquet file from "
            "`roomear estimate` or `roomear measure`)"
        ) from error
    return render_check_page(check, config.source)


def write_report(
    config: ReportConfig, on_progress: Callable[[int, int], None] | None = None
) -> None:
    """Write one HTML page that has no script and works offline.

    Args:
        config: The source, the output and the options.
        on_progress: Called with the numbers of encoded excerpts and of all excerpts.

    Raises:
        RoomearError: If the [plot] extra is missing, the source cannot be read, or the output
            cannot or may not be written.
    """
    check_page_output(config.output, [config.source], force=config.force)
    name = split_query(os.fspath(config.source))[0].lower().removesuffix(".gz")
    is_table = name.endswith(TABLE_SUFFIXES)
    write_page(
        config.output, _render_table(config, on_progress) if is_table else _render_audio(config)
    )
