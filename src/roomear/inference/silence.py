"""Detecting digital silence and near-silent padding, which carry no information about the room.

A model would take either for the noise floor, and overestimate SNR and C50.
"""

import numpy as np
from numpy.typing import NDArray

from roomear.audio import FloatArray

type BoolArray = NDArray[np.bool]

# A codec smears the edge of padding over up to this many hops.
TRANSITION_HOPS = 8
# The shortest padding within a signal. A shorter dip is a stop closure, or, unless it is certain
# to be padding, a pause that shows the noise floor of a clean recording.
MIN_CERTAIN_PADDING_HOPS = 6
MIN_UNCERTAIN_PADDING_HOPS = 125
MIN_REFERENCE_HOPS = 16
# If transitions make up more of the signal than this, the dips are the pauses of dry speech.
MAX_TRANSITION_FRACTION = 0.35
MIN_TRANSITION_DEPTH_DB = 30  # below the loudest hop; a louder one may be a quiet word
# Padding lies this far below every other hop, apart from the transitions.
MIN_GAP_DB = 8
# Room tone before the first word also lies below all other hops if reverberation fills the pauses.
# Padding is told from it by its depth below the loudest hop. The required depth is smaller for
# white noise such as dither, and smallest where the other hops have a stationary noise floor.
CERTAIN_DEPTH_DB = 90
MIN_DEPTH_DB = 65
MIN_WHITE_DEPTH_DB = 50
MIN_DEPTH_BELOW_FLOOR_DB = 20
# The variance of the first difference over that of the signal is 2 for white noise.
MIN_WHITE_DIFFERENCE_RATIO = 0.6
# A noise floor is stationary if these quantiles of the hop levels are close.
FLOOR_QUANTILES = (0.02, 0.2)
MAX_FLOOR_RANGE_DB = 2.5
ONSET_REFERENCE_HOPS = 8
RINGING_POWER_RATIO = 1e-4


def compute_hop_variance(hops: FloatArray) -> FloatArray:
    """Return the variance of each row of `hops`, or 0 if it is constant up to rounding errors."""
    mean = hops @ np.full(hops.shape[1], 1 / hops.shape[1], np.float32)
    variance = np.vecdot(hops, hops) / hops.shape[1]
    # Subtracting the squared mean loses precision where a DC offset dominates.
    offset = np.flatnonzero(mean * mean >= 0.99 * variance)
    variance -= mean * mean
    if len(offset):
        variance[offset] = hops[offset].var(axis=1)
    variance[variance <= np.square(1e-10 + 1e-5 * np.abs(mean))] = 0
    return np.asarray(variance)


def find_runs(mask: BoolArray) -> list[list[int]]:
    """Return the [start, stop) indices of each run of True in `mask`."""
    padded = np.concatenate([[False], mask, [False]])
    runs: list[list[int]] = np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).tolist()
    return runs


def _compute_running_minimum(values: np.ndarray, radius: int) -> np.ndarray:
    result = values.copy()
    for shift in range(1, radius + 1):
        np.minimum(result[shift:], values[:-shift], out=result[shift:])
        np.minimum(result[:-shift], values[shift:], out=result[:-shift])
    return result


def _convert_to_db(variance: FloatArray) -> np.ndarray:
    return np.asarray(10 * np.log10(variance + 1e-30))


def _is_below_noise_floor(level_db: float, other_levels_db: np.ndarray) -> bool:
    low_db, high_db = np.sort(other_levels_db)[
        [int(quantile * len(other_levels_db)) for quantile in FLOOR_QUANTILES]
    ]
    return bool(high_db - low_db <= MAX_FLOOR_RANGE_DB and low_db - level_db >= MIN_GAP_DB)


