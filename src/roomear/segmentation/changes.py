"""Finding the pauses at which the acoustics change."""

import numpy as np

from roomear.segmentation.phrases import Phrases
from roomear.segmentation.timeline import FRAME_S

# The standard deviation of each feature between phrases of one second with the same acoustics.
FEATURE_SIGMAS = {"c50_db": 3.0, "drr_db": 4.0, "t60_log": 0.35, "snr_db": 6.0, "level_db": 5.0}
MAX_WEIGHT_S = 3.0  # a longer phrase is no more certain: the error is then the speaker's
CHANGE_PENALTY = 16.0  # in squared standard deviations


def partition_optimally(features: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    """Split a sequence into sections of constant mean, by optimal partitioning.

    Args:
        features: Shape (items, features).
        weights: The inverse variance of each item's features, shape (items,).
        penalty: The cost of a section, which is added to the weighted squared deviations.

    Returns:
        Each item's section index, from 0.
    """
    count = len(weights)
    sums = np.cumsum(np.vstack([np.zeros(features.shape[1]), weights[:, None] * features]), axis=0)
    totals = np.cumsum(np.r_[0, weights])
    # The sum of squares is the same for all partitions, so only the means' part is counted.
    costs = np.zeros(count + 1)
    section_starts = np.zeros(count + 1, np.intp)
    for stop in range(1, count + 1):
        section_sums = sums[stop] - sums[:stop]
        gains = np.vecdot(section_sums, section_sums) / (totals[stop] - totals[:stop])
        section_starts[stop] = start = (costs[:stop] - gains).argmin()
        costs[stop] = costs[start] - gains[start] + penalty
    is_start = np.zeros(count, bool)
    stop = count
    while stop := int(section_starts[stop]):
        is_start[stop] = True
    return is_start.cumsum()


def assign_sections(phrases: Phrases, outputs: dict[str, np.ndarray]) -> np.ndarray:
    """Return each phrase's section index. The phrases of a section share a room and noise.

    Args:
        phrases: One or more phrases.
        outputs: The model's outputs for each phrase.
    """
    values = outputs | {"t60_log": np.log(outputs["t60_s"]), "level_db": phrases.speech_db}
    features = np.column_stack([values[name] / sigma for name, sigma in FEATURE_SIGMAS.items()])
    weights = np.minimum((phrases.stops - phrases.starts) * FRAME_S, MAX_WEIGHT_S)
    return partition_optimally(features, weights, CHANGE_PENALTY)
