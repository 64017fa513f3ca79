"""Choosing clips: the runs of phrases that keep the most speech and are cut at the best pauses."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from roomear.errors import RoomearError
from roomear.inference.backend import Backend
from roomear.inference.chunking import MIN_DURATION_S
from roomear.inference.pooling import convert_outputs
from roomear.limits import Limits
from roomear.segmentation.changes import assign_sections
from roomear.segmentation.phrases import NO_CUT, EdgePauses, Phrases, find_phrases
from roomear.segmentation.timeline import FRAME_S, IndexArray, Timeline, convert_to_db

MAX_CLIP_DURATION_S = 300.0
MAX_INNER_PAUSE_S = 1.5
# A phrase and a clip need these log odds of speech. Music reaches small positive values.
MIN_SPEECH_LOGIT = 3.0
# Costs are in seconds of speech. A cut costs more in a pause shorter than GOOD_PAUSE_S, and a
# longer pause costs its excess if it lies inside a clip.
GOOD_PAUSE_S = 0.6
CUT_COST = 0.05
SHORT_PAUSE_COST = 2.0  # per second below GOOD_PAUSE_S
# A sound between phrases is an interruption if it is within this of the speech level, and this
# far above the noise under the speech.
INTERRUPTION_DEPTH_DB = 6
INTERRUPTION_RISE_DB = 15


@dataclass(frozen=True, kw_only=True)
class ClipRules:
    """What a clip must satisfy.

    Attributes:
        min_duration: The shortest clip, in seconds.
        max_duration: The longest clip, in seconds.
        limits: The limits on each clip's estimate.

    Raises:
        RoomearError: The durations are out of range.
    """

    min_duration: float = 3.0
    max_duration: float = 20.0
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if not MIN_DURATION_S <= self.min_duration < self.max_duration <= MAX_CLIP_DURATION_S:
            raise RoomearError(
                f"expected {MIN_DURATION_S} <= --min-duration < --max-duration <= "
                f"{MAX_CLIP_DURATION_S:g} seconds; got {self.min_duration} and {self.max_duration}"
            )


class Plan(NamedTuple):
    """Planned clips, and why other speech is in none.

    Attributes:
        clips: The start and stop frame of each clip, in time order, shape (clips, 2).
        phrases: All phrases of speech.
        violations: For each phrase, the first limit that it would violate, or None.
    """

    clips: IndexArray
    phrases: Phrases
    violations: list[str | None]


def _assign_runs(timeline: Timeline, phrases: Phrases, sections: np.ndarray) -> np.ndarray:
    """Number the runs of phrases that no change, long pause or loud sound interrupts."""
    gaps = np.column_stack([phrases.stops[:-1], phrases.starts[1:]]).ravel()
    peak_db = convert_to_db(np.maximum.reduceat(timeline.noise_power, gaps)[::2])
    floor_db = np.maximum(
        phrases.speech_db - INTERRUPTION_DEPTH_DB, phrases.noise_db + INTERRUPTION_RISE_DB
    )
    is_break = (
        (sections[1:] != sections[:-1])
        | ((gaps[1::2] - gaps[::2]) * FRAME_S > MAX_INNER_PAUSE_S)
        | (peak_db > np.maximum(floor_db[1:], floor_db[:-1]))
    )
    return np.r_[0, is_break.cumsum()]


def _list_candidates(
    phrases: Phrases, runs: np.ndarray, rules: ClipRules, first_frame: int
) -> tuple[IndexArray, IndexArray]:
    """Return the first and last phrase of every possible clip, ordered by the last."""
    start_cuts, stop_cuts = phrases.start_cuts, phrases.stop_cuts[:, None]
    frame_counts = stop_cuts - start_cuts
    # Rounding each cut to a sample must not take a clip outside the durations.
    lasts, firsts = np.nonzero(
        (start_cuts >= first_frame)
        & (stop_cuts != NO_CUT)
        & (runs == runs[:, None])
        & (frame_counts >= math.ceil(rules.min_duration / FRAME_S + 0.01))
        & (frame_counts <= math.floor(rules.max_duration / FRAME_S - 0.01))
    )
    return firsts, lasts


def _find_violations(
    backend: Backend, outputs: dict[str, np.ndarray], speech_s: np.ndarray, limits: Limits
) -> list[str | None]:
    """Return each span's first violated limit, among those that need no samples."""
    columns = outputs | {"speech_s": speech_s}
    if limits.lower_bound:
        rows = (convert_outputs(backend.model, row) for row in np.transpose([*outputs.values()]))
        columns["c50_low_db"] = np.array([row.get("c50_low_db", np.nan) for row in rows])
    violations = np.full(len(speech_s), None)
    for limit in reversed(limits.to_list()):
        if limit.column in columns:
            violations[~limit.accepts(columns[limit.column])] = limit.reason
    return list(violations)


