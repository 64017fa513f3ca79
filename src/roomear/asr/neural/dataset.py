"""Batches of training excerpts, with frequency warping, time stretching and frequency masking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roomear.asr.features import N_MELS, normalize_c50
from roomear.asr.neural.network import STRIDE
from roomear.audio import FloatArray

EXCERPT_FRAMES = 240
BATCH_SIZE = 32
CLEAN_PROBABILITY = 0.2
MAX_FREQUENCY_WARP = 0.07
MAX_TIME_STRETCH = 0.1
MAX_MASKED_BANDS = 6
C50_JITTER_DB = 1.5  # an exact C50 would identify the clip


class TrainingClip(NamedTuple):
    """One rendering of an utterance.

    Attributes:
        log_mel: Shape (frames, 40).
        c50_db: The estimated C50.
        clean_log_mel: The features of the clean utterance, shape (frames, 40).
        states: The tied state of each frame, or -1 where it is unknown.
    """

    log_mel: np.ndarray
    c50_db: float
    clean_log_mel: np.ndarray
    states: np.ndarray


class Batch(NamedTuple):
    """Inputs and targets, with one step per `STRIDE` frames.

    Attributes:
        log_mel: Shape (batch, frames, 40).
        c50: Normalized, shape (batch,).
        clean_log_mel: Shape (batch, steps, 40).
        states: Shape (batch, steps, STRIDE); -1 outside the clip.
    """

    log_mel: Tensor
    c50: Tensor
    clean_log_mel: Tensor
    states: Tensor


def _sample_warp_matrix(rng: np.random.Generator) -> FloatArray:
    """Return a linear interpolation that simulates another vocal tract length, shape (40, 40)."""
    factor = 1 + rng.uniform(-MAX_FREQUENCY_WARP, MAX_FREQUENCY_WARP)
    positions = (np.arange(N_MELS) * factor).clip(0, N_MELS - 1)
    return np.asarray((1 - np.abs(np.arange(N_MELS)[:, None] - positions)).clip(0), np.float32)


def _sample_excerpt(rng: np.random.Generator, clip: TrainingClip) -> tuple[np.ndarray, ...]:
    length, speed = len(clip.states), 1 + rng.uniform(-MAX_TIME_STRETCH, MAX_TIME_STRETCH)
    start = rng.uniform(-EXCERPT_FRAMES / 4, max(1, length - 0.75 * EXCERPT_FRAMES * speed))
    positions = np.round(start + speed * np.arange(EXCERPT_FRAMES)).astype(int)
    indices, warp = positions.clip(0, length - 1), _sample_warp_matrix(rng)
    log_mel = clip.log_mel[indices] @ warp
    mask_start = rng.integers(N_MELS)
    log_mel[:, mask_start : mask_start + rng.integers(MAX_MASKED_BANDS + 1)] = 0
    return (
        log_mel,
        normalize_c50(clip.c50_db + rng.normal(0, C50_JITTER_DB)),
        clip.clean_log_mel[indices[STRIDE // 2 :: STRIDE]] @ warp,
        np.where(indices == positions, clip.states[indices], -1).astype(int).reshape(-1, STRIDE),
    )


class ExcerptSampler:
    """Samples uniformly over the frames of the `clean` clips or of the `reverberant` ones."""

    def __init__(
        self, clean: Sequence[TrainingClip], reverberant: Sequence[TrainingClip], seed: int
    ) -> None:
        self._clips = [*clean, *reverberant]
        self._rng = np.random.default_rng(seed)
        clean_lengths = np.array([len(clip.states) for clip in clean])
        reverberant_lengths = np.array([len(clip.states) for clip in reverberant])
        self._probabilities = np.r_[
            CLEAN_PROBABILITY * clean_lengths / clean_lengths.sum(),
            (1 - CLEAN_PROBABILITY) * reverberant_lengths / reverberant_lengths.sum(),
        ]

    def sample_batch(self) -> Batch:
        """Return `BATCH_SIZE` excerpts of `EXCERPT_FRAMES` frames."""
        indices = self._rng.choice(len(self._clips), BATCH_SIZE, p=self._probabilities)
        excerpts = (_sample_excerpt(self._rng, self._clips[index]) for index in indices)
        return Batch(*(torch.from_numpy(np.stack(field)) for field in zip(*excerpts, strict=True)))
