"""Recognizing the fields of a manifest that state a time span, and parsing their values."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from roomear.errors import RoomearError

MAX_TIME_S = 1e9
SAMPLES = "samples"
UNIT_SCALES = (
    dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0)
    | dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), 1e-3)
    | dict.fromkeys(("us", "microseconds"), 1e-6)
    | dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0)
)
# These are positions in the audio, but in steps of unknown length.
UNKNOWN_UNITS = ("frame", "frames", "idx", "index", "pos", "position", "tick", "ticks", "pts")
PAIR_FIELDS = ("span", "time_span", "time_range", "interval", "segment", "timestamp", "timestamps")

type Role = Literal["start", "end", "duration"]

# Where a manifest has several names for one role, the earliest here is read.
_ROLES: dict[str, Role] = {
    "start": "start", "begin": "start", "beg": "start", "onset": "start", "offset": "start",
    "from": "start", "tmin": "start", "xmin": "start", "end": "end", "stop": "end",
    "finish": "end", "to": "end", "tmax": "end", "xmax": "end", "duration": "duration",
    "dur": "duration", "length": "duration", "num": "duration",
}  # fmt: skip
_QUALIFIERS = frozenset({
    "t", "ts", "time", "timestamp", "timecode", "at", "in", "seg", "segment", "utt", "utterance",
    "clip", "chunk", "audio", "h", "hh", "mm", "ss", "hms", "span", "trim", "cut", "point",
})  # fmt: skip
# A name with one of these words is not about a span of this audio.
_UNRELATED_WORDS = frozenset({
    "source", "src", "orig", "original", "parent", "date", "year", "day", "char", "word", "token",
    "text", "page", "line", "byte", "silence", "pad", "padding", "answer",
})  # fmt: skip
_ABBREVIATIONS = {"t0": "start", "t1": "end", "stime": "start", "etime": "end"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]+")
_JOINED_WORDS = re.compile(r"(t|seg)?(start|begin|end|stop)(time|sec|ms|sample)?")
_TIMECODE = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")
_PAIR = re.compile(r"[\[(]?\s*(\d[\d.:]*)\s*(?:-+>?|,)\s*(\d[\d.:]*)\s*[\])]?")


class FieldError(RoomearError):
    """A manifest entry has an invalid field. This costs that entry alone."""


@dataclass(frozen=True)
class TimeField:
    """A field that holds a time.

    Attributes:
        name: The name as written.
        keyword: The word that gives its role, such as "begin".
        unit: The unit in its name, or "".
        is_tentative: Whether `unit` is an unknown word, so that only numbers count as times.
    """

    name: str
    keyword: str
    unit: str
    is_tentative: bool = False

    @property
    def is_readable(self) -> bool:
        """Whether the unit can be converted to seconds."""
        return self.unit in UNIT_SCALES or self.unit in ("", SAMPLES)

    def parse(self, record: Mapping[str, Any], has_decimal_comma: bool) -> float | None:
        """Return the field's value in `record`, in its own unit, or None if it is empty."""
        if (value := record.get(self.name)) is None or value == "":
            return None
        if self.is_tentative and not str(value).replace(".", "", 1).isdecimal():
            return None
        if not self.is_readable:
            raise FieldError(
                f"`{self.name}` looks like a span, but its meaning or unit is unknown; name it "
                "like `start` (seconds), `start_ms` or `start_sample`, or `source_start` to skip it"
            )
        if UNIT_SCALES.get(self.unit, 0) < 1 and self.unit and _GROUPED.fullmatch(str(value)):
            raise FieldError(f"`{self.name}` is {value}; write it without a thousands separator")
        return parse_time(self.name, value, has_decimal_comma)


def parse_time(name: str, value: Any, has_decimal_comma: bool = False) -> float:
    """Return a number, or a timecode such as 1:02:03.5, as a float.

    Raises:
        FieldError: `value` is neither. The message has the field's `name`.
    """
    try:
        return float(value.replace(",", ".") if has_decimal_comma else value)
    except TypeError, ValueError, OverflowError:
        if not (timecode := _TIMECODE.fullmatch(str(value))):
            raise FieldError(f"`{name}` must be a number of seconds, not {value!r:.60}") from None
    hours, minutes, seconds = timecode.groups("0")
    return 3600 * float(hours) + 60 * float(minutes) + float(seconds.replace(",", "."))


