"""The tables of a corpus's page. Only listed rows ever become Python objects."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from roomear.report.clips import format_row_name, shorten_text
from roomear.report.corpus_data import CorpusData, get_rows

MAX_RECORDINGS = 1000
MAX_FAILURE_CAUSES = 20
MAX_THRESHOLDS = 7


@dataclass(frozen=True)
class JointThresholds:
    """`durations[i][j]` is kept by SNR threshold i - 1 and C50 threshold j - 1; 0 is no limit."""

    c50_thresholds_db: list[float]
    snr_thresholds_db: list[float]
    durations: list[list[float]]


@dataclass(frozen=True)
class RecordingSummary:
    """The windows of one channel of one recording. Values are NaN without speech."""

    name: str
    window_count: int
    duration: float
    kept_fraction: float
    mean_c50_db: float
    min_c50_db: float
    mean_snr_db: float
    min_snr_db: float
    mean_t60_s: float


@dataclass(frozen=True)
class Failure:
    """The rows without an estimate for one cause, with the first as an example."""

    status: str
    row_count: int
    message: str
    file: str


def _choose_thresholds(values: np.ndarray) -> np.ndarray:
    """Return round thresholds in dB that span all but the extremes of `values`."""
    low, high = np.nanpercentile(values, [2, 98]).clip(-100, 100)
    step = next(step for step in (1, 2, 5, 10, 20, 50) if high - low <= step * MAX_THRESHOLDS)
    return np.asarray(step * np.arange(low // step + 1, max(high, low + step) // step + 1))


def compute_joint_thresholds(data: CorpusData) -> JointThresholds | None:
    """Sum the duration that each pair of minimums keeps; None without SNRs or durations."""
    if not (data.has_values("snr_db") and data.durations.any()):
        return None
    c50_db, snr_db = data.get_values("c50_db"), data.get_values("snr_db")
    c50_thresholds, snr_thresholds = _choose_thresholds(c50_db), _choose_thresholds(snr_db)
    snr_index, c50_index = (
        np.searchsorted(thresholds, np.nan_to_num(values, nan=-np.inf), side="right")
        for thresholds, values in ((snr_thresholds, snr_db), (c50_thresholds, c50_db))
    )
    cells = np.zeros((len(snr_thresholds) + 1, len(c50_thresholds) + 1))
    np.add.at(cells, (snr_index, c50_index), data.durations * data.is_ok)
    kept = cells[::-1, ::-1].cumsum(0).cumsum(1)[::-1, ::-1]
    return JointThresholds(c50_thresholds.tolist(), snr_thresholds.tolist(), kept.tolist())


def summarize_recordings(data: CorpusData) -> list[RecordingSummary]:
    """Summarize up to `MAX_RECORDINGS` windowed recordings, the least clear first."""
    if not data.is_windowed:
        return []
    results, starts, durations = data.results, data.starts, data.durations

    def compute_means(values: np.ndarray) -> np.ndarray:
        sums = np.add.reduceat(np.nan_to_num(values), starts)
        return np.asarray(sums / np.add.reduceat(np.isfinite(values) * 1, starts))

    totals = data.durations_by_recording
    c50_db, snr_db = data.get_values("c50_db"), data.get_values("snr_db")
    with np.errstate(invalid="ignore"):
        columns = {
            "window_count": np.diff(starts, append=len(results)),
            "duration": totals,
            "kept_fraction": np.add.reduceat(durations * data.is_kept, starts) / totals,
            "mean_c50_db": compute_means(c50_db),
            "min_c50_db": np.fmin.reduceat(c50_db, starts),
            "mean_snr_db": compute_means(snr_db),
            "min_snr_db": np.fmin.reduceat(snr_db, starts),
            "mean_t60_s": compute_means(data.get_values("t60_s")),
        }
    order = np.argsort(columns["mean_c50_db"], kind="stable")
    order = order[totals[order] > 0][:MAX_RECORDINGS]
    return [
        RecordingSummary(format_row_name(row), **{name: x[index] for name, x in columns.items()})
        for index, row in zip(order, get_rows(results, starts[order]), strict=True)
    ]


def count_failures(data: CorpusData) -> list[Failure]:
    """Count rows by status and cause. Causes that differ only in their numbers are one."""
    failed = data.results.select(["status", "message", "file"]).filter(~data.is_ok)
    causes = pc.replace_substring_regex(failed["message"].fill_null(""), r"\d[\d.]*", "N")
    counts = (
        failed.append_column("cause", causes)
        .group_by(["status", "cause"], use_threads=False)
        .aggregate([("message", "first"), ("file", "first"), ([], "count_all")])
        .sort_by([("count_all", "descending")])
    )
    return [
        Failure(
            row["status"],
            row["count_all"],
            shorten_text(row["message_first"]),
            shorten_text(row["file_first"]),
        )
        for row in counts.slice(0, MAX_FAILURE_CAUSES).to_pylist()
    ]
