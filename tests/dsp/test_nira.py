import numpy as np
import pytest
from helpers import RATE, load_example
from scipy import fft, linalg, signal

from roomear import NIRA_FEATURE_NAMES, nira_features
from roomear.dsp import cepstra, lpc
from roomear.dsp.nira import compute_ltass_db

CLIP = load_example()[: 3 * RATE]
TIME = np.arange(4 * RATE) / RATE
NOISE = np.random.default_rng(0).standard_normal(len(TIME))


def compute_named_features(x):
    return dict(zip(NIRA_FEATURE_NAMES, nira_features(x), strict=True))


def test_features_are_309_and_gain_invariant():
    assert len(set(NIRA_FEATURE_NAMES)) == 309
    np.testing.assert_allclose(nira_features(CLIP / 128), nira_features(CLIP), 1e-4, 1e-6)
    assert np.isfinite(nira_features(np.zeros(RATE))).all()


def test_features_of_tone_match_closed_forms():
    features = compute_named_features(np.sin(2 * np.pi * 250 * TIME + 0.1))
    assert features["pitch_period_mean"] == pytest.approx(1 / 250)
    assert features["pitch_period_rate_mean"] == 0
    assert features["zero_crossing_rate_mean"] == pytest.approx(2 * 250 / RATE, rel=0.07)
    assert features["hilbert_slope"] == pytest.approx(250, rel=1e-3)
    assert features["pld_centroid_mean"] == pytest.approx(250, rel=0.02)
    assert features["speech_variance_mean"] == pytest.approx(0, abs=0.05)
    assert features["envelope_variance_mean"] < -30
    assert features["pld_flatness_mean"] < 1e-3


def test_envelope_features_of_modulated_tone():
    features = compute_named_features(
        (1 + 0.5 * np.cos(2 * np.pi * 62.5 * TIME)) * np.sin(2 * np.pi * 2000 * TIME)
    )
    assert features["envelope_range_mean"] == pytest.approx(20 * np.log10(3), abs=0.2)
    assert features["envelope_variance_mean"] == pytest.approx(
        10 * np.log10(0.125 / 0.5625), abs=0.1
    )


def test_speech_shaped_noise_has_no_ltass_deviation():
    assert compute_ltass_db([100, 1000]) == pytest.approx([57.16, 51.41], abs=0.01)
    gain = 10 ** (compute_ltass_db(fft.rfftfreq(len(TIME), 1 / RATE).clip(100)) / 20)
    features = compute_named_features(fft.irfft(fft.rfft(NOISE) * gain))
    assert max(abs(features[f"ltass_deviation{k}"]) for k in range(1, 17)) < 0.5
    assert features["pld_centroid_mean"] == pytest.approx(4050, rel=0.02)
    # Each bin's power is exponentially distributed, which fixes these two.
    assert features["pld_flatness_mean"] == pytest.approx(np.exp(-np.euler_gamma), rel=0.03)
    assert features["pld_dynamics_mean"] == pytest.approx(2 * 5.57**2, rel=0.06)


def test_white_noise_has_evenly_spaced_line_spectral_frequencies():
    features = compute_named_features(NOISE)
    assert [features[f"lsf{k}_mean"] for k in range(1, 11)] == pytest.approx(
        np.arange(1, 11) * np.pi / 11, abs=0.02
    )


def test_bursts_set_snr_moments():
    steady, bursts = (
        compute_named_features(NOISE),
        compute_named_features(NOISE * np.where(TIME < 1, 10, 1)),
    )
    assert bursts["isnr_mean"] - steady["isnr_mean"] == pytest.approx(20 / 4, abs=0.5)
    # Of a variable that is high a quarter of the time.
    assert bursts["isnr_skewness"] == pytest.approx(2 / 3**0.5, abs=0.06)
    assert bursts["isnr_kurtosis"] == pytest.approx(7 / 3, abs=0.12)


def test_lpc_matches_scipy_and_polynomial_roots():
    x = signal.lfilter([1], [1, -1.2, 0.8], NOISE)
    r = np.array([x[k:] @ x[: len(x) - k] for k in range(11)])
    (a,) = lpc.compute_lpc_filters(r[None])
    assert -a[1:] == pytest.approx(linalg.solve_toeplitz(r[:-1], r[1:]), abs=1e-3)
    roots = np.angle([np.roots(np.r_[a, 0] + sign * np.r_[0, a[::-1]]) for sign in (1, -1)]).ravel()
    expected = np.sort(roots[(roots > 1e-6) & (roots < np.pi - 1e-6)])
    assert lpc.compute_line_spectral_frequencies(np.stack([a, a]))[1] == pytest.approx(
        expected, abs=1e-3
    )


def test_cepstra_match_dct_and_deltas_match_slopes():
    x = NOISE[:260].reshape(10, 26)
    np.testing.assert_allclose(
        x @ cepstra.build_dct_matrix(26, 13), fft.dct(x, norm="ortho")[:, :13], atol=1e-5
    )
    parabola = (np.arange(20.0) ** 2)[:, None]
    assert cepstra.append_deltas(parabola)[10] == pytest.approx([100, 20, 2])