def parse_time_pair(name: str, value: Any) -> tuple[float, float] | None:
    """Return the start and end in `value` if it is like [1.5, 3] or "1.5-3", else None."""
    if isinstance(value, str) and (match := _PAIR.fullmatch(value)):
        if name.lower() == "segment":  # A segment's id often looks like "12-34".
            return None
        value = match.groups()
    elif not (isinstance(value, list) and [type(x) in (int, float) for x in value] == [True] * 2):
        if value and "span" in name.lower():
            raise FieldError(f"`{name}` must be a start and an end in seconds, not {value!r:.60}")
        return None
    return parse_time(name, value[0]), parse_time(name, value[1])


def validate_span(start_s: float, end_s: float, field_names: str) -> tuple[float, float]:
    """Return the span rounded to microseconds.

    Raises:
        FieldError: A time is negative, NaN or too large, or the end is before the start.
    """
    is_end_valid = end_s < MAX_TIME_S or end_s == math.inf
    if not (0 <= start_s <= end_s and start_s < MAX_TIME_S and is_end_valid):
        raise FieldError(f"{field_names}: a span cannot run from {start_s:g} s to {end_s:g} s")
    return round(start_s, 6), round(end_s, 6)


def _parse_field_name(name: str) -> TimeField | None:
    """Recognize names such as `begin_time`, `startMs`, `segment_end` and `Start (s)`."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(_ABBREVIATIONS.get(name.lower(), name))):
        joined = _JOINED_WORDS.fullmatch(word)
        words += filter(None, joined.groups()) if joined else [word]
    words = [word for word in words if word not in _QUALIFIERS]
    if "offset" in words and ({"start", "begin", "end"} & set(words)):
        words.remove("offset")
    keywords = [word for word in words if word in _ROLES]
    units = [word for word in words if word not in _ROLES]
    if len(keywords) != 1 or _UNRELATED_WORDS.intersection(units):
        return None
    if not units:
        return TimeField(name, keywords[0], "")
    if units[0] in ("sample", "samples") and all(unit in UNKNOWN_UNITS for unit in units[1:]):
        return TimeField(name, keywords[0], SAMPLES)
    is_unit = units[0] in UNIT_SCALES or units[0] in UNKNOWN_UNITS or name.rstrip()[-1] in ")]"
    if is_unit and len(units) == 1:
        return TimeField(name, keywords[0], units[0])
    is_boundary = keywords[0] in ("start", "begin", "end", "stop")
    return TimeField(name, keywords[0], " ".join(units), is_tentative=True) if is_boundary else None


def find_time_fields(names: Sequence[str]) -> dict[Role, TimeField]:
    """Return the field among `names` that states each of the start, end and duration.

    Raises:
        FieldError: Two fields have the same meaning and unit.
    """
    fields = [field for name in names if (field := _parse_field_name(name))]
    certain_fields = [field for field in fields if not field.is_tentative]
    result = _assign_roles(certain_fields)
    if "start" in result and len(result) > 1:
        return result
    with_tentative = _assign_roles(fields)
    return with_tentative if "start" in with_tentative and len(with_tentative) > 1 else result


def _assign_roles(fields: list[TimeField]) -> dict[Role, TimeField]:
    keywords = {field.keyword for field in fields}
    roles: dict[str, Role] = {**_ROLES, "offset": "end"} if "onset" in keywords else _ROLES
    priority = list(_ROLES)
    fields.sort(
        key=lambda field: (
            not field.is_readable,
            UNIT_SCALES.get(field.unit) != 1,
            priority.index(field.keyword),
            len(field.name),
        )
    )
    result: dict[Role, TimeField] = {}
    for field in fields:
        is_lone_preposition = field.keyword in ("from", "to") and not {"from", "to"} <= keywords
        is_other_count = field.keyword in ("num", "length") and not (
            field.is_readable and (field.unit or field.keyword == "length")
        )
        if is_lone_preposition or is_other_count:
            continue
        chosen = result.setdefault(roles[field.keyword], field)
        if chosen is not field and chosen.name.strip().lower() == field.name.strip().lower():
            raise FieldError(f"two columns are named `{field.name}`")
    return result
