"""Reading the id, span, channels and requested columns from the records of any manifest."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from roomear.audio import AudioError
from roomear.io.text import normalize_column_name
from roomear.io.urls import redact_text
from roomear.manifests.paths import get_extension, get_file_name
from roomear.manifests.reader import measure_duration, open_recording
from roomear.manifests.segment import AudioSegment, Conversion
from roomear.manifests.spans import (
    PAIR_FIELDS,
    SAMPLES,
    UNIT_SCALES,
    FieldError,
    Role,
    TimeField,
    find_time_fields,
    parse_time,
    parse_time_pair,
    validate_span,
)

PATH_FIELDS = (
    "path", "audio_filepath", "audio_path", "file_path", "filepath", "wav_filename", "wav_path",
    "audio_file", "file_name", "audio_file_name", "filename", "file", "audio", "wav",
    "file_names", "audio_url",
)  # fmt: skip
JSON_PATH_FIELDS = ("audio_filepath", "audio_file", "audio_path", "file_name")
CHANNEL_FIELDS = ("channel", "channel_selector", "channel_index", "channel_idx", "chan", "ch")
AMBIGUOUS_CHANNEL_FIELDS = ("channel_id", "channels")  # also a publisher's id, or a count
CHANNEL_NAMES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
SYNONYMS = {
    "id": ("id", "utt_id", "utterance_id", "uttid", "audio_id", "key"),
    "speaker": ("speaker", "speaker_id", "client_id", "spk", "spk_id"),
    "recording": ("recording", "recording_id"),
    "text": ("text", "sentence", "transcript", "transcription", "txt", "wrd", "words"),
    "sample_rate": ("sample_rate", "sampling_rate", "samplerate", "sr"),
}
# A span of this many units between whole numbers is more likely samples or ms than seconds.
MIN_SUSPICIOUS_LENGTH = 500
MIN_SPEECHBRAIN_SAMPLES = 1600
CLIP_TOLERANCE_S = 1.0

type Record = Mapping[str, Any]


def find_field(names: Sequence[str], candidates: Sequence[str]) -> str | None:
    """Return the one of `names` whose normalized form comes first in `candidates`."""
    by_normalized = {normalize_column_name(name): name for name in reversed(names)}
    return next((by_normalized[name] for name in candidates if name in by_normalized), None)


def list_path_fields(manifest: str, audio_column: str | None) -> tuple[str, ...]:
    """Return the normalized names that the field of audio paths may have, in order of priority."""
    if audio_column:
        return (name := normalize_column_name(audio_column)), f"{name}_file_name"
    if get_file_name(manifest).startswith("metadata."):  # `path` is then the original's
        return tuple(dict.fromkeys(("file_name", "audio_file_name", *PATH_FIELDS)))
    if get_extension(manifest).startswith(".json"):
        return tuple(dict.fromkeys((*JSON_PATH_FIELDS, *PATH_FIELDS)))
    return PATH_FIELDS


@dataclass(frozen=True)
class _Layout:
    """The meaning of each field in records with the same field names."""

    value_fields: dict[str, list[str]]
    time_fields: dict[Role, TimeField]
    pair_field: str | None
    channel_field: str | None
    sample_rate_field: str | None
    is_speechbrain: bool


@lru_cache(maxsize=64)
def _find_layout(names: tuple[str, ...], columns: tuple[str, ...]) -> _Layout:
    value_fields = {}
    for column in ("id", "split", *columns):
        synonyms = SYNONYMS.get(column, [normalize_column_name(column)])
        if fields := [field for name in synonyms if (field := find_field(names, [name]))]:
            value_fields[column] = fields
    return _Layout(
        value_fields,
        find_time_fields(names),
        find_field(names, PAIR_FIELDS),
        find_field(names, CHANNEL_FIELDS + AMBIGUOUS_CHANNEL_FIELDS),
        find_field(names, SYNONYMS["sample_rate"]),
        is_speechbrain=all(find_field(names, [name]) for name in ("wav", "start", "stop")),
    )


def _parse_channel(value: Any) -> int | None:
    text = str(value).strip().lower()
    index = re.fullmatch(r"(\d{1,3})(?:[.,]0*)?", text)
    return int(index[1]) if index else CHANNEL_NAMES.get(text)


def _apply_channels(segment: AudioSegment, name: str, value: Any) -> None:
    if value is None or value in ("", "all", "mono", "stereo"):
        return
    if value == "average":  # NeMo's `channel_selector`
        segment.conversion = Conversion(downmix=())
        return
    field = normalize_column_name(name)
    if field == "channels" and not isinstance(value, list):
        return
    parts = value if isinstance(value, list) else re.split(r"[,;] *", str(value).strip("[]"))
    channels = [channel for part in parts if (channel := _parse_channel(part)) is not None]
    if channels and len(channels) == len(parts):
        segment.channels = tuple(dict.fromkeys(channels))
    elif field not in AMBIGUOUS_CHANNEL_FIELDS:
        message = redact_text(f"`{name}` is {value!r:.60}, not a zero-based channel index")
        if not re.search(r"[^\W\d]", str(value)):
            raise FieldError(message)
        segment.add_warning(f"{message}, so all channels were read")  # It may name a publisher.


class RecordParser:
    """Applies the fields of one manifest's records to their segments.

    Args:
        columns: The columns whose values go into `AudioSegment.values`.
        has_decimal_comma: Whether a comma in a number is the decimal mark.
        cuts_to_duration: Whether `duration` ends the span even without a start, as in NeMo.
        may_hold_clips: Whether the audio may already be cut to the spans, which then describe a
            source recording. Published data sets do this.
    """

    def __init__(
        self,
        columns: Sequence[str],
        *,
        has_decimal_comma: bool = False,
        cuts_to_duration: bool = False,
        may_hold_clips: bool = False,
    ) -> None:
        self._columns = tuple(columns)
        self._has_decimal_comma = has_decimal_comma
        self._cuts_to_duration = cuts_to_duration
        self._holds_clips = None if may_hold_clips else False
        self._unit_error: str | None = None  # "" once the unit is known to be seconds
        self._last_sample_rate: tuple[Hashable, float] = (None, 0.0)

    def list_used_fields(self, names: Sequence[str]) -> list[str]:
        """Return those of `names` that `apply` reads.

        Raises:
            FieldError: Two of `names` state the same time.
        """
        layout = _find_layout(tuple(names), self._columns)
        used = {name for fields in layout.value_fields.values() for name in fields}
        used |= {field.name for field in layout.time_fields.values()}
        others = (layout.pair_field, layout.channel_field, layout.sample_rate_field)
        return [name for name in names if name in used or name in others]

    def apply_values(self, segment: AudioSegment, record: Record) -> None:
        """Set the segment's `split` and `values` from `record`, and its `id` if it has none."""
        self._apply_values(segment, record, _find_layout(tuple(record), self._columns))

    def apply(self, segment: AudioSegment, record: Record, location: str) -> None:
        """Set the segment's id, values, span and channels, or an `error` prefixed by `location`."""
        try:
            layout = _find_layout(tuple(record), self._columns)
            self._apply_values(segment, record, layout)
            if segment.error:
                return
            if layout.time_fields or layout.pair_field:
                span = self._parse_span(segment, record, layout)
                if span and self._is_cut_already(segment, *span):
                    return
                segment.start_s, segment.end_s = span or (0.0, math.inf)
            if layout.channel_field:
                _apply_channels(segment, layout.channel_field, record[layout.channel_field])
        except FieldError as error:
            segment.error = redact_text(f"{location}: {error}")
        except AudioError as error:
            segment.error = str(error)

    def _apply_values(self, segment: AudioSegment, record: Record, layout: _Layout) -> None:
        for column, fields in layout.value_fields.items():
            for field in fields:
                if (value := record[field]) is None or value == "":
                    continue
                if column == "id":
                    segment.id = segment.id or str(value)
                elif column == "split":
                    segment.split = str(value)
                if column in self._columns:
                    segment.values[column] = str(value)
                break

    def _parse_span(
        self, segment: AudioSegment, record: Record, layout: _Layout
    ) -> tuple[float, float] | None:
        fields = layout.time_fields
        if "start" not in fields and "end" not in fields:
            if (name := layout.pair_field) and (pair := parse_time_pair(name, record[name])):
                return validate_span(*pair, f"`{name}`")
            if not (self._cuts_to_duration and "duration" in record):
                return None
        times = self._parse_times(record, layout)
        names = " and ".join(f"`{fields[role].name}`" for role in times)
        default_unit = self._infer_unit(segment, record, layout, times, names)
        for role, value in times.items():
            if (unit := fields[role].unit or default_unit) == SAMPLES:
                times[role] = value / self._get_sample_rate(segment, record, layout)
            else:
                times[role] = value * UNIT_SCALES[unit]
        start_s = times.get("start", 0.0)
        end_s = times.get("end", start_s + times.get("duration", math.inf))
        return validate_span(start_s, end_s, names)

    def _parse_times(self, record: Record, layout: _Layout) -> dict[Role, float]:
        """Return the start and the end or duration that `record` states, each in its own unit."""
        fields = layout.time_fields
        start = fields.get("start")
        if start and start.name.lower() == "from" and str(record[start.name])[:1].isalpha():
            return {}  # a source language or a sender
        times: dict[Role, float] = {}
        for role in ("start", "end", "duration"):
            value = fields[role].parse(record, self._has_decimal_comma) if role in fields else None
            if value is None:
                continue
            is_zero_open = role == "duration" or layout.is_speechbrain
            if role == "start" or not (value == -1 or (value == 0 and is_zero_open)):
                times[role] = value
            if role == "end":
                break
        return times

    def _infer_unit(
        self,
        segment: AudioSegment,
        record: Record,
        layout: _Layout,
        times: Mapping[Role, float],
        names: str,
    ) -> str:
        """Return the unit of times whose names state none: seconds, or SpeechBrain's samples."""
        start = times.get("start", 0.0)
        end = times.get("end", start + times.get("duration", 0.0))
        is_suspicious = end - start >= MIN_SUSPICIOUS_LENGTH and start % 1 == end % 1 == 0
        if not is_suspicious or len(times) < 2 or any(layout.time_fields[r].unit for r in times):
            return "s"
        if layout.is_speechbrain and end - start >= MIN_SPEECHBRAIN_SAMPLES:
            duration = layout.time_fields.get("duration")
            if not duration or duration.parse(record, self._has_decimal_comma) != end - start:
                return SAMPLES
        if self._unit_error is None:
            self._unit_error = ""
            if math.isfinite(duration_s := measure_duration(segment, end / 2)):
                self._unit_error = (
                    f"{names} are not seconds: {end:.0f} is far past the end of audio of "
                    f"{duration_s:.1f} s; put the unit in the name: `start_ms` or `start_sample`"
                )
        if self._unit_error:
            raise FieldError(self._unit_error)
        return "s"

    def _get_sample_rate(self, segment: AudioSegment, record: Record, layout: _Layout) -> float:
        name = layout.sample_rate_field
        if name and record[name] and (sample_rate := parse_time(name, record[name])) > 0:
            return sample_rate
        if self._last_sample_rate[0] != segment.audio_key:
            with open_recording(segment) as reader:
                self._last_sample_rate = segment.audio_key, reader.sample_rate
        return self._last_sample_rate[1]

    def _is_cut_already(self, segment: AudioSegment, start_s: float, end_s: float) -> bool:
        """Return whether the audio is as long as the span, and too short to contain it."""
        if self._holds_clips is not None or not start_s or end_s == math.inf:
            return bool(self._holds_clips)
        length_s = end_s - start_s
        duration_s = measure_duration(segment, length_s + CLIP_TOLERANCE_S)
        is_clip = length_s - CLIP_TOLERANCE_S < duration_s < end_s - min(start_s / 2, 0.1)
        if start_s > 2 * CLIP_TOLERANCE_S and not math.isnan(duration_s):
            self._holds_clips = is_clip
        return is_clip
