"""Chunk analyses on one uniform grid of 32 ms frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from roomear.dsp.spectral import build_mel_matrix
from roomear.inference.analysis import HOPS_PER_LOGIT, LOGIT_S, ChunkAnalysis
from roomear.inference.backend import Backend
from roomear.inference.chunking import HOP_S, N_FFT
from roomear.inference.silence import find_runs

type IndexArray = NDArray[np.intp]

FRAME_S = LOGIT_S
MELS_PER_BAND = 8  # in each band of a model's `fractions`
FIRST_BAND = 1  # the band below about 120 Hz has more rumble and hum than speech
SILENT_POWER = 1e-20
POWER_PER_VARIANCE = 0.375  # of two one-sided Hann spectra
MAX_UNFILLED_FRAMES = 2  # hops that do not fill a step have no outputs, and repeat the last ones
SPEECH_RANGE_DB = 30  # as in the model's training targets
NEARBY_FRAMES = 30


def convert_to_frames(duration_s: float) -> int:
    """Return the nearest whole number of frames."""
    return round(duration_s / FRAME_S)


def convert_to_db(power: np.ndarray) -> np.ndarray:
    """Return `power` in dB. Digital silence is finite."""
    return np.asarray(10 * np.log10(power + SILENT_POWER))


@dataclass(frozen=True)
class Timeline:
    """Per-frame speech activity and power.

    Attributes:
        speech_logits: The model's log odds of speech, shape (frames,).
        early_power: The power of direct sound and early reflections, shape (frames,).
        noise_power: The power of everything that is neither speech nor its reverberation.
        step_frames: The frame at the center of each step of evidence, shape (steps,).
        evidence: The model's additive statistics, shape (steps, n).
    """

    speech_logits: np.ndarray
    early_power: np.ndarray
    noise_power: np.ndarray
    step_frames: IndexArray
    evidence: np.ndarray

    @classmethod
    def from_analyses(
        cls,
        analyses: Sequence[ChunkAnalysis],
        start_s: float,
        end_s: float,
        measure_variance: Callable[[int, int], np.ndarray],
    ) -> Self:
        """Place analyses on a grid.

        Args:
            analyses: One or more analyses that have `fractions`, in time order.
            start_s: The source time of frame 0.
            end_s: The source time at which the grid ends.
            measure_variance: Returns the variance of the samples in each frame of a range.
        """
        times_s = np.concatenate([analysis.logit_times_s for analysis in analyses])
        # Frame k of a spectrogram is centered on hop k's start, so a logit is centered half a hop
        # after its nominal start.
        frames = np.floor((times_s + HOP_S / 2 - start_s) / FRAME_S + 0.01).astype(np.intp)
        frame_count = max(int((end_s - start_s) / FRAME_S), frames[-1] + 1)
        values = np.full((frame_count, 3), np.nan)
        values[frames] = np.concatenate([_summarize_frames(analysis) for analysis in analyses])
        logits, early_power, noise_power = values.T
        speech_power = np.where(logits > 0, early_power, np.nan)
        for first, stop in find_runs(np.isnan(logits)):
            start = min(stop, first + MAX_UNFILLED_FRAMES) if first else 0
            values[first:start] = values[first - 1]
            if start == stop:
                continue
            # Inference left these frames out as silence, which can include a very quiet word.
            early_power[start:stop] = POWER_PER_VARIANCE * measure_variance(start, stop)
            noise_power[start:stop] = 0
            nearby = speech_power[max(0, start - NEARBY_FRAMES) : stop + NEARBY_FRAMES]
            threshold = np.fmax.reduce(nearby) * 10 ** (-SPEECH_RANGE_DB / 10)
            logits[start:stop] = np.where(early_power[start:stop] > threshold, np.inf, -np.inf)
        evidence = np.concatenate([analysis.evidence for analysis in analyses])
        return cls(logits, early_power, noise_power, frames[1::2], evidence)

    def __len__(self) -> int:
        return len(self.speech_logits)

    def predict_outputs(
        self, backend: Backend, starts: IndexArray, stops: IndexArray
    ) -> dict[str, np.ndarray]:
        """Return each output of the model for each span of frames, from the span's own evidence."""
        bounds, indices = np.unique(
            self.step_frames.searchsorted(np.concatenate([[0], starts, stops, [len(self)]])),
            return_inverse=True,
        )
        totals = np.zeros((len(bounds), self.evidence.shape[1]))
        np.add.reduceat(self.evidence, bounds[:-1]).cumsum(axis=0, dtype=float, out=totals[1:])
        first, last = indices[1:-1].reshape(2, -1)
        outputs = backend.predict_parameters(totals[last] - totals[first])
        return dict(zip(backend.model.outputs, outputs.T, strict=True))


@cache
def _build_band_matrix(band_count: int) -> np.ndarray:
    mel_matrix = build_mel_matrix(N_FFT, band_count * MELS_PER_BAND)
    return np.asarray(mel_matrix.reshape(-1, band_count, MELS_PER_BAND).sum(2))


def _summarize_frames(analysis: ChunkAnalysis) -> np.ndarray:
    """Return each frame's speech logit, early power and noise power, shape (frames, 3)."""
    assert analysis.fractions is not None
    band_count = analysis.fractions.shape[2]
    band_power = analysis.power @ _build_band_matrix(band_count)
    band_power = band_power[::HOPS_PER_LOGIT] + band_power[1::HOPS_PER_LOGIT]
    early_and_noise = np.exp(analysis.fractions[:, ::2, FIRST_BAND:])
    power = np.vecdot(early_and_noise, band_power[:, None, FIRST_BAND:])
    return np.column_stack([analysis.speech_logits, power])
