"""`compare_rooms`: what changed between two recordings or impulse responses, and is it real."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from roomear.assessment.advice import RECORD_MORE
from roomear.assessment.analysis import MIN_SPEECH_S, RoomAnalysis, analyze_room
from roomear.assessment.difference import (
    BLIND_CALIBRATIONS,
    INDEPENDENT_ERRORS,
    Difference,
    compute_difference,
)
from roomear.assessment.parameters import PARAMETERS
from roomear.audio import AudioSource
from roomear.errors import RoomearError
from roomear.inference.estimator import Estimator

COMPARISON_FORMAT = 1


@dataclass(frozen=True)
class RoomComparison:
    """Two recordings or impulse responses side by side.

    Attributes:
        before: The values of the first.
        after: The values of the second.
        differences: By column name, for each of T60, C50, DRR, SNR and STI that both have.
    """

    before: RoomAnalysis = field(repr=False)
    after: RoomAnalysis = field(repr=False)
    differences: Mapping[str, Difference]

    @property
    def is_mixed(self) -> bool:
        """Whether a blind estimate stands beside a measurement."""
        return self.before.kind != self.after.kind

    def get_verdict(self, name: str) -> str:
        """Return "better", "worse", "no real change" or "no interval" for the parameter `name`.

        An estimate beside a measurement "agrees" or "differs" instead.
        """
        difference = self.differences[name]
        if difference.is_real is None:
            return "no interval"
        if self.is_mixed:
            return "differs" if difference.is_real else "agrees"
        if not difference.is_real:
            return "no real change"
        return "better" if difference.is_improvement else "worse"

    @property
    def summary(self) -> str:
        """The finding on the room itself, as one sentence."""
        t60 = self.differences.get("t60_s")
        if t60 is None or t60.low is None or t60.high is None:
            return "The room cannot be compared: that needs both T60s, with their intervals."
        low, high = t60.low / t60.before, t60.high / t60.before
        if self.is_mixed:
            return (
                f"The estimate and the measurement {'differ' if t60.is_real else 'agree'} on the "
                f"room: T60 is {t60.before:.2f} s in the first and {t60.after:.2f} s in the second."
            )
        if not t60.is_real:
            return (
                f"No real change in the room: T60 may have changed by {low:+z.0%} to {high:+z.0%}."
            )
        word, verb = ("less", "fell") if t60.is_improvement else ("more", "rose")
        low, high = sorted((abs(low), abs(high)))
        return (
            f"The room is {word} reverberant: T60 {verb} by {abs(t60.change) / t60.before:.0%} "
            f"({low:.0%} to {high:.0%})."
        )

    @property
    def notes(self) -> list[str]:
        """What else the differences suggest, and the caveats."""
        real = {name: d for name, d in self.differences.items() if d.is_real}
        notes = [
            f"{label}: {analysis.message}."
            for label, analysis in (("Before", self.before), ("After", self.after))
            if analysis.message
        ]
        placement = real.get("drr_db") or real.get("c50_db")
        is_same_room = "t60_s" in self.differences and self.differences["t60_s"].is_real is False
        if placement and is_same_room and not self.is_mixed:
            position = "closer" if placement.change > 0 else "farther away"
            notes.append(
                f"{PARAMETERS[placement.parameter].label} changed while T60 did not clearly, so "
                f"the microphone may have been {position} the second time."
            )
        if self.is_mixed:
            notes.append(
                "One side is estimated from speech and the other is measured. If both are from "
                "the same room and position, any difference is the estimate's error."
            )
        if "speech" in (self.before.kind, self.after.kind):
            notes.append("A blind estimate from speech is no certified measurement.")
        return notes

    def as_dict(self) -> dict[str, Any]:
        """Return what `roomear compare --json` prints."""
        return {
            "format": COMPARISON_FORMAT,
            "summary": self.summary,
            "differences": {
                name: asdict(difference) | {"verdict": self.get_verdict(name)}
                for name, difference in self.differences.items()
            },
            "notes": self.notes,
            "before": self.before.as_dict(),
            "after": self.after.as_dict(),
        }


def compare_analyses(before: RoomAnalysis, after: RoomAnalysis) -> RoomComparison:
    """Compare the values of two analyses; see `compare_rooms`."""
    for label, analysis in (("the first recording", before), ("the second recording", after)):
        if not analysis.intervals:
            raise RoomearError(
                f"{analysis.file or label}: found {analysis.speech_s or 0:.1f} s of speech, and a "
                f"comparison needs at least {MIN_SPEECH_S:g} s. {RECORD_MORE.summary}"
            )
    is_blind = before.kind == after.kind == "speech"
    differences = {
        name: compute_difference(
            name,
            before.intervals[name],
            after.intervals[name],
            calibration if is_blind else INDEPENDENT_ERRORS,
        )
        for name, calibration in BLIND_CALIBRATIONS.items()
        if name in before.intervals and name in after.intervals
    }
    return RoomComparison(before, after, differences)


def compare_rooms(
    before: AudioSource,
    after: AudioSource,
    sample_rate: float | None = None,
    *,
    channel: int | None = None,
    sweep: AudioSource | None = None,
    estimator: Estimator | None = None,
) -> RoomComparison:
    """Tell which acoustic parameters really differ between two recordings.

    Args:
        before: Speech or an impulse response, in any form that `estimate` takes.
        after: Likewise; it need not be of the same kind.
        sample_rate: In Hz, for arrays.
        channel: From 0. By default, the first that holds speech or a response.
        sweep: The sweep that either or both are recordings of.
        estimator: For a model other than the default.

    Returns:
        Each difference with its interval.

    Raises:
        RoomearError: If either cannot be read or measured, or holds too little speech.
    """
    analyze = partial(analyze_room, sample_rate=sample_rate, channel=channel, estimator=estimator)
    analyses = []
    sweep_error = None
    for audio in (before, after):
        try:
            analyses.append(analyze(audio, sweep=sweep))
        except RoomearError as error:
            # One side, but not both, may be speech or a response instead of the sweep.
            if sweep is None or sweep_error or not (analysis := analyze(audio)).intervals:
                raise
            sweep_error = error
            analyses.append(analysis)
    return compare_analyses(*analyses)
