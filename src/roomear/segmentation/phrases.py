"""Phrases, which are runs of speech between pauses, and the cut points around them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from roomear.inference.silence import find_runs
from roomear.segmentation.timeline import (
    FRAME_S,
    IndexArray,
    Timeline,
    convert_to_db,
    convert_to_frames,
)

MIN_PAUSE_FRAMES = convert_to_frames(0.192)  # a stop closure within a word is shorter
# Noise masks weak speech sounds, which lengthens apparent pauses. A cut needs a pause of this many
# frames at these SNRs, interpolated.
CUT_SNRS_DB = (15, 30)
CUT_PAUSE_FRAMES = (convert_to_frames(0.288), MIN_PAUSE_FRAMES)
# A cut lies this far from the speech, so that weak onsets and endings stay in the clip.
MIN_PADDING_FRAMES = convert_to_frames(0.096)
MAX_PADDING_FRAMES = convert_to_frames(0.256)
PADDING_BONUS_DB = 1.0  # per frame; among equally quiet frames, the cut is the farthest one
# At a cut, the speech and the total level are this far below the phrase's speech, unless the total
# is close to the noise under the phrase. The total may hold a breath, but not the start of music.
MIN_SPEECH_DEPTH_DB = 20
MIN_TOTAL_DEPTH_DB = 12
MAX_NOISE_RISE_DB = 6
NO_CUT = -1


class EdgePauses(NamedTuple):
    """The frames without speech that a timeline needs at its start and end for a cut there."""

    start: int
    end: int


@dataclass(frozen=True)
class Phrases:
    """Phrases in time order. Each attribute has the shape (phrases,), and times are in frames.

    Attributes:
        starts: The first frame of speech.
        stops: The frame after the last one of speech.
        start_cuts: Where a clip that begins with the phrase starts, or NO_CUT.
        stop_cuts: Where a clip that ends with the phrase stops, or NO_CUT.
        speech_db: The mean level of the early speech.
        noise_db: The mean level of the noise under it.
    """

    starts: IndexArray
    stops: IndexArray
    start_cuts: IndexArray
    stop_cuts: IndexArray
    speech_db: np.ndarray
    noise_db: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def sum_speech_s(self, firsts: IndexArray, lasts: IndexArray) -> np.ndarray:
        """Return the seconds of speech in each range of phrases. `lasts` are inclusive."""
        totals = np.r_[0, (self.stops - self.starts).cumsum()]
        return np.asarray((totals[lasts + 1] - totals[firsts]) * FRAME_S)

    def select(self, mask: NDArray[np.bool]) -> Self:
        """Return the phrases for which `mask` is true."""
        return type(self)(**{name: values[mask] for name, values in vars(self).items()})


def _compute_mean_db(power: np.ndarray, starts: IndexArray, stops: IndexArray) -> np.ndarray:
    sums = np.add.reduceat(np.append(power, 0), np.column_stack([starts, stops]).ravel())[::2]
    return convert_to_db(sums / (stops - starts))


def _find_quietest(
    level_db: np.ndarray, edges: IndexArray, pauses: IndexArray, direction: int
) -> IndexArray:
    """Return the quietest frame boundary in the nearer half of each pause.

    Args:
        level_db: The level at each frame boundary, shape (frames + 1,).
        edges: The boundaries at which speech starts or stops.
        pauses: The length of the pause beside each edge, in frames.
        direction: -1 if the pauses precede the edges, and 1 if they follow them.
    """
    distances = np.arange(MIN_PADDING_FRAMES, MAX_PADDING_FRAMES + 1)
    distances = np.minimum(distances, pauses[:, None] // 2)
    candidates = edges[:, None] + direction * distances
    best = (level_db[candidates] - PADDING_BONUS_DB * distances).argmin(axis=1)
    return np.asarray(candidates[np.arange(len(edges)), best])


def find_phrases(timeline: Timeline, edge_pauses: EdgePauses) -> Phrases:
    """Return the phrases of `timeline`. A phrase has no cut on a side where it is not quiet."""
    runs = np.array(find_runs(timeline.speech_logits > 0), np.intp).reshape(-1, 2)
    if not len(runs):
        return Phrases(*np.empty((6, 0), np.intp))
    is_pause = runs[1:, 0] - runs[:-1, 1] >= MIN_PAUSE_FRAMES
    starts, stops = runs[np.r_[True, is_pause], 0], runs[np.r_[is_pause, True], 1]
    speech_db = _compute_mean_db(timeline.early_power, starts, stops)
    noise_db = _compute_mean_db(timeline.noise_power, starts, stops)

    power = np.pad([timeline.early_power, timeline.noise_power], [(0, 0), (1, 1)], "edge")
    power = (power[:, :-1] + power[:, 1:]) / 2  # at each boundary between frames
    early_db, level_db = convert_to_db(power[0]), convert_to_db(power.sum(0))
    leading, trailing = starts[0], len(timeline) - stops[-1]
    # The outer pauses are doubled, because no other phrase takes half of them.
    pauses = np.r_[2 * leading, starts[1:] - stops[:-1], 2 * trailing]
    start_cuts = _find_quietest(level_db, starts, pauses[:-1], -1)
    stop_cuts = _find_quietest(level_db, stops, pauses[1:], 1)
    min_pauses = np.interp(speech_db - noise_db, CUT_SNRS_DB, CUT_PAUSE_FRAMES)
    is_short = np.r_[False, pauses[1:-1] < np.maximum(min_pauses[:-1], min_pauses[1:]), False]
    for cuts, is_too_short in ((start_cuts, is_short[:-1]), (stop_cuts, is_short[1:])):
        is_quiet = (level_db[cuts] <= noise_db + MAX_NOISE_RISE_DB) | (
            (early_db[cuts] <= speech_db - MIN_SPEECH_DEPTH_DB)
            & (level_db[cuts] <= speech_db - MIN_TOTAL_DEPTH_DB)
        )
        cuts[is_too_short | ~is_quiet] = NO_CUT
    if leading < edge_pauses.start:
        start_cuts[0] = NO_CUT
    if trailing < edge_pauses.end:
        stop_cuts[-1] = NO_CUT
    return Phrases(starts, stops, start_cuts, stop_cuts, speech_db, noise_db)
