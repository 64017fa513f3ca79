"""Decoding a segment's audio as its manifest prescribes. Every command reads through here."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from roomear.audio import AudioError, AudioReader, FloatArray, open_audio, prefix_audio_errors
from roomear.errors import RoomearError, format_error
from roomear.manifests.segment import AudioSegment


def _select_channels(source: AudioReader, channels: Sequence[int] | None) -> list[int]:
    """Return `channels`, or all of `source`'s if there are none."""
    source.check_channel(max(channels or [0]))
    return list(channels or range(source.channel_count))


class _DownmixReader(AudioReader):
    def __init__(self, source: AudioReader, channels: Sequence[int]) -> None:
        super().__init__(source.sample_rate, 1)
        self._channels = _select_channels(source, channels)
        self._source = source

    def skip_to(self, position: int) -> None:
        self._source.skip_to(position)
        self.position = self._source.position

    def _decode(self) -> Iterator[FloatArray]:
        for block in self._source.read_blocks():
            self.damage = self._source.damage
            yield block[self._channels].mean(axis=0, keepdims=True)
        self.damage = self._source.damage


class _ResamplingReader(AudioReader):
    def __init__(self, source: AudioReader, sample_rate: int) -> None:
        super().__init__(sample_rate, source.channel_count)
        self._source = source

    def _decode(self) -> Iterator[FloatArray]:
        import soxr

        stream = soxr.ResampleStream(self._source.sample_rate, self.sample_rate, self.channel_count)
        for block in self._source.read_blocks():
            self.damage = self._source.damage
            if len(resampled := stream.resample_chunk(block.T.copy())):
                yield resampled.T.copy()
        self.damage = self._source.damage
        remainder = stream.resample_chunk(np.empty((0, self.channel_count), np.float32), last=True)
        if len(remainder):
            yield remainder.T.copy()


class _SpanReader(AudioReader):
    def __init__(self, source: AudioReader, segment: AudioSegment) -> None:
        self._channels = _select_channels(source, segment.channels)
        super().__init__(source.sample_rate, len(self._channels))
        self._source = source
        self._start = round(segment.start_s * self.sample_rate)
        self._end = segment.end_s * self.sample_rate

    def _decode(self) -> Iterator[FloatArray]:
        source = self._source
        source.skip_to(self._start)
        for block in source.read_blocks():
            block_start = source.position - block.shape[1]
            end = round(min(self._end, source.position))
            part = block[self._channels, max(0, self._start - block_start) : end - block_start]
            if part.size:
                yield part
            if source.position >= self._end:
                return
        self.damage = source.damage
        if self._start and source.position <= self._start:
            raise AudioError(
                source.damage or f"the audio ends at {source.position / self.sample_rate:.2f} s"
            )


@contextmanager
def open_recording(segment: AudioSegment) -> Iterator[AudioReader]:
    """Open the whole recording that `segment` is a part of.

    The manifest's downmix and resampling are applied; the span and the channels are not.

    Args:
        segment: Any of the segments that share an `audio_key`.

    Yields:
        A reader at the start of the recording.

    Raises:
        AudioError: The audio cannot be read. The message is the cause, without the file.

    """
    if segment.error:
        raise AudioError(segment.error)
    with ExitStack() as stack:
        try:
            locator = segment.locator
            reader = stack.enter_context(
                locator.open_audio() if locator else open_audio(segment.file)
            )
        except (OSError, EOFError, zlib.error) as error:
            raise AudioError(f"it cannot be read: {format_error(error)}") from error
        if conversion := segment.conversion:
            if conversion.downmix is not None:
                reader = _DownmixReader(reader, conversion.downmix)
            for sample_rate in conversion.sample_rates:
                if sample_rate != reader.sample_rate:
                    reader = _ResamplingReader(reader, sample_rate)
        yield reader


@contextmanager
def open_segment(segment: AudioSegment) -> Iterator[AudioReader]:
    """Open the span and the channels of `segment`.

    Args:
        segment: The segment to decode.

    Yields:
        A reader whose position 0 is `segment.start_s` and whose channels are `segment.channels`.

    Raises:
        AudioError: The audio cannot be read, lacks a channel, or ends before the span starts.

    """
    with open_recording(segment) as reader:
        is_whole = segment.start_s == 0 and segment.end_s == math.inf and not segment.channels
        yield reader if is_whole else _SpanReader(reader, segment)


def read_segment(
    segment: AudioSegment, max_duration_s: float = math.inf
) -> tuple[FloatArray, float]:
    """Decode the first channel of `segment`.

    Args:
        segment: The segment to decode.
        max_duration_s: The longest span to accept, in seconds.

    Returns:
        The waveform, shape (samples,), and its sample rate in Hz.

    Raises:
        RoomearError: The audio cannot be read or is too long. The message names the file.

    """
    with prefix_audio_errors(segment.file), open_segment(segment) as reader:
        return reader.read(channel=0, max_duration_s=max_duration_s)[0], reader.sample_rate


def measure_duration(segment: AudioSegment, limit_s: float) -> float:
    """Return the duration of `segment`'s recording in seconds, decoding at most `limit_s` of it.

    The result is infinite if the recording is longer than `limit_s`, and NaN if it is unreadable.
    """
    with suppress(RoomearError), open_recording(segment) as reader:
        if all(reader.position <= limit_s * reader.sample_rate for _ in reader.read_blocks()):
            return reader.position / reader.sample_rate
        return math.inf
    return math.nan
