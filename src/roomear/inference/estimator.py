"""The Python API for estimating room acoustics from files and arrays."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roomear.audio import AudioError, AudioSource, get_source_name, open_audio, open_seekable
from roomear.errors import RoomearError
from roomear.inference.accumulator import NO_SPEECH_MESSAGE
from roomear.inference.analysis import ChunkAnalysis, ChunkAnalyzer
from roomear.inference.backend import OnnxBackend
from roomear.inference.pipeline import AudioRequest, create_error_row, estimate_requests
from roomear.inference.pooling import Evidence, compute_parameters, convert_outputs
from roomear.inference.windows import Span, Windows, iterate_track_chunks
from roomear.io.filesystem import PathLike
from roomear.model_file import DEFAULT_MODEL, ModelFile
from roomear.schema import Estimate


def _create_span(
    channel: int | None, start_s: float, end_s: float | None, windows: Windows | None = None
) -> Span:
    stop_s = math.inf if end_s is None else float(end_s)
    if not 0 <= start_s < stop_s:
        raise RoomearError(f"expected 0 <= start_s < end_s; got start_s={start_s}, end_s={end_s}")
    return Span(float(start_s), stop_s, None if channel is None else [channel], windows)


class Estimator:
    """A loaded model. Reusable, picklable and thread-safe.

    Audio is a path, a URL, the bytes of a file, an open binary file, a Hugging Face audio value,
    or an array or tensor with its `sample_rate` in Hz. Unusable audio gives a row whose `status`
    and `message` state the cause; only an invalid argument raises `RoomearError`.

    Args:
        model: A bundled model's name, the path of a model file, or its content.

    Raises:
        RoomearError: If `model` is not a valid model file.
    """

    def __init__(self, model: PathLike | bytes = DEFAULT_MODEL) -> None:
        self.model = ModelFile(model)
        backend = OnnxBackend(self.model)
        detects_speech = "speech_logit" in self.model.outputs
        detector = backend if detects_speech else get_default_estimator().analyzer.backend
        self.analyzer: ChunkAnalyzer = ChunkAnalyzer(backend, detector)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_estimator, (self.model.content,)

    def estimate(
        self,
        audio: AudioSource,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        start_s: float = 0.0,
        end_s: float | None = None,
    ) -> Estimate:
        """Estimate the room acoustics of one channel.

        Args:
            audio: The recording.
            sample_rate: The rate in Hz, if `audio` is an array or tensor.
            channel: The channel's index; by default the first channel that has speech.
            start_s: The start of the span to estimate.
            end_s: The end of the span; by default the end of the audio.

        Returns:
            The result row.
        """
        span, file = _create_span(channel or 0, start_s, end_s), get_source_name(audio)
        try:
            with open_seekable(audio) as source:
                with open_audio(source, sample_rate) as reader:
                    (row,) = self.estimate_spans(reader, [span], file=file)[0]
                other_channels = range(1, reader.channel_count if channel is None else 1)
                if row.status != "no_speech" or not other_channels or source is reader:
                    return row
                spans = [span._replace(channels=other_channels)]
                rows = self.estimate_spans(source, spans, sample_rate, file=file)[0]
        except AudioError as error:
            return self.create_error_row(file, str(error), span)
        return next((other for other in rows if other.status != "no_speech"), row)

    def estimate_many(
        self,
        clips: Iterable[AudioSource],
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        jobs: int | None = None,
    ) -> list[Estimate]:
        """Return `estimate` of each clip, in order, on `jobs` threads (default: one per core)."""
        from concurrent.futures import ThreadPoolExecutor

        from roomear.parallel import resolve_job_count

        if isinstance(clips, str | bytes | os.PathLike) or hasattr(clips, "read"):
            raise RoomearError("estimate_many takes a list of clips; for one clip, use estimate")
        estimate_clip = partial(self.estimate, sample_rate=sample_rate, channel=channel)
        thread_count = resolve_job_count(jobs)
        with ThreadPoolExecutor(thread_count) as pool:
            return list(pool.map(estimate_clip, clips, buffersize=8 * thread_count))

    def rows(
        self,
        audio: AudioSource,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        window: float | None = None,
        hop: float | None = None,
        start_s: float = 0.0,
        end_s: float | None = None,
    ) -> list[Estimate]:
        """Return the rows that `roomear estimate` gives, ordered by channel and then by time.

        Args:
            audio: The recording.
            sample_rate: The rate in Hz, if `audio` is an array or tensor.
            channel: The channel's index; by default every channel gets its own rows.
            window: The window length in seconds; by default one row covers the whole span.
            hop: The seconds between the starts of windows; by default `window`.
            start_s: The start of the span to estimate.
            end_s: The end of the span; by default the end of the audio.
        """
        span = _create_span(channel, start_s, end_s, Windows.from_options(window, hop))
        return self.estimate_spans(audio, [span], sample_rate)[0]

    def estimate_spans(
        self,
        audio: AudioSource,
        spans: Sequence[Span],
        sample_rate: float | None = None,
        *,
        file: str | None = None,
    ) -> list[list[Estimate]]:
        """Return the rows of each span, decoding `audio` once. `file` names it in the rows."""
        return self.estimate_batch([AudioRequest(audio, spans, sample_rate, file)])[0]

    def estimate_batch(self, requests: Iterable[AudioRequest]) -> list[list[list[Estimate]]]:
        """Return `estimate_spans` of each request. Their chunks share calls to the model."""
        return estimate_requests(self.analyzer, requests)

    def create_error_row(self, file: str | None, message: str, span: Span) -> Estimate:
        """Return the `error` row of a `span` of `file` that could not be read."""
        return create_error_row(self.model.name, file, message, span)

    def analyze(
        self,
        audio: AudioSource,
        sample_rate: float | None = None,
        *,
        channel: int = 0,
        start_s: float = 0.0,
        end_s: float | None = None,
    ) -> Iterator[ChunkAnalysis]:
        """Yield the model's outputs over time for one channel, in constant memory.

        The arguments are those of `estimate`.

        Raises:
            AudioError: If `audio` cannot be read or lacks `channel`.
        """
        span = _create_span(channel, start_s, end_s)
        with open_audio(audio, sample_rate) as reader:
            reader.check_channel(channel)
            for _, chunks in iterate_track_chunks(reader, [span]):
                for analyses in self.analyzer.analyze(chunks):
                    yield from analyses

    def estimate_sums(self, sums: ArrayLike) -> list[Estimate]:
        """Return the parameters and intervals for sums of steps of `ChunkAnalysis.evidence`.

        Args:
            sums: One sum per row, shape (rows, n). The caller decides whether it holds speech.
        """
        backend = self.analyzer.backend
        outputs = backend.predict_parameters(np.reshape(sums, (-1, backend.evidence_size)))
        return [self._create_ok_row(convert_outputs(self.model, row)) for row in outputs]

    def pool(self, estimates: Iterable[Estimate]) -> Estimate:
        """Return one estimate from several of the same room. Those without speech are ignored.

        Raises:
            RoomearError: If another model made any of `estimates`.
        """
        rows = [row for row in estimates if row.evidence is not None]
        if other := next((row.model for row in rows if row.model != self.model.name), None):
            raise RoomearError(f"{self.model.name} can only pool its own estimates, not {other}'s")
        if not rows:
            return Estimate(status="no_speech", message=NO_SPEECH_MESSAGE, model=self.model.name)
        backend = self.analyzer.backend
        evidence = Evidence.from_arrays([np.asarray(row.evidence) for row in rows], backend)
        parameters = {
            name: value
            for name, value in compute_parameters(backend, [evidence])[0].items()
            if any(getattr(row, name) is not None for row in rows)
        }
        speech_s = round(sum(row.speech_s or 0 for row in rows), 3)
        return self._create_ok_row(parameters, speech_s=speech_s, evidence=evidence.to_array())

    def _create_ok_row(self, parameters: dict[str, float], **fields: Any) -> Estimate:
        fields.update(parameters)
        return Estimate(status="ok", model=self.model.name, **fields)


@lru_cache(maxsize=16)
def _unpickle_estimator(content: bytes) -> Estimator:
    return Estimator(content)


@cache
def get_default_estimator() -> Estimator:
    """Return the estimator of the default model, which is loaded once per process."""
    return Estimator()


def estimate(
    audio: AudioSource,
    sample_rate: float | None = None,
    *,
    channel: int | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
) -> Estimate:
    """Estimate the room acoustics of one channel with the default model.

    Args:
        audio: A path, a URL, the bytes of a file, an open binary file, a Hugging Face audio
            value, or an array or tensor whose shorter axis is its channels.
        sample_rate: The rate in Hz, if `audio` is an array or tensor.
        channel: The channel's index; by default the first channel that has speech.
        start_s: The start of the span to estimate.
        end_s: The end of the span; by default the end of the audio.

    Returns:
        The result row. If the audio is unusable, its `status` and `message` state the cause.

    Raises:
        RoomearError: If an argument is invalid.
    """
    return get_default_estimator().estimate(
        audio, sample_rate, channel=channel, start_s=start_s, end_s=end_s
    )
