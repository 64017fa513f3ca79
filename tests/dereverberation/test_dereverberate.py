import tracemalloc

import numpy as np
import pytest
import soxr
from helpers import RATE, generate_decay, load_example
from hypothesis import given, settings, strategies as st
from scipy.signal import fftconvolve

from roomear import Estimate, RoomearError
from roomear.dereverberation import stream
from roomear.dereverberation.stft import compute_power, compute_stft
from roomear.dereverberation.stream import Dereverberator, dereverberate
from roomear.dereverberation.treatment import MAX_TAP_COUNT, Treatment, select_treatment


def load_clip(name, duration_s=5):
    return load_example(name)[: duration_s * RATE]


def compute_spectral_distance(waveform, reference):
    """One minus the correlation of compressed magnitudes, which ignores the level."""
    spectra = (compute_power(compute_stft(x, 256)).ravel() ** 0.25 for x in (waveform, reference))
    return 1 - np.corrcoef(*spectra)[0, 1]


@pytest.mark.parametrize("sample_rate", [8000, 16_000, 44_100])
def test_output_is_closer_to_the_early_speech(sample_rate):
    rir = generate_decay(0.9).astype(np.float32)
    rir[0] = 15
    speech = load_clip("voice", 6)
    early, reverberant = (
        soxr.resample(fftconvolve(speech, h)[: len(speech)], RATE, sample_rate)
        for h in (rir[: RATE // 20], rir)
    )
    result = dereverberate(reverberant, sample_rate, preset="listening")
    assert result.shape == reverberant.shape
    early, reverberant, result = (
        soxr.resample(x, sample_rate, RATE) for x in (early, reverberant, result)
    )
    distance = compute_spectral_distance(result, early)
    assert distance < 0.7 * compute_spectral_distance(reverberant, early)


@pytest.mark.parametrize(
    "audio",
    [
        np.tile(load_example("voice"), 2),
        np.random.default_rng(0).standard_normal(2 * RATE, np.float32),
        np.zeros((RATE, 2), np.float32),
        load_clip("hall")[RATE : RATE + 100],
        np.empty(0, np.float32),
    ],
    ids=["clear", "noise", "silence", "short", "empty"],
)
def test_audio_without_reverberant_speech_is_unchanged(audio):
    result = dereverberate(audio, RATE)
    np.testing.assert_array_equal(result, audio, strict=True)
    assert not np.shares_memory(result, audio)


def test_each_channel_follows_its_own_estimate_in_either_layout():
    audio = np.stack([load_clip("voice"), load_clip("hall")])
    result = dereverberate(audio, RATE)
    np.testing.assert_array_equal(result, [audio[0], dereverberate(audio[1], RATE)])
    np.testing.assert_array_equal(dereverberate(audio.T, RATE), result.T)


def test_only_the_reverberant_part_of_a_recording_changes():
    voice, hall = load_example("voice"), load_example("hall")
    result = dereverberate(np.concatenate([voice, hall]), RATE)
    np.testing.assert_array_equal(result[: 13 * RATE], voice[: 13 * RATE])
    assert result[-10 * RATE :].std() < 0.85 * hall[-10 * RATE :].std()


@pytest.mark.parametrize("gain", [1e-4, 3e4])
def test_output_scales_with_the_input(gain):
    expected = dereverberate(load_clip("hall"), RATE)
    result = dereverberate(gain * load_clip("hall"), RATE) / gain
    assert np.linalg.norm(result - expected) < 0.05 * np.linalg.norm(expected)


def test_unknown_preset_is_rejected():
    with pytest.raises(RoomearError, match="listening; got 'music'"):
        dereverberate(np.zeros(RATE), RATE, preset="music")


def test_non_finite_samples_are_rejected():
    with pytest.raises(RoomearError, match="NaN"):
        dereverberate(np.full(RATE, np.nan), RATE)


def test_treatment_follows_c50_and_t60():
    def select(c50_db, t60_s):
        return select_treatment(Estimate(status="ok", c50_db=c50_db, t60_s=t60_s))

    assert select(20, 0.3) is None
    assert select_treatment(Estimate(status="no_speech")) is None
    assert select(-3, 5) == Treatment(MAX_TAP_COUNT, 1)
    assert 0 < select(13, 0.3).strength < 1
    assert select(5, 0.3).tap_count < select(5, 0.7).tap_count


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 3000), max_size=6))
def test_blocks_are_reassembled_however_the_input_is_split(block_lengths):
    audio = np.random.default_rng(0).standard_normal((2, sum(block_lengths)), np.float32)
    dereverberator = Dereverberator(100)
    dereverberator._process_channel = np.negative
    blocks = np.split(audio, np.cumsum(block_lengths, dtype=int), axis=1)[:-1]
    result = np.concatenate([audio[:, :0], *dereverberator.process(blocks)], axis=1)
    np.testing.assert_array_equal(result, -audio)


def test_memory_does_not_grow_with_duration(monkeypatch):
    monkeypatch.setattr(stream, "apply_treatment", lambda waveform, *_: -waveform)

    def measure_peak_bytes(block_count):
        blocks = (load_clip("hall", 10)[None].copy() for _ in range(block_count))
        tracemalloc.start()
        try:
            sample_count = sum(block.size for block in Dereverberator(RATE).process(blocks))
            assert sample_count == block_count * 10 * RATE
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(24) < 1.5 * measure_peak_bytes(6)
