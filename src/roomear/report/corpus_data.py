"""A table of results as the arrays that the sections of its page share."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roomear.corpus.results import compute_row_hours, find_continuation_rows, get_float_column
from roomear.corpus.verdicts import compute_passing_mask
from roomear.limits import Limits
from roomear.schema import COLUMNS, Estimate

SUMMARY_PARAMETERS = ("c50_db", "snr_db", "t60_s", "drr_db")
MIN_HOURS = 2  # less audio is counted in minutes


class CorpusData:
    """Results under limits.

    Attributes:
        results: From `read_results`.
        limits: Those that are set.
        is_ok: Whether each row has an estimate.
        is_kept: Whether it meets all limits.
        unit: "hours" or "minutes".
        durations: What each row adds, in `unit`.
        starts: The index of the first row of each channel of each recording.
        durations_by_recording: The total duration of each of those.
        is_windowed: Whether any recording has several rows.
    """

    def __init__(self, results: pa.Table, limits: Limits) -> None:
        self.results = results
        self.limits = limits.to_list()
        has_c50 = np.isfinite(get_float_column(results, "c50_db"))
        self.is_ok: np.ndarray = pc.equal(results["status"], "ok").to_numpy() & has_c50
        self.is_kept = compute_passing_mask(results, limits)
        hours = compute_row_hours(results)
        self.unit = "hours" if hours.sum() >= MIN_HOURS else "minutes"
        self.durations = hours if self.unit == "hours" else 60 * hours
        self.starts = np.flatnonzero(~find_continuation_rows(results))
        self.durations_by_recording = np.add.reduceat(self.durations, self.starts)
        self.is_windowed = len(self.starts) < len(results)
        self._columns: dict[str, np.ndarray] = {}

    def get_values(self, name: str) -> np.ndarray:
        """Return the column `name`, with NaN wherever it is missing or infinite."""
        if name not in self._columns:
            values = get_float_column(self.results, name)
            is_valid = np.isfinite(values) & (self.is_ok | (name in ("start_s", "end_s")))
            self._columns[name] = np.where(is_valid, values, np.nan)
        return self._columns[name]

    def has_values(self, name: str) -> bool:
        """Return whether any row with an estimate has a value in the column `name`."""
        return bool(np.isfinite(self.get_values(name)).any())

    def get_limit_values(self, name: str) -> list[float]:
        """Return the limits on the column `name`."""
        return [limit.value for limit in self.limits if limit.column == name]


def get_rows(results: pa.Table, indices: Sequence[int] | np.ndarray) -> list[Estimate]:
    """Return the rows of `results` at `indices`."""
    rows = results.select(list(COLUMNS)).take(pa.array(indices, pa.int64()))
    return [Estimate(**row) for row in rows.to_pylist()]
