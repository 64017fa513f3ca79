"""The assessed parameters: their values with intervals, and their display as text."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Interval:
    """A value with its lower and upper bound. The bounds are None if the model gives none."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Parameter:
    """How a column of the results is displayed, and in which direction it improves."""

    label: str
    description: str
    unit: str
    digits: int
    is_higher_better: bool = True
    scale: float = 1.0  # from the stored unit to `unit`

    @property
    def axis_label(self) -> str:
        """The label with its unit, for an axis or a table header."""
        return f"{self.label}, {self.unit}" if self.unit else self.label

    def format_number(self, value: float, sign: str = "") -> str:
        """Format `value` without its unit. A `sign` of "+" marks positive numbers."""
        return f"{value * self.scale:{sign}z.{self.digits}f}"

    def format_value(self, value: float, sign: str = "") -> str:
        """Format `value` with its unit."""
        return self._append_unit(self.format_number(value, sign))

    def _append_unit(self, number: str) -> str:
        return f"{number}{self.unit}" if self.unit in ("", "%") else f"{number} {self.unit}"

    def format_limit(self, limit: float, is_minimum: bool) -> str:
        """Format a limit, such as "at most 0.4 s"."""
        relation = "at least" if is_minimum else "at most"
        return f"{relation} {self._append_unit(f'{limit * self.scale:zg}')}"

    def format_range(self, low: float | None, high: float | None, sign: str = "") -> str:
        """Format the bounds of an interval; missing bounds give an empty string."""
        if low is None or high is None:
            return ""
        return f"{self.format_number(low, sign)} to {self.format_number(high, sign)}"


PARAMETERS = {
    "t60_s": Parameter("T60", "reverberation time", "s", 2, is_higher_better=False),
    "c50_db": Parameter("C50", "clarity", "dB", 1),
    "drr_db": Parameter("DRR", "direct over reflected", "dB", 1),
    "snr_db": Parameter("SNR", "speech over noise", "dB", 1),
    "sti": Parameter("STI", "intelligibility", "", 2),
    "clipped_share": Parameter("clipping", "samples at the peak", "%", 2, False, 100),
    "bandwidth_hz": Parameter("bandwidth", "highest frequency", "kHz", 1, scale=1e-3),
}


def join_words(words: Sequence[str]) -> str:
    """Join `words` as in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
