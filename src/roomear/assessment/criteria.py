"""Verdicts: an interval against its limit, and several such criteria together."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from roomear.assessment.parameters import PARAMETERS, Interval
from roomear.assessment.requirements import Requirement

type Verdict = Literal["pass", "too close to call", "fail"]

VERDICTS_WORST_FIRST: tuple[Verdict, ...] = ("fail", "too close to call", "pass")


@dataclass(frozen=True)
class Criterion:
    """One parameter against its limit.

    Attributes:
        parameter: The column name, such as `t60_s`, whose suffix is the unit of the numbers.
        value: The estimate or measurement.
        low: The interval's lower bound, or None if there is no interval.
        high: Its upper bound.
        limit: The worst acceptable value.
        is_minimum: Whether `limit` is a minimum rather than a maximum.
        limit_source: The standard that sets `limit`, or "roomear's own".
        verdict: "too close to call" if `limit` lies inside the interval.
    """

    parameter: str
    value: float
    low: float | None
    high: float | None
    limit: float
    is_minimum: bool
    limit_source: str
    verdict: Verdict

    def format_limit(self) -> str:
        """Return the limit as text, such as "at most 0.4 s"."""
        return PARAMETERS[self.parameter].format_limit(self.limit, self.is_minimum)


@dataclass(frozen=True)
class Aspect:
    """The room, the placement or the noise. `verdict` is None if it cannot be judged."""

    verdict: Verdict | None
    criteria: tuple[Criterion, ...]


def judge_parameter(name: str, interval: Interval, limit: Requirement) -> Criterion:
    """Hold `interval` to `limit`: it passes or fails only if all of it does."""
    is_minimum = PARAMETERS[name].is_higher_better
    passes = [
        bound >= limit.value if is_minimum else bound <= limit.value
        for bound in (interval.value, interval.low, interval.high)
        if bound is not None
    ]
    verdict: Verdict = "pass" if all(passes) else "too close to call" if any(passes) else "fail"
    return Criterion(
        name,
        interval.value,
        interval.low,
        interval.high,
        limit.value,
        is_minimum,
        limit.source,
        verdict,
    )


def get_worst_verdict(criteria: Iterable[Criterion]) -> Verdict | None:
    """Return the worst verdict among `criteria`, or None if there is none."""
    verdicts = {criterion.verdict for criterion in criteria}
    return next((verdict for verdict in VERDICTS_WORST_FIRST if verdict in verdicts), None)
