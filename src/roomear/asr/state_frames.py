"""Training frames grouped by their tied state."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from roomear.asr.features import append_c50
from roomear.audio import FloatArray


@dataclass(frozen=True)
class StateFrames(Sequence[FloatArray]):
    """A sequence of each state's frames, which are converted and projected on access.

    Attributes:
        frames: All frames in order of state, shape (frames, dimensions).
        clip_indices: The clip of each frame, shape (frames,).
        offsets: Where each state starts in `frames`, shape (states + 1,).
        projection: A transform, and the C50 in dB of each clip, which is appended before it.
    """

    frames: np.ndarray
    clip_indices: np.ndarray
    offsets: np.ndarray
    projection: tuple[FloatArray, np.ndarray] | None = None

    @classmethod
    def from_clips(
        cls, features: Iterable[np.ndarray], states: Sequence[np.ndarray], state_count: int
    ) -> Self:
        """Group the frames of clips.

        Args:
            features: The frames of each clip, shape (frames, dimensions).
            states: The states of each clip, shape (frames,). Frames of state -1 are left out.
            state_count: The number of tied states.
        """
        all_states = np.concatenate(states)
        order = np.argsort(all_states, kind="stable")
        offsets = np.searchsorted(all_states[order], np.arange(state_count + 1))
        clip_indices = np.repeat(np.arange(len(states), dtype=np.int32), list(map(len, states)))
        return cls(np.concatenate(list(features))[order], clip_indices[order], offsets)

    def project(self, transform: FloatArray, c50_db: np.ndarray) -> Self:
        """Return a view that appends each clip's `c50_db` to its frames and applies `transform`."""
        return replace(self, projection=(transform, c50_db))

    def get_clip_indices(self, state: int) -> np.ndarray:
        """Return the clip of each frame of `state`."""
        return self.clip_indices[self.offsets[state] : self.offsets[state + 1]]

    def split_by_clips(self, clip_masks: Sequence[np.ndarray]) -> Iterator[list[FloatArray]]:
        """For each state, yield its frames in the clips that each of `clip_masks` selects."""
        for state, frames in enumerate(self):
            yield [frames[mask[self.get_clip_indices(state)]] for mask in clip_masks]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, state: int) -> FloatArray:  # type: ignore[override]
        frames = np.asarray(self.frames[self.offsets[state] : self.offsets[state + 1]], np.float32)
        if self.projection is None:
            return frames
        transform, c50_db = self.projection
        return np.asarray(append_c50(frames, c50_db[self.get_clip_indices(state)]) @ transform)
