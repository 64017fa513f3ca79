"""The network's training data and its sequence loss."""

from itertools import pairwise, product

import numpy as np
import pytest

from roomear.asr.neural import lfmmi
from roomear.asr.neural.dataset import ExcerptSampler, TrainingClip
from roomear.asr.neural.network import ConvolutionalNetwork

pytestmark = pytest.mark.slow


def enumerate_occupancies(bigram, scores, choices):
    occupancies = np.zeros_like(scores)
    for path in product(*choices):
        transition = np.prod([bigram.transitions[step] for step in pairwise(path)])
        likelihood = np.exp(scores[range(len(path)), path].sum())
        occupancies[range(len(path)), path] += bigram.priors[path[0]] * transition * likelihood
    return occupancies / occupancies.sum(1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
def test_lfmmi_gradient_matches_path_enumeration(seed):
    rng, state_count, step_count = np.random.default_rng(seed), 4, 4
    priors = rng.dirichlet([5] * state_count).astype(np.float32)
    bigram = lfmmi.StateBigram(rng.integers(-1, state_count, 25), priors, 3)
    assert bigram.transitions.sum(1) == pytest.approx(1)
    log_posteriors = np.log(rng.dirichlet([1] * state_count, (2, step_count))).astype(np.float32)
    states = np.sort(rng.integers(state_count, size=(2, 3 * step_count))).reshape(2, -1, 3)
    for clip, gradient in enumerate(bigram.compute_gradient(log_posteriors, states)):
        scores = lfmmi.ACOUSTIC_SCALE * (log_posteriors[clip] - np.log(priors))
        allowed = [np.unique(states[clip, max(0, t - 1) : t + 2]) for t in range(step_count)]
        expected = enumerate_occupancies(bigram, scores, [range(state_count)] * step_count)
        expected -= enumerate_occupancies(bigram, scores, allowed)
        np.testing.assert_allclose(gradient, expected, atol=1e-5)


@pytest.mark.parametrize("length", [1, 90, 900])
def test_excerpts_keep_features_and_states_aligned(length):
    states = np.arange(length, dtype=np.int16)
    log_mel = np.tile(states[:, None], 40).astype(np.float16)
    clips = [TrainingClip(log_mel, 20.0, -log_mel, states)]
    batch = ExcerptSampler(clips, clips, 0).sample_batch()
    is_known = batch.states >= 0
    assert is_known.any()
    frame_values = batch.log_mel.amax(2).reshape(batch.states.shape)
    np.testing.assert_allclose(frame_values[is_known], batch.states[is_known], atol=0.01)
    has_center = is_known[:, :, 1]
    clean_values = -batch.clean_log_mel[:, :, 5][has_center]
    np.testing.assert_allclose(clean_values, batch.states[:, :, 1][has_center], atol=0.01)


@pytest.mark.parametrize("uses_c50", [True, False])
def test_only_the_control_ignores_c50_after_serialization(uses_c50):
    arrays = ConvolutionalNetwork(5, uses_c50=uses_c50).to_arrays()
    network = ConvolutionalNetwork.from_arrays(arrays)
    low, high = (network.compute_scores(np.ones((7, 40)), c50_db) for c50_db in (0, 30))
    assert low.shape == (7, 5)
    assert np.array_equal(low, high) != uses_c50
