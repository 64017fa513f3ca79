"""Splitting long audio for a recognizer whose input length is limited."""

from collections.abc import Iterable, Iterator

import numpy as np

from roomear.audio import FloatArray

PAUSE_S = 0.2


def split_at_pauses(
    blocks: Iterable[FloatArray], sample_rate: int, max_duration_s: float
) -> Iterator[FloatArray]:
    """Regroup consecutive `blocks`, shape (samples,), into chunks of at most `max_duration_s`.

    Each chunk but the last ends in the quietest PAUSE_S of the second half of that duration.
    """
    pause_length = round(PAUSE_S * sample_rate)
    half_length = int(max_duration_s * sample_rate) // (2 * pause_length) * pause_length
    audio = np.empty(0, np.float32)
    for block in blocks:
        audio = np.concatenate([audio, block])
        while len(audio) > 2 * half_length:
            energy = (
                np.square(audio[half_length : 2 * half_length]).reshape(-1, pause_length).sum(1)
            )
            end = half_length + pause_length * int(energy.argmin()) + pause_length // 2
            yield audio[:end]
            audio = audio[end:]
    yield audio
