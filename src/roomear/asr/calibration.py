"""Fitting any recognizer's errors to C50 and SNR: the call behind `roomear asr calibrate`."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from roomear.asr.observations import (
    RESULT_COLUMNS,
    SkippedCounts,
    collect_observations,
    get_speech_weights,
)
from roomear.asr.wer_model import Observations, WERModel, fit_wer_model
from roomear.corpus.results import get_float_column, normalize_batch, open_results, read_results
from roomear.errors import RoomearError
from roomear.io.batch_writer import write_batches
from roomear.io.filesystem import PathLike
from roomear.io.outputs import check_output
from roomear.io.urls import redact_url

PREDICTION_COLUMN = "expected_wer"
MIN_UTTERANCES = 10
FOLD_COUNT = 5
BOOTSTRAP_RESAMPLES = 100
BIN_EDGES_DB = (-math.inf, 0, 5, 10, 15, 20, 25, 30, math.inf)
RANGE_TOLERANCE_DB = 3  # a prediction further outside the fitted ranges is counted as extrapolated


@dataclass(frozen=True, kw_only=True)
class CalibrationConfig:
    """The options of `calibrate_wer`.

    Attributes:
        results: The output of `roomear estimate` for the transcribed audio.
        references: The true transcripts: Kaldi's `text`, a `.trn` file, a table or JSON Lines.
        hypotheses: The recognizer's transcripts, in any of those formats.
        predict: Results whose WER is to be predicted. With only an `output`, that is `results`.
        output: A table for the rows of `predict`, with the added column `expected_wer`.
        force: Whether to replace an output that roomear did not write.
    """

    results: PathLike
    references: PathLike
    hypotheses: PathLike
    predict: PathLike | None = None
    output: PathLike | None = None
    force: bool = False


@dataclass(frozen=True)
class BinSummary:
    """The measured and the cross-validated WER, in percent, of a C50 bin. None is unbounded."""

    from_db: float | None
    to_db: float | None
    utterance_count: int
    wer: float
    predicted_wer: float


@dataclass(frozen=True)
class CrossValidation:
    """How well each utterance's WER is predicted by a model that was fitted without it.

    Attributes:
        r_squared: The fraction of the variance between utterances that is explained.
        correlation: Pearson's, between predicted and measured WER.
        rmse: In WER points. Like the others, it weights utterances by their words.
        constant_rmse: The RMSE of predicting the mean WER.
        bins: The C50 bins that have utterances.
    """

    r_squared: float
    correlation: float
    rmse: float
    constant_rmse: float
    bins: list[BinSummary]


@dataclass(frozen=True)
class Prediction:
    """The expected errors of other audio.

    Attributes:
        expected_wer: In percent, weighted by seconds of speech; None without any estimate.
        extrapolated_count: The rows whose C50 or SNR is outside the fitted range.
        has_other_estimator: Whether its estimates come from a model that the fit's do not.
        table: Its rows, with the added column `expected_wer`.
    """

    expected_wer: float | None
    extrapolated_count: int
    has_other_estimator: bool
    table: pa.Table = field(repr=False)


@dataclass(frozen=True)
class Calibration:
    """The result of `calibrate_wer`. Word error rates are in percent.

    Attributes:
        utterance_count: The utterances in the fit.
        word_count: Their reference words.
        wer: Their word error rate.
        capped_count: The utterances with more errors than words, which the fit counts as 100%.
        skipped: The references that are left out.
        cross_validation: The quality of the fit.
        clear_wer: The expected WER at `model.clear_c50_db` and `model.median_snr_db`.
        doubling_c50_db: The C50 below which errors are twice `clear_wer`, or None if that is
            not within `model.c50_range_db`.
        doubling_interval_db: Its 90% bootstrap interval, where None is below that range.
        model: Predicts the WER from C50 and SNR.
        prediction: Present if `predict` or `output` was given.
    """

    utterance_count: int
    word_count: int
    wer: float
    capped_count: int
    skipped: SkippedCounts
    cross_validation: CrossValidation
    clear_wer: float
    doubling_c50_db: float | None
    doubling_interval_db: tuple[float | None, float | None]
    model: WERModel
    prediction: Prediction | None

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON values, without the predicted rows."""
        prediction = self.prediction and replace(self.prediction, table=None)
        values = asdict(replace(self, prediction=prediction))
        values["model"]["slopes"] = self.model.slopes.tolist()
        if prediction:
            del values["prediction"]["table"]
        return values


