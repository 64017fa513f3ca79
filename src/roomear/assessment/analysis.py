"""A room's parameters in one form, whether estimated from speech or measured from a response."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal

from roomear.acoustics.detection import is_impulse_response
from roomear.assessment.parameters import PARAMETERS, Interval
from roomear.audio import (
    AudioError,
    AudioSource,
    get_source_name,
    open_audio,
    open_seekable,
    prefix_audio_errors,
)
from roomear.inference.estimator import Estimator, get_default_estimator
from roomear.io.urls import redact_text, redact_url
from roomear.schema import INTERVAL_COLUMNS, OCTAVE_COLUMNS, OCTAVES_HZ, Estimate

if TYPE_CHECKING:
    from roomear.acoustics.measurement import Measurement

MIN_SPEECH_S = 3.0
MAX_RESPONSE_SPEECH_S = 0.25  # with more, audio that decays like a response is a spoken word
DETECTION_DURATION_S = 30  # a response must start within this time
# roomear's own allowances for repeating a measurement at about the same position.
MEASURED_T60_TOLERANCE = 0.05  # a fraction of the value
MEASURED_TOLERANCES = {"c50_db": 1.0, "drr_db": 1.0, "sti": 0.03}


@dataclass(frozen=True, kw_only=True)
class RoomAnalysis:
    """The parameters of one channel.

    Attributes:
        file: The path or URL, without secrets; None for an array.
        channel: From 0.
        kind: What the audio was found to be.
        intervals: By column name. Empty with less than `MIN_SPEECH_S` of speech.
        octave_c50_db: C50 by the center frequency in Hz of each octave band that has one.
        speech_s: The duration of speech.
        message: A warning about the audio, such as truncation.
        model: The model that made the estimate.
        estimate: The whole result, for speech.
        measurement: The whole result, for an impulse response.
    """

    file: str | None = None
    channel: int
    kind: Literal["speech", "impulse_response"]
    intervals: Mapping[str, Interval]
    octave_c50_db: Mapping[int, float]
    speech_s: float | None = None
    message: str | None = None
    model: str | None = None
    estimate: Estimate | None = field(default=None, repr=False, compare=False)
    measurement: Measurement | None = field(default=None, repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, without `estimate` and `measurement`."""
        values = {x.name: getattr(self, x.name) for x in fields(self) if x.repr}
        return values | {"intervals": {name: asdict(x) for name, x in self.intervals.items()}}


def _get_octave_c50_db(row: Estimate | Measurement) -> dict[int, float]:
    values = (getattr(row, column) for column in OCTAVE_COLUMNS)
    return {hz: value for hz, value in zip(OCTAVES_HZ, values, strict=True) if value is not None}


def convert_estimate(estimate: Estimate) -> RoomAnalysis:
    """Return the analysis of a blind estimate, which may be a stored row."""
    is_ok = estimate.status == "ok"
    has_enough_speech = is_ok and (estimate.speech_s is None or estimate.speech_s >= MIN_SPEECH_S)
    intervals = {
        name: Interval(value, *(getattr(estimate, x) for x in INTERVAL_COLUMNS.get(name, ())))
        for name in PARAMETERS
        if has_enough_speech and (value := getattr(estimate, name)) is not None
    }
    return RoomAnalysis(
        file=estimate.file and redact_url(estimate.file),
        channel=estimate.channel or 0,
        kind="speech",
        intervals=intervals,
        octave_c50_db=_get_octave_c50_db(estimate) if intervals else {},
        speech_s=estimate.speech_s,
        message=redact_text(estimate.message) if is_ok and estimate.message else None,
        model=estimate.model,
        estimate=estimate,
    )


def _measure_response(
    audio: AudioSource, sample_rate: float | None, channel: int, sweep: AudioSource | None
) -> RoomAnalysis:
    from roomear.acoustics.measurement import measure  # imports SciPy, which speech does not need

    measurement = measure(audio, sample_rate, channel=channel, sweep=sweep)
    tolerances = {"t60_s": MEASURED_T60_TOLERANCE * (measurement.t60_s or 0)} | MEASURED_TOLERANCES
    intervals = {
        name: Interval(value, round(value - tolerance, 3), round(value + tolerance, 3))
        for name, tolerance in tolerances.items()
        if (value := getattr(measurement, name)) is not None
    }
    if not intervals.keys() - {"sti"}:
        raise AudioError(measurement.message or "it has no measurable decay")
    return RoomAnalysis(
        channel=channel,
        kind="impulse_response",
        intervals=intervals,
        octave_c50_db=_get_octave_c50_db(measurement),
        message=measurement.message if len(intervals) < len(tolerances) else None,
        measurement=measurement,
    )


def analyze_room(
    audio: AudioSource,
    sample_rate: float | None = None,
    *,
    channel: int | None = None,
    sweep: AudioSource | None = None,
    estimator: Estimator | None = None,
) -> RoomAnalysis:
    """Measure `audio` if it is an impulse response or a recording of `sweep`, else estimate it.

    Args:
        audio: Anything that `estimate` takes.
        sample_rate: In Hz, for an array.
        channel: From 0. By default, the first that holds speech or a response.
        sweep: The sweep that `audio` is a recording of.
        estimator: For a model other than the default.

    Raises:
        RoomearError: If `audio` cannot be read or measured. The message names the file.
    """
    name = get_source_name(audio)
    with prefix_audio_errors(name or "the audio"), open_seekable(audio) as source:
        estimate = (estimator or get_default_estimator()).estimate(
            source, sample_rate, channel=channel
        )
        if estimate.status == "error":
            raise AudioError(estimate.message or estimate.status)
        if sweep is not None or (estimate.speech_s or 0) < MAX_RESPONSE_SPEECH_S:
            with open_audio(source, sample_rate) as reader:
                head = reader.read(end_s=DETECTION_DURATION_S, channel=channel)
            for index, samples in enumerate(head, channel or 0):
                is_sweep = sweep is not None and samples.any()
                if is_sweep or is_impulse_response(samples, reader.sample_rate):
                    return replace(_measure_response(source, sample_rate, index, sweep), file=name)
        return convert_estimate(replace(estimate, file=name))
