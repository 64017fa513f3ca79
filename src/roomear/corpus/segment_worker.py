"""Cutting one audio file into clips, and writing their audio."""

import dataclasses
import hashlib
import io
import math
import os
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import soundfile

from roomear.audio import AudioReader, FloatArray
from roomear.corpus.processor import FileProcessor
from roomear.corpus.tasks import Task
from roomear.corpus.worker import select_channels
from roomear.inference.estimator import Estimator
from roomear.io.filesystem import path_exists, write_atomically
from roomear.io.urls import join_path, redact_text, redact_url, split_query
from roomear.manifests.reader import open_recording
from roomear.manifests.segment import AudioSegment
from roomear.schema import COLUMNS, Estimate
from roomear.segmentation.clips import Clip
from roomear.segmentation.planning import ClipRules
from roomear.segmentation.segmenter import Segmenter

CLIP_DIRECTORY = "clips"
MAX_STEM_LENGTH = 48
# A diarizer's turn can start or end inside a word, so a cut at its edge needs this much pause.
TURN_EDGE_PAUSE_S = 0.096
# `datasets` takes a file whose path has one of these words, in lower case, for part of a split.
SPLIT_WORDS = re.compile(r"train|dev|val|test|eval")


@dataclass(frozen=True)
class ClipRecord:
    """A clip that was kept.

    Attributes:
        name: A name that is unique in the corpus, and that starts with its recording's name.
        file_name: The clip's audio file, relative to the output directory, if one was written.
        estimate: The estimate. Its `file`, `channel`, `id`, `start_s` and `end_s` describe the
            source, and its `group` is the speaker, if known.
    """

    name: str
    file_name: str | None
    estimate: Estimate


@dataclass
class RecordingResult:
    """The outcome for one audio file.

    Attributes:
        file: The path or redacted URL.
        name: A name that is unique in the corpus, and safe as a file name and a Kaldi key.
        sample_rate: The rate in Hz.
        channel_count: The number of channels.
        sample_count: The length, or with `decodes_to_end` false, at least the end of each clip.
        duration_s: The seconds that were examined, over all channels.
        clips: The clips, by channel and then by time.
        dropped_s: The seconds of speech in no clip, by reason.
        message: A warning, or the cause if `is_error`.
    """

    file: str
    name: str
    sample_rate: float = 0.0
    channel_count: int = 0
    sample_count: int = 0
    duration_s: float = 0.0
    clips: list[ClipRecord] = field(default_factory=list)
    dropped_s: Counter[str] = field(default_factory=Counter)
    message: str | None = None
    is_error: bool = False


def _create_result(segment: AudioSegment) -> RecordingResult:
    file = redact_url(segment.file)
    stem = os.path.splitext(os.path.basename(split_query(file)[0]))[0]
    stem = re.sub(r"[^\w-]+", "_", stem).strip("_-")[:MAX_STEM_LENGTH] or "audio"
    stem = SPLIT_WORDS.sub(lambda match: match[0].capitalize(), stem)
    digest = hashlib.blake2b(ascii((file, segment.conversion)).encode(), digest_size=6).hexdigest()
    return RecordingResult(file, f"{stem}-{digest}")


def _convert_losslessly(samples: FloatArray) -> tuple[np.ndarray, str]:
    """Return `samples` in the smallest sample format that holds them exactly, and its name."""
    if samples.min() >= -1 and samples.max() < 1:
        for subtype, bit_depth, dtype in (("PCM_16", 16, np.int16), ("PCM_24", 24, np.int32)):
            scaled = samples * np.float32(2 ** (bit_depth - 1))
            if np.array_equal(integers := scaled.astype(dtype), scaled):
                return (integers << 8 if bit_depth == 24 else integers), subtype
    return samples, "FLOAT"


def _write_clip(path: str, clip: Clip) -> None:
    samples, subtype = _convert_losslessly(clip.samples)
    with write_atomically(path, durable=False) as temporary, temporary.open("wb") as file:
        # Python writes the file, because libsndfile does not report why a write failed.
        soundfile.write(
            content := io.BytesIO(), samples, round(clip.sample_rate), subtype, format="WAV"
        )
        file.write(content.getbuffer())


@dataclass
class _Track:
    """One channel of one segment, between two sample indices."""

    segment: AudioSegment
    channel: int
    channels: list[int]
    start: int
    stop: float
    segmenter: Segmenter


