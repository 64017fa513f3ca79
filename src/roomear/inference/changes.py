"""Finding where the acoustics change within a chunk.

A network assumes one speaker and one noise per chunk. It takes a quieter second speaker for
background, and music before the speech for the speech's noise.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from roomear.audio import FloatArray
from roomear.inference.backend import Backend, ChunkOutput
from roomear.inference.chunking import Chunk
from roomear.inference.silence import BoolArray, find_runs

BLOCK_HOPS = 32  # 0.5 s, the shortest part
WINDOW_BLOCKS = 4
# C50 changes between two adjacent windows of speech if it differs by both of these.
MIN_C50_CHANGE_DB = 5
MIN_C50_CHANGE_SIGMAS = 2.5
# A run without speech is an interlude, and no pause, if its median level is this far above the
# noise floor of the speech. A shorter run at a chunk's edge may continue in the next chunk.
MIN_INTERLUDE_HOPS = 3 * BLOCK_HOPS
MIN_INTERLUDE_LEVEL_DB = 6
MIN_EDGE_INTERLUDE_LEVEL_DB = 20
NOISE_FLOOR_QUANTILE = 0.1
MAX_FALSE_ALARM_HOPS = 8  # of speech within an interlude
# Speech detection is imprecise, and a trace of loud music would dominate the speech's noise.
INTERLUDE_MARGIN_HOPS = 16
_WINDOW_OUTPUTS = ("c50_db", "c50_sigma_db", "speech_logit")


def find_interlude_edges(chunk: Chunk, is_speech: BoolArray) -> list[int]:
    """Return the hop indices at which music or other loud non-speech starts and ends.

    Args:
        chunk: A chunk with speech.
        is_speech: Whether each hop is speech, shape (hops,).
    """
    speech_runs = [run for run in find_runs(is_speech) if run[1] - run[0] > MAX_FALSE_ALARM_HOPS]
    bounds = [0, *(index for run in speech_runs for index in run), len(is_speech)]
    gaps = [
        (start, stop)
        for start, stop in zip(bounds[::2], bounds[1::2], strict=True)
        if stop - start >= (MIN_INTERLUDE_HOPS if start and stop < bounds[-1] else BLOCK_HOPS)
    ]
    if not gaps or not speech_runs:
        return []
    power, edges = chunk.weighted_power, []
    is_outside_gaps = np.ones(len(power), bool)
    for start, stop in gaps:
        is_outside_gaps[start:stop] = False
    other_power = np.sort(power[is_outside_gaps])
    floor = other_power[int(NOISE_FLOOR_QUANTILE * len(other_power))]
    for start, stop in gaps:
        is_long = stop - start >= MIN_INTERLUDE_HOPS
        level_db = MIN_INTERLUDE_LEVEL_DB if is_long else MIN_EDGE_INTERLUDE_LEVEL_DB
        if np.sort(power[start:stop])[(stop - start) // 2] > floor * 10 ** (level_db / 10):
            edges += [start - INTERLUDE_MARGIN_HOPS, stop + INTERLUDE_MARGIN_HOPS]
    return edges


def _sum_windows(evidence: FloatArray, steps_per_block: int) -> FloatArray:
    """Sum `evidence`, shape (steps, n), over windows that start a block apart."""
    block_count = len(evidence) // steps_per_block
    steps = evidence[: block_count * steps_per_block]
    blocks = steps.reshape(block_count, steps_per_block, -1).sum(1)
    count = block_count - WINDOW_BLOCKS + 1
    return sum((blocks[k : k + count] for k in range(1, WINDOW_BLOCKS)), blocks[:count])


def _score_boundaries(parameters: FloatArray) -> np.ndarray:
    """Compare each window's `_WINDOW_OUTPUTS` with the adjacent one's. 1 or more is a change."""
    before, after = parameters[:-WINDOW_BLOCKS].T, parameters[WINDOW_BLOCKS:].T
    min_change_db = np.maximum(
        MIN_C50_CHANGE_DB, MIN_C50_CHANGE_SIGMAS * np.hypot(before[1], after[1])
    )
    is_speech = np.minimum(before[2], after[2]) > 0
    return np.asarray(is_speech * abs(before[0] - after[0]) / min_change_db)


def _select_peaks(scores: np.ndarray) -> list[int]:
    """Return the hop indices of the highest `scores` that are at least a window apart."""
    indices = []
    while scores[best := int(scores.argmax())] >= 1:
        indices.append(BLOCK_HOPS * (best + WINDOW_BLOCKS))
        scores[max(0, best - WINDOW_BLOCKS + 1) : best + WINDOW_BLOCKS] = 0
    return indices


def find_c50_changes(backend: Backend, outputs: Sequence[ChunkOutput]) -> list[list[int]]:
    """Return the hop indices at which C50 changes in each chunk, from one call to the model.

    Evidence is additive, so sliding windows need no second pass over the audio. A model without
    evidence per step gives no changes.
    """
    names, changes = backend.model.outputs, [list[int]() for _ in outputs]
    if not backend.frames_per_step or not set(_WINDOW_OUTPUTS) <= set(names):
        return changes
    steps_per_block = BLOCK_HOPS // backend.frames_per_step
    sums = {
        index: _sum_windows(output.evidence, steps_per_block)
        for index, output in enumerate(outputs)
        if len(output.evidence) >= 2 * WINDOW_BLOCKS * steps_per_block
    }
    if not sums:
        return changes
    parameters = backend.predict_parameters(np.concatenate(list(sums.values())))
    scores = _score_boundaries(parameters[:, [names.index(name) for name in _WINDOW_OUTPUTS]])
    stops = accumulate(map(len, sums.values()))
    for (index, windows), stop in zip(sums.items(), stops, strict=True):
        changes[index] = _select_peaks(scores[stop - len(windows) : stop - WINDOW_BLOCKS])
    return changes


def select_split_points(candidates: Sequence[int], hop_count: int) -> list[int]:
    """Return, sorted, the first `candidates` that leave no part shorter than BLOCK_HOPS."""
    points: list[int] = []
    for index in candidates:
        if BLOCK_HOPS <= index <= hop_count - BLOCK_HOPS and all(
            abs(index - point) >= BLOCK_HOPS for point in points
        ):
            points.append(index)
    return sorted(points)
