"""Cutting one channel into the 16 kHz chunks that a model runs on, without silence or padding."""

import copy
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dsp.loudness import compute_k_weights
from roomear.dsp.spectral import compute_power_spectrogram
from roomear.inference.signal_stats import SignalStatistics
from roomear.inference.silence import (
    BoolArray,
    compute_hop_variance,
    count_silent_samples,
    detect_padding,
    find_runs,
)

HOP_LENGTH = 256
N_FFT = 2 * HOP_LENGTH
HOP_S = HOP_LENGTH / SAMPLE_RATE
CHUNK_HOPS = 10 * SAMPLE_RATE // HOP_LENGTH
MAX_CHUNK_HOPS = 3 * CHUNK_HOPS // 2  # so the last chunk of a long signal has 5 to 15 s
MIN_CHUNK_HOPS = SAMPLE_RATE // 4 // HOP_LENGTH
MIN_DURATION_S = 0.5


class Chunk:
    """Consecutive hops of one channel, apart from any silence that was cut out between them.

    Attributes:
        hops: Samples at 16 kHz, shape (hops, HOP_LENGTH).
        times_s: The source time at which each hop starts, shape (hops,).
    """

    def __init__(
        self, hops: FloatArray, times_s: NDArray[np.float64], power: FloatArray | None = None
    ) -> None:
        self.hops, self.times_s, self._power = hops, times_s, power

    @classmethod
    def from_samples(cls, samples: FloatArray, start_s: float = 0.0) -> Chunk:
        """Return the whole hops of 16 kHz `samples`, the first of which lies at `start_s`."""
        count = len(samples) // HOP_LENGTH
        hops = samples[: count * HOP_LENGTH].reshape(count, HOP_LENGTH)
        return cls(hops, start_s + HOP_S * np.arange(count))

    @classmethod
    def concatenate(cls, chunks: Sequence[Chunk]) -> Chunk:
        """Join one or more chunks."""
        filled = [chunk for chunk in chunks if len(chunk)]
        if len(filled) < 2:
            return (filled or chunks)[0]
        return cls(
            np.concatenate([chunk.hops for chunk in filled]),
            np.concatenate([chunk.times_s for chunk in filled]),
        )

    def __len__(self) -> int:
        return len(self.hops)

    def slice_hops(self, start: int, stop: int) -> Chunk:
        """Return hops `start` to `stop`, sharing the spectrogram if it has been computed."""
        power = None if self._power is None else self._power[start : stop + 1]
        return Chunk(self.hops[start:stop], self.times_s[start:stop], power)

    @property
    def power(self) -> FloatArray:
        """The power spectrogram, shape (hops + 1, 257). Frame k is centered on `times_s[k]`."""
        if self._power is None:
            self._power = compute_power_spectrogram(self.hops.ravel(), N_FFT)
        return self._power

    @cached_property
    def weighted_power(self) -> FloatArray:
        """The K-weighted mean square of each frame of `power`, shape (hops + 1,)."""
        return np.asarray(self.power @ compute_k_weights(N_FFT, SAMPLE_RATE))


def _remove_hops(chunk: Chunk, silent: BoolArray) -> tuple[Chunk, FloatArray]:
    """Cut the `silent` hops out at sample precision, and align the hops of each remaining run.

    Returns:
        The remaining hops, and the samples at the end that must be examined again with the next.
    """
    samples, parts = chunk.hops.ravel(), [chunk.slice_hops(0, 0)]
    remainder = chunk.hops[-1]
    for start, stop in find_runs(~silent):
        run = chunk.hops[start:stop]
        first, last = start * HOP_LENGTH, stop * HOP_LENGTH
        if start:
            first += count_silent_samples(run, chunk.hops[start - 1])
        if stop < len(chunk):
            last -= count_silent_samples(run[::-1, ::-1], chunk.hops[stop])
        else:
            remainder = samples[last - (last - first) % HOP_LENGTH :]
        hops = Chunk.from_samples(samples[first:last]).hops
        index, shift = divmod(first, HOP_LENGTH)
        parts.append(Chunk(hops, chunk.times_s[index : index + len(hops)] + shift / SAMPLE_RATE))
    return Chunk.concatenate(parts), remainder


class Chunker:
    """Resamples and chunks one channel. The chunks do not depend on the sizes of pushed blocks.

    Args:
        sample_rate: The channel's sample rate in Hz.
        start_s: The source time of the first sample.

    Attributes:
        statistics: The statistics of all pushed samples, at their own sample rate.
    """

    def __init__(self, sample_rate: float, start_s: float = 0.0) -> None:
        self.start_s = start_s
        self.statistics = SignalStatistics(sample_rate)
        self._resampler = None
        if sample_rate != SAMPLE_RATE:
            import soxr

            self._resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1)
        self._pending = np.empty(0, np.float32)  # at 16 kHz, not yet checked for silence
        self._position = 0  # of the first pending sample
        self._buffer = Chunk.from_samples(self._pending)
        self._is_start = True  # whether the buffer begins the signal

    def push(self, samples: FloatArray) -> list[Chunk]:
        """Add `samples`, shape (samples,), and return the chunks that are now complete."""
        if not len(samples):
            return []
        self.statistics.push(samples)
        return self._append(self._resampler.resample_chunk(samples) if self._resampler else samples)

    def finish(self) -> list[Chunk]:
        """End the signal, and return the remaining chunks."""
        if self.statistics.duration_s < MIN_DURATION_S:
            return []
        chunks = []
        if self._resampler:
            chunks = self._append(self._resampler.resample_chunk(self._pending[:0], last=True))
        chunks += self._consume(len(self._pending) // HOP_LENGTH, is_end=True)
        return [*chunks, self._buffer] if len(self._buffer) >= MIN_CHUNK_HOPS else chunks

    def peek(self) -> list[Chunk]:
        """Return what `finish` would, without the resampler's delay and without changing state."""
        clone = copy.copy(self)
        clone._resampler = None
        return clone.finish()

    def _append(self, samples: FloatArray) -> list[Chunk]:
        self._pending = np.concatenate([self._pending, samples]) if len(self._pending) else samples
        chunks: list[Chunk] = []
        while True:
            hop_count = max(CHUNK_HOPS // 2, MAX_CHUNK_HOPS - len(self._buffer))
            if len(self._pending) < hop_count * HOP_LENGTH:
                return chunks
            chunks += self._consume(hop_count)

    def _consume(self, hop_count: int, *, is_end: bool = False) -> list[Chunk]:
        """Move `hop_count` pending hops to the buffer, remove silence, and cut off a full chunk."""
        length = hop_count * HOP_LENGTH
        start_s = self.start_s + self._position / SAMPLE_RATE
        buffer = Chunk.concatenate(
            [self._buffer, Chunk.from_samples(self._pending[:length], start_s)]
        )
        consumed = length
        variance = compute_hop_variance(buffer.hops)
        if not variance.all():
            buffer, remainder = _remove_hops(buffer, variance == 0)
            variance, consumed = compute_hop_variance(buffer.hops), consumed - len(remainder)
        padding = detect_padding(buffer.hops, variance, is_start=self._is_start, is_end=is_end)
        if padding.any():
            buffer, remainder = _remove_hops(buffer, padding)
            consumed -= len(remainder)
        consumed = max(0, consumed)
        self._pending, self._position = self._pending[consumed:], self._position + consumed
        if len(buffer) < MAX_CHUNK_HOPS:
            self._buffer = buffer
            return []
        self._buffer, self._is_start = buffer.slice_hops(CHUNK_HOPS, len(buffer)), False
        return [buffer.slice_hops(0, CHUNK_HOPS)]
