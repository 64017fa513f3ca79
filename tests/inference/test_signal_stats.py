import numpy as np
import pyloudnorm
import pytest
import soxr
from helpers import RATE, load_example
from scipy import signal

import roomear
from roomear.dsp.loudness import compute_loudness

CLIP = load_example()[: 6 * RATE]


def test_octaves_outside_telephone_band_are_null():
    band_pass = signal.butter(12, (300, 3400), "band", fs=RATE, output="sos")
    row = roomear.estimate(signal.sosfilt(band_pass, CLIP), RATE)
    assert (row.c50_125_db, row.c50_4000_db) == (None, None)
    assert None not in (row.c50_500_db, row.c50_2000_db)
    assert 3400 < row.bandwidth_hz < 4400


def test_clipping_is_counted_at_any_gain():
    assert roomear.estimate(CLIP, RATE).clipped_share == 0
    limit = np.quantile(np.abs(CLIP), 0.99)
    row = roomear.estimate(CLIP.clip(-limit, limit) / 7, RATE)
    assert row.clipped_share == pytest.approx(0.01, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("sample_rate", [8000, RATE, 44_100])
def test_loudness_matches_pyloudnorm(sample_rate):
    samples = np.r_[CLIP, np.zeros(3 * RATE), CLIP / 10, load_example("hall")[: 6 * RATE] / 2]
    samples = soxr.resample(samples.astype(np.float32), RATE, sample_rate)
    if sample_rate > RATE:  # a component above the models' band
        samples *= 1 + 0.8 * np.sin(2 * np.pi * 12_000 * np.arange(len(samples)) / sample_rate)
    # This filter class reproduces the standard's coefficients.
    expected = pyloudnorm.Meter(sample_rate, "DeMan").integrated_loudness(samples)
    assert roomear.estimate(samples, sample_rate).loudness_lufs == pytest.approx(expected, abs=0.2)
    assert compute_loudness(samples, sample_rate) == pytest.approx(expected, abs=0.2)


def test_loudness_of_full_scale_sine_matches_standard():
    sine = np.sin(2 * np.pi * 997 * np.arange(48_000 * 3) / 48_000).astype(np.float32)
    assert compute_loudness(sine, 48_000) == pytest.approx(-3.01, abs=0.03)
    assert compute_loudness(sine / 10_000, 48_000) is None
