"""Features, mixtures, feature transforms and state tying."""

import numpy as np
import pytest
from helpers import RATE, load_example
from scipy import linalg, special, stats

from roomear.asr import features, transforms
from roomear.asr.gmm import DiagonalGMM, GMMAcousticModel, adapt_gmm, fit_gmms
from roomear.asr.state_frames import StateFrames
from roomear.asr.tying import extract_contexts, tie_states


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_c50_is_appended_after_mean_normalization():
    mfcc = features.compute_mfcc(features.compute_log_mel(load_example()[: 2 * RATE]))
    frames = features.append_c50(mfcc, 25)
    assert frames.shape == (198, 40)
    assert frames[:, :13].mean(0) == pytest.approx(0, abs=1e-3)
    assert (frames[:, 39] == 1).all()


def test_log_mel_ignores_gain():
    audio = load_example()[:RATE]
    expected = features.compute_log_mel(audio)
    np.testing.assert_allclose(features.compute_log_mel(audio / 1000), expected, atol=1e-3)


def test_log_likelihoods_match_scipy(rng):
    shape = (2, 3, 4)
    gmm = DiagonalGMM(rng.dirichlet([1] * 3, 2), rng.normal(size=shape), rng.uniform(0.5, 2, shape))
    frames = rng.normal(size=(5, 4)).astype(np.float32)
    densities = stats.norm.logpdf(frames[:, None, None], gmm.means, np.sqrt(gmm.variances)).sum(-1)
    expected = special.logsumexp(densities, -1, gmm.weights)
    np.testing.assert_allclose(gmm.compute_log_likelihoods(frames), expected, rtol=1e-4)


def test_fit_reaches_true_likelihood_and_adaptation_follows_shift(rng):
    frames = np.r_[rng.normal(-3, 1, (3000, 1)), rng.normal(3, 1, (1000, 1))].astype(np.float32)
    (gmm,) = fit_gmms([frames], [4])
    expected = np.log(0.75 * stats.norm.pdf(frames, -3) + 0.25 * stats.norm.pdf(frames, 3)).mean()
    assert gmm.compute_log_likelihoods(frames).mean() == pytest.approx(expected, abs=0.05)
    shifted, unchanged = adapt_gmm(gmm, [[frames + 1, frames[:0]]])
    mean = np.sum(shifted.weights * shifted.means[..., 0])
    assert mean == pytest.approx(frames.mean() + 1, abs=0.1)
    np.testing.assert_allclose(unchanged.means, gmm.means, atol=1e-5)


def test_c50_feature_is_clipped_but_bin_selection_is_not():
    """The only feature is normalized C50, and each bin has one Gaussian of unit variance."""
    gmms = [
        DiagonalGMM(np.ones((1, 1)), np.full((1, 1, 1), mean), np.ones((1, 1, 1)))
        for mean in (0, 3)
    ]
    model = GMMAcousticModel(
        np.eye(40, dtype=np.float32)[:, 39:], gmms, (30,), c50_range_db=(5, 25)
    )
    model = GMMAcousticModel.from_arrays(model.to_arrays())
    scores = [model.compute_scores(np.zeros((1, 40)), c50_db).item() for c50_db in (-5, 20, 60)]
    assert scores == pytest.approx(stats.norm.logpdf([-1, 0.5, 1], [0, 0, 3]))


def test_state_frames_group_project_and_split():
    clips = [np.array([[1.0], [2.0], [3.0]]), np.array([[4.0], [5.0]])]
    frames = StateFrames.from_clips(clips, [np.array([2, 0, -1]), np.array([0, 2])], 3)
    assert [state.ravel().tolist() for state in frames] == [[2, 4], [], [1, 5]]
    projected = frames.project(np.array([[1.0], [10.0]]), np.array([15.0, 25.0]))
    assert projected[2].ravel().tolist() == [1, 15]
    subsets = frames.split_by_clips([np.array([False, True])])
    assert [subset.ravel().tolist() for (subset,) in subsets] == [[4], [], [5]]


def test_hlda_recovers_subspace_that_lda_misses():
    """One discriminative direction has equal means in all classes, and only its variance varies."""
    rng, class_count = np.random.default_rng(1), 12
    mixing = rng.normal(size=(6, 6))
    means, variances = rng.normal(0, 0.03, (class_count, 6)), np.ones((class_count, 6))
    means[:, 0] = rng.normal(0, 2, class_count)
    means[:, 1] = 0
    variances[:, 1] = np.geomspace(0.05, 20, class_count)
    covariances = np.stack([mixing.T @ np.diag(row) @ mixing for row in variances])
    statistics = transforms.ClassStatistics(np.full(class_count, 1e4), means @ mixing, covariances)
    expected = np.linalg.inv(mixing)[:, :2]
    hlda, lda = transforms.fit_hlda(statistics, 2), transforms.fit_lda(statistics)[:2].T
    assert np.degrees(linalg.subspace_angles(hlda, expected)).max() < 5
    assert np.degrees(linalg.subspace_angles(lda, expected)).max() > 20


def test_pca_matches_singular_vectors(rng):
    frames = (rng.normal(size=(2000, 5)) @ rng.normal(size=(5, 5))).astype(np.float32)
    (gmm,) = fit_gmms([frames], [2])
    result = transforms.fit_pca(transforms.accumulate_class_statistics(gmm, [frames]), 3)
    expected = np.linalg.svd(frames - frames.mean(0), full_matrices=False).Vh[:3]
    np.testing.assert_allclose(np.abs(expected @ result), np.eye(3), atol=1e-3)


def test_contexts_separate_repeated_phones():
    contexts = extract_contexts(np.array([3, 4, 5, 3, 3, 4, 5, 6, 7, 8]))
    assert contexts[[0, 4, 9]].tolist() == [[2, 0, 0, 2], [2, 0, 2, 3], [3, 2, 2, 0]]


def test_tying_splits_on_the_informative_neighbor(rng):
    count = 9000
    contexts = np.c_[
        rng.integers(2, 5, count), rng.integers(3, size=count), rng.integers(1, 5, (count, 2))
    ]
    is_shifted = (contexts[:, :3] == (2, 0, 4)).all(1)
    frames = rng.normal(size=(count, 2)) + 3 * contexts[:, :1] + 5 * is_shifted[:, None]
    states = tie_states(contexts, frames.astype(np.float32), 5, 13)[tuple(contexts.T)]
    np.testing.assert_array_equal(states == states[is_shifted][0], is_shifted)
