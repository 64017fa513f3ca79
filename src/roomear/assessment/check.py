"""`check_room`: the room, the microphone's placement and the noise, each against its limits."""

from dataclasses import asdict, dataclass, field
from typing import Any

from roomear.assessment.advice import RECORD_MORE, Advice, choose_advice
from roomear.assessment.analysis import MIN_SPEECH_S, RoomAnalysis, analyze_room
from roomear.assessment.criteria import (
    Aspect,
    Criterion,
    Verdict,
    get_worst_verdict,
    judge_parameter,
)
from roomear.assessment.parameters import PARAMETERS, join_words
from roomear.assessment.requirements import USE_PROFILES, get_requirements
from roomear.audio import AudioSource
from roomear.inference.estimator import Estimator
from roomear.schema import INTERVAL_COLUMNS

CHECK_FORMAT = 1
RECOMMENDED_SPEECH_S = 10.0
CLOSE_MICROPHONE_DRR_DB = 15.0
# An aspect cannot pass without its first parameter.
ASPECT_PARAMETERS = {
    "room": ("t60_s",),
    "placement": ("c50_db", "drr_db"),
    "noise": ("snr_db", "clipped_share", "bandwidth_hz"),
}


@dataclass(frozen=True, kw_only=True)
class RoomCheck:
    """The verdict on one recording or impulse response.

    Attributes:
        use: What the room was judged for.
        volume_m3: The room's volume, if it was given.
        verdict: The worst of the aspects' verdicts; None with too little speech.
        room: T60.
        placement: C50 and DRR.
        noise: SNR, clipping and bandwidth; an impulse response has none of them.
        advice: The one change that would help most.
        notes: Caveats that apply to this result.
        analysis: The values behind the verdict, with the STI and the octaves.
    """

    use: str
    volume_m3: float | None
    verdict: Verdict | None
    room: Aspect
    placement: Aspect
    noise: Aspect
    advice: Advice
    notes: tuple[str, ...]
    analysis: RoomAnalysis = field(repr=False)

    @property
    def aspects(self) -> dict[str, Aspect]:
        """The three aspects, by name."""
        return {name: getattr(self, name) for name in ASPECT_PARAMETERS}

    @property
    def summary(self) -> str:
        """The verdict as one sentence."""
        use = USE_PROFILES[self.use].description
        if self.verdict is None:
            return (
                f"No verdict: found {self.analysis.speech_s or 0:.1f} s of speech, and a check "
                f"needs at least {MIN_SPEECH_S:g} s."
            )
        names = [name for name, aspect in self.aspects.items() if aspect.verdict == self.verdict]
        subject = join_words([f"the {name}" for name in names])
        if self.verdict == "pass":
            unjudged = [f"the {name}" for name in self.aspects if name not in names]
            exception = f", but {join_words(unjudged)} could not be judged" if unjudged else ""
            return f"Good for {use}{exception}."
        if self.verdict == "fail":
            return f"Not yet good for {use}: {subject} {'fail' if names[1:] else 'fails'}."
        return f"Borderline for {use}: {subject} {'are' if names[1:] else 'is'} too close to call."

    def as_dict(self) -> dict[str, Any]:
        """Return what `roomear check --json` prints."""
        fields = asdict(self) | {"analysis": self.analysis.as_dict()}
        return {"format": CHECK_FORMAT, "summary": self.summary} | fields


def _list_notes(analysis: RoomAnalysis, room: Aspect, volume_m3: float | None) -> list[str]:
    notes = [f"{analysis.message[0].upper()}{analysis.message[1:]}."] if analysis.message else []
    if not analysis.intervals:
        return notes
    if room.criteria and room.criteria[0].limit_source == "ANSI S12.60" and volume_m3 is None:
        notes.append("Without a volume, the T60 limit is the one for classrooms up to 283 m³.")
    if analysis.kind == "impulse_response":
        return [*notes, "One position with uncalibrated equipment is no certified measurement."]
    if labels := [
        PARAMETERS[name].label
        for name, interval in analysis.intervals.items()
        if name in INTERVAL_COLUMNS and interval.low is None
    ]:
        notes.append(f"Without intervals, a verdict on {join_words(labels)} may be too firm.")
    if analysis.speech_s and analysis.speech_s < RECOMMENDED_SPEECH_S:
        notes.append(
            f"This rests on {analysis.speech_s:.0f} s of speech; 30 s give narrower intervals."
        )
    if room.verdict == "too close to call":
        drr = analysis.intervals.get("drr_db")
        notes.append(
            "A close microphone picks up little of the room. To judge the room, record again "
            "from 1 to 2 m away."
            if drr and drr.value > CLOSE_MICROPHONE_DRR_DB
            else "To settle the room's verdict, measure it with a sweep (roomear sweep)."
        )
    return [*notes, "A blind estimate from speech is no certified measurement."]


def judge_room(
    analysis: RoomAnalysis, use: str = "podcast", volume_m3: float | None = None
) -> RoomCheck:
    """Hold the values of `analysis` to the limits for `use`; see `check_room`."""
    criteria: list[Criterion] = [
        judge_parameter(name, analysis.intervals[name], limit)
        for name, limit in get_requirements(use, volume_m3).items()
        if name in analysis.intervals
    ]
    aspects = {}
    for aspect, names in ASPECT_PARAMETERS.items():
        members = tuple(criterion for criterion in criteria if criterion.parameter in names)
        verdict = get_worst_verdict(members)
        is_incomplete = verdict == "pass" and names[0] not in analysis.intervals
        aspects[aspect] = Aspect(None if is_incomplete else verdict, members)
    return RoomCheck(
        use=use,
        volume_m3=volume_m3,
        verdict=get_worst_verdict(criteria),
        advice=choose_advice(criteria, use, volume_m3) if criteria else RECORD_MORE,
        notes=tuple(_list_notes(analysis, aspects["room"], volume_m3)),
        analysis=analysis,
        **aspects,
    )


def check_room(
    audio: AudioSource,
    sample_rate: float | None = None,
    *,
    use: str = "podcast",
    volume_m3: float | None = None,
    channel: int | None = None,
    sweep: AudioSource | None = None,
    estimator: Estimator | None = None,
) -> RoomCheck:
    """Judge a room from a speech recording or from an impulse response.

    Args:
        audio: Anything that `estimate` takes. An impulse response is recognized and measured.
        sample_rate: In Hz, for an array.
        use: "podcast", "meeting", "classroom" or "asr"; it selects the limits.
        volume_m3: The room's volume. It sets the standards' T60 limits and the area to treat.
        channel: From 0. By default, the first that holds speech or a response.
        sweep: The sweep that `audio` is a recording of.
        estimator: For a model other than the default.

    Returns:
        The verdicts and the advice. With too little speech, `verdict` is None and `advice` says
        what to record.

    Raises:
        RoomearError: If `audio` cannot be read or measured, or `use` or `volume_m3` is invalid.
    """
    get_requirements(use, volume_m3)  # reject bad arguments before decoding
    analysis = analyze_room(audio, sample_rate, channel=channel, sweep=sweep, estimator=estimator)
    return judge_room(analysis, use, volume_m3)
