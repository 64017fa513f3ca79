"""`measure`: every parameter of an impulse response or a recorded sweep, as one row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from roomear.acoustics.analysis import (
    OCTAVE_PARAMETER_COLUMNS,
    PARAMETER_COLUMNS,
    THIRD_OCTAVE_COLUMNS,
    analyze_response,
    describe_missing_parameters,
)
from roomear.acoustics.bands import BANDS, BandResolution
from roomear.acoustics.deconvolution import deconvolve, extract_single_sweep
from roomear.acoustics.detection import Envelope, remove_baseline
from roomear.acoustics.isolation import isolate_response
from roomear.acoustics.parameters import RIR
from roomear.acoustics.sweep import write_audio
from roomear.audio import (
    AudioError,
    AudioSource,
    FloatArray,
    get_source_name,
    open_audio,
    prefix_audio_errors,
    resample,
)
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike
from roomear.io.outputs import check_output

MEASUREMENT_FORMAT = 1
MAX_DURATION_S = 300
SAVED_PEAK = 0.9
SILENT_CHANNEL_RATIO = 0.01  # of the loudest channel's peak


def get_columns(bands: BandResolution = "octave") -> dict[str, type]:
    """Return the name and type of each column of a table of measurements."""
    return (
        {"file": str, "channel": int, "status": str}
        | dict.fromkeys(OCTAVE_PARAMETER_COLUMNS, float)
        | {"message": str, "format": int, "id": str, "start_s": float, "end_s": float}
        | dict.fromkeys(THIRD_OCTAVE_COLUMNS if bands == "third" else (), float)
    )


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """The parameters of one channel's impulse response. docs/measure.md defines the columns.

    Each parameter is an attribute too, such as `t60_s`. It is None if it cannot be measured, and
    `message` says why.

    Attributes:
        parameters: The values that were measured, by column name.
        bands: The finest bands that were analyzed.
        response: The isolated response, shape (samples,), deconvolved if there was a sweep.
        response_start: The index of `response[0]` on a time axis that all channels share.
        sample_rate: Of `response`, in Hz.
    """

    file: str | None = None
    channel: int | None = None
    id: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    status: Literal["ok", "error"]
    parameters: Mapping[str, float] = field(default_factory=dict)
    message: str | None = None
    format: int = MEASUREMENT_FORMAT
    bands: BandResolution = "octave"
    response: FloatArray | None = field(default=None, repr=False, compare=False)
    response_start: int = field(default=0, repr=False, compare=False)
    sample_rate: float | None = field(default=None, compare=False)

    def __getattr__(self, name: str) -> float | None:
        if name not in PARAMETER_COLUMNS:
            raise AttributeError(f"Measurement has no attribute {name!r}")
        return self.parameters.get(name)

    @property
    def name(self) -> str:
        """The id, or else the file with any span, for display."""
        if self.id or self.start_s is None:
            return self.id or self.file or "response"
        return f"{self.file} from {self.start_s:g} s"

    def as_dict(self) -> dict[str, Any]:
        """Return the row's value for each of `get_columns(self.bands)`."""
        return {name: getattr(self, name) for name in get_columns(self.bands)}

    def save_response(self, path: PathLike, *, force: bool = False) -> None:
        """Write `response` to a WAV or FLAC file, peak-normalized.

        Args:
            path: The output file.
            force: Whether to replace a file that roomear did not write.

        Raises:
            RoomearError: There is no response, or `path` may not or cannot be written.
        """
        check_output(path, "audio", inputs=[self.file] if self.file else [], force=force)
        write_responses(path, [self])


def write_responses(path: PathLike, measurements: list[Measurement]) -> None:
    """Write the channels of one recording to one file, with their relative delays and gains.

    Raises:
        RoomearError: No channel has a response, or `path` cannot be written.
    """
    spans = {
        index: (row.response_start, row.response)
        for index, row in enumerate(measurements)
        if row.response is not None
    }
    if not spans:
        raise RoomearError(f"there is no response to save: {measurements[0].message}")
    origin = min(start for start, _ in spans.values())
    end = max(start + len(response) for start, response in spans.values())
    channels = np.zeros((end - origin, len(measurements)))
    for index, (start, response) in spans.items():
        channels[start - origin : start - origin + len(response), index] = response
    sample_rate = measurements[min(spans)].sample_rate or 0
    write_audio(path, channels * (SAVED_PEAK / np.abs(channels).max()), round(sample_rate))


def read_rir(
    source: AudioSource, sample_rate: float | None = None
) -> tuple[FloatArray, float, str]:
    """Decode a response, or a sweep, of at most `MAX_DURATION_S`.

    Args:
        source: A path, a URL, the bytes of a file, or an array.
        sample_rate: The rate of an array, in Hz.

    Returns:
        The samples, shape (channels, samples); their rate; and any damage to the file.

    Raises:
        AudioError: The audio cannot be read, or is too long.
    """
    with open_audio(source, sample_rate) as reader:
        return reader.read(max_duration_s=MAX_DURATION_S), reader.sample_rate, reader.damage


