"""Intervals, and spans over which the speaker, the room or the noise changes."""

import numpy as np
import pytest
from helpers import RATE, generate_decay, load_example
from scipy import signal

import roomear
from roomear.inference.accumulator import EstimateAccumulator
from roomear.inference.analysis import ChunkAnalysis
from roomear.inference.chunking import Chunker
from roomear.inference.estimator import get_default_estimator
from roomear.inference.pooling import convert_outputs
from roomear.schema import INTERVAL_COLUMNS

ESTIMATOR = get_default_estimator()
VOICE = load_example("voice")


def get_width(row, parameter="c50_db"):
    low, high = INTERVAL_COLUMNS[parameter]
    return getattr(row, high) - getattr(row, low)


def generate_chord(duration_s):
    time_s = np.arange(duration_s * RATE) / RATE
    tones = (
        np.sin(2 * np.pi * order * hz * time_s) / order
        for hz in (131, 165, 196)
        for order in range(1, 8)
    )
    return sum(tones) * (1 + 0.3 * np.cos(4 * np.pi * time_s)) * VOICE.std() / 1.5


@pytest.mark.slow
def test_intervals_hold_estimate_and_keep_width_on_long_steady_audio():
    short, long = (roomear.estimate(np.tile(load_example(), count), RATE) for count in (1, 4))
    for parameter, (low, high) in INTERVAL_COLUMNS.items():
        assert getattr(long, low) <= getattr(long, parameter) <= getattr(long, high)
        assert get_width(long, parameter) == pytest.approx(get_width(short, parameter), rel=0.15)
    assert 0 <= long.sti_low < long.sti_high <= 1


def test_little_or_noisy_speech_widens_interval():
    samples = load_example()
    noisy = samples[: 3 * RATE] + np.random.default_rng(0).normal(0, samples.std(), 3 * RATE)
    whole = roomear.estimate(samples, RATE)
    for clip in (samples[RATE // 2 : RATE], noisy):
        assert get_width(roomear.estimate(clip, RATE)) > 1.3 * get_width(whole)


def test_change_of_room_widens_intervals_to_cover_both():
    rooms = [load_example(name)[: 10 * RATE] for name in ("hall", "office")]
    hall, office, both = (roomear.estimate(x, RATE) for x in (*rooms, np.concatenate(rooms)))
    assert both.c50_low_db < hall.c50_db < office.c50_db < both.c50_high_db
    assert both.t60_low_s < office.t60_s < hall.t60_s < both.t60_high_s


@pytest.mark.parametrize("turn_s", [3, 5])
def test_quiet_second_speaker_counts_as_speech_and_is_covered(turn_s):
    near = VOICE[: 2 * turn_s * RATE]
    far = signal.fftconvolve(VOICE[10 * RATE :], np.r_[1, 0.06 * generate_decay(0.55)])[: len(near)]
    far *= near.std() / far.std() / 4
    turns = np.stack([near.reshape(2, -1), far.reshape(2, -1)], axis=1).ravel()
    near_row, far_row, row = (roomear.estimate(samples, RATE) for samples in (near, far, turns))
    assert row.c50_low_db < far_row.c50_db < near_row.c50_db < row.c50_high_db
    assert row.speech_s == pytest.approx(near_row.speech_s + far_row.speech_s, rel=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(("music_s", "speech_s"), [(4, 8), (11, 12), (15, 10)])
def test_intro_music_does_not_lower_snr(music_s, speech_s):
    speech = VOICE[: speech_s * RATE]
    row = roomear.estimate(np.r_[generate_chord(music_s), speech], RATE)
    assert row.snr_db == pytest.approx(roomear.estimate(speech, RATE).snr_db, abs=4)


@pytest.mark.slow
def test_snr_of_long_span_is_typical_value():
    samples = np.tile(VOICE, 3)
    samples[: 10 * RATE] += generate_chord(10) / 2
    expected = roomear.estimate(VOICE, RATE).snr_db
    assert roomear.estimate(samples, RATE).snr_db == pytest.approx(expected, abs=3)


def test_pool_of_halves_equals_whole_in_any_grouping():
    first, second = ESTIMATOR.estimate_many(np.split(load_example(), 2), RATE)
    pooled = ESTIMATOR.pool([first, second])
    assert pooled.c50_db == pytest.approx(roomear.estimate(load_example(), RATE).c50_db, abs=0.01)
    assert ESTIMATOR.pool([ESTIMATOR.pool([]), ESTIMATOR.pool([first]), second]) == pooled
    with pytest.raises(roomear.RoomearError, match="its own estimates"):
        roomear.Estimator("mel64").pool([first])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["silence", "white", "hum", "rain", "chord"])
def test_noise_alone_is_no_speech(kind):
    rng, count = np.random.default_rng(0), 16 * RATE
    white = rng.standard_normal(count)
    samples = {
        "silence": lambda: 0 * white,
        "white": lambda: white,
        "hum": lambda: signal.sawtooth(2 * np.pi * 50 * np.arange(count) / RATE) + white / 100,
        "rain": lambda: white * (0.05 + (rng.random(count) < 0.01)),
        "chord": lambda: generate_chord(16),
    }[kind]()
    for duration_s in (2, 16):
        row = roomear.estimate(samples[: duration_s * RATE], RATE)
        assert (row.status, row.c50_db) == ("no_speech", None)


@pytest.mark.parametrize(
    ("logit", "rejected_count", "is_speech"), [(1, 0, True), (1, 100, False), (10, 100, True)]
)
def test_marginal_chunk_among_many_rejected_is_no_speech(logit, rejected_count, is_speech):
    (speech,) = ESTIMATOR.analyze(VOICE[:RATE], RATE)
    shared = speech.chunk, speech.output, speech.speech_logits
    accumulator = EstimateAccumulator(Chunker(RATE), None, 0)
    accumulator.add(ChunkAnalysis(*shared, speech.speech_times_s, logit))
    for _ in range(rejected_count):
        accumulator.add(ChunkAnalysis(*shared, np.empty(0), -5))
    assert (accumulator.get_evidence() is not None) == is_speech


@pytest.mark.parametrize(("sigma_db", "margin_db"), [(0, 0.82), (1.2, 2.14)])
def test_sigma_floor_adds_in_quadrature(sigma_db, margin_db):
    model = ESTIMATOR.model
    outputs = np.ones(len(model.outputs))
    outputs[model.outputs.index("c50_sigma_db")] = sigma_db
    assert convert_outputs(model, outputs)["c50_high_db"] == pytest.approx(1 + margin_db)
