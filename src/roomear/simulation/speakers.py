"""Random utterances from one speaker's audio: phrases in a new order, with new pauses."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dsp.levels import db_to_amplitude

BLOCK_LENGTH = 160  # samples between candidate cut points
FADE_IN = np.linspace(0, 1, BLOCK_LENGTH, dtype=np.float32)
PAUSE_QUANTILE = 0.15


def find_pauses(speech: FloatArray) -> NDArray[np.int64]:
    """Return the sample indices of the quietest blocks of `speech`, and of both its ends."""
    blocks = speech[: len(speech) // BLOCK_LENGTH * BLOCK_LENGTH].reshape(-1, BLOCK_LENGTH)
    power = ndimage.maximum_filter1d(np.einsum("ij,ij->i", blocks, blocks), 5)
    indices = np.flatnonzero(power <= np.quantile(power, PAUSE_QUANTILE)) * BLOCK_LENGTH
    return np.asarray(np.r_[0, indices, len(speech)])


def shuffle_phrases(
    rng: Generator, speech: FloatArray, pauses: NDArray[np.int64], length: int
) -> FloatArray:
    """Return `length` samples of random phrases of `speech`, cut at the indices `pauses`."""
    audio = np.zeros(length, np.float32)
    offset = 0
    while offset < length:
        start = pauses[rng.integers(len(pauses) - 1)]
        end_index = np.searchsorted(pauses, start + rng.uniform(0.6, 4) * SAMPLE_RATE)
        phrase = speech[start : pauses[min(end_index, len(pauses) - 1)]][: length - offset]
        target = audio[offset : offset + len(phrase)]
        target += phrase * db_to_amplitude(rng.normal(0, 1.5))
        if len(target) > 2 * BLOCK_LENGTH:
            target[:BLOCK_LENGTH] *= FADE_IN
            target[-BLOCK_LENGTH:] *= FADE_IN[::-1]
        gap_s = rng.choice([0.02, 0.6, 4], p=[0.45, 0.5, 0.05]) * rng.random()
        offset += len(phrase) + int(gap_s * SAMPLE_RATE) + 1
    return audio
