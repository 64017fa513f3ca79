"""Accumulating the chunk analyses of one channel of one span into a result row."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from roomear.dsp import loudness
from roomear.inference.analysis import ChunkAnalysis
from roomear.inference.backend import Backend
from roomear.inference.chunking import HOP_S, MIN_DURATION_S, Chunk, Chunker
from roomear.inference.pooling import Evidence, compute_parameters
from roomear.schema import Estimate

MAX_BRIDGED_PAUSE_S = 0.2  # a shorter pause does not end a speech segment
NO_SPEECH_MESSAGE = "no speech was detected"


class EstimateAccumulator:
    """Keeps what a row needs of each chunk: about 1 kB for 10 s of audio.

    Args:
        chunker: The source of the chunks, which has the start time and the signal statistics.
        file: The row's `file`.
        channel: The row's `channel`.

    Attributes:
        warning: Text for the row's `message`, such as damage to the file.
    """

    def __init__(self, chunker: Chunker, file: str | None, channel: int) -> None:
        self._chunker, self._file, self._channel = chunker, file, channel
        self.warning = ""
        self._statistics: np.ndarray | float = 0.0
        self._chunk_rows: list[list[float]] = []
        self._segments: list[tuple[float, float]] = []
        self._loudness_steps: list[tuple[int, np.ndarray]] = []  # (first index, power of each)
        self._max_logit = -math.inf
        self._rejected_count = 0

    def copy(self) -> EstimateAccumulator:
        """Return an accumulator that chunks can be added to without changing this one."""
        clone = copy.copy(self)
        clone._chunk_rows = self._chunk_rows.copy()
        clone._segments = self._segments.copy()
        clone._loudness_steps = self._loudness_steps.copy()
        return clone

    def add(self, analysis: ChunkAnalysis) -> None:
        """Add the analysis of the next chunk."""
        self._add_loudness(analysis.chunk)
        if not analysis.is_speech:
            self._rejected_count += 1
            return
        output, times_s = analysis.output, analysis.speech_times_s
        self._max_logit = max(self._max_logit, analysis.chunk_logit)
        self._statistics = self._statistics + output.evidence.sum(0).astype(float)
        self._chunk_rows.append([len(times_s) * HOP_S, *output.parameters.tolist()])
        breaks = np.flatnonzero(times_s[1:] - times_s[:-1] > HOP_S + MAX_BRIDGED_PAUSE_S).tolist()
        for previous, last in zip([-1, *breaks], [*breaks, -1], strict=True):
            start_s, end_s = times_s.item(previous + 1), times_s.item(last) + HOP_S
            if self._segments and start_s - self._segments[-1][1] <= MAX_BRIDGED_PAUSE_S:
                start_s = self._segments.pop()[0]
            self._segments.append((round(start_s, 3), round(end_s, 3)))

    def _add_loudness(self, chunk: Chunk) -> None:
        power = chunk.weighted_power[: len(chunk)]
        steps = ((chunk.times_s - self._chunker.start_s + 1e-6) / loudness.STEP_S).astype(np.intp)
        self._loudness_steps.append((steps[0], np.bincount(steps - steps[0], power)))

    def _compute_loudness(self) -> float | None:
        statistics = self._chunker.statistics
        whole_steps = int(statistics.duration_s / loudness.STEP_S + 1e-6)
        power = np.zeros(whole_steps + 2)
        for first, values in self._loudness_steps:
            power[first : first + len(values)] += values
        power *= HOP_S / loudness.STEP_S * statistics.compute_high_band_gain()
        lufs = loudness.compute_integrated_loudness(power[:whole_steps])
        return None if lufs is None else round(lufs, 2)

    def get_evidence(self) -> Evidence | None:
        """Return the evidence of the speech chunks, or None if there is no speech.

        Every chunk of a non-speech signal is another opportunity for a false alarm, so the odds
        of speech in the best chunk must exceed the number of rejected chunks.
        """
        if self._max_logit < math.log1p(self._rejected_count):
            return None
        return Evidence(np.asarray(self._statistics), np.array(self._chunk_rows))

    def create_row(
        self, model_name: str, evidence: Evidence | None, parameters: dict[str, float]
    ) -> Estimate:
        """Return the row, given `get_evidence()` and the `parameters` computed from it."""
        statistics, start_s = self._chunker.statistics, self._chunker.start_s
        fields: dict[str, Any] = {
            "file": self._file,
            "channel": self._channel,
            "start_s": start_s,
            "end_s": round(start_s + statistics.duration_s, 6),
            "model": model_name,
        }
        suffix = f"; {self.warning}" if self.warning else ""
        if statistics.duration_s < MIN_DURATION_S:
            message = (
                f"the duration is {statistics.duration_s:.3g} s, and an estimate needs "
                f"{MIN_DURATION_S} s{suffix}"
            )
            return Estimate(status="too_short", message=message, **fields)
        if evidence is None:
            return Estimate(status="no_speech", message=NO_SPEECH_MESSAGE + suffix, **fields)
        bandwidth_hz, missing_octaves = statistics.compute_band_limits()
        fields |= parameters | {f"c50_{hz}_db": None for hz in missing_octaves}
        return Estimate(
            status="ok",
            speech_s=round(sum(end - start for start, end in self._segments), 3),
            bandwidth_hz=bandwidth_hz,
            clipped_share=statistics.get_clipped_fraction(),
            loudness_lufs=self._compute_loudness(),
            message=self.warning or None,
            segments=tuple(self._segments),
            evidence=evidence.to_array(),
            **fields,
        )


def create_rows(backend: Backend, accumulators: Sequence[EstimateAccumulator]) -> list[Estimate]:
    """Return the row of each accumulator, from at most one call to the model."""
    evidence = [accumulator.get_evidence() for accumulator in accumulators]
    parameters = iter(compute_parameters(backend, [entry for entry in evidence if entry]))
    return [
        accumulator.create_row(backend.model.name, entry, next(parameters) if entry else {})
        for accumulator, entry in zip(accumulators, evidence, strict=True)
    ]
