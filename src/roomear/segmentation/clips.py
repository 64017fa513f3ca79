"""A clip and its estimate, from the analyses that have already been made of its audio."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from roomear.audio import FloatArray
from roomear.inference.accumulator import EstimateAccumulator, create_rows
from roomear.inference.analysis import HOPS_PER_LOGIT, HOPS_PER_STEP, ChunkAnalysis
from roomear.inference.backend import Backend, ChunkOutput
from roomear.inference.chunking import HOP_S, Chunker
from roomear.schema import Estimate

# Two channels carry the same signal above this correlation coefficient.
MIN_DUPLICATE_CORRELATION = 0.9
DUPLICATE_POWER_RATIO = 4.0  # within this ratio, the lower channel index is kept
DUPLICATE_STRIDE = 7  # only every so many samples are compared


class Clip(NamedTuple):
    """One clip.

    Attributes:
        estimate: The estimate of the clip's own audio, with its source times and channel.
        samples: The unmodified source samples, shape (samples,).
        sample_rate: The source's sample rate in Hz.
    """

    estimate: Estimate
    samples: FloatArray
    sample_rate: float


def is_duplicate_channel(samples: FloatArray, index: int) -> bool:
    """Return whether another channel of `samples`, shape (channels, n), replaces channel `index`.

    Of channels with the same signal, as in most stereo podcasts, one is kept: the first, unless
    another is much louder.
    """
    if len(samples) == 1:
        return False
    covariance = np.cov(samples[:, ::DUPLICATE_STRIDE])
    power = covariance.diagonal()
    is_same = covariance[index] ** 2 > MIN_DUPLICATE_CORRELATION**2 * power * power[index]
    ratios = np.where(
        np.arange(len(power)) < index, 1 / DUPLICATE_POWER_RATIO, DUPLICATE_POWER_RATIO
    )
    return bool(np.any(is_same & (power > ratios * power[index])))


def _slice_analyses(
    analyses: Iterable[ChunkAnalysis], start_s: float, end_s: float
) -> Iterator[ChunkAnalysis]:
    """Yield the parts of `analyses` whose steps lie between `start_s` and `end_s`."""
    for analysis in analyses:
        times_s = analysis.chunk.times_s
        if times_s[0] >= end_s or times_s[-1] < start_s:
            continue
        first_hop, stop_hop = times_s.searchsorted([start_s - 1e-7, end_s - HOP_S + 1e-7]).tolist()
        first = -(-first_hop // HOPS_PER_STEP)
        stop = min(stop_hop // HOPS_PER_STEP, len(analysis.evidence))
        if first < stop:
            chunk = analysis.chunk.slice_hops(HOPS_PER_STEP * first, HOPS_PER_STEP * stop)
            logits = analysis.speech_logits.reshape(len(analysis.evidence), -1)[first:stop].ravel()
            yield replace(
                analysis,
                chunk=chunk,
                output=ChunkOutput(analysis.evidence[first:stop], analysis.output.parameters),
                speech_logits=logits,
                speech_times_s=chunk.times_s[(logits > 0).repeat(HOPS_PER_LOGIT)],
            )


def estimate_clip(
    backend: Backend,
    analyses: Iterable[ChunkAnalysis],
    samples: FloatArray,
    sample_rate: float,
    start_s: float,
) -> Estimate:
    """Return the estimate of a clip without running the network on its audio again.

    Args:
        backend: The model that gave `analyses`.
        analyses: Analyses that cover the clip.
        samples: The clip at the source's rate, shape (samples,).
        sample_rate: That rate in Hz.
        start_s: The source time of the first sample.
    """
    parts = list(_slice_analyses(analyses, start_s, start_s + len(samples) / sample_rate))
    evidence = np.concatenate([part.output.evidence for part in parts]).sum(0, keepdims=True)
    (parameters,) = backend.predict_parameters(evidence)
    logit = parameters[backend.model.outputs.index("speech_logit")].item()
    chunker = Chunker(sample_rate, start_s)
    chunker.statistics.push(samples)
    accumulator = EstimateAccumulator(chunker, None, 0)
    for part in parts:
        output = part.output._replace(parameters=parameters)
        accumulator.add(replace(part, output=output, chunk_logit=logit))
    return create_rows(backend, [accumulator])[0]