def _find_padding_limits(
    level_db: np.ndarray, difference_db: np.ndarray, threshold_db: float, reference: np.ndarray
) -> tuple[float, int] | None:
    """Return the maximum level of padding and its minimum length in hops, or None if none exists.

    Args:
        level_db: The level of each hop, shape (hops,).
        difference_db: The level of each hop's first difference, which shows a noise floor that
            low-frequency speech or rumble hides.
        threshold_db: The level of a hop that is suspected to be padding.
        reference: The indices of the hops that are neither suspected nor transitions.
    """
    louder_count = np.sum(level_db > threshold_db + MIN_GAP_DB / 2)
    if len(reference) < (1 - MAX_TRANSITION_FRACTION) * louder_count:
        return None
    limit_db = float(level_db[reference].min()) - MIN_GAP_DB / 2
    suspect_difference_db = difference_db[level_db == threshold_db].max()
    if _is_below_noise_floor(suspect_difference_db, difference_db[reference]):
        return limit_db, MIN_CERTAIN_PADDING_HOPS
    is_white = 10 ** ((suspect_difference_db - threshold_db) / 10) >= MIN_WHITE_DIFFERENCE_RATIO
    peak_db = float(level_db.max())
    depth_db = peak_db - threshold_db
    if depth_db < (MIN_WHITE_DEPTH_DB if is_white else MIN_DEPTH_DB):
        return None
    if is_white and np.sum(abs(level_db - threshold_db) < MIN_GAP_DB / 2) > TRANSITION_HOPS:
        limit_db = (
            threshold_db + MIN_GAP_DB / 2
        )  # dither has no transitions, but may adjoin room tone
    is_certain = peak_db - level_db[level_db <= threshold_db].mean() >= CERTAIN_DEPTH_DB
    min_length = MIN_CERTAIN_PADDING_HOPS if is_certain else MIN_UNCERTAIN_PADDING_HOPS
    return min(limit_db, peak_db - MIN_TRANSITION_DEPTH_DB), min_length


def detect_padding(
    hops: FloatArray, variance: FloatArray, *, is_start: bool, is_end: bool
) -> BoolArray:
    """Return which hops are near-silent padding, such as dither or a codec's version of silence.

    Padding is separated from the rest of the signal by a gap in level. The pauses of a clean
    recording are not, because speech decays into them. The result does not depend on gain.

    Args:
        hops: Samples without digital silence, shape (hops, hop_length).
        variance: The variance of each hop, shape (hops,).
        is_start: Whether `hops` begin the signal.
        is_end: Whether `hops` end the signal.
    """
    padding = np.zeros(len(hops), bool)
    if len(hops) <= MIN_REFERENCE_HOPS:
        return padding
    level_db = _convert_to_db(variance)
    # Each hop's level is a candidate threshold. Its floor is the lowest level outside the
    # transitions around the hops at or below that threshold.
    nearby_db = _compute_running_minimum(level_db, TRANSITION_HOPS)
    order = nearby_db.argsort()
    thresholds_db = nearby_db[order[:-MIN_REFERENCE_HOPS]]
    floors_db = np.minimum.accumulate(level_db[order[::-1]])[::-1][1 : 1 - MIN_REFERENCE_HOPS]
    max_db = level_db.max() - MIN_DEPTH_BELOW_FLOOR_DB
    candidates = np.flatnonzero(thresholds_db <= np.minimum(floors_db - MIN_GAP_DB, max_db))
    if not len(candidates):
        return padding
    # The highest candidate in each decibel stands for the others.
    candidates = candidates[np.diff(np.floor(thresholds_db[candidates] - max_db), append=1) > 0]
    difference_db = _convert_to_db(compute_hop_variance(np.diff(hops)))
    for index in candidates[::-1]:
        limits = _find_padding_limits(
            level_db, difference_db, thresholds_db[index], order[index + 1 :]
        )
        if limits:
            limit_db, min_length = limits
            for start, stop in find_runs(level_db < limit_db):
                is_at_edge = (is_start and start == 0) or (is_end and stop == len(hops))
                padding[start:stop] = is_at_edge or stop - start >= min_length
            break
    return padding


def count_silent_samples(hops: FloatArray, silent_hop: FloatArray) -> int:
    """Return how many samples at the start of `hops` continue the adjacent `silent_hop`.

    Cutting at the exact sample gives a padded signal the same frames as the unpadded one. That
    sample is the maximum-likelihood change point between two variances.
    """
    samples = np.concatenate([silent_hop, hops[:2].ravel()], dtype=float)
    energy = np.square(samples - silent_hop.mean(dtype=float)).cumsum()
    # This keeps the ringing of a resampler ahead of the onset from counting as signal.
    reference = hops[min(1, len(hops) - 1) :][:ONSET_REFERENCE_HOPS]
    epsilon = RINGING_POWER_RATIO * float(reference.var(axis=1).min()) + 1e-30
    before = np.arange(len(silent_hop), len(samples))
    after = len(samples) - before
    cost = before * np.log(energy[before - 1] / before + epsilon) + after * np.log(
        (energy[-1] - energy[before - 1]) / after + epsilon
    )
    return int(cost.argmin())
