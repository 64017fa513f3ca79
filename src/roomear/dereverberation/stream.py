"""Dereverberating audio of any length in overlapping blocks, in constant memory."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from roomear.audio import FloatArray, open_array
from roomear.dereverberation.presets import DEFAULT_PRESET, get_mask_exponent
from roomear.dereverberation.treatment import apply_treatment, select_treatment
from roomear.inference.estimator import get_default_estimator

BLOCK_S = 14.0
MAX_BLOCK_S = 20.0  # so the last block of a long signal lasts over 7 s
OVERLAP_S = 1.0  # the later block fills its filter in the first half, and fades in after that


class Dereverberator:
    """Dereverberates one recording. Each channel of each block follows its own estimate.

    Attributes:
        is_modified: Whether any block so far was treated.
    """

    def __init__(self, sample_rate: float, preset: str = DEFAULT_PRESET) -> None:
        self.is_modified = False
        self._mask_exponent = get_mask_exponent(preset)
        self._sample_rate = sample_rate
        ramp = np.linspace(-1, 1, round(OVERLAP_S * sample_rate), dtype=np.float32)
        self._fade_in = np.maximum(ramp, 0)

    def process(self, blocks: Iterable[FloatArray]) -> Iterator[FloatArray]:
        """Map consecutive arrays of shape (channels, samples) to as many samples in all.

        The result does not depend on how the input is split into `blocks`.
        """
        overlap_length = len(self._fade_in)
        tail = None
        for block in self._split_blocks(blocks):
            output = np.stack([self._process_channel(waveform) for waveform in block])
            if tail is not None:
                # This form is exact where neither block was treated.
                head = output[:, :overlap_length]
                head[:] = tail + self._fade_in * (head - tail)
            tail = output[:, -overlap_length:]
            if output.shape[1] > overlap_length:
                yield output[:, :-overlap_length]
        if tail is not None:
            yield tail

    def _split_blocks(self, blocks: Iterable[FloatArray]) -> Iterator[FloatArray]:
        block_length = round(BLOCK_S * self._sample_rate)
        pending: list[FloatArray] = []
        for block in blocks:
            pending.append(block)
            while sum(part.shape[1] for part in pending) > MAX_BLOCK_S * self._sample_rate:
                audio = np.concatenate(pending, axis=1)
                yield audio[:, :block_length]
                pending = [audio[:, block_length - len(self._fade_in) :]]
        if pending:
            yield np.concatenate(pending, axis=1)

    def _process_channel(self, waveform: FloatArray) -> FloatArray:
        estimate = get_default_estimator().estimate(waveform, self._sample_rate)
        if (treatment := select_treatment(estimate)) is None:
            return waveform
        self.is_modified = True
        return apply_treatment(waveform, self._sample_rate, treatment, self._mask_exponent)


def dereverberate(
    audio: ArrayLike, sample_rate: float, *, preset: str = DEFAULT_PRESET
) -> FloatArray:
    """Remove late reverberation from speech. Clear speech and other sounds are not changed.

    Args:
        audio: An array or tensor, shape (samples,), (channels, samples) or (samples, channels).
            Integers are scaled so that their type's full scale is 1.
        sample_rate: The rate in Hz.
        preset: What the result is for: "whisper", "wav2vec2" or "listening".

    Returns:
        A new float32 array with the shape and the sample rate of `audio`.

    Raises:
        RoomearError: If `audio` is not finite numbers on one or two axes, `sample_rate` is
            outside 4 to 768 kHz, or `preset` is unknown.
    """
    reader = open_array(audio, sample_rate)
    result = np.empty(np.shape(audio), np.float32)
    channels = np.atleast_2d(result)
    channels = channels if len(channels) == reader.channel_count else channels.T
    start = 0
    for block in Dereverberator(sample_rate, preset).process(reader.read_blocks()):
        channels[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return result
