"""Decoding any file or array to blocks of float32 samples."""

from roomear.audio.arrays import open_array
from roomear.audio.base import SAMPLE_RATE, AudioError, AudioReader, FloatArray
from roomear.audio.loading import (
    AudioSource,
    get_source_name,
    load_audio,
    open_audio,
    open_seekable,
    prefix_audio_errors,
    resample,
)

__all__ = [
    "SAMPLE_RATE",
    "AudioError",
    "AudioReader",
    "AudioSource",
    "FloatArray",
    "get_source_name",
    "load_audio",
    "open_array",
    "open_audio",
    "open_seekable",
    "prefix_audio_errors",
    "resample",
]
