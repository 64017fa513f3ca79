"""The recognizer's features: log mel power and MFCCs, with a 10 ms hop."""

import numpy as np

from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dsp.cepstra import append_deltas, build_dct_matrix
from roomear.dsp.spectral import build_mel_matrix, frame_signal, get_hann_window

FRAME_LENGTH = SAMPLE_RATE // 40  # samples
HOP_LENGTH = SAMPLE_RATE // 100  # samples
N_FFT = 512
N_MELS = 40
N_CEPSTRA = 13
MFCC_DIMENSION = 3 * N_CEPSTRA  # with deltas and delta-deltas
PRE_EMPHASIS = 0.97
POWER_FLOOR = 1e-6  # relative to the utterance's mean power
C50_RANGE_DB = (-10, 40)  # C50 has no further effect on recognition outside this range


def compute_log_mel(samples: FloatArray) -> FloatArray:
    """Return the mean-normalized log mel power of 16 kHz `samples`, shape (frames, 40)."""
    samples = np.pad(samples, (0, max(0, FRAME_LENGTH + 1 - len(samples))))
    emphasized = samples[1:] - np.float32(PRE_EMPHASIS) * samples[:-1]
    emphasized -= emphasized.mean()
    frames = frame_signal(emphasized, FRAME_LENGTH, HOP_LENGTH) * get_hann_window(FRAME_LENGTH)
    spectrum = np.fft.rfft(frames, N_FFT, norm="forward")
    power = np.square(np.abs(spectrum)) @ build_mel_matrix(N_FFT, N_MELS)
    log_mel = np.log(power + POWER_FLOOR * power.mean() + 1e-30)
    return np.asarray(log_mel - log_mel.mean(0))


def compute_mfcc(log_mel: np.ndarray) -> FloatArray:
    """Return the 13 cepstra of `log_mel` with deltas and delta-deltas, shape (frames, 39)."""
    return append_deltas(log_mel.astype(np.float32) @ build_dct_matrix(N_MELS, N_CEPSTRA))


def normalize_c50(c50_db: float | np.ndarray) -> np.ndarray:
    """Map `c50_db` to about the range of a cepstral coefficient."""
    return np.asarray((np.clip(c50_db, *C50_RANGE_DB) - 15) / 10, np.float32)


def append_c50(mfcc: FloatArray, c50_db: float | np.ndarray) -> FloatArray:
    """Append C50 as the 40th feature. Mean normalization would cancel it, so this comes last.

    Args:
        mfcc: Shape (frames, 39).
        c50_db: One value for all frames, or shape (frames,).

    Returns:
        Shape (frames, 40).
    """
    return np.column_stack([mfcc, np.broadcast_to(normalize_c50(c50_db), len(mfcc))])
