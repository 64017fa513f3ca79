"""Changes to a recording that leave its room and noise alone must leave the estimate alone."""

import io

import numpy as np
import pytest
import soxr
from helpers import RATE, encode_audio, load_example
from hypothesis import given, settings, strategies as st
from scipy import signal

import roomear
from roomear.inference.chunking import HOP_LENGTH, Chunker

ZEROS = np.zeros(30 * RATE + 123, np.float32)
DITHER = np.random.default_rng(0).integers(-1, 2, len(ZEROS)) / 32768
RUMBLE = signal.lfilter([1], [1, -0.97], np.random.default_rng(1).standard_normal(3 * RATE))
NOISY_CLIP = load_example()[RATE : 4 * RATE] + 0.025 * RUMBLE / RUMBLE.std()


def upsample(samples):
    return soxr.resample(samples, RATE, 48_000), 48_000


def chunk_signal(blocks, sample_rate=RATE):
    chunker = Chunker(sample_rate)
    return [chunk for block in blocks for chunk in chunker.push(block)] + chunker.finish()


TRANSFORMS = {
    "gain": (lambda x: (x / 100, RATE), 0.05),
    "dc_offset": (lambda x: (x + 0.2, RATE), 0.3),
    "48_khz": (upsample, 0.3),
    "zeros_before": (lambda x: (np.r_[ZEROS, x], RATE), 0.1),
    "zeros_after": (lambda x: (np.r_[x, ZEROS], RATE), 0.1),
    "zeros_dc_48_khz": (lambda x: upsample(np.r_[ZEROS[: 3 * RATE + 77], x] + 0.1), 0.5),
    "long_dither": (lambda x: (np.r_[DITHER, x, DITHER], RATE), 0.5),
}


@pytest.mark.parametrize("room", ["office", "hall"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_c50_is_invariant(room, name):
    transform, tolerance_db = TRANSFORMS[name]
    clip = load_example(room)[RATE : 9 * RATE]
    expected = roomear.estimate(clip, RATE).c50_db
    assert roomear.estimate(*transform(clip)).c50_db == pytest.approx(expected, abs=tolerance_db)


def assert_close(row, expected):
    assert row.snr_db == pytest.approx(expected.snr_db, abs=1)
    assert row.c50_db == pytest.approx(expected.c50_db, abs=1)


@pytest.mark.parametrize(("gain", "length"), [(1, RATE // 2), (10, 1000), (1, 16 * RATE + 77)])
@pytest.mark.parametrize("clip", [NOISY_CLIP, load_example()[RATE : 4 * RATE]], ids=["8", "30"])
def test_dither_padding_is_ignored(clip, gain, length):
    padding = gain * DITHER[:length]
    assert_close(
        roomear.estimate(np.r_[padding, clip, padding], RATE), roomear.estimate(clip, RATE)
    )


def test_dither_between_utterances_is_ignored():
    row = roomear.estimate(np.r_[NOISY_CLIP, DITHER[:RATE], NOISY_CLIP], RATE)
    assert_close(row, roomear.estimate(np.r_[NOISY_CLIP, NOISY_CLIP], RATE))


@pytest.mark.parametrize(
    ("container", "codec", "padding"),
    [("ogg", "libopus", RATE // 2), ("mp3", "libmp3lame", RATE // 2), ("adts", "aac", 0)],
)
def test_codec_silence_is_ignored(container, codec, padding):
    samples = np.pad(NOISY_CLIP, padding).astype(np.float32)
    file = encode_audio(io.BytesIO(), samples, codec, format=container)
    assert_close(roomear.estimate(file), roomear.estimate(NOISY_CLIP, RATE))


def test_room_tone_before_reverberant_speech_is_kept():
    speech = load_example("hall")[RATE : 3 * RATE]
    samples = np.r_[np.zeros(RATE), speech] + 5e-4 * RUMBLE / RUMBLE.std()
    (chunk,) = chunk_signal([samples.astype(np.float32)])
    assert len(chunk) == len(samples) // HOP_LENGTH


def test_quiet_words_between_deep_pauses_are_kept():
    rng = np.random.default_rng(0)
    words = [(1, 40), (1e-4, 8), (0.3, 14), (1e-4, 8), (0.1, 12), (1e-4, 8)] * 3  # (gain, hops)
    samples = np.concatenate([gain * rng.normal(size=n * HOP_LENGTH) for gain, n in words])
    (chunk,) = chunk_signal([samples.astype(np.float32)])
    assert np.sum(chunk.hops.std(axis=1) > 0.01) >= 3 * (40 + 14 + 12) - 9


def test_pauses_of_clean_recording_are_kept():
    sentence = load_example("hall")[RATE : 3 * RATE]
    samples = np.r_[sentence, np.zeros(RATE // 2), sentence] + 3 * DITHER[: 9 * RATE // 2]
    (chunk,) = chunk_signal([samples.astype(np.float32)])
    assert len(chunk) == len(samples) // HOP_LENGTH


def test_segments_keep_source_times_after_silence():
    samples = np.r_[np.zeros(7 * RATE), load_example()[: 3 * RATE], np.zeros(RATE)]
    row = roomear.estimate(samples, RATE)
    assert 7 <= row.segments[0][0] < 7.4
    assert 9.5 < row.segments[-1][1] <= 10
    assert row.speech_s == pytest.approx(sum(end - start for start, end in row.segments), abs=0.01)


@pytest.mark.slow
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 1000))
def test_chunks_omit_silence_whatever_block_sizes(seed):
    rng = np.random.default_rng(seed)
    samples = rng.standard_normal(45 * RATE, np.float32) * np.repeat(rng.random(150) < 0.7, 4800)
    blocks = np.split(samples, np.sort(rng.integers(len(samples), size=100)))
    for chunk, expected in zip(chunk_signal(blocks), chunk_signal([samples]), strict=True):
        assert chunk.hops.all()
        np.testing.assert_array_equal(chunk.hops, expected.hops)
        first_samples = samples[np.round(chunk.times_s * RATE).astype(int)]
        np.testing.assert_array_equal(chunk.hops[:, 0], first_samples)
