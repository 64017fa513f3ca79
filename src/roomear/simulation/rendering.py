"""`mix_scene` for an utterance of any length, from a decoder to a file in constant memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

from roomear.acoustics.parameters import find_onset
from roomear.audio import SAMPLE_RATE, AudioError, AudioReader, FloatArray
from roomear.dsp.levels import ACTIVE_POWER_RATIO, LEVEL_FRAME_LENGTH, db_to_amplitude

BLOCK_LENGTH = 1 << 21  # 131 s, a multiple of LEVEL_FRAME_LENGTH; in longer clips the noise loops
BLOCK_BYTES = 4 * BLOCK_LENGTH
PEAK_DB = -3


def _read_first_channel(reader: AudioReader) -> Iterator[FloatArray]:
    """Yield blocks at 16 kHz."""
    if reader.sample_rate == SAMPLE_RATE:
        yield from (block[0] for block in reader.read_blocks())
        return
    resampler = soxr.ResampleStream(reader.sample_rate, SAMPLE_RATE, 1)
    yield from (resampler.resample_chunk(block[0].copy()) for block in reader.read_blocks())
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def _convolve_blocks(blocks: Iterable[FloatArray], rir: FloatArray) -> Iterator[FloatArray]:
    """Yield the convolution by overlap-add, as long as the input and without the onset's delay."""
    onset = skipped = find_onset(rir)
    overlap = np.zeros(len(rir) - 1, np.float32)
    for block in filter(len, chain(blocks, [np.zeros(onset, np.float32)])):
        wet = signal.fftconvolve(block, rir)
        wet[: len(overlap)] += overlap
        overlap = wet[len(block) :]
        yield wet[min(skipped, len(block)) : len(block)]
        skipped = max(0, skipped - len(block))


def _compute_frame_powers(block: FloatArray, frame_length: int) -> FloatArray:
    frames = block[: len(block) // frame_length * frame_length].reshape(-1, frame_length)
    return np.asarray(np.einsum("ij,ij->i", frames, frames) / frame_length)


def render_clip(
    reader: AudioReader,
    path: Path,
    rir: FloatArray,
    generate_noise: Callable[[FloatArray], FloatArray],
    snr_db: float,
) -> None:
    """Write reverberant, noisy speech as a 16 kHz FLAC file that is aligned with its source.

    Args:
        reader: The dry speech, of which the first channel is used.
        path: The file to write. A long clip is buffered in its directory.
        rir: The response at 16 kHz.
        generate_noise: Maps the first block of reverberant speech to a noise of the same length.
        snr_db: The active speech power over the mean noise power.

    Raises:
        AudioError: The speech cannot be read, or is silent.
    """
    with tempfile.SpooledTemporaryFile(BLOCK_BYTES, dir=str(path.parent)) as buffer:
        for block in _convolve_blocks(_read_first_channel(reader), rir):
            buffer.write(block.astype(np.float32).tobytes())
        if not (sample_count := buffer.tell() // 4):
            raise AudioError("it is empty")

        def read_blocks() -> Iterator[FloatArray]:
            buffer.seek(0)
            while data := buffer.read(BLOCK_BYTES):
                yield np.frombuffer(data, np.float32)

        frame_length = min(sample_count, LEVEL_FRAME_LENGTH)
        powers = np.concatenate([_compute_frame_powers(x, frame_length) for x in read_blocks()])
        if not powers.any():
            raise AudioError("it is silent")
        speech_power = powers[powers >= ACTIVE_POWER_RATIO * powers.max()].mean()
        noise = generate_noise(next(read_blocks()))
        loop_count, remainder = divmod(sample_count, len(noise))
        energies = np.square(noise, dtype=float)
        noise_power = (loop_count * energies.sum() + energies[:remainder].sum()) / sample_count
        noise = noise * np.float32(
            np.sqrt(speech_power / (noise_power + 1e-30)) * db_to_amplitude(-snr_db)
        )
        peak = max(np.abs(wet + noise[: len(wet)]).max() for wet in read_blocks())
        gain = np.float32(db_to_amplitude(PEAK_DB) / peak)
        with (
            path.open("wb") as file,
            soundfile.SoundFile(
                file.fileno(), "w", SAMPLE_RATE, 1, "PCM_16", format="FLAC", closefd=False
            ) as flac,
        ):
            for wet in read_blocks():
                flac.write(gain * (wet + noise[: len(wet)]))
