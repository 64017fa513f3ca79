"""Per-chunk analysis: speech detection and the model's outputs, with their source times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from roomear.audio import FloatArray
from roomear.inference.backend import Backend, ChunkOutput
from roomear.inference.changes import find_c50_changes, find_interlude_edges, select_split_points
from roomear.inference.chunking import HOP_S, Chunk

HOPS_PER_STEP = 4
HOPS_PER_LOGIT = 2
STEP_S = HOPS_PER_STEP * HOP_S
LOGIT_S = HOPS_PER_LOGIT * HOP_S
MIN_SPEECH_S = 0.06


@dataclass(frozen=True, slots=True)
class ChunkAnalysis:
    """The outputs for up to 15 s of one channel. Times jump where silence was cut out.

    Attributes:
        chunk: The input.
        output: The estimating model's output.
        speech_logits: One logit per LOGIT_S, shape (2 * steps,). Positive values are speech.
        speech_times_s: The start time of each hop of speech; empty if the chunk is not speech.
        chunk_logit: The logit that the chunk as a whole is speech.
    """

    chunk: Chunk
    output: ChunkOutput
    speech_logits: FloatArray
    speech_times_s: NDArray[np.float64]
    chunk_logit: float

    @property
    def is_speech(self) -> bool:
        """Whether the chunk has speech. If not, its evidence and logits are meaningless."""
        return len(self.speech_times_s) > 0

    @property
    def logit_times_s(self) -> NDArray[np.float64]:
        """The source time at which each logit's LOGIT_S starts, shape (2 * steps,)."""
        return self.chunk.times_s[::HOPS_PER_LOGIT][: len(self.speech_logits)]

    @property
    def step_times_s(self) -> NDArray[np.float64]:
        """The source time at which each step's STEP_S starts, shape (steps,)."""
        return self.logit_times_s[:: HOPS_PER_STEP // HOPS_PER_LOGIT]

    @property
    def evidence(self) -> FloatArray:
        """Additive statistics, shape (steps, n), whose sums `Estimator.estimate_sums` takes.

        A format 1 model gives one vector per chunk, which is spread evenly over the steps.
        """
        evidence, step_count = self.output.evidence, len(self.step_times_s)
        if len(evidence) == step_count:
            return evidence
        mean = evidence.sum(0) / np.float32(step_count)
        return np.broadcast_to(mean, (step_count, len(mean)))

    @property
    def fractions(self) -> FloatArray | None:
        """Log power fractions of early speech, late reverberation and noise in 16 bands.

        The shape is (2 * steps, 3, 16). None for a model without that output.
        """
        return self.output.fractions

    @property
    def power(self) -> FloatArray:
        """The power spectrogram, shape (4 * steps, 257), with frames HOP_S apart."""
        return self.chunk.power[: HOPS_PER_LOGIT * len(self.speech_logits)]


class ChunkAnalyzer:
    """Analyzes chunks with `backend`. `detector` locates the speech, and may be `backend`."""

    def __init__(self, backend: Backend, detector: Backend) -> None:
        self.backend, self._detector = backend, detector
        self._logit_index = detector.model.outputs.index("speech_logit")

    def _detect_speech(self, chunks: Sequence[Chunk]) -> list[ChunkAnalysis]:
        analyses = []
        for chunk, output in zip(chunks, self._detector.run_batch(chunks), strict=True):
            assert output.speech_logits is not None
            logits = output.speech_logits
            if self._detector.frames_per_logit != HOPS_PER_LOGIT:
                logits = logits.repeat(self._detector.frames_per_logit)[::HOPS_PER_LOGIT]
            active = (logits > 0).repeat(HOPS_PER_LOGIT)[: len(chunk)]
            times_s = chunk.times_s[: len(active)][active]
            chunk_logit = float(output.parameters[self._logit_index])
            if chunk_logit < 0 or len(times_s) * HOP_S < MIN_SPEECH_S:
                times_s = times_s[:0]
            analyses.append(ChunkAnalysis(chunk, output, logits, times_s, chunk_logit))
        return analyses

    def _split_at_changes(self, analyses: list[ChunkAnalysis]) -> list[list[ChunkAnalysis]]:
        """Replace each analysis whose acoustics change with those of its parts, run separately."""
        c50_changes = find_c50_changes(self._detector, [analysis.output for analysis in analyses])
        points = []
        for analysis, changes in zip(analyses, c50_changes, strict=True):
            is_speech = (analysis.speech_logits > 0).repeat(HOPS_PER_LOGIT)
            edges = find_interlude_edges(analysis.chunk, is_speech)
            points.append(select_split_points(edges + changes, len(analysis.chunk)))
        parts = [
            analysis.chunk.slice_hops(start, stop)
            for analysis, cuts in zip(analyses, points, strict=True)
            if cuts
            for start, stop in pairwise([0, *cuts, len(analysis.chunk)])
        ]
        part_analyses = iter(self._detect_speech(parts))
        return [
            list(islice(part_analyses, len(cuts) + 1)) if cuts else [analysis]
            for analysis, cuts in zip(analyses, points, strict=True)
        ]

    def analyze(self, chunks: Sequence[Chunk]) -> list[list[ChunkAnalysis]]:
        """Return the analyses of each chunk: one, or several if its acoustics change."""
        groups = self._split_at_changes(self._detect_speech(chunks))
        if self.backend is self._detector:
            return groups
        speech = [part.chunk for group in groups for part in group if part.is_speech]
        outputs = iter(self.backend.run_batch(speech))
        empty = np.zeros((1, self.backend.evidence_size), np.float32)
        unused = ChunkOutput(empty, np.zeros(len(self.backend.model.outputs), np.float32))
        return [
            [replace(part, output=next(outputs) if part.is_speech else unused) for part in group]
            for group in groups
        ]
