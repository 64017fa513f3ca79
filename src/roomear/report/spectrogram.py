"""A recording's spectrogram at the resolution of a page, in memory independent of its length."""

from dataclasses import dataclass

import numpy as np

from roomear.audio import AudioReader
from roomear.dsp.spectral import frame_signal, get_hann_window

FRAME_S = 0.032
MAX_FREQUENCY_HZ = 8000  # the model's range
MAX_COLUMNS = 900
DYNAMIC_RANGE_DB = 75


@dataclass(frozen=True)
class Spectrogram:
    """Levels in dB below the loudest cell, shape (frequencies, columns), from 0 Hz upward."""

    levels_db: np.ndarray
    max_frequency_hz: float


def compute_spectrogram(reader: AudioReader, channel: int, duration_s: float) -> Spectrogram:
    """Average the power of a channel's frames into at most `MAX_COLUMNS` columns.

    Args:
        reader: Open at its start.
        channel: From 0.
        duration_s: The length of the audio in `reader`.
    """
    n_fft = 2 * round(FRAME_S * reader.sample_rate / 2)
    hop_length = n_fft // 2
    bin_count = min(hop_length, round(MAX_FREQUENCY_HZ * n_fft / reader.sample_rate))
    frame_count = max(1, int(duration_s * reader.sample_rate) // hop_length - 1)
    column_count = min(MAX_COLUMNS, frame_count)
    power = np.zeros((column_count, bin_count))
    counts = np.zeros(column_count)
    samples = np.empty(0, np.float32)
    frame_index = 0
    for block in reader.read_blocks():
        samples = np.concatenate([samples, block[channel]])
        frames = frame_signal(samples, n_fft, hop_length)[: frame_count - frame_index]
        spectra = np.fft.rfft(frames * get_hann_window(n_fft), norm="forward")[:, :bin_count]
        columns = (frame_index + np.arange(len(frames))) * column_count // frame_count
        columns, starts, lengths = np.unique(columns, return_index=True, return_counts=True)
        power[columns] += np.add.reduceat(np.square(np.abs(spectra)), starts)
        counts[columns] += lengths
        frame_index += len(frames)
        samples = samples[len(frames) * hop_length :]
        if frame_index == frame_count:
            break
    power = power.T / counts.clip(1)
    relative_power = (power / (power.max() or 1)).clip(10 ** (-DYNAMIC_RANGE_DB / 10))
    return Spectrogram(10 * np.log10(relative_power), bin_count * reader.sample_rate / n_fft)