def check_rir(rir: RIR, sample_rate: float) -> None:
    """Raise `AudioError` unless `rir`, shape (samples,), holds an impulse response."""
    if not rir.any():
        raise AudioError("it is silent")
    envelope = Envelope(remove_baseline(np.trim_zeros(rir).astype(float)), sample_rate)
    envelope.check_not_speech(envelope.find_response())


@dataclass(frozen=True)
class Sweep:
    """The signal that was played, shape (samples,), and its rate in Hz."""

    samples: FloatArray
    sample_rate: float


def load_sweep(source: AudioSource, sample_rate: float | None = None) -> Sweep:
    """Read the sweep that was played; `sample_rate` is that of an array.

    Raises:
        RoomearError: The sweep cannot be read or is silent.
    """
    with prefix_audio_errors(get_source_name(source) or "the sweep"):
        channels, sample_rate, _ = read_rir(source, sample_rate)
        return Sweep(extract_single_sweep(channels, sample_rate).astype(np.float32), sample_rate)


def measure_channel(
    samples: RIR,
    sample_rate: float,
    *,
    sweep: Sweep | None = None,
    bands: BandResolution = "octave",
    warnings: Iterable[str | None] = (),
) -> Measurement:
    """Measure one decoded channel.

    Args:
        samples: A response, or a recording of `sweep`, shape (samples,).
        sample_rate: In Hz.
        sweep: The signal that was played.
        bands: "third" adds third octaves to the octaves.
        warnings: Texts with which `message` starts.

    Returns:
        A row without `file` and `channel`. Unusable audio gives the status "error".
    """
    sweep_range, start = None, 0
    try:
        if sweep and samples.any():
            played = resample(sweep.samples, sweep.sample_rate, sample_rate).astype(float)
            samples, start, sweep_range = deconvolve(samples, played, sample_rate)
        response = isolate_response(samples, sample_rate, may_be_speech=sweep is None)
    except AudioError as error:
        hint = "check that --sweep is the file that was played" if sweep_range else None
        message = "; ".join(filter(None, [*warnings, str(error), hint]))
        return Measurement(status="error", message=message, bands=bands)
    results = analyze_response(response.samples, sample_rate, bands, sweep_range)
    messages = [*warnings, *response.notes, *describe_missing_parameters(results)]
    return Measurement(
        status="ok",
        parameters={
            column: round(float(value), 3 if column.endswith("_db") else 4)
            for column, value in results.items()
            if not isinstance(value, str)
        },
        message="; ".join(filter(None, messages)) or None,
        bands=bands,
        response=response.samples.astype(np.float32),
        response_start=start + response.start,
        sample_rate=sample_rate,
    )


def check_band_resolution(bands: str) -> None:
    """Raise `RoomearError` unless `bands` is a `BandResolution`."""
    if bands not in BANDS:
        raise RoomearError(f"bands must be {' or '.join(map(repr, BANDS))}, not {bands!r}")


def measure(
    response: AudioSource,
    sample_rate: float | None = None,
    *,
    channel: int | None = None,
    sweep: AudioSource | None = None,
    bands: BandResolution = "octave",
) -> Measurement:
    """Measure an impulse response, or a recorded sweep.

    Args:
        response: A path, a URL, the bytes of a file, or an array.
        sample_rate: The rate of an array, in Hz.
        channel: A zero-based index; by default, the first channel within 40 dB of the loudest.
        sweep: The signal that was played, if `response` is a recording of it. An array must have
            the recording's sample rate.
        bands: "third" adds third octaves to the octaves.

    Returns:
        The parameters. Audio that cannot be read or used gives the status "error".

    Raises:
        RoomearError: An argument is invalid, or `sweep` cannot be read.
    """
    check_band_resolution(bands)
    file = get_source_name(response)
    try:
        channels, sample_rate, damage = read_rir(response, sample_rate)
        if channel is None:
            peaks = np.abs(channels).max(axis=1, initial=0)
            channel = int(np.argmax(peaks >= SILENT_CHANNEL_RATIO * peaks.max()))
        if not 0 <= channel < len(channels):
            raise AudioError(f"it has no channel {channel}")
    except AudioError as error:
        return Measurement(file=file, status="error", message=str(error), bands=bands)
    played = None if sweep is None else load_sweep(sweep, sample_rate)
    row = measure_channel(
        channels[channel], sample_rate, sweep=played, bands=bands, warnings=[damage]
    )
    return replace(row, file=file, channel=channel)
