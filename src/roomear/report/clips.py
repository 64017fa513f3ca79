"""Choosing the clips that a corpus's page lists: near each limit, and at the extremes."""

from dataclasses import dataclass

import numpy as np

from roomear.assessment.parameters import PARAMETERS, Parameter
from roomear.io.urls import redact_text
from roomear.report.corpus_data import SUMMARY_PARAMETERS, CorpusData, get_rows
from roomear.schema import Estimate

LIMITED_PARAMETERS = PARAMETERS | {
    "c50_low_db": Parameter("C50's lower bound", "clarity", "dB", 1),
    "speech_s": Parameter("speech", "duration of speech", "s", 1),
}
CLIPS_PER_SIDE = 4
CLIPS_PER_EXTREME = 10
MAX_TEXT_LENGTH = 300  # characters of a name or a message


@dataclass(frozen=True)
class Clip:
    """A listed row: its index in the results, and the text that describes it."""

    row_index: int
    name: str
    headline: str
    details: list[str]


@dataclass(frozen=True)
class Boundary:
    """The clips nearest to one limit on each side, the nearest first."""

    title: str
    dropped_duration: float
    kept: list[Clip]
    dropped: list[Clip]


def shorten_text(text: str | None) -> str:
    """Return `text` without URL secrets, and without its middle if it is very long."""
    text = redact_text(text or "")  # first, because a cut URL is no longer recognized
    half = MAX_TEXT_LENGTH // 2
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:half]} … {text[-half:]}"


def format_row_name(row: Estimate) -> str:
    """Return the row's file, with its id and any channel but the first."""
    name = shorten_text(row.file) + (f" ({shorten_text(row.id)})" if row.id else "")
    return f"{name}, channel {row.channel}" if row.channel else name


def _list_lowest(
    data: CorpusData, column: str, candidates: np.ndarray, keys: np.ndarray, count: int
) -> list[Clip]:
    """Describe, by `column`, the `count` rows of the mask `candidates` with the lowest `keys`."""
    indices = np.flatnonzero(candidates & np.isfinite(keys))
    if len(indices) > count:
        indices = np.sort(indices[np.argpartition(keys[indices], count)[:count]])
    indices = indices[np.argsort(keys[indices], kind="stable")]
    clips = []
    for index, row in zip(indices.tolist(), get_rows(data.results, indices), strict=True):
        details = [
            f"{PARAMETERS[name].label} {PARAMETERS[name].format_value(value)}"
            for name in SUMMARY_PARAMETERS
            if name != column and (value := getattr(row, name)) is not None
        ]
        if row.end_s is not None:
            details.insert(0, f"{row.start_s or 0:.1f} to {row.end_s:.1f} s")
        headline = LIMITED_PARAMETERS[column].format_value(getattr(row, column))
        clips.append(Clip(index, format_row_name(row), headline, details))
    return clips


def find_boundaries(data: CorpusData) -> list[Boundary]:
    """Find the clips just either side of each limit.

    Clips that meet all other limits are preferred, because this limit alone decides about them.
    """
    masks = [limit.accepts(data.get_values(limit.column)) for limit in data.limits]
    miss_counts = np.sum(np.logical_not(masks), axis=0)
    boundaries = []
    for limit, passes in zip(data.limits, masks, strict=True):
        misses = data.is_ok & ~passes
        meets_others = miss_counts == misses
        distances = np.abs(data.get_values(limit.column) - limit.value)
        kept, dropped = (
            _list_lowest(data, limit.column, side & meets_others, distances, CLIPS_PER_SIDE)
            or _list_lowest(data, limit.column, side, distances, CLIPS_PER_SIDE)
            for side in (passes, misses)
        )
        parameter = LIMITED_PARAMETERS[limit.column]
        title = f"{parameter.label} {parameter.format_limit(limit.value, limit.is_minimum)}"
        boundaries.append(
            Boundary(title[0].upper() + title[1:], data.durations[misses].sum(), kept, dropped)
        )
    return boundaries


def find_extremes(data: CorpusData) -> tuple[list[Clip], list[Clip]]:
    """Return the least clear clips and the clearest, with none in both lists."""
    c50_db = data.get_values("c50_db")
    count = min(CLIPS_PER_EXTREME, (int(data.is_ok.sum()) + 1) // 2)
    least_clear = _list_lowest(data, "c50_db", data.is_ok, c50_db, count)
    is_unlisted = data.is_ok.copy()
    is_unlisted[[clip.row_index for clip in least_clear]] = False
    return least_clear, _list_lowest(data, "c50_db", is_unlisted, -c50_db, count)
