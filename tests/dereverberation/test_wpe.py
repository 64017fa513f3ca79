import numpy as np
import pytest
from helpers import RATE, load_example
from hypothesis import given, settings, strategies as st
from nara_wpe.wpe import wpe_v8

from roomear.dereverberation.stft import compute_power, compute_stft, get_hop_length, invert_stft
from roomear.dereverberation.wpe import apply_wpe


@pytest.mark.parametrize(("tap_count", "delay"), [(24, 1), (10, 3)])
def test_wpe_matches_nara_wpe(tap_count, delay):
    spectrogram = compute_stft(load_example("hall")[: 5 * RATE], 256)[:, 10:100:9]
    expected = wpe_v8(spectrogram.T[:, None].astype(complex), tap_count, delay, iterations=2)
    result = spectrogram
    for _ in range(2):
        power = compute_power(result)
        result = apply_wpe(spectrogram, power, tap_count=tap_count, delay=delay, regularization=0)
    expected = expected[:, 0].T
    assert np.linalg.norm(result - expected) < 0.01 * np.linalg.norm(expected)
    assert np.linalg.norm(spectrogram - expected) > 0.1 * np.linalg.norm(expected)


def test_wpe_inverts_an_autoregressive_echo():
    rng = np.random.default_rng(0)
    power = rng.lognormal(0, 3, (2000, 3)).astype(np.float32)
    source = np.sqrt(power) * np.exp(2j * np.pi * rng.random(power.shape))
    observed = source.astype(np.complex64)
    for frame in range(3, len(observed)):
        observed[frame] += 0.7j * observed[frame - 3]
    result = apply_wpe(observed, power, tap_count=4, delay=2)
    assert np.linalg.norm(result - source) < 0.02 * np.linalg.norm(source)


def test_wpe_keeps_silent_bins_silent():
    silence = np.zeros((50, 2), np.complex64)
    assert not apply_wpe(silence, np.ones((50, 2), np.float32), tap_count=5, delay=1).any()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 3000), st.sampled_from([4000, 11_025, 16_000, 44_100]))
def test_stft_round_trip_is_exact(sample_count, sample_rate):
    waveform = np.random.default_rng(sample_count).standard_normal(sample_count, np.float32)
    result = invert_stft(compute_stft(waveform, get_hop_length(sample_rate)), sample_count)
    np.testing.assert_allclose(result, waveform, atol=1e-5, strict=True)
