"""Reading audio as it arrives, from a microphone or a pipe."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from roomear.audio.base import AudioError, AudioReader, FloatArray, convert_to_float32
from roomear.errors import require_extra

BLOCK_S = 0.1
PIPE_BLOCK_SIZE = 1024


class _CallbackReader(AudioReader):
    """`read_samples(count)` returns up to `count` samples, shape (samples, channels)."""

    def __init__(
        self, sample_rate: float, channel_count: int, read_samples: Callable[[int], np.ndarray]
    ) -> None:
        super().__init__(sample_rate, channel_count)
        self._read_samples = read_samples

    def _decode(self) -> Iterator[FloatArray]:
        while len(block := self._read_samples(round(BLOCK_S * self.sample_rate))):
            yield convert_to_float32(block.T)


def is_stdin_piped() -> bool:
    """Return whether standard input is a pipe or a file, rather than a terminal or /dev/null."""
    return not stat.S_ISCHR(os.fstat(0).st_mode)


def _read_raw_samples(count: int) -> np.ndarray:
    data = sys.stdin.buffer.read(2 * count)
    return np.frombuffer(data, "<i2", len(data) // 2)[:, None]


@contextmanager
def open_stdin(raw_sample_rate: int | None) -> Iterator[AudioReader]:
    """Open standard input: any streamable format, or 16-bit mono PCM at `raw_sample_rate`."""
    if raw_sample_rate is not None:
        yield _CallbackReader(raw_sample_rate, 1, _read_raw_samples)
        return
    from roomear.audio.ffmpeg import FfmpegReader

    with (
        open(0, "rb", buffering=0, closefd=False) as pipe,
        closing(FfmpegReader(pipe, block_size=PIPE_BLOCK_SIZE)) as reader,
    ):
        yield reader


@contextmanager
def open_microphone(device: str | None, channel_count: int) -> Iterator[AudioReader]:
    """Open the input `device` (an index, or part of a name) at its own rate. Needs [mic].

    Raises:
        AudioError: If PortAudio or the device is missing, or the device cannot be opened.
    """
    require_extra("mic")
    try:
        import sounddevice
    except OSError as error:
        raise AudioError(
            "the PortAudio library is missing (on Debian: apt install libportaudio2)"
        ) from error
    try:
        with sounddevice.InputStream(
            device=int(device) if device and device.isdecimal() else device, channels=channel_count
        ) as stream:
            yield _CallbackReader(
                stream.samplerate, channel_count, lambda count: stream.read(count)[0]
            )
    except sounddevice.PortAudioError as error:
        raise AudioError(f"it cannot be opened: {error}") from error
    except ValueError as error:  # no such device, or several
        raise AudioError(str(error)) from error
