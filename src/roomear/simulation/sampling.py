"""Random draws and spectral shapes shared by the impulse response and noise generators."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy import fft

from roomear.audio import SAMPLE_RATE, FloatArray

# Octaves above 125 Hz at which smooth responses are sampled before interpolation to FFT bins.
OCTAVE_GRID = np.linspace(-3, 6, 64)
RIPPLE_CYCLES_PER_OCTAVE = (0.15, 0.35, 0.8)


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a log-uniform draw from `low` to `high`."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def choose_item[T](rng: Generator, items: Sequence[T]) -> T:
    """Return a uniformly drawn element of `items`."""
    return items[int(rng.integers(len(items)))]


@cache
def compute_bin_octaves(n_fft: int) -> FloatArray:
    """Return the frequency of each real FFT bin in octaves above 125 Hz."""
    return np.asarray(np.log2((fft.rfftfreq(n_fft, 1 / SAMPLE_RATE) + 1) / 125), np.float32)


def sample_coloration(rng: Generator, n_fft: int, depth_db: float) -> FloatArray:
    """Return a smooth random magnitude response, a tilt plus ripples, shape (n_fft // 2 + 1,)."""
    curve = rng.normal() * (OCTAVE_GRID.clip(-2) - 3) / 3
    for cycles in RIPPLE_CYCLES_PER_OCTAVE:
        curve += 0.6 * rng.normal() * np.cos(2 * np.pi * (cycles * OCTAVE_GRID + rng.random()))
    gain = 10 ** (curve * rng.uniform(0, depth_db) / 20)
    return np.interp(compute_bin_octaves(n_fft), OCTAVE_GRID, gain).astype(np.float32)


def apply_coloration(rng: Generator, audio: FloatArray, depth_db: float) -> FloatArray:
    """Filter `audio` circularly with a response from `sample_coloration`."""
    gain = sample_coloration(rng, len(audio), depth_db)
    return np.asarray(fft.irfft(fft.rfft(audio) * gain, len(audio)))


def sample_loop(rng: Generator, audio: FloatArray, sample_count: int) -> FloatArray:
    """Return `sample_count` samples from a random offset in `audio`, wrapping around its end."""
    start = int(rng.integers(len(audio)))
    if start + sample_count <= len(audio):
        return audio[start : start + sample_count]
    return np.concatenate([audio[start:], np.resize(audio, start + sample_count - len(audio))])
