"""Signal levels, and the definition of SNR."""

import numpy as np

from roomear.audio import FloatArray

LEVEL_FRAME_LENGTH = 512  # samples; 32 ms
ACTIVE_POWER_RATIO = 1e-3  # a frame within 30 dB of the loudest is active


def db_to_amplitude(level_db: float) -> float:
    """Convert a level in dB to an amplitude factor."""
    return float(10 ** (level_db / 20))


def normalize_power(audio: np.ndarray) -> FloatArray:
    """Return `audio` as float32 with a mean square of one."""
    audio = audio.astype(np.float32, copy=False)
    return np.asarray(audio / np.float32(np.sqrt(np.mean(audio * audio)) + 1e-12))


def compute_active_power(audio: FloatArray) -> float:
    """Return the mean power of the 32 ms frames within 30 dB of the loudest: the S of SNR."""
    frame_length = min(len(audio), LEVEL_FRAME_LENGTH)
    frames = audio[: len(audio) // frame_length * frame_length].reshape(-1, frame_length)
    power = np.einsum("ij,ij->i", frames, frames) / frame_length
    return float(power[power >= ACTIVE_POWER_RATIO * power.max()].mean())


def scale_to_snr(noise: FloatArray, speech: FloatArray, snr_db: float) -> FloatArray:
    """Scale `noise` so that its mean power is `snr_db` below the active power of `speech`."""
    gain = compute_active_power(speech) ** 0.5 * db_to_amplitude(-snr_db)
    return np.asarray(normalize_power(noise) * np.float32(gain))
