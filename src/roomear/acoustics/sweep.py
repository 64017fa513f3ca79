"""Generating the exponential sweep that a loudspeaker plays to measure a room."""

import io
import os
from dataclasses import dataclass

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from roomear.audio import FloatArray
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, write_atomically
from roomear.io.outputs import check_output
from roomear.io.signatures import SOFTWARE_TAG
from roomear.io.urls import redact_url, split_query

LEAD_S = 0.5  # of silence, because many players and Bluetooth loudspeakers skip the start
FADE_IN_OCTAVES = 0.5
FADE_OUT_OCTAVES = 1 / 24
MAX_HIGH_HZ = 20_000
MAX_SWEEP_S = 120
MAX_TAIL_S = 60
AUDIO_FORMATS = {".wav": "WAV", ".flac": "FLAC"}


@dataclass(frozen=True, kw_only=True)
class SweepConfig:
    """An exponential sine sweep.

    Attributes:
        duration_s: Of the sweep alone. Doubling it gains 3 dB against noise.
        tail_s: The silence that follows, which should outlast the reverberation.
        low_hz: The start frequency.
        high_hz: The end frequency; by default 20 kHz, or just below the Nyquist frequency.
        sample_rate: In Hz.
        level_db: The peak level, in dB relative to full scale.

    Raises:
        RoomearError: A value is out of range.
    """

    duration_s: float = 10.0
    tail_s: float = 3.0
    low_hz: float = 40.0
    high_hz: float | None = None
    sample_rate: int = 48_000
    level_db: float = -6.0

    def __post_init__(self) -> None:
        limits = {
            "duration_s": (0.5, MAX_SWEEP_S),
            "tail_s": (0, MAX_TAIL_S),
            "sample_rate": (8000, 192_000),
            "level_db": (-60, 0),
            "high_hz": (2, self.sample_rate / 2),
            "low_hz": (1, self.end_hz / 2),
        }
        for name, (minimum, maximum) in limits.items():
            if (value := getattr(self, name)) is not None and not minimum <= value <= maximum:
                raise RoomearError(f"{name} must be from {minimum:g} to {maximum:g}, not {value:g}")

    @property
    def end_hz(self) -> float:
        """`high_hz`, or its default."""
        return self.high_hz or min(MAX_HIGH_HZ, 0.495 * self.sample_rate)


def generate_sweep(config: SweepConfig | None = None) -> FloatArray:
    """Return half a second of silence, the faded sweep and its silent tail, shape (samples,)."""
    config = config or SweepConfig()
    octave_count = np.log2(config.end_hz / config.low_hz)
    octaves = np.linspace(0, octave_count, round(config.duration_s * config.sample_rate))
    cycles = config.low_hz * config.duration_s / (octave_count * np.log(2)) * (2**octaves - 1)
    fade = np.minimum(octaves / FADE_IN_OCTAVES, octaves[::-1] / FADE_OUT_OCTAVES).clip(max=1)
    sweep = (
        np.sin(2 * np.pi * cycles) * np.sin(fade * np.pi / 2) ** 2 * 10 ** (config.level_db / 20)
    )
    padding = round(LEAD_S * config.sample_rate), round(config.tail_s * config.sample_rate)
    return np.pad(sweep, padding).astype(np.float32)


def get_audio_format(path: PathLike) -> str:
    """Return libsndfile's name of the format of `path`; raise `RoomearError` if not WAV or FLAC."""
    extension = os.path.splitext(split_query(os.fspath(path))[0])[1].lower()
    if extension not in AUDIO_FORMATS:
        raise RoomearError(f"{redact_url(path)} must end in {' or '.join(AUDIO_FORMATS)}")
    return AUDIO_FORMATS[extension]


def write_audio(path: PathLike, samples: ArrayLike, sample_rate: int) -> None:
    """Write 24-bit audio, shape (samples,) or (samples, channels), tagged as roomear's output."""
    frames, audio_format = np.asarray(samples), get_audio_format(path)
    channel_count = frames.shape[1] if frames.ndim > 1 else 1
    buffer = io.BytesIO()
    with soundfile.SoundFile(
        buffer, "w", sample_rate, channel_count, "PCM_24", format=audio_format
    ) as file:
        file.software = SOFTWARE_TAG
        file.write(frames)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getvalue())


def write_sweep(
    output: PathLike, config: SweepConfig | None = None, *, force: bool = False
) -> None:
    """Write a sweep to a WAV or FLAC file.

    Args:
        output: A local path or a URL.
        config: The sweep; by default 10 s from 40 Hz to 20 kHz.
        force: Whether to replace a file that roomear did not write.

    Raises:
        RoomearError: `output` may not or cannot be written.
    """
    config = config or SweepConfig()
    check_output(output, "audio", force=force)
    write_audio(output, generate_sweep(config), config.sample_rate)