def _replace_infinity(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _cross_validate(observations: Observations) -> CrossValidation:
    c50_db, snr_db, words, errors = observations
    folds = np.random.default_rng(0).permutation(len(words)) % FOLD_COUNT
    measured, predicted = 100 * errors / words, np.empty(len(words))
    for is_held_out in (folds == fold for fold in range(FOLD_COUNT)):
        model = fit_wer_model(observations.select(~is_held_out))
        predicted[is_held_out] = model.predict_wer(c50_db[is_held_out], snr_db[is_held_out])
    bins = []
    for low, high in pairwise(BIN_EDGES_DB):
        if (mask := (low <= c50_db) & (c50_db < high)).any():
            wers = np.average([measured[mask], predicted[mask]], 1, words[mask]).tolist()
            edges = _replace_infinity(low), _replace_infinity(high)
            bins.append(BinSummary(*edges, int(mask.sum()), *wers))
    covariance = np.cov(measured, predicted, aweights=words, bias=True) + 1e-9 * np.eye(2)
    squared_error = np.average((predicted - measured) ** 2, weights=words)
    return CrossValidation(
        r_squared=max(-1.0, float(1 - squared_error / covariance[0, 0])),
        correlation=float(covariance[0, 1] / math.sqrt(covariance.diagonal().prod())),
        rmse=math.sqrt(squared_error),
        constant_rmse=math.sqrt(covariance[0, 0]),
        bins=bins,
    )


def _bootstrap_doubling_c50(
    observations: Observations, on_progress: Callable[[int, int], object] | None
) -> tuple[float | None, float | None]:
    """Return percentiles of the threshold. SciPy's bootstrap cannot rank infinite statistics."""
    rng, count, thresholds_db = np.random.default_rng(0), len(observations.c50_db), []
    for resample in range(BOOTSTRAP_RESAMPLES):
        model = fit_wer_model(observations.select(rng.integers(count, size=count)))
        thresholds_db.append(model.find_doubling_c50())
        if on_progress:
            on_progress(resample + 1, BOOTSTRAP_RESAMPLES)
    low, high = np.percentile(thresholds_db, [5, 95], method="nearest")
    return _replace_infinity(low), _replace_infinity(high)


def _read_all_columns(path: PathLike) -> pa.Table:
    """Read results with the columns that the user added, except for an earlier prediction."""
    reader = open_results(path)
    schema = pa.schema(item for item in reader.full_schema if item.name != PREDICTION_COLUMN)
    batches = (normalize_batch(batch, path) for batch in reader.read_batches(schema))
    table = pa.Table.from_batches(batches, schema)
    return table.filter(table["status"].is_valid())


def _predict_table(model: WERModel, table: pa.Table, fitted_results: pa.Table) -> Prediction:
    c50_db, snr_db = get_float_column(table, "c50_db"), get_float_column(table, "snr_db")
    wers = model.predict_wer(c50_db, snr_db)
    is_known, weights = np.isfinite(wers), get_speech_weights(table)
    is_extrapolated = np.zeros(len(table), bool)
    for values, (low, high) in ((c50_db, model.c50_range_db), (snr_db, model.snr_range_db)):
        is_extrapolated |= (values < low - RANGE_TOLERANCE_DB) | (
            values > high + RANGE_TOLERANCE_DB
        )
    estimators = set(table["model"].unique().drop_null().to_pylist())
    return Prediction(
        float(np.average(wers[is_known], weights=weights[is_known])) if is_known.any() else None,
        int(is_extrapolated.sum()),
        not estimators <= set(fitted_results["model"].unique().to_pylist()),
        table.append_column(PREDICTION_COLUMN, pa.array(wers.round(1), mask=~is_known)),
    )


def calibrate_wer(
    config: CalibrationConfig, on_progress: Callable[[int, int], object] | None = None
) -> Calibration:
    """Fit a recognizer's word errors to the estimated C50 and SNR, and predict them elsewhere.

    Args:
        config: The estimates, the transcripts and any results to predict.
        on_progress: Called with the numbers of completed and total bootstrap resamples.

    Returns:
        The fit, its cross-validation, and the C50 below which errors double.

    Raises:
        RoomearError: An input is invalid, fewer than 10 utterances are in all three inputs, they
            have no error, or `config.output` may not be replaced.
    """
    results, table = read_results(config.results, RESULT_COLUMNS), None
    if config.predict or config.output:
        table = _read_all_columns(predicted_path := config.predict or config.results)
        if config.output:
            inputs = config.results, config.references, config.hypotheses, predicted_path
            columns = [*table.column_names, PREDICTION_COLUMN]
            check_output(config.output, "table", inputs=inputs, columns=columns, force=config.force)
    observations, error_counts, skipped = collect_observations(
        results, config.references, config.hypotheses
    )
    if len(error_counts) < MIN_UTTERANCES:
        raise RoomearError(
            f"only {len(error_counts)} utterances of {redact_url(config.results)} have an "
            f"estimate, a reference and a hypothesis; the fit needs at least {MIN_UTTERANCES}"
        )
    if not error_counts.any():
        raise RoomearError(
            f"{config.hypotheses} has no word error against {config.references}, so there is "
            "nothing to fit"
        )
    model = fit_wer_model(observations)
    prediction = None if table is None else _predict_table(model, table, results)
    if prediction and config.output:
        write_batches(config.output, prediction.table.schema, prediction.table.to_batches())
    return Calibration(
        utterance_count=len(error_counts),
        word_count=int(observations.word_counts.sum()),
        wer=float(100 * error_counts.sum() / observations.word_counts.sum()),
        capped_count=int((error_counts > observations.word_counts).sum()),
        skipped=skipped,
        cross_validation=_cross_validate(observations),
        clear_wer=float(model.predict_wer(np.array([model.clear_c50_db]))[0]),
        doubling_c50_db=_replace_infinity(model.find_doubling_c50()),
        doubling_interval_db=_bootstrap_doubling_c50(observations, on_progress),
        model=model,
        prediction=prediction,
    )
