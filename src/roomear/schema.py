"""The result record, with the same field names in Python, CSV, JSON Lines and Parquet."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np

type Status = Literal["ok", "no_speech", "too_short", "error"]

RESULT_FORMAT = 1
OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000)
OCTAVE_COLUMNS = tuple(f"c50_{hz}_db" for hz in OCTAVES_HZ)
MID_OCTAVES_HZ = (500, 1000)
PARAMETERS = ("c50_db", "t60_s", "drr_db", "snr_db", *OCTAVE_COLUMNS)
# The columns that hold the lower and upper bound of each parameter's 90% interval.
INTERVAL_COLUMNS = {
    "c50_db": ("c50_low_db", "c50_high_db"),
    "t60_s": ("t60_low_s", "t60_high_s"),
    "drr_db": ("drr_low_db", "drr_high_db"),
    "snr_db": ("snr_low_db", "snr_high_db"),
    "sti": ("sti_low", "sti_high"),
}
PARAMETERS_WITH_INTERVALS = (
    *PARAMETERS,
    "sti",
    *(bound for bounds in INTERVAL_COLUMNS.values() for bound in bounds),
)
# The columns that describe the room, and so may be pooled over recordings. Noise is not the room's.
ROOM_COLUMNS = tuple(name for name in PARAMETERS_WITH_INTERVALS if not name.startswith("snr"))
MAX_C50_DB = 60.0
# The minimum C50 in dB of each label.
CLARITY_WORDS = ((35, "dry"), (20, "clear"), (10, "roomy"), (2, "reverberant"), (-1000, "muddy"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    """The result for one channel over one time span. docs/estimate.md defines the columns.

    Acoustic parameters are None unless `status` is "ok" and the model estimates them.

    Attributes:
        segments: The (start_s, end_s) of each speech segment. Not a column.
        evidence: An opaque 1-D array of statistics that `Estimator.pool` combines. Not a column.
    """

    file: str | None = None
    channel: int | None = None
    id: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    status: Status
    c50_db: float | None = None
    c50_low_db: float | None = None
    c50_high_db: float | None = None
    t60_s: float | None = None
    drr_db: float | None = None
    snr_db: float | None = None
    c50_125_db: float | None = None
    c50_250_db: float | None = None
    c50_500_db: float | None = None
    c50_1000_db: float | None = None
    c50_2000_db: float | None = None
    c50_4000_db: float | None = None
    speech_s: float | None = None
    bandwidth_hz: float | None = None
    clipped_share: float | None = None
    group: str | None = None
    message: str | None = None
    model: str | None = None
    format: int = RESULT_FORMAT
    # New columns go last, so that scripts that select columns by position keep working.
    t60_low_s: float | None = None
    t60_high_s: float | None = None
    drr_low_db: float | None = None
    drr_high_db: float | None = None
    snr_low_db: float | None = None
    snr_high_db: float | None = None
    sti: float | None = None
    sti_low: float | None = None
    sti_high: float | None = None
    loudness_lufs: float | None = None
    segments: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    evidence: np.ndarray | None = field(default=None, repr=False, compare=False)

    @property
    def clarity(self) -> str | None:
        """The label of `c50_db` on the scale `CLARITY_WORDS`."""
        c50 = self.c50_db
        return None if c50 is None else next(word for low, word in CLARITY_WORDS if c50 >= low)

    def as_dict(self) -> dict[str, Any]:
        """Return the row's value for each of `COLUMNS`."""
        return {name: getattr(self, name) for name in COLUMNS}


_NON_FLOAT_COLUMNS: dict[str, type] = {"channel": int, "format": int} | dict.fromkeys(
    ("file", "id", "status", "group", "message", "model"), str
)
COLUMNS = {f.name: _NON_FLOAT_COLUMNS.get(f.name, float) for f in fields(Estimate) if f.repr}
