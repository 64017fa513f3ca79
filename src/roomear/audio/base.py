"""The interface of every decoder: a sample rate, a channel count and blocks of samples."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from roomear.errors import RoomearError

type FloatArray = NDArray[np.float32]

SAMPLE_RATE = 16_000  # Hz; every model runs at this rate
MIN_SAMPLE_RATE = 4000
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 256
BLOCK_SIZE = 1 << 19  # samples that are decoded at once, over all channels
MAX_AMPLITUDE = 1e12  # beyond this, powers overflow float32


class AudioError(RoomearError):
    """Unusable audio. The message is the cause alone, for the `message` of the file's row."""


class AudioReader(ABC):
    """Open audio that can be read once, from start to end.

    Attributes:
        sample_rate: The rate in Hz.
        channel_count: The number of channels.
        position: The index of the next sample that `read_blocks` yields.
        damage: A description of any truncation or invalid header; final once all blocks are read.

    Raises:
        AudioError: If `sample_rate` or `channel_count` is out of range.
    """

    damage = ""

    def __init__(self, sample_rate: float, channel_count: int) -> None:
        if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
            raise AudioError(
                f"a sample rate of {sample_rate} Hz is outside {MIN_SAMPLE_RATE} to "
                f"{MAX_SAMPLE_RATE} Hz"
            )
        if not 1 <= channel_count <= MAX_CHANNELS:
            raise AudioError(f"it has {channel_count} channels; 1 to {MAX_CHANNELS} are supported")
        self.sample_rate, self.channel_count = sample_rate, channel_count
        self.position = 0

    @abstractmethod
    def _decode(self) -> Iterator[FloatArray]:
        """Yield non-empty blocks, shape (channels, samples)."""

    def skip_to(self, position: int) -> None:  # noqa: B027
        """Before reading, advance toward `position` if the format can seek exactly."""

    def describe_missing_channel(self, channel: int) -> str:
        """Return the error message for a `channel` that the audio lacks."""
        return f"it has no channel {channel}: its channels are 0 to {self.channel_count - 1}"

    def check_channel(self, channel: int) -> None:
        """Raise `AudioError` if the audio lacks `channel`."""
        if not 0 <= channel < self.channel_count:
            raise AudioError(self.describe_missing_channel(channel))

    def read_blocks(self) -> Iterator[FloatArray]:
        """Yield blocks of shape (channels, samples), with full scale at 1.

        Raises:
            AudioError: If reading fails, or a sample is not finite.
        """
        for block in self._decode():
            if not (block.max() < MAX_AMPLITUDE and block.min() > -MAX_AMPLITUDE):
                raise AudioError(f"it has samples that are NaN, infinite or over {MAX_AMPLITUDE:g}")
            self.position += block.shape[1]
            yield block

    def read(
        self,
        start_s: float = 0,
        end_s: float = math.inf,
        *,
        channel: int | None = None,
        max_duration_s: float = math.inf,
    ) -> FloatArray:
        """Return `start_s` to `end_s` of all channels or of `channel`, shape (channels, samples).

        Raises:
            AudioError: If reading fails, `channel` is missing, or the span exceeds
                `max_duration_s`, which is detected before the rest is decoded.
        """
        if channel is not None:
            self.check_channel(channel)
        channels = np.arange(self.channel_count) if channel is None else np.array([channel])
        start, stop = round(start_s * self.sample_rate), end_s * self.sample_rate
        parts = [np.empty((len(channels), 0), np.float32)]
        self.skip_to(start)
        for block in self.read_blocks():
            block_start = self.position - block.shape[1]
            end = round(min(stop, self.position))
            if end - start > max_duration_s * self.sample_rate:
                raise AudioError(
                    f"it lasts over {max_duration_s:g} s, the limit here; split it into parts"
                )
            parts.append(block[channels, max(0, start - block_start) : end - block_start])
            if self.position >= stop:
                break
        return np.concatenate(parts, axis=1)

    def _mark_truncated(self) -> None:
        duration_s = self.position / self.sample_rate
        self.damage = f"the file is cut off or damaged after {duration_s:.2f} s"


def convert_to_float32(samples: np.ndarray, bit_depth: int | None = None) -> FloatArray:
    """Return contiguous float32 `samples` with full scale at 1.

    Integers have `bit_depth` bits; by default, all the bits of their type.
    """
    with np.errstate(over="ignore"):
        floats = np.ascontiguousarray(samples, np.float32)
    if samples.dtype.kind not in "iu":
        return floats
    floats *= np.float32(2.0 ** (1 - (bit_depth or 8 * samples.itemsize)))
    return floats - 1 if samples.dtype.kind == "u" else floats
