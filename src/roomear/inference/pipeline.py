"""The flow from audio to rows: decode, chunk, run the backend in batches, accumulate."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from roomear.audio import AudioError, AudioReader, AudioSource, get_source_name, open_audio
from roomear.inference.accumulator import EstimateAccumulator, create_rows
from roomear.inference.analysis import ChunkAnalyzer
from roomear.inference.chunking import CHUNK_HOPS, Chunk
from roomear.inference.windows import Span, Track, iterate_track_chunks
from roomear.schema import Estimate

# The queue is flushed at either size, which bounds its memory.
MAX_QUEUED_HOPS = 8 * CHUNK_HOPS
MAX_QUEUED_ROWS = 64


class AudioRequest(NamedTuple):
    """The spans to estimate in one recording.

    Attributes:
        sample_rate: The rate in Hz if `audio` is an array.
        file: The rows' `file`; by default the path or URL of `audio`.
    """

    audio: AudioSource
    spans: Sequence[Span]
    sample_rate: float | None = None
    file: str | None = None


class _ChunkQueue:
    """Collects chunks of any number of recordings, so that they share calls to the model."""

    def __init__(self, analyzer: ChunkAnalyzer) -> None:
        self._analyzer = analyzer
        self._chunks: list[tuple[Chunk, EstimateAccumulator]] = []
        self._finished: list[tuple[EstimateAccumulator, list[Estimate]]] = []
        self._hop_count = 0

    def add_chunks(self, chunks: Sequence[Chunk], accumulator: EstimateAccumulator) -> None:
        """Queue `chunks`, whose analyses go to `accumulator`."""
        for chunk in chunks:
            if self._hop_count >= MAX_QUEUED_HOPS:
                self.flush()
            self._chunks.append((chunk, accumulator))
            self._hop_count += len(chunk)

    def add_row(self, accumulator: EstimateAccumulator, rows: list[Estimate]) -> None:
        """Queue the row of `accumulator`, to be appended to `rows` after its chunks have run."""
        self._finished.append((accumulator, rows))
        if len(self._finished) >= MAX_QUEUED_ROWS:
            self.flush()

    def flush(self) -> None:
        """Run all queued chunks, and create all queued rows."""
        groups = self._analyzer.analyze([chunk for chunk, _ in self._chunks])
        for (_, accumulator), analyses in zip(self._chunks, groups, strict=True):
            for analysis in analyses:
                accumulator.add(analysis)
        new_rows = create_rows(self._analyzer.backend, [entry for entry, _ in self._finished])
        for (_, rows), row in zip(self._finished, new_rows, strict=True):
            rows.append(row)
        self._chunks, self._finished, self._hop_count = [], [], 0


def create_error_row(
    model_name: str, file: str | None, message: str, span: Span, channel: int | None = None
) -> Estimate:
    """Return the row of a `span` that could not be read. A whole file's row has no times."""
    end_s = span.end_s if span.end_s < math.inf else None
    start_s = span.start_s if span.start_s or end_s is not None else None
    return Estimate(
        status="error",
        file=file,
        channel=channel,
        start_s=start_s,
        end_s=end_s,
        message=message,
        model=model_name,
    )


def _queue_recording(
    queue: _ChunkQueue, reader: AudioReader, spans: Sequence[Span], file: str | None, model: str
) -> list[list[Estimate]]:
    """Queue all chunks of `reader`, and return the lists to which `queue` appends the rows."""
    rows = [
        [
            create_error_row(model, file, reader.describe_missing_channel(channel), span, channel)
            for channel in set(span.channels or ()).difference(range(reader.channel_count))
        ]
        for span in spans
    ]
    accumulators: dict[Track, EstimateAccumulator] = {}
    for track, chunks in iterate_track_chunks(reader, spans):
        span_rows = rows[track.span_index]
        if track.is_missing:
            span = spans[track.span_index]
            span_rows.append(create_error_row(model, file, track.message, span, track.channel))
            continue
        if track not in accumulators:
            accumulators[track] = EstimateAccumulator(track.chunker, file, track.channel)
        queue.add_chunks(chunks, accumulators[track])
        if track.is_finished:
            accumulators[track].warning = track.message
            queue.add_row(accumulators.pop(track), span_rows)
    return rows


def estimate_requests(
    analyzer: ChunkAnalyzer, requests: Iterable[AudioRequest]
) -> list[list[list[Estimate]]]:
    """Return the rows of each span of each request, ordered by channel and then by time.

    If a recording cannot be decoded or read to its end, each of its spans gets an `error` row.
    """
    queue, model, results = _ChunkQueue(analyzer), analyzer.backend.model.name, []
    for audio, spans, sample_rate, name in requests:
        file = get_source_name(audio if name is None else name)
        try:
            with open_audio(audio, sample_rate) as reader:
                rows = _queue_recording(queue, reader, spans, file, model)
        except AudioError as error:
            rows = [[create_error_row(model, file, str(error), span)] for span in spans]
        results.append(rows)
    queue.flush()
    return [
        [sorted(span_rows, key=lambda row: row.channel or 0) for span_rows in rows]
        for rows in results
    ]
