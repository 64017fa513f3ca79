"""Arrays, lists and tensors of samples as audio."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from roomear.audio.base import BLOCK_SIZE, AudioReader, FloatArray, convert_to_float32
from roomear.errors import RoomearError

LIST_OF_CLIPS_MESSAGE = "audio is one recording; for a list, use Estimator().estimate_many"


class _ArrayReader(AudioReader):
    def __init__(self, samples: np.ndarray, sample_rate: float, bit_depth: int | None) -> None:
        super().__init__(sample_rate, len(samples))
        self._samples, self._bit_depth = samples, bit_depth

    def skip_to(self, position: int) -> None:
        self.position = min(position, self._samples.shape[1])

    def _decode(self) -> Iterator[FloatArray]:
        size = BLOCK_SIZE // self.channel_count
        for start in range(self.position, self._samples.shape[1], size):
            yield convert_to_float32(self._samples[:, start : start + size], self._bit_depth)


def _convert_to_array(samples: Any) -> np.ndarray:
    if hasattr(samples, "detach"):  # a torch tensor, on any device, perhaps bfloat16
        samples = (samples.float() if samples.is_floating_point() else samples).numpy(force=True)
    try:
        array = np.asarray(samples)
    except ValueError as error:  # nested sequences of different lengths
        raise RoomearError(LIST_OF_CLIPS_MESSAGE) from error
    if array.dtype.kind not in "fiu" or not array.ndim or array.squeeze().ndim > 2:
        raise RoomearError(
            f"audio must be numbers on one or two axes, not {array.dtype} of shape {array.shape}"
        )
    return array.squeeze()


def _infer_bit_depth(array: np.ndarray, is_block: bool) -> int | None:
    """Return the smallest usual PCM depth that holds the values of a 32- or 64-bit integer array.

    Such arrays often hold narrower samples: a list of 16-bit values becomes int64. All blocks of a
    stream need the same scale, so theirs does not follow the signal's level.
    """
    if array.dtype.kind == "f" or array.itemsize < 4 or not array.size:
        return None
    bit_count = max(int(array.max()), ~int(array.min())).bit_length() + (array.dtype.kind == "i")
    if is_block:
        return 16 if array.itemsize == 8 and bit_count <= 32 else None
    return next((depth for depth in (16, 24, 32) if bit_count <= depth), None)


def open_array(samples: Any, sample_rate: float, *, is_block: bool = False) -> AudioReader:
    """Return a reader of in-memory samples.

    Args:
        samples: An array, list or torch tensor. If it has two axes, the shorter is the channels.
        sample_rate: The rate in Hz.
        is_block: Whether `samples` is one of many blocks of a signal.

    Raises:
        RoomearError: If the type, the shape or `sample_rate` is invalid.
    """
    array = _convert_to_array(samples)
    if array.ndim < 2 or not array.size:
        array = array.reshape(1, array.size)
    elif array.shape[0] > array.shape[1]:
        array = array.T
    return _ArrayReader(array, sample_rate, _infer_bit_depth(array, is_block))