def _score_candidates(phrases: Phrases, firsts: IndexArray, lasts: IndexArray) -> np.ndarray:
    pauses_s = (phrases.starts[1:] - phrases.stops[:-1]) * FRAME_S
    cut_costs = CUT_COST + SHORT_PAUSE_COST * np.r_[0, np.maximum(GOOD_PAUSE_S - pauses_s, 0), 0]
    inner_costs = np.r_[0, np.maximum(pauses_s - GOOD_PAUSE_S, 0).cumsum()]
    scores = phrases.sum_speech_s(firsts, lasts) - (inner_costs[lasts] - inner_costs[firsts])
    return np.asarray(scores - cut_costs[firsts] - cut_costs[lasts + 1])


def select_best_intervals(firsts: IndexArray, lasts: IndexArray, scores: np.ndarray) -> list[int]:
    """Solve weighted interval scheduling.

    Args:
        firsts: The first item of each interval.
        lasts: The last item of each interval, inclusive and ascending.
        scores: The value of each interval.

    Returns:
        The indices of the disjoint intervals with the highest total score, in order.
    """
    # best[k] is the total of the best solution within items below k, and its last interval.
    best = [(0.0, -1)]
    for index, (first, last, score) in enumerate(
        zip(firsts.tolist(), lasts.tolist(), scores.tolist(), strict=True)
    ):
        best += [best[-1]] * (last + 2 - len(best))
        best[-1] = max(best[-1], (best[first][0] + score, index))
    selected = []
    index = best[-1][1]
    while index >= 0:
        selected.append(index)
        index = best[firsts[index]][1]
    return selected[::-1]


def plan_clips(
    timeline: Timeline,
    backend: Backend,
    rules: ClipRules,
    edge_pauses: EdgePauses,
    first_frame: int = 0,
) -> Plan:
    """Choose the clips of `timeline`.

    Args:
        timeline: The analysis of a stretch of one channel.
        backend: The model that gave `timeline`.
        rules: The durations and limits.
        edge_pauses: The pauses needed for a cut at either end of `timeline`.
        first_frame: No clip starts earlier. The frames before it are context.
    """
    phrases = find_phrases(timeline, edge_pauses)
    outputs = timeline.predict_outputs(backend, phrases.starts, phrases.stops)
    is_speech = outputs["speech_logit"] > MIN_SPEECH_LOGIT
    phrases = phrases.select(is_speech)
    if not len(phrases):
        return Plan(np.empty((0, 2), np.intp), phrases, [])
    sections = assign_sections(phrases, {name: row[is_speech] for name, row in outputs.items()})
    runs = _assign_runs(timeline, phrases, sections)
    firsts, lasts = _list_candidates(phrases, runs, rules, first_frame)
    starts, stops = phrases.start_cuts[firsts], phrases.stop_cuts[lasts]
    outputs = timeline.predict_outputs(backend, starts, stops)
    violations = _find_violations(
        backend, outputs, phrases.sum_speech_s(firsts, lasts), rules.limits
    )
    is_valid = (outputs["speech_logit"] > MIN_SPEECH_LOGIT) & np.array(
        [not v for v in violations], bool
    )
    phrase_violations = np.full(len(phrases), None)
    for first, last, violation in zip(firsts, lasts, violations, strict=True):
        if violation:
            phrase_violations[first : last + 1] = violation
    firsts, lasts = firsts[is_valid], lasts[is_valid]
    selected = select_best_intervals(firsts, lasts, _score_candidates(phrases, firsts, lasts))
    clips = np.column_stack([starts[is_valid][selected], stops[is_valid][selected]])
    return Plan(clips, phrases, list(phrase_violations))
