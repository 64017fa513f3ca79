"""Signal statistics that need no model: duration, bandwidth, clipping and missing octaves."""

import math
from collections import Counter
from functools import lru_cache

import numpy as np

from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dsp.loudness import compute_k_weights
from roomear.dsp.spectral import compute_frame_power, frame_signal
from roomear.schema import OCTAVES_HZ

FRAME_S = 0.032
FRAME_STRIDE = 4  # in frame lengths
MIN_PEAK_HZ = 200  # levels are relative to the spectral peak above this, which excludes rumble
BANDWIDTH_DB = -60
LOW_OCTAVE_DB = -35
CLIPPING_RATIO = 0.999  # of the peak amplitude


@lru_cache(maxsize=16)
def _get_frequencies_hz(n_fft: int, sample_rate: float) -> np.ndarray:
    return np.fft.rfftfreq(n_fft, 1 / sample_rate)


class SignalStatistics:
    """Accumulates one channel's long-term spectrum and peaks, independently of block sizes."""

    def __init__(self, sample_rate: float) -> None:
        self._sample_rate = sample_rate
        self._n_fft = 1 << round(math.log2(FRAME_S * sample_rate))
        self._hz = _get_frequencies_hz(self._n_fft, sample_rate)
        self._power = np.zeros(len(self._hz))
        self._partial_frame = np.empty(0, np.float32)
        self._sample_count = 0
        self._peak = 0.0
        self._peak_counts: dict[float, int] = {}  # of each amplitude near the peak

    @property
    def duration_s(self) -> float:
        """The duration of all pushed samples."""
        return self._sample_count / self._sample_rate

    def push(self, samples: FloatArray) -> None:
        """Add one or more samples."""
        self._count_peaks(samples)
        stride = FRAME_STRIDE * self._n_fft
        if len(self._partial_frame):
            unframed = np.concatenate([self._partial_frame, samples])
        else:
            unframed = samples[-self._sample_count % stride :]
        frames = frame_signal(unframed, self._n_fft, stride)
        self._power += compute_frame_power(frames).sum(0)
        self._partial_frame = unframed[len(frames) * stride :].copy()
        self._sample_count += len(samples)

    def _count_peaks(self, samples: FloatArray) -> None:
        amplitude = np.abs(samples)
        peak = float(amplitude.max())
        self._peak = max(self._peak, peak)
        threshold = CLIPPING_RATIO * self._peak
        if peak > threshold:
            counts = Counter(
                {value: n for value, n in self._peak_counts.items() if value > threshold}
            )
            counts.update(amplitude[amplitude > threshold].tolist())
            self._peak_counts = counts

    def get_clipped_fraction(self) -> float:
        """Return the fraction of samples at the peak amplitude, which is clipping at any gain."""
        count = sum(self._peak_counts.values())
        return round(count / self._sample_count, 6) if count > 2 else 0.0

    def compute_band_limits(self) -> tuple[float, list[int]]:
        """Return the bandwidth in Hz, and the octaves that lie above it or below a high-pass."""
        peak = self._power[self._hz >= MIN_PEAK_HZ].max()
        bandwidth_hz = self._hz[self._power > peak * 10 ** (BANDWIDTH_DB / 10)].max(initial=0)
        present = self._power[2:] > peak * 10 ** (LOW_OCTAVE_DB / 10)  # DC fills two bins
        lowest_hz = float(self._hz[2:][present].min(initial=np.inf))
        highest_hz = float(round(bandwidth_hz))
        missing = [hz for hz in OCTAVES_HZ if not lowest_hz / 1.1 <= hz <= highest_hz / 1.2]
        return highest_hz, missing

    def compute_high_band_gain(self) -> float:
        """Return the K-weighted power of the whole spectrum over that of the part below 8 kHz."""
        if self._sample_rate <= SAMPLE_RATE:
            return 1.0
        weighted = self._power * compute_k_weights(self._n_fft, self._sample_rate)
        # Resampling to 16 kHz passes the spectrum up to about 95% of the new Nyquist frequency.
        low_band = weighted[self._hz <= 0.95 * SAMPLE_RATE / 2].sum()
        return float(weighted.sum() / low_band) if low_band else 1.0
