"""A diarizer's speaker turns, read from RTTM files, and applied to segments."""

import dataclasses
import math
import os
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, get_absolute_path
from roomear.io.text import read_lines
from roomear.io.urls import redact_text, redact_url, split_query
from roomear.manifests.segment import AudioSegment

MIN_FIELD_COUNT = 8  # type, recording, channel, start, duration, two unused, speaker


class Turn(NamedTuple):
    """One speaker's span, in seconds. `channel` counts from 0, and None means all channels."""

    start_s: float
    end_s: float
    speaker: str
    channel: int | None = None


def remove_overlap(
    turns: Iterable[Turn], margin_s: float = 0.0, max_gap_s: float = 0.0
) -> list[Turn]:
    """Return the maximal spans in which exactly one speaker is active, in time order.

    Args:
        turns: The turns of one channel, in any order.
        margin_s: How far a span extends into time that is in no turn, up to half of that time.
        max_gap_s: Two spans of one speaker are joined across this much time that is in no turn.
    """
    changes: defaultdict[float, Counter[str]] = defaultdict(Counter)
    for turn in turns:
        if turn.end_s > turn.start_s:
            changes[turn.start_s][turn.speaker] += 1
            changes[turn.end_s][turn.speaker] -= 1
    # Consecutive intervals, each with its start and its speakers. The first and last have none.
    intervals: list[tuple[float, list[str]]] = [(-math.inf, [])]
    active = Counter[str]()
    for time_s in sorted(changes):
        active += changes[time_s]  # `+=` drops speakers whose count reaches zero
        intervals.append((time_s, list(active)))
    intervals.append((math.inf, []))
    spans: list[Turn] = []
    for index in range(1, len(intervals) - 2):
        (previous_s, before), (start_s, speakers), (end_s, after), (next_s, _) = intervals[
            index - 1 : index + 3
        ]
        if len(speakers) != 1:
            continue
        if not after:
            end_s = round(end_s + min(margin_s, (next_s - end_s) / 2), 6)
        is_bridged = not before and start_s - previous_s <= max_gap_s
        if (intervals[index - 2][1] if is_bridged else before) == speakers:
            start_s = spans.pop().start_s
        elif not before:
            start_s = round(max(0.0, start_s - min(margin_s, (start_s - previous_s) / 2)), 6)
        spans.append(Turn(start_s, end_s, speakers[0]))
    return spans


def _normalize_name(name: str) -> str:
    return "_".join(name.split())  # RTTM fields cannot hold spaces


def _read_rttm(path: str) -> dict[str, list[Turn]]:
    """Return the turns of each recording, with channels numbered as in the file."""
    recordings = defaultdict(list)
    line_number = 0
    for line_number, line in read_lines(path):
        fields = line.split()
        if fields[0].upper() != "SPEAKER":
            continue
        try:
            start_s, duration_s = float(fields[3]), float(fields[4])
            if len(fields) < MIN_FIELD_COUNT or not 0 <= duration_s < math.inf > abs(start_s):
                raise ValueError
        except ValueError, IndexError:
            raise RoomearError(
                f"{path}, line {line_number}: expected `SPEAKER recording channel start duration "
                f"<NA> <NA> speaker`, with times in seconds; got {line[:100]!r}"
            ) from None
        channel = int(fields[2]) if fields[2].isdecimal() else None
        end_s = round(start_s + duration_s, 6)
        recordings[fields[1]].append(Turn(max(0.0, start_s), max(0.0, end_s), fields[7], channel))
    if line_number and not recordings:
        raise RoomearError(f"{path} is not an RTTM file: it has no SPEAKER line")
    return recordings


def _split_channels(turns: list[Turn], margin_s: float, max_gap_s: float) -> list[list[Turn]]:
    """Return exclusive turns per channel. Diarizers write one channel number for any audio."""
    channels = sorted({turn.channel or 0 for turn in turns})
    if len(channels) < 2:
        return [remove_overlap(turns, margin_s, max_gap_s)]
    first_channel = min(channels[0], 1)  # the standard counts from 1, and some tools from 0
    return [
        [
            turn._replace(channel=channel - first_channel)
            for turn in remove_overlap(
                (turn for turn in turns if (turn.channel or 0) == channel), margin_s, max_gap_s
            )
        ]
        for channel in channels
    ]


