"""Transcribing a corpus with a pretrained recognizer or a `.asr` file."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING

from roomear.asr.splitting import split_at_pauses
from roomear.audio import FloatArray, prefix_audio_errors
from roomear.dereverberation.stream import Dereverberator, dereverberate
from roomear.errors import RoomearError, require_extra
from roomear.io.filesystem import PathLike
from roomear.io.urls import is_url, redact_url
from roomear.manifests.discovery import list_segments
from roomear.manifests.reader import open_segment, read_segment
from roomear.manifests.segment import AudioSegment, Conversion
from roomear.parallel import WORKER_CRASH_MESSAGE, map_in_processes, resolve_job_count

if TYPE_CHECKING:
    from roomear.asr.pretrained.recognizer import PretrainedRecognizer
    from roomear.asr.recogniser import Recogniser


@dataclass(frozen=True, kw_only=True)
class TranscriptionConfig:
    """The options of `transcribe_corpus`.

    Attributes:
        model: A Hugging Face model's name or directory, or a `.asr` file.
        inputs: Files, directories, manifests or URLs.
        dereverb: Whether to dereverberate first. By default, only for a Hugging Face model:
            a `.asr` file is trained on reverberant speech.
        language: The language code for a multilingual Whisper; by default, it is detected.
        audio_column: The audio column of a data set that has several.
        jobs: The number of cores to use; by default, all.
    """

    model: PathLike
    inputs: Sequence[PathLike]
    dereverb: bool | None = None
    language: str | None = None
    audio_column: str | None = None
    jobs: int | None = None


@dataclass(frozen=True)
class Transcript:
    """The `text` of the utterance whose id or file is `name`, or else an `error` that names it."""

    name: str
    text: str = ""
    error: str | None = None


def _get_name(segment: AudioSegment) -> str:
    return dataclasses.replace(segment, file=redact_url(segment.file)).name


def _transcribe_segment(
    recognizer: Recogniser, dereverb: bool, segment: AudioSegment
) -> Transcript:
    from roomear.asr.recogniser import MAX_DURATION_S

    try:
        waveform, sample_rate = read_segment(segment, MAX_DURATION_S)
        if dereverb:
            waveform = dereverberate(waveform, sample_rate)
        return Transcript(_get_name(segment), recognizer(waveform, sample_rate))
    except RoomearError as error:
        return Transcript(_get_name(segment), error=str(error))


def _create_crash_transcript(segment: AudioSegment) -> Transcript:
    return Transcript(name := _get_name(segment), error=f"{name}: {WORKER_CRASH_MESSAGE}")


def _transcribe_with_file(
    config: TranscriptionConfig, segments: Sequence[AudioSegment]
) -> Iterator[Transcript]:
    require_extra("asr")
    from roomear.asr.recogniser import Recogniser

    if config.language:
        raise RoomearError(f"{config.model} has no choice of language; got {config.language!r}")
    transcribe = partial(_transcribe_segment, Recogniser.load(config.model), bool(config.dereverb))
    return map_in_processes(transcribe, segments, config.jobs, on_crash=_create_crash_transcript)


def _iterate_chunks(
    segments: Sequence[AudioSegment], sample_rate: int, max_duration_s: float, preset: str | None
) -> Iterator[FloatArray | Transcript]:
    """Yield the chunks of each segment's first channel, followed by its transcript without text."""
    for segment in segments:
        conversion = segment.conversion or Conversion()
        mono_segment = dataclasses.replace(
            segment,
            channels=(segment.channels or (0,))[:1],
            conversion=Conversion(conversion.downmix, (*conversion.sample_rates, sample_rate)),
        )
        try:
            with (
                prefix_audio_errors(redact_url(segment.file)),
                open_segment(mono_segment) as reader,
            ):
                blocks = reader.read_blocks()
                if preset:
                    blocks = Dereverberator(sample_rate, preset).process(blocks)
                waveforms = (block[0] for block in blocks)
                yield from split_at_pauses(waveforms, sample_rate, max_duration_s)
        except RoomearError as error:
            yield Transcript(_get_name(segment), error=str(error))
        else:
            yield Transcript(_get_name(segment))


def _decode_chunks(
    recognizer: PretrainedRecognizer, items: Iterator[FloatArray | Transcript]
) -> Iterator[Transcript]:
    """Decode the chunks of `_iterate_chunks` in batches that span files."""
    parts: list[str] = []
    # A short file gives two items: its only chunk and its transcript.
    for batch in batched(items, 2 * recognizer.batch_size, strict=False):
        chunks = [item for item in batch if not isinstance(item, Transcript)]
        texts = iter(recognizer.transcribe_chunks(chunks))
        for item in batch:
            if isinstance(item, Transcript):
                yield item if item.error else Transcript(item.name, " ".join(filter(None, parts)))
                parts = []
            else:
                parts.append(next(texts))


def _transcribe_with_pretrained(
    config: TranscriptionConfig, segments: Sequence[AudioSegment]
) -> Iterator[Transcript]:
    require_extra("pretrained")
    import torch

    from roomear.asr.pretrained.recognizer import MAX_CHUNK_S, PretrainedRecognizer

    if config.jobs:
        torch.set_num_threads(resolve_job_count(config.jobs))
    recognizer = PretrainedRecognizer(config.model, config.language)
    preset = None if config.dereverb is False else recognizer.preset
    chunks = _iterate_chunks(segments, recognizer.sample_rate, MAX_CHUNK_S, preset)
    return _decode_chunks(recognizer, chunks)


def transcribe_corpus(
    config: TranscriptionConfig, on_progress: Callable[[int, int], object] | None = None
) -> Iterator[Transcript]:
    """Transcribe the first channel of each utterance.

    Args:
        config: The model and the inputs.
        on_progress: Called with the numbers of completed and total utterances.

    Yields:
        One transcript for each utterance, in input order. Unreadable audio sets its `error`.

    Raises:
        RoomearError: If the model cannot be loaded, its extra is missing, or there is no audio.
    """
    model = os.fspath(config.model)
    is_file = os.path.isfile(model) or is_url(model) or model.endswith(".asr")
    segments = list_segments(config.inputs, audio_column=config.audio_column)
    transcribe = _transcribe_with_file if is_file else _transcribe_with_pretrained
    for completed, transcript in enumerate(transcribe(config, segments), 1):
        if on_progress:
            on_progress(completed, len(segments))
        yield transcript
