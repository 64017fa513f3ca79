"""Estimating live audio."""

from collections import deque

import numpy as np
from numpy.typing import ArrayLike

from roomear.audio import FloatArray, open_array
from roomear.errors import RoomearError
from roomear.inference.accumulator import EstimateAccumulator, create_rows
from roomear.inference.chunking import Chunk, Chunker
from roomear.inference.estimator import Estimator, get_default_estimator
from roomear.schema import Estimate


class Stream:
    """Estimates one channel that arrives in blocks. Block sizes and polling change no result.

    Args:
        sample_rate: The rate in Hz.
        memory_s: The seconds of recent audio to keep for `estimate(last_s=...)`.
        estimator: The estimator to use; by default that of the default model.

    Raises:
        RoomearError: If `sample_rate` or `memory_s` is out of range.
    """

    def __init__(
        self, sample_rate: float, *, memory_s: float = 30.0, estimator: Estimator | None = None
    ) -> None:
        self.sample_rate = open_array([], sample_rate).sample_rate
        self.memory_s = memory_s
        if not memory_s >= 0:
            raise RoomearError(f"memory_s must be a non-negative number, not {memory_s}")
        self._analyzer = (estimator or get_default_estimator()).analyzer
        self._chunker = Chunker(sample_rate)
        self._accumulator = EstimateAccumulator(self._chunker, None, 0)
        self._sample_count = 0
        self._recent: deque[FloatArray] = deque()
        self._recent_count = 0
        self._buffer: list[FloatArray] = []  # small blocks are processed one second at a time
        self._buffer_count = 0

    @property
    def seconds(self) -> float:
        """The duration of all pushed audio."""
        return self._sample_count / self.sample_rate

    def push(self, block: ArrayLike) -> None:
        """Add a block of samples, shape (samples,).

        Raises:
            RoomearError: If `block` has several channels or a non-finite sample. The stream is
                then unchanged.
        """
        reader = open_array(block, self.sample_rate, is_block=True)
        if reader.channel_count > 1:
            raise RoomearError(f"a Stream takes one channel, not {reader.channel_count}")
        samples = reader.read()[0]
        self._sample_count += len(samples)
        self._buffer.append(samples)
        self._buffer_count += len(samples)
        if self._buffer_count >= self.sample_rate:
            self._flush_buffer()

    def _accumulate(self, chunks: list[Chunk], accumulator: EstimateAccumulator) -> None:
        for chunk in chunks:
            for analysis in self._analyzer.analyze([chunk])[0]:
                accumulator.add(analysis)

    def _flush_buffer(self) -> None:
        if not self._buffer:
            return
        samples = np.concatenate(self._buffer)
        self._buffer, self._buffer_count = [], 0
        self._accumulate(self._chunker.push(samples), self._accumulator)
        self._recent.append(samples)
        self._recent_count += len(samples)
        memory_count = self.memory_s * self.sample_rate
        while self._recent and self._recent_count - len(self._recent[0]) >= memory_count:
            self._recent_count -= len(self._recent.popleft())

    def estimate(self, last_s: float | None = None) -> Estimate:
        """Return the estimate of all audio so far, or of the last `last_s` seconds.

        Raises:
            RoomearError: If `last_s` is not positive or exceeds `memory_s`.
        """
        self._flush_buffer()
        if last_s is None:
            accumulator, chunks = self._accumulator.copy(), self._chunker.peek()
        elif 0 < last_s <= self.memory_s:
            count = min(self._recent_count, round(last_s * self.sample_rate))
            start_s = round((self._sample_count - count) / self.sample_rate, 6)
            chunker = Chunker(self.sample_rate, start_s)
            accumulator = EstimateAccumulator(chunker, None, 0)
            chunks = chunker.push(np.concatenate(self._recent)[-count:]) if count else []
            chunks += chunker.finish()
        else:
            raise RoomearError(
                f"last_s must be above 0 and at most memory_s ({self.memory_s}), not {last_s}"
            )
        self._accumulate(chunks, accumulator)
        return create_rows(self._analyzer.backend, [accumulator])[0]
