"""Errors of estimates, overall and by condition, with intervals from a bootstrap over rooms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from roomear.evaluation.datasets import SCORED_PARAMETERS, TruthSet
from roomear.schema import INTERVAL_COLUMNS, OCTAVE_COLUMNS, PARAMETERS_WITH_INTERVALS

type Estimates = dict[str, np.ndarray]  # an array for each result column, NaN where it is null

DUMMY_MODEL = "dummy"
RESAMPLE_COUNT = 1000
MAX_SCORED_T60_S = 1.5
SNR_BIN_WIDTH_DB = 5
C50_BIN_WIDTH_DB = 6
MAX_DISTINCT_SNRS = 12  # a set with more is grouped in bins
SCORE_COLUMNS: dict[str, type] = (
    dict.fromkeys(("model", "figure", "by", "group"), str)
    | dict.fromkeys(("clips", "unanswered"), int)
    | dict.fromkeys(("rmse", "rmse_low", "rmse_high", "mae", "bias", "pearson", "coverage"), float)
)


@dataclass(frozen=True, kw_only=True)
class Score:
    """The errors of one model for one parameter in one group of clips: a row of `SCORE_COLUMNS`.

    Attributes:
        figure: The parameter's column, such as "c50_db".
        by: "all", or what the groups differ in: "snr", "noise" or "c50".
        clips: The number of clips in the group.
        unanswered: The number without an estimate, which are scored as the set's mean.
        rmse_low: With `rmse_high`, the RMSE's 95% interval; None for a single room.
        coverage: The fraction of targets inside the model's 90% interval, if it has one.
    """

    model: str = ""
    figure: str = ""
    by: str = "all"
    group: str = "all"
    clips: int
    unanswered: int = 0
    rmse: float
    rmse_low: float | None
    rmse_high: float | None
    mae: float
    bias: float
    pearson: float
    coverage: float | None = None


def impute_missing_estimates(targets: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """Replace NaN in `estimates` with the mean of the finite `targets`."""
    return np.where(np.isnan(estimates), targets[np.isfinite(targets)].mean(), estimates)


def _mask_bins(values: np.ndarray, width: float) -> dict[str, np.ndarray]:
    lows = np.floor(values / width) * width
    return {
        f"{low:g} to {low + width:g}" if np.isfinite(low) else "none": lows == low
        for low in np.unique(lows[~np.isnan(lows)])
    }


def group_clips(clips: TruthSet) -> dict[str, dict[str, np.ndarray]]:
    """Return a mask of the clips for each group, by "snr", "noise" and "c50"."""
    snr_db = clips.truth["snr_db"]
    if len(values := np.unique(snr_db[~np.isnan(snr_db)])) <= MAX_DISTINCT_SNRS:
        by_snr = {f"{x:g}" if np.isfinite(x) else "none": snr_db == x for x in values}
    else:
        by_snr = _mask_bins(snr_db, SNR_BIN_WIDTH_DB)
    return {
        "snr": by_snr,
        "noise": {str(kind): clips.noises == kind for kind in np.unique(clips.noises) if kind},
        "c50": _mask_bins(clips.truth["c50_db"], C50_BIN_WIDTH_DB),
    }


def _round(value: float) -> float:
    return round(float(value), 3) + 0  # adding 0 turns -0.0 into 0.0


def compute_score(targets: np.ndarray, estimates: np.ndarray, rooms: np.ndarray) -> Score:
    """Compute the errors of `estimates`. All three arrays have one value per clip.

    The errors of clips in one room are correlated, so the bootstrap resamples whole rooms.
    """
    errors = estimates - targets
    room_indices = np.unique(rooms, return_inverse=True)[1]
    low = high = None
    if room_indices.any():
        interval = stats.bootstrap(
            (np.bincount(room_indices, errors**2), np.bincount(room_indices)),
            lambda squares, counts, axis: np.sqrt(squares.sum(axis) / counts.sum(axis)),
            n_resamples=RESAMPLE_COUNT,
            batch=100,
            paired=True,
            method="percentile",
            rng=0,
        ).confidence_interval
        low, high = map(_round, interval)
    has_variance = np.ptp(targets) and np.ptp(estimates)
    return Score(
        clips=len(errors),
        rmse=_round(np.sqrt(np.mean(errors**2))),
        rmse_low=low,
        rmse_high=high,
        mae=_round(np.abs(errors).mean()),
        bias=_round(errors.mean()),
        pearson=_round(np.corrcoef(targets, estimates)[0, 1] if has_variance else 0),
    )


def _mask_scorable(targets: np.ndarray, parameter: str) -> np.ndarray:
    return targets <= MAX_SCORED_T60_S if parameter == "t60_s" else np.isfinite(targets)


def _score_parameter(
    clips: TruthSet, model: str, columns: Estimates, parameter: str
) -> Iterator[Score]:
    targets, raw = clips.truth[parameter], columns[parameter]
    is_scored = _mask_scorable(targets, parameter)
    if parameter in OCTAVE_COLUMNS:  # an octave that the recording lacks is null by design
        is_scored &= ~np.isnan(raw)
    if not is_scored.any() or (np.isnan(raw).all() and parameter != "c50_db"):
        return
    estimates = impute_missing_estimates(targets[is_scored], raw)
    is_covered = None
    if parameter in INTERVAL_COLUMNS:
        low, high = (columns[name] for name in INTERVAL_COLUMNS[parameter])
        is_covered = None if np.isnan(low).all() else (low <= targets) & (targets <= high)
    masks = {"all": {"all": is_scored}} | (group_clips(clips) if parameter == "c50_db" else {})
    for by, groups in masks.items():
        for group, mask in groups.items():
            yield replace(
                compute_score(targets[mask], estimates[mask], clips.rooms[mask]),
                model=model,
                figure=parameter,
                by=by,
                group=group,
                unanswered=int(np.isnan(raw[mask]).sum()),
                coverage=None if is_covered is None else _round(is_covered[mask].mean()),
            )


def score_models(clips: TruthSet, estimates: Mapping[str, Estimates]) -> list[Score]:
    """Score each model's `estimates`, and a dummy that returns the set's mean."""
    dummy = {name: np.full(len(clips.files), np.nan) for name in PARAMETERS_WITH_INTERVALS}
    for name, targets in clips.truth.items():
        if len(known := targets[_mask_scorable(targets, name)]):
            dummy[name][:] = known.mean()
    return [
        score
        for parameter in SCORED_PARAMETERS
        for model, columns in {**estimates, DUMMY_MODEL: dummy}.items()
        for score in _score_parameter(clips, model, columns, parameter)
    ]
