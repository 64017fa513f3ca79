"""Training audio in memory-mapped files, which worker processes share instead of copying."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from roomear.audio import FloatArray


class AudioBank(Sequence[FloatArray]):
    """A read-only sequence of signals in one file. Pickling it copies the path and offsets."""

    def __init__(self, path: Path, offsets: Sequence[int]) -> None:
        self._path = path
        self._offsets = offsets
        self._samples = np.memmap(path, np.float32, "r") if offsets[-1] else np.empty(0, "f4")

    @classmethod
    def write(cls, path: Path, signals: Iterable[FloatArray]) -> Self:
        """Write `signals` to the new file `path`, and return the bank."""
        offsets = [0]
        with path.open("wb") as file:
            for signal in signals:
                file.write(signal.astype(np.float32).tobytes())
                offsets.append(offsets[-1] + len(signal))
        return cls(path, offsets)

    def __reduce__(self) -> tuple[Any, ...]:
        return AudioBank, (self._path, self._offsets)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> FloatArray: ...
    @overload
    def __getitem__(self, index: slice) -> list[FloatArray]: ...
    def __getitem__(self, index: int | slice) -> FloatArray | list[FloatArray]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        index = range(len(self))[index]
        return np.asarray(self._samples[self._offsets[index] : self._offsets[index + 1]])


@dataclass(frozen=True)
class SourceData:
    """The 16 kHz audio that scenes are mixed from.

    Attributes:
        speech: All audio of each speaker, at unit power.
        speaker_quality: The C50, SNR and DRR in dB of each speaker's own recording, (speakers, 3).
        dry_speaker_count: How many leading speakers were given as dry speech.
        rirs: Measured impulse responses.
        noises: Recorded noises at unit power.
    """

    speech: Sequence[FloatArray]
    speaker_quality: FloatArray
    dry_speaker_count: int
    rirs: Sequence[FloatArray] = ()
    noises: Sequence[FloatArray] = ()

    def summarize(self) -> dict[str, list[int]]:
        """Return the item count and sample count of each kind of audio."""
        kinds = {"speech": self.speech, "rirs": self.rirs, "noises": self.noises}
        return {kind: [len(items), sum(map(len, items))] for kind, items in kinds.items()}