@dataclass(frozen=True)
class SegmentationWorker(FileProcessor[RecordingResult]):
    """The estimator, and every option that changes a clip. A task has exactly one row.

    Attributes:
        estimator: The model.
        rules: The durations and limits.
        channel: The only channel to cut; None means all.
        audio_directory: The directory for the clips' audio; None writes no audio.
        is_diarized: Whether the segments are a diarizer's turns.
        decodes_to_end: Whether the file's length is needed.
    """

    estimator: Estimator
    rules: ClipRules
    channel: int | None = None
    audio_directory: str | None = None
    is_diarized: bool = False
    decodes_to_end: bool = False

    def get_key(self) -> str:
        """Return the model's name and hash, the options and the columns."""
        names = {
            "estimator": self.estimator.model.name,
            "audio_directory": bool(self.audio_directory),
        }
        return repr((vars(self) | names, list(COLUMNS)))

    def _open_tracks(self, segment: AudioSegment, reader: AudioReader) -> Iterator[_Track]:
        rate = reader.sample_rate
        channels = list(select_channels(segment, self.channel) or range(reader.channel_count))
        start = round(segment.start_s * rate)
        stop = segment.end_s if math.isinf(segment.end_s) else round(segment.end_s * rate)
        pause_s = TURN_EDGE_PAUSE_S if self.is_diarized and start else 0.0
        for index, channel in enumerate(channels):
            reader.check_channel(channel)
            segmenter = Segmenter(self.estimator, self.rules, rate, index, start / rate, pause_s)
            yield _Track(segment, channel, channels, start, stop, segmenter)

    def _iterate_clips(
        self, task: Task, reader: AudioReader, result: RecordingResult
    ) -> Iterator[tuple[_Track, Clip]]:
        """Decode `reader` once for all segments, and add the durations to `result`."""
        upcoming = deque(sorted(task, key=lambda segment: segment.start_s))
        active: list[_Track] = []

        def finish_track(track: _Track, pause_s: float) -> Iterator[tuple[_Track, Clip]]:
            yield from ((track, clip) for clip in track.segmenter.finish(pause_s))
            result.dropped_s.update(track.segmenter.dropped_s)
            result.duration_s += (
                min(track.stop, reader.position) - track.start
            ) / reader.sample_rate

        reader.skip_to(round(upcoming[0].start_s * reader.sample_rate))
        for block in reader.read_blocks():
            block_start = reader.position - block.shape[1]
            while upcoming and round(upcoming[0].start_s * reader.sample_rate) < reader.position:
                active += self._open_tracks(upcoming.popleft(), reader)
            for track in active:
                stop = int(min(track.stop, reader.position)) - block_start
                part = block[:, max(0, track.start - block_start) : stop]
                if len(track.channels) < len(block):
                    part = part[track.channels]
                if part.size:
                    yield from ((track, clip) for clip in track.segmenter.push(part))
                if track.stop < reader.position:  # more audio follows, so a word may go on
                    yield from finish_track(track, TURN_EDGE_PAUSE_S if self.is_diarized else 0.0)
            active = [track for track in active if track.stop >= reader.position]
            if not (active or upcoming or self.decodes_to_end):
                return
        for track in active:
            yield from finish_track(track, 0.0)
        if upcoming and upcoming[-1].start_s:
            duration_s = reader.position / reader.sample_rate
            result.message = f"the audio ends at {duration_s:.2f} s, before some of its spans"

    def _store_clip(self, track: _Track, clip: Clip, result: RecordingResult) -> ClipRecord:
        segment = track.segment
        estimate = dataclasses.replace(
            clip.estimate,
            file=result.file,
            channel=track.channel,
            id=segment.id and redact_url(segment.id),
            group=segment.values.get("speaker"),
        )
        start_ms, end_ms = (round(1000 * (t or 0)) for t in (estimate.start_s, estimate.end_s))
        name = f"{result.name}-{track.channel}-{start_ms:08}-{end_ms:08}"
        if not self.audio_directory:
            return ClipRecord(name, None, estimate)
        file_name = f"{CLIP_DIRECTORY}/{result.name}/{name}.wav"
        _write_clip(join_path(self.audio_directory, file_name), clip)
        return ClipRecord(name, file_name, estimate)

    def process(self, task: Task) -> list[RecordingResult]:
        """Cut the file, and write its clips."""
        result = _create_result(task[0])
        with open_recording(task[0]) as reader:
            clips = self._iterate_clips(task, reader, result)
            records = (self._store_clip(track, clip, result) for track, clip in clips)
            # Segments that overlap can give the same clip twice.
            result.clips = [record for _, record in sorted({r.name: r for r in records}.items())]
            result.sample_rate, result.channel_count = reader.sample_rate, reader.channel_count
            result.sample_count = reader.position
            messages = [reader.damage or result.message, *(segment.warning for segment in task)]
        result.message = redact_text("; ".join(dict.fromkeys(filter(None, messages)))) or None
        return [result]

    def create_error_rows(self, task: Task, message: str) -> list[RecordingResult]:
        """Return a result without clips."""
        return [dataclasses.replace(_create_result(task[0]), message=message, is_error=True)]

    def encode_row(self, row: RecordingResult) -> Any:
        """Return the attributes as a dictionary."""
        clips = [
            [clip.name, clip.file_name, *clip.estimate.as_dict().values()] for clip in row.clips
        ]
        return vars(row) | {"clips": clips}

    def decode_row(self, value: Any) -> RecordingResult:
        """Invert `encode_row`."""
        clips = [
            ClipRecord(name, file_name, Estimate(**dict(zip(COLUMNS, cells, strict=True))))
            for name, file_name, *cells in value["clips"]
        ]
        return RecordingResult(**value | {"clips": clips, "dropped_s": Counter(value["dropped_s"])})

    def is_reusable(self, rows: list[RecordingResult]) -> bool:
        """Return whether the file was read, and all its clips exist."""
        (result,) = rows
        return not result.is_error and all(
            path_exists(join_path(self.audio_directory, clip.file_name))
            for clip in result.clips
            if self.audio_directory and clip.file_name
        )
