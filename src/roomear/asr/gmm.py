"""Diagonal Gaussian mixture models, one per HMM state: scoring, training and MAP adaptation."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from roomear.asr.acoustic_model import NamedArrays
from roomear.asr.features import C50_RANGE_DB, MFCC_DIMENSION, append_c50, compute_mfcc
from roomear.audio import FloatArray
from roomear.inference.c50_bins import C50Bins
from roomear.parallel import map_in_processes

VARIANCE_FLOOR = 0.02  # relative to the variance over all states
MIN_FRAMES_PER_COMPONENT = 40  # a split must leave each half at least this many
SUBSET_FRAMES_PER_COMPONENT = 400  # the first EM steps after a split use a subset of this size
SUBSET_ITERATIONS = 4
MAP_PRIOR_FRAMES = 30.0  # the weight of each component of the base model
MAP_ITERATIONS = 3
PADDING_WEIGHT = 1e-30  # marks a component that only pads a mixture to the common size
MIN_LOG_RATIO = -40  # below it, `exp` gives denormals, which are slow
SCORE_BLOCK_SIZE = 1 << 17  # scores computed at once, so that they stay in the CPU cache
DROP_C50_TRANSFORM = np.eye(MFCC_DIMENSION + 1, MFCC_DIMENSION, dtype=np.float32)


@dataclass
class DiagonalGMM:
    """The mixture of one state, or with a leading axis, those of all states.

    Attributes:
        weights: Shape (..., components).
        means: Shape (..., components, dimensions).
        variances: Shape (..., components, dimensions).
    """

    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    @classmethod
    def stack(cls, states: Sequence[DiagonalGMM]) -> Self:
        """Stack the mixtures of single `states`, which have equal component counts."""
        return cls(
            np.stack([state.weights for state in states], dtype=np.float32),
            np.stack([state.means for state in states], dtype=np.float32),
            np.stack([state.variances for state in states], dtype=np.float32),
        )

    def __getitem__(self, states: int | np.ndarray) -> DiagonalGMM:
        return DiagonalGMM(self.weights[states], self.means[states], self.variances[states])

    @property
    def component_count(self) -> int:
        """The number of components in each state, including padding."""
        return int(self.weights.shape[-1])

    @cached_property
    def _coefficients(self) -> FloatArray:
        """The linear map from `compute_moments` to each component's weighted log density."""
        precisions = 1 / self.variances
        normalizers = np.log(2 * np.pi * self.variances) + self.means**2 * precisions
        constants = np.log(self.weights) - 0.5 * normalizers.sum(-1)
        terms = [-0.5 * precisions, self.means * precisions, constants[..., None]]
        return np.concatenate(terms, -1, dtype=np.float32)

    def compute_log_likelihoods(self, frames: FloatArray) -> FloatArray:
        """Score `frames`, shape (frames, dimensions), in every state: shape (frames, states)."""
        state_count, component_count = self.weights.shape
        moments = np.ascontiguousarray(compute_moments(frames).T)
        scores = np.empty((state_count, len(frames)), np.float32)
        block_size = max(1, SCORE_BLOCK_SIZE // (len(frames) * component_count))
        for start in range(0, state_count, block_size):
            coefficients = self._coefficients[start : start + block_size].reshape(-1, len(moments))
            joint = (coefficients @ moments).reshape(-1, component_count, len(frames))
            maxima = joint.max(1, keepdims=True)
            joint -= maxima
            np.exp(np.maximum(joint, MIN_LOG_RATIO, out=joint), out=joint)
            scores[start : start + block_size] = maxima[:, 0] + np.log(joint.sum(1))
        return scores.T

    def compute_posteriors(self, moments: FloatArray) -> FloatArray:
        """Return one state's component posteriors for `moments`, shape (components, frames)."""
        joint = self._coefficients @ moments.T
        joint -= joint.max(0)
        np.exp(np.maximum(joint, MIN_LOG_RATIO, out=joint), out=joint)
        return np.asarray(joint / joint.sum(0))


@dataclass
class GMMAcousticModel:
    """A linear feature transform, and one set of mixtures per C50 bin.

    Attributes:
        transform: Applied to the MFCCs with C50 appended, shape (40, dimensions).
        gmms: One per bin, from the most reverberant.
        bin_edges_db: The C50 values between the bins.
        acoustic_scale: The weight of the scores relative to the language model.
        selects_randomly: For a control system: select the bin by a hash of the features.
        c50_range_db: The C50 feature is clipped to this range. The mixtures cannot score a value
            far outside their training data, such as that of clean speech.
    """

    transform: FloatArray
    gmms: list[DiagonalGMM]
    bin_edges_db: tuple[float, ...] = ()
    acoustic_scale: float = 1.0
    selects_randomly: bool = False
    c50_range_db: tuple[float, float] = C50_RANGE_DB

    def compute_scores(self, log_mel: np.ndarray, c50_db: float) -> FloatArray:
        """Return log likelihoods in the bin of `c50_db`, shape (frames, states)."""
        if self.selects_randomly:
            bin_index = zlib.crc32(log_mel[:4].tobytes()) % len(self.gmms)
        else:
            bin_index = C50Bins.from_edges(*self.bin_edges_db).get_bin_index(c50_db)
        frames = append_c50(compute_mfcc(log_mel), np.clip(c50_db, *self.c50_range_db))
        return self.gmms[bin_index].compute_log_likelihoods(frames @ self.transform)

    def to_arrays(self) -> NamedArrays:
        """Return the parameters under the names that they have in a recognizer file."""
        arrays = {
            "transform": self.transform,
            "edges": np.asarray(self.bin_edges_db),
            "scale": np.asarray(self.acoustic_scale),
            "at_random": np.asarray(self.selects_randomly),
            "c50_range": np.asarray(self.c50_range_db),
        }
        for index, gmm in enumerate(self.gmms):
            arrays[f"weights{index}"] = gmm.weights
            arrays[f"means{index}"] = gmm.means
            arrays[f"variances{index}"] = gmm.variances
        return arrays

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        """Invert `to_arrays`."""
        edges = tuple(arrays["edges"].tolist())
        gmms = [
            DiagonalGMM(*(arrays[f"{name}{index}"] for name in ("weights", "means", "variances")))
            for index in range(len(edges) + 1)
        ]
        scale, selects_randomly = float(arrays["scale"]), bool(arrays["at_random"])
        low, high = map(float, arrays.get("c50_range", C50_RANGE_DB))  # 0.2.0 stored none
        return cls(arrays["transform"], gmms, edges, scale, selects_randomly, (low, high))


def compute_moments(frames: FloatArray) -> FloatArray:
    """Return (x², x, 1) for each frame x, shape (frames, 2 * dimensions + 1)."""
    return np.concatenate([frames * frames, frames, np.ones((len(frames), 1), np.float32)], axis=1)


def _run_em_step(
    gmm: DiagonalGMM,
    moments: FloatArray,
    prior: DiagonalGMM,
    prior_frames: float,
    variance_floor: FloatArray,
) -> DiagonalGMM:
    """Re-estimate one state. Each component of `prior` counts as `prior_frames` frames."""
    dimension = gmm.means.shape[1]
    sums = gmm.compute_posteriors(moments) @ moments
    counts = sums[:, -1:] + prior_frames
    means = (sums[:, dimension:-1] + prior_frames * prior.means) / counts
    squares = (sums[:, :dimension] + prior_frames * (prior.variances + prior.means**2)) / counts
    weights = sums[:, -1] + prior_frames * len(sums) * prior.weights
    weights = np.where(prior.weights > PADDING_WEIGHT, weights / weights.sum(), PADDING_WEIGHT)
    return DiagonalGMM(weights, means, np.maximum(squares - means**2, variance_floor))


def _split_components(gmm: DiagonalGMM, frame_count: int, rng: np.random.Generator) -> DiagonalGMM:
    """Double the components of one state. One with too few frames gets a padding component."""
    can_split = gmm.weights * frame_count >= 2 * MIN_FRAMES_PER_COMPONENT
    signs = rng.choice(np.float32([-1, 1]), gmm.means.shape)
    offsets = 0.2 * np.sqrt(gmm.variances) * signs * can_split[:, None]
    halves = gmm.weights / 2
    return DiagonalGMM(
        np.r_[
            np.where(can_split, halves, gmm.weights), np.where(can_split, halves, PADDING_WEIGHT)
        ],
        np.r_[gmm.means + offsets, gmm.means - offsets],
        np.r_[gmm.variances, gmm.variances],
    )


def _fit_global_gaussian(state_frames: Sequence[FloatArray]) -> DiagonalGMM:
    states = range(0, len(state_frames), 1 + len(state_frames) // 60)
    sample = np.concatenate([state_frames[state][::7] for state in states])
    return DiagonalGMM(np.ones(1, np.float32), sample.mean(0)[None], sample.var(0)[None] + 1e-6)


def _fit_state(
    global_gaussian: DiagonalGMM,
    component_counts: Sequence[int],
    pass_count: int,
    task: tuple[int, FloatArray],
) -> list[DiagonalGMM]:
    state, frames = task
    rng, moments = np.random.default_rng(state), compute_moments(frames)
    variance_floor = VARIANCE_FLOOR * global_gaussian.variances
    gmm = _run_em_step(global_gaussian, moments, global_gaussian, 1.0, variance_floor)
    gmms = {1: gmm}
    while gmm.component_count < max(component_counts):
        gmm = _split_components(gmm, len(frames), rng)
        stride = 1 + len(frames) // (SUBSET_FRAMES_PER_COMPONENT * gmm.component_count)
        subset = np.ascontiguousarray(moments[::stride])
        final = [moments] * pass_count if gmm.component_count in component_counts else [subset]
        for batch in [subset] * SUBSET_ITERATIONS + final:
            gmm = _run_em_step(gmm, batch, gmm, 1.0, variance_floor)
        gmms[gmm.component_count] = gmm
    return [gmms[count] for count in component_counts]


def fit_gmms(
    state_frames: Sequence[FloatArray],
    component_counts: Sequence[int],
    jobs: int = 1,
    pass_count: int = 1,
) -> list[DiagonalGMM]:
    """Train the mixtures of all states by EM and binary splitting.

    Args:
        state_frames: The frames of each state, shape (frames, dimensions).
        component_counts: The mixture sizes to return, each a power of two.
        jobs: The number of worker processes.
        pass_count: The EM steps over all frames that end the training of each returned size.

    Returns:
        One model of all states for each of `component_counts`.
    """
    fit = partial(_fit_state, _fit_global_gaussian(state_frames), component_counts, pass_count)
    by_state = map_in_processes(fit, enumerate(state_frames), jobs)
    return [DiagonalGMM.stack(states) for states in zip(*by_state, strict=True)]


def _adapt_state(
    base: DiagonalGMM, variance_floor: FloatArray, task: tuple[int, Sequence[FloatArray]]
) -> list[DiagonalGMM]:
    state, subsets = task
    prior, adapted = base[state], []
    for moments in map(compute_moments, subsets):
        gmm = prior
        for _ in range(MAP_ITERATIONS):
            gmm = _run_em_step(gmm, moments, prior, MAP_PRIOR_FRAMES, variance_floor)
        adapted.append(gmm)
    return adapted


def adapt_gmm(
    base: DiagonalGMM, state_subsets: Iterable[Sequence[FloatArray]], jobs: int = 1
) -> list[DiagonalGMM]:
    """Adapt `base` to each of several subsets of the data by maximum a posteriori estimation.

    Args:
        base: The mixtures of all states.
        state_subsets: For each state, its frames in each subset, shape (frames, dimensions).
        jobs: The number of worker processes.

    Returns:
        One model of all states for each subset.
    """
    adapt = partial(_adapt_state, base, base.variances.min((0, 1)))
    by_state = map_in_processes(adapt, enumerate(state_subsets), jobs)
    return [DiagonalGMM.stack(states) for states in zip(*by_state, strict=True)]