class Diarization:
    """The turns of an RTTM file, or of all RTTM files under a directory.

    A recording is found under the name in its RTTM lines or, if its RTTM file describes no other
    recording, under that file's stem.

    Args:
        path: The file or directory.
        margin_s: See `remove_overlap`.
        max_gap_s: See `remove_overlap`.

    Raises:
        RoomearError: There is no RTTM file, or a line cannot be parsed.
    """

    def __init__(self, path: PathLike, margin_s: float = 0.0, max_gap_s: float = 0.0) -> None:
        self._path = os.fspath(path)
        files = [self._path]
        if os.path.isdir(path):
            files = sorted(map(str, Path(path).rglob("[!.]*.rttm", case_sensitive=False)))
            if not files:
                raise RoomearError(f"found no .rttm file in {path}")
        # Each name maps to the turns per channel in each file that uses the name.
        self._by_stem: defaultdict[str, list[list[list[Turn]]]] = defaultdict(list)
        self._by_name: defaultdict[str, list[list[list[Turn]]]] = defaultdict(list)
        for file in files:
            recordings = {
                name: _split_channels(turns, margin_s, max_gap_s)
                for name, turns in _read_rttm(file).items()
            }
            for name, channels in recordings.items():
                self._by_name[name].append(channels)
            if len(recordings) < 2:
                self._by_stem[_normalize_name(Path(file).stem)].append(
                    next(iter(recordings.values()), [])
                )
        self._owners: dict[int, str | None] = {}

    def _find_channels(self, segment: AudioSegment) -> list[list[Turn]] | None:
        base_name = os.path.basename(split_query(segment.file)[0])
        recording_id = segment.values.get("recording")
        names = (recording_id, os.path.splitext(base_name)[0], base_name, segment.id)
        for name in map(_normalize_name, filter(None, names)):
            matches = self._by_name.get(name, [])
            matches = matches if len(matches) == 1 else self._by_stem.get(name, matches)
            if not matches:
                continue
            if len(matches) > 1:
                raise RoomearError(f"{self._path} has {len(matches)} RTTM files for {name}")
            # One recording of a manifest may have a file per channel.
            owner = segment.manifest if name == recording_id else get_absolute_path(segment.file)
            if (first_owner := self._owners.setdefault(id(matches[0]), owner)) != owner:
                raise RoomearError(
                    redact_text(
                        f"the turns of {name} in {self._path} match both {first_owner} and "
                        f"{owner}; give the recordings distinct names, or ids in a manifest"
                    )
                )
            return matches[0]
        return None

    def split_segments(self, segments: Iterable[AudioSegment]) -> Iterator[AudioSegment]:
        """Yield the parts of each segment in which one speaker is active.

        Each part has that speaker in `values["speaker"]`. A recording that the RTTM files do not
        list gets an error, and a segment without such a part gets a length of zero and a warning.

        Raises:
            RoomearError: A name matches several RTTM files or several recordings.
        """
        for segment in segments:
            if segment.error:
                yield segment
            elif (channels := self._find_channels(segment)) is None:
                error = f"{redact_url(self._path)} has no turns for this recording"
                yield dataclasses.replace(segment, error=error)
            else:
                parts = [part for turns in channels for part in _intersect(segment, turns)]
                warning = "no single speaker has a turn in it"
                yield from parts or [
                    dataclasses.replace(segment, end_s=segment.start_s, warning=warning)
                ]


def _intersect(segment: AudioSegment, turns: list[Turn]) -> Iterator[AudioSegment]:
    first = bisect_right(turns, segment.start_s, key=lambda turn: turn.end_s)
    for turn in map(turns.__getitem__, range(first, len(turns))):
        if turn.start_s >= segment.end_s:
            return
        channels = segment.channels if turn.channel is None else (turn.channel,)
        if segment.channels is None or turn.channel in (None, *segment.channels):
            yield dataclasses.replace(
                segment,
                start_s=max(turn.start_s, segment.start_s),
                end_s=min(turn.end_s, segment.end_s),
                channels=channels,
                values=segment.values | {"speaker": turn.speaker},
            )
