"""Applying limits to result rows, and ranking the rows that pass."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roomear.corpus.results import ResultTable, get_float_column
from roomear.errors import RoomearError
from roomear.limits import Limits

KEPT = "kept"
UNMATCHED = "not in the results"
OVER_BUDGET = "beyond --keep-hours"


class RowClassifier:
    """Gives each row a verdict: `KEPT`, its status, or the first limit that it violates.

    Attributes:
        verdicts: The verdict for each code. An entry's verdict is the lowest code of its rows, so
            rows without speech count only if the entry has no others.
        kept_code: The code of `KEPT`.
        columns: The columns that the limits apply to.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits.to_list()
        reasons = [limit.reason for limit in self._limits]
        self.verdicts = ["error", *reasons, KEPT, "no_speech", "too_short", UNMATCHED, OVER_BUDGET]
        self.kept_code = self.verdicts.index(KEPT)
        self.columns = [limit.column for limit in self._limits]
        self._has_ok_rows = False
        self._estimated_columns: set[str] = set()

    def classify_rows(self, results: ResultTable) -> np.ndarray:
        """Return each row's verdict code, shape (rows,). A null status gives -1."""
        statuses = pa.array(["ok" if name == KEPT else name for name in self.verdicts])
        indices = pc.index_in(results["status"], statuses).fill_null(-1)
        codes = np.array(indices.to_numpy(), np.int8)
        is_ok = codes == self.kept_code
        self._has_ok_rows |= bool(is_ok.any())
        for code, limit in reversed(list(enumerate(self._limits, 1))):
            values = get_float_column(results, limit.column)
            codes[is_ok & ~limit.accepts(values)] = code
            if not np.isnan(values[is_ok]).all():
                self._estimated_columns.add(limit.column)
        return codes

    def check_columns(self) -> None:
        """Raise `RoomearError` if a limit's column was null in all `ok` rows so far."""
        missing = [name for name in self.columns if name not in self._estimated_columns]
        if missing and self._has_ok_rows:
            raise RoomearError(
                f"the results have no {missing[0]}: their model does not estimate it"
            )


def compute_passing_mask(results: ResultTable, limits: Limits) -> np.ndarray:
    """Return the mask of the rows that are `ok` and within `limits`, shape (rows,).

    Raises:
        RoomearError: If a limit applies to a column that the results' model does not estimate.
    """
    classifier = RowClassifier(limits)
    codes = classifier.classify_rows(results)
    classifier.check_columns()
    return np.asarray(codes == classifier.kept_code)


def get_ranking_columns(limits: Limits) -> Collection[str]:
    """Return the C50 and SNR columns by which `choose_best` ranks."""
    return ("c50_low_db" if limits.lower_bound else "c50_db", "snr_db")


def choose_best(
    c50_db: np.ndarray, snr_db: np.ndarray, hours: np.ndarray, max_hours: float
) -> np.ndarray:
    """Return the indices of the best candidates whose `hours` add up to at most `max_hours`.

    C50 and SNR are both ratios of speech to an interference, so a candidate ranks by the lower of
    the two, then by the higher. A missing value is ignored. All arrays have shape (candidates,).
    """
    order = np.lexsort((-np.fmax(c50_db, snr_db), -np.fmin(c50_db, snr_db)))
    return order[: np.searchsorted(hours[order].cumsum(), max_hours * (1 + 1e-9), "right")]
