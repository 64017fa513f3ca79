"""Opening any audio source with the decoder that its content requires."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from roomear.audio.arrays import LIST_OF_CLIPS_MESSAGE, open_array
from roomear.audio.base import SAMPLE_RATE, AudioError, AudioReader, FloatArray
from roomear.audio.guarded_file import GuardedFile, create_read_error
from roomear.audio.headers import HeaderCheck, check_header
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, open_binary
from roomear.io.urls import redact_url

if TYPE_CHECKING:
    from roomear.audio.ffmpeg import FfmpegReader
    from roomear.audio.sndfile import SndfileReader


class AudioDecoder(Protocol):
    """torchcodec's decoder, which Hugging Face data sets give as a decoded audio value."""

    def get_all_samples(self) -> Any:
        """Return an object with the attributes `data` and `sample_rate`."""


type AudioSource = (
    PathLike | bytes | IO[bytes] | Mapping[str, Any] | AudioDecoder | ArrayLike | AudioReader
)


def _create_reader(
    file: GuardedFile, head: bytes, header: HeaderCheck
) -> SndfileReader | FfmpegReader:
    if head.startswith(b"fLaC") or (head.endswith(b"WAVE") and header.length_status == "valid"):
        from roomear.audio.sndfile import SndfileReader, UnsupportedFileError

        with suppress(UnsupportedFileError):  # WAV may hold codecs such as G.722
            return SndfileReader(file)
    from roomear.audio import ffmpeg, sphere

    if head.startswith(b"NIST_1A") and sphere.is_mulaw_shorten(file):
        return sphere.MulawShortenReader(file)
    return ffmpeg.FfmpegReader(file, header.length_status)


@contextmanager
def _open_decoder(seekable_file: IO[bytes]) -> Iterator[AudioReader]:
    file = GuardedFile(seekable_file)
    if not file.size:
        raise AudioError("the file is empty")
    try:
        head = file.read(12)
        header = check_header(file, head)
        file.patches = header.patches
        reader = _create_reader(file, head, header)
    finally:
        file.check_io()  # an I/O failure takes precedence over the decoder's diagnosis
    with closing(reader):
        reader.damage = header.warning
        yield reader


def _unwrap_source(source: Any) -> Any:
    """Return the file or samples of a Hugging Face audio value, and any other source as it is."""
    if hasattr(source, "get_all_samples"):
        try:
            samples = source.get_all_samples()
        except RuntimeError as error:
            raise AudioError(f"it cannot be decoded: {error}") from error
        return {"array": samples.data, "sampling_rate": samples.sample_rate}
    if isinstance(source, Mapping) and source.get("array") is None:
        if "bytes" not in source and "path" not in source:
            raise RoomearError(
                f"an audio value needs the key array, bytes or path; got {list(source)}"
            )
        return source.get("bytes") or source.get("path") or b""
    if isinstance(source, list | tuple) and any(
        isinstance(item, str | os.PathLike | bytes | Mapping | io.IOBase) for item in source[:1]
    ):
        raise RoomearError(LIST_OF_CLIPS_MESSAGE)
    if isinstance(source, io.TextIOBase):
        raise RoomearError("an audio file must be opened in binary mode ('rb')")
    return source


@contextmanager
def open_seekable(source: AudioSource) -> Iterator[Any]:
    """Yield `source` in a form that `open_audio` can open repeatedly, even if it is a pipe.

    A caller's open file is left open, at the offset that it had.

    Raises:
        AudioError: If `source` cannot be read.
    """
    value = _unwrap_source(source)
    with ExitStack() as stack:
        try:
            if isinstance(value, bytes | bytearray):
                value = io.BytesIO(value)
            elif isinstance(value, str | os.PathLike):
                value = stack.enter_context(open_binary(value))
            elif _is_file(value) and value.seekable():
                stack.callback(value.seek, value.tell())
            if _is_file(value) and not value.seekable():
                value = io.BytesIO(value.read())
        except (OSError, ValueError) as error:
            raise create_read_error(error) from error
        yield value


def _is_file(value: object) -> bool:
    return hasattr(value, "seekable")


@contextmanager
def open_audio(source: AudioSource, sample_rate: float | None = None) -> Iterator[AudioReader]:
    """Open audio for reading.

    Args:
        source: A path, a URL, the bytes of a file, an open binary file (read from its start), a
            Hugging Face audio value, an array, list or tensor, or an open reader.
        sample_rate: The rate in Hz, if `source` is an array, list or tensor.

    Raises:
        AudioError: If `source` cannot be read or decoded.
        RoomearError: If `source` has an invalid type or shape, or lacks its `sample_rate`.
    """
    with open_seekable(source) as value:
        if isinstance(value, Mapping):
            value, sample_rate = value["array"], value.get("sampling_rate", sample_rate)
        if isinstance(value, AudioReader):
            yield value
        elif _is_file(value):
            with _open_decoder(value) as reader:
                yield reader
        elif sample_rate is None:
            raise RoomearError("an array of audio needs its sample_rate")
        else:
            yield open_array(value, sample_rate)


def resample(
    samples: FloatArray, sample_rate: float, target_rate: float = SAMPLE_RATE
) -> FloatArray:
    """Return `samples`, shape (samples,), resampled from `sample_rate` to `target_rate`."""
    if sample_rate == target_rate:
        return samples
    import soxr

    return np.asarray(soxr.resample(samples, sample_rate, target_rate))


def get_source_name(source: AudioSource) -> str | None:
    """Return the path of `source`, or its URL without secrets, if it has one."""
    name = source.get("path") if isinstance(source, Mapping) else source
    if _is_file(source):
        name = getattr(source, "name", None)
    return redact_url(os.fspath(name)) if isinstance(name, str | os.PathLike) else None


@contextmanager
def prefix_audio_errors(name: PathLike) -> Iterator[None]:
    """Convert any `AudioError` in the block to a `RoomearError` that starts with `name`."""
    try:
        yield
    except AudioError as error:
        raise RoomearError(f"{redact_url(os.fspath(name))}: {error}") from error


def load_audio(path: PathLike) -> FloatArray:
    """Return the first channel of a file at 16 kHz, shape (samples,).

    Raises:
        RoomearError: If the file cannot be read. The message names it.
    """
    with prefix_audio_errors(path), open_audio(path) as reader:
        return resample(reader.read(channel=0)[0], reader.sample_rate)
