"""The definitions of the parameters that roomear estimates, for a noise-free impulse response."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from roomear.audio import SAMPLE_RATE
from roomear.schema import MID_OCTAVES_HZ, OCTAVES_HZ

type RIR = NDArray[np.floating[Any]]

# Speech has almost no energy below this, while many measured responses end in rumble there.
MIN_FREQUENCY_HZ = 80
EARLY_S = 0.05
DIRECT_S = 0.005
ONSET_RATIO = 0.1  # of the peak amplitude
FILTER_ORDER = 3


def find_onset(rir: RIR) -> int:
    """Return the index of the first sample within 20 dB of the peak (ISO 3382-1, A.3.4)."""
    magnitude = np.abs(rir)
    return int(np.argmax(magnitude >= ONSET_RATIO * magnitude.max()))


@cache
def design_octave_filter(
    center_hz: float, sample_rate: float, octaves: float = 1
) -> NDArray[np.float64]:
    """Return a causal Butterworth band-pass, `octaves` wide, as second-order sections.

    A band that reaches the Nyquist frequency gives a high-pass at its lower edge.
    """
    low_hz = center_hz / 2 ** (octaves / 2)
    high_hz = center_hz * 2 ** (octaves / 2)
    edges, kind = ([low_hz, high_hz], "band") if high_hz < sample_rate / 2 else (low_hz, "high")
    return np.asarray(signal.butter(FILTER_ORDER, edges, kind, fs=sample_rate, output="sos"))


def create_dither(length: int) -> NDArray[np.float64]:
    """Return near-silence that keeps a filter's state from becoming a slow subnormal number."""
    dither = np.zeros(length)
    dither[::16] = 1e-30
    return dither


def sum_blocks(values: RIR, block_length: int) -> NDArray[np.float64]:
    """Return the sum of each `block_length` values; the last block may be shorter."""
    return np.asarray(np.add.reduceat(values, np.arange(0, len(values), block_length)), float)


@lru_cache(16)
def compute_band_weights(n_fft: int) -> NDArray[np.float64]:
    """Return the power responses of the speech band and the six octaves, shape (7, bins)."""
    bin_hz = fft.rfftfreq(n_fft, 1 / SAMPLE_RATE)
    responses = (
        signal.freqz_sos(design_octave_filter(hz, SAMPLE_RATE), bin_hz, fs=SAMPLE_RATE)[1]
        for hz in OCTAVES_HZ
    )
    return np.stack([bin_hz >= MIN_FREQUENCY_HZ, *(np.abs(x) ** 2 for x in responses)])


def compute_energy_ratios_db(rir: RIR, split_s: float) -> NDArray[np.float64]:
    """Compute 10 log10(early energy / late energy).

    The response is split first and filtered second, so that no filter rings across the split.

    Args:
        rir: A response at 16 kHz, shape (samples,).
        split_s: The end of the early part, after the onset.

    Returns:
        The ratios in dB of the speech band and the six octaves, shape (7,).
    """
    onset = find_onset(rir)
    split = onset + round(split_s * SAMPLE_RATE)
    n_fft = 1 << (len(rir) + 1024).bit_length()
    early, late = (
        compute_band_weights(n_fft) @ np.square(np.abs(fft.rfft(part, n_fft)), dtype=float)
        for part in (rir[onset:split], np.append(rir[split:], rir.dtype.type(0)))
    )
    return np.asarray(10 * np.log10(early / (late + 1e-12 * early[0]) + 1e-12))


def fit_decay_time_s(curve_db: RIR, sample_rate: float, top_db: float, bottom_db: float) -> float:
    """Fit a line to a decay curve between two levels.

    Args:
        curve_db: From `compute_decay_curve`, shape (samples,).
        sample_rate: The curve's values per second.
        top_db: The upper level, such as -5.
        bottom_db: The lower level, such as -25.

    Returns:
        The time in seconds that the line takes to fall 60 dB; NaN if it does not fall.
    """
    (indices,) = ((curve_db <= top_db) & (curve_db >= bottom_db)).nonzero()
    if len(indices) < 2:
        return float("nan")
    offsets = indices - indices.sum() / len(indices)
    slope = float(sample_rate * (offsets @ curve_db[indices]) / (offsets @ offsets))
    return -60 / slope if slope < 0 else float("nan")


def compute_decay_curve(energy: RIR) -> NDArray[np.float64]:
    """Return Schroeder's backward integral of the energy per sample, in dB below its total."""
    remaining = np.cumsum(energy[::-1], dtype=np.float64)[::-1]
    return np.asarray(10 * np.log10(np.maximum(remaining / (remaining[0] + 1e-300), 1e-20)))


def get_reverberant_tail(rir: RIR) -> RIR:
    """Return the samples after the direct sound of a response at 16 kHz: at least one."""
    tail = rir[find_onset(rir) + round(DIRECT_S * SAMPLE_RATE) :]
    return tail if len(tail) else np.zeros(1, rir.dtype)


def compute_t60_s(rir: RIR) -> float:
    """Return the mean T20 of the 500 Hz and 1 kHz octaves at 16 kHz, without the direct sound."""
    tail = get_reverberant_tail(rir)
    bands = (signal.sosfilt(design_octave_filter(hz, SAMPLE_RATE), tail) for hz in MID_OCTAVES_HZ)
    curves_db = (compute_decay_curve(band**2) for band in bands)
    return float(np.mean([fit_decay_time_s(curve, SAMPLE_RATE, -5, -25) for curve in curves_db]))


def compute_full_band_c50_db(rir: RIR) -> float:
    """Return the papers' C50, over all frequencies, of a response at 16 kHz."""
    energy = np.square(rir[find_onset(rir) :], dtype=float)
    early, late = np.split(energy, [round(EARLY_S * SAMPLE_RATE)])
    return float(10 * np.log10(early.sum() / (late.sum() + 1e-12 * early.sum())))
