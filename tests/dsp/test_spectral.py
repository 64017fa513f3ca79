import numpy as np
from helpers import RATE, load_example
from scipy import signal

from roomear.dsp.spectral import compute_power_spectrogram


def test_power_spectrogram_matches_scipy():
    samples = load_example()[:RATE]
    stft = signal.ShortTimeFFT(signal.get_window("hann", 512), 256, RATE)
    expected = stft.spectrogram(samples - samples.mean(), padding="even").T[:63] / 512**2
    np.testing.assert_allclose(compute_power_spectrogram(samples, 512), expected, 1e-2, 1e-12)
