"""The network that estimates how much of each time-frequency bin is early speech."""

from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from roomear.audio import FloatArray
from roomear.dsp.spectral import build_mel_matrix
from roomear.model_file import create_session

N_FFT = 512  # at 16 kHz
BIN_COUNT = N_FFT // 2  # the bins below 8 kHz, which the network reads
MEL_BAND_COUNT = 96
MASK_FILE = resources.files(__package__) / "mask.onnx"  # written by recipes/train_mask.py


@cache
def _load_session() -> Any:
    return create_session(MASK_FILE.read_bytes())


def predict_log_gain(power: FloatArray) -> FloatArray:
    """Return the natural-log amplitude gains, at most 0, that leave the early speech.

    Args:
        power: The power of `compute_stft`, shape (frames, bins), at any level and sample rate.

    Returns:
        An array shaped like `power`. Bins above 8 kHz get the gain of the highest mel band.
    """
    frame_count, bin_count = power.shape
    mel_matrix = build_mel_matrix(N_FFT, MEL_BAND_COUNT)[: min(bin_count, BIN_COUNT)]
    mel_power = power[:, :BIN_COUNT] @ mel_matrix
    mel_power = np.pad(mel_power, ((0, frame_count % 2), (0, 0)), "edge")
    (log_power_gain,) = _load_session().run(None, {"mel_power": mel_power[None]})
    interpolation = mel_matrix.T / mel_matrix.sum(1)
    log_gain = np.minimum(log_power_gain[0, :frame_count] / 2, 0) @ interpolation
    return np.pad(log_gain, ((0, 0), (0, bin_count - len(mel_matrix))), "edge")
