"""The interval of the difference between two values of one parameter.

Two blind estimates of one room share most of their error, because the room itself causes it. Their
difference is therefore more certain than their own intervals suggest, and the more so the less the
room has changed. With R the root sum of squares of the two half-widths, a true change x is taken to
be estimated within sqrt((repeatability * R)² + (growth * x)²), and never worse than within R. The
interval holds every x that is compatible with the observed difference.
"""

import math
from dataclasses import dataclass

from roomear.assessment.parameters import PARAMETERS, Interval

LOGARITHMIC_PARAMETERS = ("t60_s",)  # their errors are proportional to their values


@dataclass(frozen=True)
class Calibration:
    """The constants of one parameter's interval, which `benchmarks/compare.py` fits."""

    repeatability: float
    growth: float


INDEPENDENT_ERRORS = Calibration(repeatability=1.0, growth=0.0)
BLIND_CALIBRATIONS = {
    "t60_s": Calibration(repeatability=0.57, growth=0.2),
    "c50_db": Calibration(repeatability=0.73, growth=0.2),
    "drr_db": Calibration(repeatability=0.88, growth=0.0),
    "snr_db": Calibration(repeatability=0.79, growth=0.15),
    "sti": Calibration(repeatability=0.96, growth=0.0),
}


@dataclass(frozen=True)
class Difference:
    """How one parameter changed. All numbers are in the parameter's unit.

    Attributes:
        parameter: The column name, such as `t60_s`.
        before: The first value.
        after: The second value.
        change: `after` minus `before`.
        low: The lower bound of the true change, or None if the model gives no intervals.
        high: Its upper bound.
        is_real: Whether the interval excludes zero; None without an interval.
    """

    parameter: str
    before: float
    after: float
    change: float
    low: float | None
    high: float | None
    is_real: bool | None

    @property
    def is_improvement(self) -> bool:
        """Whether the change, real or not, is in the good direction."""
        return (self.change > 0) == PARAMETERS[self.parameter].is_higher_better


def compute_change(name: str, before: Interval, after: Interval) -> tuple[float, float]:
    """Return the observed change, and R: NaN without intervals. For T60, both are natural logs."""
    values = []
    half_widths = []
    for interval in (before, after):
        value, low, high = (
            math.nan if x is None else math.log(x) if name in LOGARITHMIC_PARAMETERS else x
            for x in (interval.value, interval.low, interval.high)
        )
        values.append(value)
        half_widths.append(max(value - low, high - value))  # a range limit may have cut one side
    return values[1] - values[0], math.hypot(*half_widths)


def compute_difference(
    name: str, before: Interval, after: Interval, calibration: Calibration
) -> Difference:
    """Return the change of the parameter `name` from `before` to `after`, with its interval."""
    change, radius = compute_change(name, before, after)
    values = (name, before.value, after.value, round(after.value - before.value, 3))
    if math.isnan(radius):
        return Difference(*values, low=None, high=None, is_real=None)
    threshold = calibration.repeatability * radius
    radius = max(radius, threshold)
    # The roots x of (change - x)² = threshold² + (growth * x)².
    leading = 1 - calibration.growth**2
    root = math.sqrt((calibration.growth * change) ** 2 + leading * threshold**2)
    low = max((change - root) / leading, change - radius)
    high = min((change + root) / leading, change + radius)
    if name in LOGARITHMIC_PARAMETERS:
        low, high = before.value * math.expm1(low), before.value * math.expm1(high)
    return Difference(*values, round(low, 3), round(high, 3), is_real=abs(change) > threshold)
