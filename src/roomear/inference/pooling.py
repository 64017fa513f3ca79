"""Combining the evidence of chunks into parameters with 90% intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roomear.inference.backend import Backend
from roomear.model_file import SIGMA_OUTPUTS, ModelFile
from roomear.schema import INTERVAL_COLUMNS, MAX_C50_DB, OCTAVE_COLUMNS, PARAMETERS_WITH_INTERVALS

NORMAL_90_SIGMAS = 1.645
# Most of a chunk's error is due to the room and the speaker, and is the same in every chunk. A
# variance between chunks above this fraction of the error variance means that acoustics changed.
RANDOM_VARIANCE_FRACTION = 0.6
# An interval extends to the chunks at these quantiles of the speech time.
SPREAD_QUANTILES = (0.05, 0.95)
SNR_OUTLIER_DB = 6
MIN_MAJORITY_RATIO = 3
_MAX_VALUES = dict.fromkeys(
    ("c50_db", *INTERVAL_COLUMNS["c50_db"], *OCTAVE_COLUMNS), MAX_C50_DB
) | dict.fromkeys(("sti", *INTERVAL_COLUMNS["sti"]), 1.0)
_DECIMALS = {
    name: 3 if name.startswith(("t60", "sti")) else 2 for name in PARAMETERS_WITH_INTERVALS
}


class Evidence(NamedTuple):
    """What an estimate is computed from.

    Attributes:
        statistics: The sum of the model's evidence over all speech chunks, shape (n,).
        chunks: For each of them, its seconds of speech and then the model's outputs, shape
            (chunks, 1 + outputs).
    """

    statistics: np.ndarray
    chunks: np.ndarray

    def to_array(self) -> np.ndarray:
        """Return the flat form that `Estimate.evidence` holds."""
        return np.concatenate([self.statistics, self.chunks.ravel()])

    @classmethod
    def from_arrays(cls, arrays: Sequence[np.ndarray], backend: Backend) -> Evidence:
        """Combine one or more results of `to_array`."""
        size, width = backend.evidence_size, 1 + len(backend.model.outputs)
        return cls(
            np.sum([array[:size] for array in arrays], axis=0),
            np.concatenate([array[size:] for array in arrays]).reshape(-1, width),
        )


def _compute_quantiles(
    values: np.ndarray, weights: np.ndarray, quantiles: Sequence[float]
) -> list[float]:
    order = values.argsort()
    cumulative = weights[order].cumsum()
    indices = cumulative.searchsorted(cumulative[-1] * np.array(quantiles))
    result: list[float] = values[order[indices]].tolist()
    return result


def _compute_typical_snr(pooled_db: float, chunk_db: np.ndarray, speech_s: np.ndarray) -> float:
    """Return the SNR without the chunks far from the median, whose noise would dominate it."""
    (median_db,) = _compute_quantiles(chunk_db, speech_s, [0.5])
    typical = np.abs(chunk_db - median_db) <= SNR_OUTLIER_DB
    # Neither of two chunks with similar amounts of speech is an outlier.
    if typical.all() or (
        len(chunk_db) == 2 and speech_s.max() < MIN_MAJORITY_RATIO * speech_s.min()
    ):
        return pooled_db
    noise_ratio = np.average(10 ** (-chunk_db[typical] / 10), weights=speech_s[typical])
    return -10 * math.log10(noise_ratio)


def _compute_spread(
    center: float, values: np.ndarray, sigmas: np.ndarray, speech_s: np.ndarray
) -> tuple[float, float]:
    """Return the range of a parameter over the chunks, without the part that is random error.

    Each chunk's value is shrunk toward `center` by the empirical Bayes factor, which is 0 where
    random error explains all the variance between the chunks.
    """
    weights = speech_s / speech_s.sum()
    random_variance = RANDOM_VARIANCE_FRACTION * sigmas * sigmas
    deviations = values - weights @ values
    real_variance = weights @ (deviations * deviations - random_variance)
    if real_variance <= 0:
        return center, center
    shrunk = center + (values - center) * real_variance / (real_variance + random_variance)
    low, high = _compute_quantiles(shrunk, weights, SPREAD_QUANTILES)
    return min(low, center), max(high, center)


def convert_outputs(
    model: ModelFile, outputs: np.ndarray, chunks: np.ndarray | None = None
) -> dict[str, float]:
    """Convert a model's outputs to rounded result fields, with intervals.

    Args:
        model: The model that gave `outputs`.
        outputs: Its outputs for a sum of evidence, shape (outputs,).
        chunks: `Evidence.chunks`, if the sum covers several. Intervals then cover their spread.
    """
    fields = dict(zip(model.outputs, outputs.tolist(), strict=True))
    columns = {} if chunks is None else dict(zip(["speech_s", *fields], chunks.T, strict=True))
    if "snr_db" in columns:
        fields["snr_db"] = _compute_typical_snr(
            fields["snr_db"], columns["snr_db"], columns["speech_s"]
        )
    interval_sigmas = model.description.get("interval_sigmas", NORMAL_90_SIGMAS)
    sigma_floors = model.description.get("sigma_floors", {})
    for name, sigma_name in SIGMA_OUTPUTS.items():
        if sigma_name not in fields:
            continue
        is_logarithmic = name == "t60_s"
        value = min(fields[name], _MAX_VALUES.get(name, math.inf))
        low = high = math.log(value) if is_logarithmic else value
        if columns:
            values = np.log(columns[name]) if is_logarithmic else columns[name]
            low, high = _compute_spread(low, values, columns[sigma_name], columns["speech_s"])
        margin = interval_sigmas * math.hypot(fields[sigma_name], sigma_floors.get(sigma_name, 0))
        bounds = low - margin, high + margin
        for column, bound in zip(INTERVAL_COLUMNS[name], bounds, strict=True):
            fields[column] = math.exp(bound) if is_logarithmic else bound
    fields |= {name: max(0.0, fields[name]) for name in ("sti", "sti_low") if name in fields}
    return {
        name: round(min(value, _MAX_VALUES.get(name, value)), _DECIMALS[name])
        for name, value in fields.items()
        if name in _DECIMALS
    }


def compute_parameters(backend: Backend, evidence: Sequence[Evidence]) -> list[dict[str, float]]:
    """Return the result fields for each of `evidence`, from at most one call to the model."""
    sums = [entry.statistics for entry in evidence if len(entry.chunks) > 1]
    pooled = iter(backend.predict_parameters(np.array(sums)))
    return [
        convert_outputs(backend.model, next(pooled), entry.chunks)
        if len(entry.chunks) > 1
        else convert_outputs(backend.model, entry.chunks[0, 1:])
        for entry in evidence
    ]
