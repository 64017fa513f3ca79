"""The page of a corpus's results."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from roomear.assessment.parameters import PARAMETERS
from roomear.limits import Limits
from roomear.report import clips, corpus_charts, corpus_tables
from roomear.report.corpus_data import SUMMARY_PARAMETERS, CorpusData, get_rows
from roomear.report.excerpts import EXCERPT_S, encode_excerpts
from roomear.report.page import render_page
from roomear.report.plotting import COLUMN_WIDTH_IN, PAGE_WIDTH_IN, render_svg
from roomear.report.timeline import TIMELINE_COLUMNS

MAX_TIMELINES = 8


def _summarize_totals(data: CorpusData) -> dict[str, str]:
    totals = {
        "rows": f"{len(data.results):,}",
        data.unit: f"{data.durations.sum():,.1f}",
        "not estimated": f"{np.count_nonzero(~data.is_ok):,}",
    }
    for name in filter(data.has_values, SUMMARY_PARAMETERS):
        median = np.nanmedian(data.get_values(name))
        totals[f"median {PARAMETERS[name].label}"] = PARAMETERS[name].format_value(median)
    return totals


def _render_distributions(data: CorpusData) -> list[Markup]:
    return [
        render_svg(
            corpus_charts.plot_distribution(data, name), f"Distribution of {PARAMETERS[name].label}"
        )
        for name in filter(data.has_values, SUMMARY_PARAMETERS)
    ]


def _render_thresholds(data: CorpusData) -> list[Markup]:
    return [
        render_svg(corpus_charts.plot_duration_kept(data, name), f"What {option} keeps")
        for name, option in corpus_charts.THRESHOLD_OPTIONS.items()
        if data.has_values(name) and data.durations.any()
    ]


def _render_timelines(data: CorpusData) -> list[tuple[str, Markup]]:
    """Plot the longest windowed recordings, each beside its name."""
    if not data.is_windowed or not data.is_ok.any():
        return []
    lengths = np.diff(data.starts, append=len(data.results))
    longest = np.argsort(-data.durations_by_recording, kind="stable")
    chosen = np.sort(longest[lengths[longest] > 1][:MAX_TIMELINES])
    recordings = [
        {name: data.get_values(name)[start : start + length] for name in TIMELINE_COLUMNS}
        for start, length in zip(data.starts[chosen], lengths[chosen], strict=True)
    ]
    width_in = COLUMN_WIDTH_IN if len(recordings) > 1 else PAGE_WIDTH_IN
    return [
        (clips.format_row_name(row), render_svg(figure, "C50 and SNR over time"))
        for row, figure in zip(
            get_rows(data.results, data.starts[chosen]),
            corpus_charts.plot_timelines(data, recordings, width_in),
            strict=True,
        )
    ]


def render_corpus_page(
    results: pa.Table,
    title: str,
    limits: Limits,
    *,
    embed_audio: bool = False,
    on_progress: Callable[[int, int], None] | None = None,
) -> str:
    """Render a table of estimates as an HTML page.

    Args:
        results: From `read_results`.
        title: The name of the results.
        limits: The page marks them, and lists the clips just either side of each.
        embed_audio: Whether each listed clip gets a player with an excerpt.
        on_progress: Called with the numbers of encoded excerpts and of all excerpts.

    Raises:
        RoomearError: If a limit is on a column that the results lack.
    """
    data = CorpusData(results, limits)
    boundaries = clips.find_boundaries(data)
    least_clear, clearest = clips.find_extremes(data)
    listed = [clip for x in boundaries for clip in x.kept + x.dropped] + least_clear + clearest
    use_counts = Counter(clip.row_index for clip in listed if embed_audio)
    rows = dict(zip(use_counts, get_rows(results, list(use_counts)), strict=True))
    return render_page(
        "corpus.html",
        title=title,
        cards=_summarize_totals(data),
        unit=data.unit,
        total_duration=data.durations.sum(),
        kept_duration=data.durations[data.is_kept].sum(),
        boundaries=boundaries,
        distribution_figures=_render_distributions(data),
        threshold_figures=_render_thresholds(data),
        joint=corpus_tables.compute_joint_thresholds(data),
        recording_count=np.count_nonzero(data.durations_by_recording),
        recordings=corpus_tables.summarize_recordings(data),
        timelines=_render_timelines(data),
        least_clear=least_clear,
        clearest=clearest,
        excerpts=encode_excerpts(rows, use_counts, on_progress),
        excerpt_s=EXCERPT_S,
        failures=corpus_tables.count_failures(data),
        models=pc.unique(results["model"]).drop_null().to_pylist(),
    )
