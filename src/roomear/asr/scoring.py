"""Word errors, and paired comparisons of recognizers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

BOOTSTRAP_RESAMPLES = 2000
BOOTSTRAP_BATCH_SIZE = 100


class Gain(NamedTuple):
    """The percentage of a baseline's errors that is saved, and its 95% confidence interval."""

    percent: float
    low: float
    high: float


def count_word_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Return the substitutions, deletions and insertions between two sequences of words."""
    return Levenshtein.distance(reference, hypothesis)


def _compute_relative_gain(baseline: np.ndarray, errors: np.ndarray, axis: int = 0) -> np.ndarray:
    baseline_total = baseline.sum(axis)
    return np.asarray(100 * (baseline_total - errors.sum(axis)) / np.maximum(baseline_total, 1))


def compute_gain(baseline_errors: np.ndarray, errors: np.ndarray) -> Gain:
    """Compare a system with a baseline by a paired percentile bootstrap over utterances.

    Args:
        baseline_errors: The baseline's word errors, shape (utterances,).
        errors: The system's word errors on the same utterances.

    Returns:
        The gain. With a single utterance, its interval is NaN.
    """
    from scipy import stats

    percent = float(_compute_relative_gain(baseline_errors, errors))
    if len(errors) < 2:
        return Gain(percent, math.nan, math.nan)
    low, high = stats.bootstrap(
        (baseline_errors, errors),
        _compute_relative_gain,
        n_resamples=BOOTSTRAP_RESAMPLES,
        batch=BOOTSTRAP_BATCH_SIZE,
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    return Gain(percent, float(low), float(high))
