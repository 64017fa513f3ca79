"""The limits on estimates that `select`, `segment` and `report` share."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from roomear.errors import RoomearError
from roomear.schema import Estimate

_COLUMN_BY_FIELD = {
    "min_c50": "c50_db",
    "max_c50": "c50_db",
    "min_snr": "snr_db",
    "min_drr": "drr_db",
    "max_t60": "t60_s",
    "min_sti": "sti",
    "min_speech": "speech_s",
    "min_bandwidth": "bandwidth_hz",
    "max_clipped": "clipped_share",
}


class Limit(NamedTuple):
    """The inclusive minimum or maximum of one result column."""

    column: str
    value: float
    is_minimum: bool

    @property
    def reason(self) -> str:
        """The description of a violation, such as "c50_db below 20"."""
        return f"{self.column} {'below' if self.is_minimum else 'above'} {self.value:g}"

    def accepts(self, values: Any) -> Any:
        """Return whether a number, or each element of an array, passes. NaN never does."""
        return values >= self.value if self.is_minimum else values <= self.value


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Inclusive limits on estimates. None means no limit.

    Attributes:
        min_c50: Minimum C50, in dB.
        max_c50: Maximum C50, in dB.
        min_snr: Minimum SNR, in dB.
        min_drr: Minimum DRR, in dB.
        max_t60: Maximum T60, in seconds.
        min_sti: Minimum speech transmission index, from 0 to 1.
        min_speech: Minimum duration of speech, in seconds.
        min_bandwidth: Minimum bandwidth, in Hz.
        max_clipped: Maximum fraction of clipped samples, from 0 to 1.
        lower_bound: Whether `min_c50` applies to the lower end of the 90% interval.

    Raises:
        RoomearError: If a limit is NaN, `min_c50` exceeds `max_c50`, or `lower_bound` is set
            without `min_c50`.
    """

    min_c50: float | None = None
    max_c50: float | None = None
    min_snr: float | None = None
    min_drr: float | None = None
    max_t60: float | None = None
    min_sti: float | None = None
    min_speech: float | None = None
    min_bandwidth: float | None = None
    max_clipped: float | None = None
    lower_bound: bool = False

    def __post_init__(self) -> None:
        if self.lower_bound and self.min_c50 is None:
            raise RoomearError("--lower-bound needs --min-c50")
        if self.min_c50 is not None and self.max_c50 is not None and self.min_c50 > self.max_c50:
            raise RoomearError(f"--min-c50 {self.min_c50:g} exceeds --max-c50 {self.max_c50:g}")
        for limit in self.to_list():
            if math.isnan(limit.value):
                raise RoomearError(f"the limit on {limit.column} is not a number")

    def to_list(self) -> list[Limit]:
        """Return the limits that are set, in the order in which they are checked."""
        columns = _COLUMN_BY_FIELD | ({"min_c50": "c50_low_db"} if self.lower_bound else {})
        return [
            Limit(column, value, is_minimum=name.startswith("min_"))
            for name, column in columns.items()
            if (value := getattr(self, name)) is not None
        ]

    def find_violation(self, estimate: Estimate) -> str | None:
        """Return why `estimate` fails (its status, or the first violated limit), or None."""
        if estimate.status != "ok":
            return estimate.status
        for limit in self.to_list():
            value = getattr(estimate, limit.column)
            if value is None or not limit.accepts(value):
                return limit.reason
        return None
