"""Operations on 16 kHz impulse responses that the room models and effects share."""

from functools import cache

import numpy as np
from scipy import fft

from roomear.acoustics.parameters import find_onset
from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.simulation.sampling import compute_bin_octaves

MAX_RIR_LENGTH = 40_960  # samples
RIR_LENGTHS = (4096, 8192, 16_384, 24_576, MAX_RIR_LENGTH)
NEPERS_PER_T60 = np.log(1000)  # of amplitude
# The seven octave bands from 125 Hz to 8 kHz, in octaves from 700 Hz, shape (7, 1).
BAND_OCTAVES = np.arange(7, dtype=np.float32)[:, None] - 2.5


def round_up_length(sample_count: float) -> int:
    """Round up to one of RIR_LENGTHS, so that FFT plans and band masks are reused."""
    return next((length for length in RIR_LENGTHS if length >= sample_count), MAX_RIR_LENGTH)


def pad_rir(rir: np.ndarray, min_length: float = 0) -> FloatArray:
    """Zero-pad `rir` to one of RIR_LENGTHS of at least `min_length`, or cut it to the longest."""
    length = round_up_length(max(len(rir), min_length))
    return np.pad(rir[:length], (0, max(0, length - len(rir)))).astype(np.float32)


def compute_delays_s(length: int, onset: int) -> FloatArray:
    """Return each sample's time after the index `onset`, and 0 before it."""
    return (np.arange(length, dtype=np.float32) - onset).clip(0) / SAMPLE_RATE


def split_rir(rir: FloatArray, split_s: float, fade_s: float) -> tuple[FloatArray, FloatArray]:
    """Return the parts of `rir` before and after `split_s`, cross-faded over `fade_s`."""
    tail = rir * ((compute_delays_s(len(rir), find_onset(rir)) - split_s) / fade_s).clip(0, 1)
    return rir - tail, tail


@cache
def _build_octave_masks(n_fft: int) -> FloatArray:
    distance = np.abs(compute_bin_octaves(n_fft).clip(0, 6) - (BAND_OCTAVES + 2.5)).clip(max=1)
    return np.asarray(np.cos(distance * np.pi / 2) ** 2, np.float32)


def split_octaves(audio: np.ndarray) -> FloatArray:
    """Return seven bands that sum to `audio`. Given seven rows, keep one band of each."""
    n_fft = audio.shape[-1]
    spectrum = fft.rfft(audio.astype(np.float32)) * _build_octave_masks(n_fft)
    return np.asarray(fft.irfft(spectrum, n_fft))


def compute_decay_envelope(delays_s: FloatArray, t60_s: np.ndarray) -> FloatArray:
    """Return exponential amplitude envelopes, shape (bands, samples), for `t60_s` (bands, 1)."""
    exponent = delays_s * (-NEPERS_PER_T60 / t60_s).astype(np.float32)
    return np.asarray(np.exp(np.maximum(exponent, -30)))


def apply_absorption(rir: FloatArray, onset: int, t60_s: np.ndarray) -> FloatArray:
    """Multiply each octave band by a further decay with the time `t60_s`, shape (7, 1)."""
    envelope = compute_decay_envelope(compute_delays_s(len(rir), onset), t60_s)
    return np.asarray((split_octaves(rir) * envelope).sum(0))


def apply_minimum_phase_filter(rir: FloatArray, gain: np.ndarray) -> FloatArray:
    """Filter `rir` causally with the magnitude response `gain`, one value per real FFT bin."""
    cepstrum = fft.irfft(np.log(gain + 1e-4))
    cepstrum[1:] *= 2
    cepstrum[len(rir) // 2 :] = 0
    return np.asarray(fft.irfft(fft.rfft(rir) * np.exp(fft.rfft(cepstrum))), np.float32)


def normalize_energy(rir: np.ndarray) -> FloatArray:
    """Return `rir` as float32 with a sum of squares of one."""
    return np.asarray(rir / (np.linalg.norm(rir) + 1e-20), np.float32)
