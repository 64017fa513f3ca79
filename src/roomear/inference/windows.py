"""Chunking many spans and windows of one recording in a single pass. Runs no model."""

import heapq
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from roomear.audio import AudioReader, FloatArray
from roomear.errors import RoomearError
from roomear.inference.chunking import MIN_DURATION_S, Chunk, Chunker

MIN_HOP_S = 0.01
MAX_OVERLAPPING_WINDOWS = 1000
# A last window is a fragment if it is shorter than both of these.
FRAGMENT_FRACTION = 0.75
FRAGMENT_S = 3.0
END_TOLERANCE_S = 0.1  # manifests round durations, so a span may end this far past its audio


@dataclass(frozen=True)
class Windows:
    """Windows of `length_s` that start `hop_s` apart.

    The last window ends with the audio. If it would be a fragment, it is appended to the previous
    window, or omitted where the windows have gaps between them.
    """

    length_s: float
    hop_s: float

    @classmethod
    def from_options(cls, window: float | None, hop: float | None) -> Windows | None:
        """Validate a window length and a hop in seconds. The hop defaults to the length.

        Raises:
            RoomearError: If either is out of range, or `hop` is given without `window`.
        """
        if window is None:
            if hop is not None:
                raise RoomearError(f"a hop needs a window; got hop={hop} and no window")
            return None
        if not MIN_DURATION_S <= window < math.inf:
            raise RoomearError(f"a window must last at least {MIN_DURATION_S} s, not {window}")
        min_hop_s = max(MIN_HOP_S, window / MAX_OVERLAPPING_WINDOWS)
        if hop is not None and not min_hop_s <= hop < math.inf:
            raise RoomearError(
                f"with a window of {window} s, the hop must be at least {min_hop_s} s, not {hop}"
            )
        return cls(window, hop or window)


class Span(NamedTuple):
    """A time span of a recording: by default all channels, to its end, as a single window."""

    start_s: float = 0.0
    end_s: float = math.inf
    channels: Sequence[int] | None = None
    windows: Windows | None = None


class _Window(NamedTuple):
    """A window's sample indices. Whether it exists and where it stops depend on the span's end.

    Attributes:
        min_end: The window exists if the span ends at or after this index.
        extend_below: The window extends to the span's end if that is below this index.
    """

    start: int
    stop: float
    min_end: float
    extend_below: float
    span_index: int
    start_s: float


@dataclass(eq=False)
class Track:
    """One channel of one window: the source of one result row.

    Attributes:
        message: Why the track has no audio if `is_missing`, or else a warning for its row.
    """

    span_index: int
    channel: int
    chunker: Chunker
    is_finished: bool = False
    is_missing: bool = False
    message: str = ""


def _convert_to_index(time_s: float, sample_rate: float) -> float:
    return time_s if math.isinf(time_s) else round(time_s * sample_rate)


def _iterate_windows(span_index: int, span: Span, sample_rate: float) -> Iterator[_Window]:
    end = _convert_to_index(span.end_s, sample_rate)
    if span.windows is None:
        yield _Window(round(span.start_s * sample_rate), end, 0, 0, span_index, span.start_s)
        return
    length_s, hop_s = span.windows.length_s, span.windows.hop_s
    min_length = round(min(FRAGMENT_FRACTION * length_s, FRAGMENT_S) * sample_rate)
    min_end = 0
    for index in count():
        if min_end > end:
            return
        start_s = round(span.start_s + index * hop_s, 6)
        stop = round((start_s + length_s) * sample_rate)
        next_min_end = max(stop + 1, round((start_s + hop_s) * sample_rate) + min_length)
        extend_below = next_min_end if hop_s <= length_s else stop
        start = round(start_s * sample_rate)
        yield _Window(start, stop, min_end, extend_below, span_index, start_s)
        min_end = next_min_end


def _read_ahead(reader: AudioReader, lookahead: int) -> Iterator[tuple[int, FloatArray, float]]:
    """Yield each block's start index, the block, and the recording's length.

    The length is infinite as long as at least `lookahead` samples follow the block.
    """
    queue: deque[tuple[int, FloatArray]] = deque()
    for block in reader.read_blocks():
        queue.append((reader.position - block.shape[1], block))
        while queue and queue[0][0] + queue[0][1].shape[1] + lookahead <= reader.position:
            yield *queue.popleft(), math.inf
    for start, block in queue:
        yield start, block, reader.position


def iterate_track_chunks(
    reader: AudioReader, spans: Sequence[Span]
) -> Iterator[tuple[Track, list[Chunk]]]:
    """Decode `reader` once, and yield each track with its new chunks.

    A track is yielded for the last time when it `is_finished`. One that never finishes is a window
    that turned out to lie within the previous one, and has no row. Channels that `reader` lacks
    are skipped.

    Raises:
        AudioError: If decoding fails.
    """
    sample_rate = reader.sample_rate
    windows = heapq.merge(*(_iterate_windows(*entry, sample_rate) for entry in enumerate(spans)))
    upcoming = next(windows, None)
    active: deque[tuple[_Window, Track]] = deque()

    def open_tracks(window: _Window) -> Iterator[tuple[_Window, Track]]:
        selected = spans[window.span_index].channels
        for channel in range(reader.channel_count):
            if selected is None or channel in selected:
                chunker = Chunker(sample_rate, window.start_s)
                yield window, Track(window.span_index, channel, chunker)

    has_windows = any(span.windows for span in spans)
    reader.skip_to(upcoming.start if upcoming else 0)
    blocks = _read_ahead(reader, math.ceil(FRAGMENT_S * sample_rate) + 1 if has_windows else 0)
    for block_start, block, length in blocks:
        block_end = block_start + block.shape[1]
        unfinished: deque[tuple[_Window, Track]] = deque()
        while active or (upcoming and upcoming.start < block_end):
            if upcoming and not active:
                active.extend(open_tracks(upcoming))
                upcoming = next(windows, None)
                continue
            window, track = active.popleft()
            if window.min_end > length:
                continue
            span_end = _convert_to_index(spans[track.span_index].end_s, sample_rate)
            stop = span_end if min(span_end, length) < window.extend_below else window.stop
            first, last = max(0, window.start - block_start), min(stop, block_end) - block_start
            chunks = track.chunker.push(block[track.channel, first : max(0, int(last))])
            if stop <= block_end:
                track.is_finished = True
                chunks += track.chunker.finish()
            else:
                unfinished.append((window, track))
            yield track, chunks
        active = unfinished
        if not active and not upcoming:
            return

    for index, span in enumerate(spans):
        if round(span.start_s * sample_rate) >= reader.position:
            active.extend(open_tracks(next(_iterate_windows(index, span, sample_rate))))
    duration_s = reader.position / sample_rate
    for window, track in active:
        if window.min_end <= reader.position:
            track.is_finished = True
            track.is_missing = window.start >= reader.position and bool(
                window.start or reader.damage
            )
            overruns = duration_s + END_TOLERANCE_S < spans[track.span_index].end_s < math.inf
            track.message = reader.damage or (
                f"the audio ends at {duration_s:.2f} s" if overruns or track.is_missing else ""
            )
            yield track, track.chunker.finish()
