"""A model of a recognizer's word error probability as a function of C50 and SNR.

The log odds of an error are the sum of two piecewise linear functions, one of C50 and one of SNR,
that never rise. A prior keeps adjacent slopes similar, so a small sample gives straight lines.
The fit is a convex binomial regression.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

C50_KNOTS_DB = np.arange(-12.0, 43.0, 3.0)  # the model is constant outside the knots
SNR_KNOTS_DB = np.arange(-10.0, 46.0, 5.0)
C50_GRID_STEP_DB = 0.5
SNR_GRID_STEP_DB = 2.5
SLOPE_SIGMA = 0.5  # the prior on each slope, in log odds per dB
SLOPE_CHANGE_SIGMA = 0.04  # the prior on the difference between adjacent slopes
WORD_CORRELATION = 0.1  # between the errors of one utterance, which overdisperses the counts
MIN_LOG_ODDS = -40
MAX_ITERATIONS = 50
MAX_STEP = 2  # in log odds
TOLERANCE = 1e-3  # in log odds
CLEAR_PERCENTILE = 90
CURVE_POINTS = 200


class Observations(NamedTuple):
    """One value per utterance in each array. `error_counts` do not exceed `word_counts`."""

    c50_db: np.ndarray
    snr_db: np.ndarray
    word_counts: np.ndarray
    error_counts: np.ndarray

    def select(self, indices: np.ndarray) -> Observations:
        """Return the utterances that `indices`, or a mask, select."""
        return Observations(*(values[indices] for values in self))


def _build_basis(c50_db: np.ndarray, snr_db: np.ndarray) -> np.ndarray:
    """Return how many dB of each knot interval lie above each value, shape (values, slopes)."""
    pairs = (c50_db, C50_KNOTS_DB), (snr_db, SNR_KNOTS_DB)
    return np.hstack([(knots[1:] - x[:, None]).clip(0, np.diff(knots)) for x, knots in pairs])


def _build_prior_precision() -> np.ndarray:
    differences = linalg.block_diag(
        *(np.diff(np.eye(len(knots) - 1), axis=0) for knots in (C50_KNOTS_DB, SNR_KNOTS_DB))
    )
    smoothness = differences.T @ differences / SLOPE_CHANGE_SIGMA**2
    return np.asarray(smoothness + np.eye(len(smoothness)) / SLOPE_SIGMA**2)


@dataclass(frozen=True)
class WERModel:
    """A fitted model.

    Attributes:
        intercept: The log odds of an error above the last knots.
        slopes: How much they rise for each dB lost in each knot interval; C50 first.
        c50_range_db: The lowest and highest C50 of the fitted utterances.
        snr_range_db: Their lowest and highest SNR; both 0 if the estimator gives no SNR.
        clear_c50_db: The 90th percentile of their C50, which represents clear speech.
        median_snr_db: Their median SNR.
    """

    intercept: float
    slopes: np.ndarray
    c50_range_db: tuple[float, float]
    snr_range_db: tuple[float, float]
    clear_c50_db: float
    median_snr_db: float

    def predict_wer(self, c50_db: np.ndarray, snr_db: np.ndarray | None = None) -> np.ndarray:
        """Return the expected WER in percent, or NaN where `c50_db` is NaN.

        Values above the fitted ranges count as their upper limits; lower ones are extrapolated.

        Args:
            c50_db: Shape (utterances,).
            snr_db: Shape (utterances,). Where it is None or NaN, `median_snr_db` is used.
        """
        snr_db = np.full(len(c50_db), np.nan) if snr_db is None else snr_db
        snr_db = np.where(np.isnan(snr_db), self.median_snr_db, snr_db)
        basis = _build_basis(
            np.minimum(c50_db, self.c50_range_db[1]), np.minimum(snr_db, self.snr_range_db[1])
        )
        return np.asarray(100 * special.expit(self.intercept + basis @ self.slopes))

    def find_doubling_c50(self) -> float:
        """Return the C50 in dB below which the WER is twice that at `clear_c50_db`.

        Both are taken at the median SNR. If errors do not double in the fitted range, return -inf.
        """
        c50_db = np.linspace(self.clear_c50_db, self.c50_range_db[0], CURVE_POINTS)
        wers = self.predict_wer(c50_db)
        return float(np.interp(2 * wers[0], wers, c50_db, right=-np.inf))


def _pool_observations(observations: Observations) -> Observations:
    """Sum the counts in each occupied cell of a grid, so that a fit's cost has a bound."""
    c50_db, snr_db, word_counts, error_counts = observations
    c50_grid, snr_grid = (
        np.arange(knots[0], knots[-1] + step, step)
        for knots, step in ((C50_KNOTS_DB, C50_GRID_STEP_DB), (SNR_KNOTS_DB, SNR_GRID_STEP_DB))
    )
    indices = (
        np.rint((c50_db - c50_grid[0]) / C50_GRID_STEP_DB).astype(int),
        np.rint((snr_db - snr_grid[0]) / SNR_GRID_STEP_DB).astype(int),
    )
    cells = np.ravel_multi_index(indices, (len(c50_grid), len(snr_grid)), mode="clip")
    words, errors = np.bincount(cells, word_counts), np.bincount(cells, error_counts)
    c50_indices, snr_indices = np.divmod(occupied := np.flatnonzero(words), len(snr_grid))
    return Observations(
        c50_grid[c50_indices], snr_grid[snr_indices], words[occupied], errors[occupied]
    )


def _fit_parameters(design: np.ndarray, words: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Fit log odds of `MIN_LOG_ODDS + design @ parameters`, with non-negative parameters.

    This is iteratively reweighted least squares, in which each step is a non-negative solution.
    """
    precision = linalg.block_diag(0, _build_prior_precision())
    log_odds = np.full(len(words), special.logit((errors.sum() + 0.5) / (words.sum() + 1)))
    for _ in range(MAX_ITERATIONS):
        probabilities = special.expit(log_odds)
        weights = words * probabilities * (1 - probabilities) + 1e-9
        targets = weights * (log_odds - MIN_LOG_ODDS) + errors - words * probabilities
        factor = linalg.cholesky(design.T @ (weights[:, None] * design) + precision)
        parameters, _ = optimize.nnls(
            factor, linalg.solve_triangular(factor, design.T @ targets, trans="T")
        )
        change = MIN_LOG_ODDS + design @ parameters - log_odds
        if (largest_change := np.abs(change).max()) < TOLERANCE:
            break
        log_odds += change * min(1, MAX_STEP / largest_change)
    return np.asarray(parameters)


def fit_wer_model(observations: Observations) -> WERModel:
    """Return the maximum a posteriori model of `observations`."""
    c50_db, snr_db, word_counts, _ = observations
    dispersion = 1 + WORD_CORRELATION * (word_counts.mean() - 1)
    cells = _pool_observations(observations)
    design = np.c_[np.ones(len(cells.c50_db)), _build_basis(cells.c50_db, cells.snr_db)]
    parameters = _fit_parameters(
        design, cells.word_counts / dispersion, cells.error_counts / dispersion
    )
    return WERModel(
        float(MIN_LOG_ODDS + parameters[0]),
        parameters[1:],
        (float(c50_db.min()), float(c50_db.max())),
        (float(snr_db.min()), float(snr_db.max())),
        float(np.percentile(c50_db, CLEAR_PERCENTILE)),
        float(np.median(snr_db)),
    )
