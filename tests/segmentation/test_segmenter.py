import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from helpers import RATE, load_example

import roomear
from roomear.limits import Limits
from roomear.segmentation import segmenter
from roomear.segmentation.planning import ClipRules

SPEECH_S = 19.12  # the examples end within a word, and this is their last pause


def load_speech(name):
    return load_example(name)[: round(SPEECH_S * RATE)]


def generate_chords(duration_s):
    times_s = np.arange(round(duration_s * RATE)) / RATE
    root_hz = 110 * 2 ** (times_s // 0.5 * 5 % 12 / 12)
    tones = sum(np.sin(2 * np.pi * ratio * root_hz * times_s) for ratio in (1, 1.5, 2, 2.5, 4, 6))
    return (0.03 * tones * np.exp(-3 * (times_s % 0.5))).astype(np.float32)


def cut_audio(audio, model="default", block_s=7, **rules):
    stream = segmenter.Segmenter(roomear.Estimator(model), ClipRules(**rules), RATE)
    blocks = np.split(audio[None], range(block_s * RATE, len(audio), block_s * RATE), axis=1)
    clips = [clip for block in blocks for clip in stream.push(block)]
    return [*clips, *stream.finish()], stream.dropped_s


def get_spans(clips):
    return [(clip.estimate.start_s, clip.estimate.end_s) for clip in clips]


def sum_durations(clips):
    return sum(end_s - start_s for start_s, end_s in get_spans(clips))


def is_pause(time_s):
    """Whether the dry voice, of which all examples are made, is 25 dB below its mean level."""
    voice, center = load_example("voice"), round(time_s % SPEECH_S * RATE)
    return voice[max(0, center - 400) : center + 400].std() < voice.std() * 10 ** (-25 / 20)


@pytest.mark.parametrize("name", ["voice", "office", "hall"])
def test_cuts_lie_in_pauses(name):
    audio = load_example(name)
    clips, _ = cut_audio(audio, min_duration=1.5, max_duration=6)
    assert sum_durations(clips) > 17
    for clip, (start_s, end_s) in zip(clips, get_spans(clips), strict=True):
        assert 1.5 <= end_s - start_s <= 6
        assert is_pause(start_s) and is_pause(end_s)  # noqa: PT018
        assert np.array_equal(clip.samples, audio[round(start_s * RATE) : round(end_s * RATE)])


def test_clips_end_where_the_room_changes():
    clips, _ = cut_audio(np.r_[load_speech("hall"), load_speech("voice")], max_duration=60)
    assert sum_durations(clips) > 30
    for clip, (start_s, end_s) in zip(clips, get_spans(clips), strict=True):
        assert end_s < SPEECH_S + 0.2 or start_s > SPEECH_S - 0.2
        alone = roomear.estimate(clip.samples, RATE)
        assert clip.estimate.c50_db == pytest.approx(alone.c50_db, abs=2)
        assert clip.estimate.loudness_lufs == pytest.approx(alone.loudness_lufs, abs=0.3)
        assert clip.estimate.bandwidth_hz == alone.bandwidth_hz


def test_music_and_rejected_speech_are_left_out():
    parts = [generate_chords(7), np.zeros(RATE // 2), load_speech("office"), load_speech("hall")]
    clips, dropped_s = cut_audio(np.concatenate(parts, dtype="f4"), limits=Limits(min_c50=10))
    assert clips[0].estimate.start_s >= 7
    assert clips[-1].estimate.end_s < 7.7 + SPEECH_S
    assert sum_durations(clips) > 16
    assert dropped_s["c50_db below 10"] > 10


def test_noise_burst_is_left_out():
    audio = load_speech("office").copy()
    audio[round(8.1 * RATE) : round(9.5 * RATE)] += np.random.default_rng(0).normal(
        0, audio.std(), 22_400
    )
    clips, _ = cut_audio(audio, limits=Limits(min_snr=20))
    assert sum_durations(clips) > 11
    assert all(end_s < 8.1 or start_s > 9.5 for start_s, end_s in get_spans(clips))


@pytest.mark.parametrize("duration_s", [0.01, 0.6, 12])
def test_audio_without_speech_gives_no_clips(duration_s):
    noise = np.random.default_rng(0).normal(0, 0.1, round(duration_s * RATE)).astype("f4")
    assert cut_audio(noise)[0] == cut_audio(0 * noise)[0] == []


def test_model_without_steps_estimates_the_clips():
    (clip, *_), _ = cut_audio(load_speech("office")[: 8 * RATE], "mel128")
    assert clip.estimate.c50_db == roomear.Estimator("mel128").estimate(clip.samples, RATE).c50_db


def test_planning_in_intervals_loses_and_repeats_nothing(monkeypatch):
    monkeypatch.setattr(segmenter, "MIN_PLANNING_INTERVAL_S", 10)
    clips, dropped_s = cut_audio(np.tile(load_speech("office"), 5), block_s=3, max_duration=8)
    assert all(left[1] <= right[0] for left, right in pairwise(get_spans(clips)))
    assert all(map(is_pause, np.ravel(get_spans(clips))))
    assert sum_durations(clips) > 0.95 * 5 * SPEECH_S
    assert sum(dropped_s.values()) < 2


@pytest.mark.slow
def test_memory_is_flat_through_long_digital_silence():
    stream = segmenter.Segmenter(roomear.Estimator(), ClipRules(), RATE)
    speech = load_speech("office")[None]
    tracemalloc.start()
    try:
        blocks = (
            speech if index in (0, 61) else np.zeros((1, 30 * RATE), "f4") for index in range(62)
        )
        clips = [clip for block in blocks for clip in stream.push(block)] + list(stream.finish())
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 35 < sum_durations(clips) < 2 * SPEECH_S + 1
    assert clips[-1].estimate.end_s == pytest.approx(1800 + 2 * SPEECH_S, abs=0.3)
    assert peak_bytes < 70e6  # all the samples would take 115 MB


@pytest.mark.parametrize(("shortest", "longest"), [(0.1, 5), (5, 5), (3, 1000), (np.nan, 5)])
def test_invalid_durations_are_refused(shortest, longest):
    with pytest.raises(roomear.RoomearError, match="--min-duration"):
        ClipRules(min_duration=shortest, max_duration=longest)
