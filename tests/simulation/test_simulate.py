import io
import pickle
import tracemalloc
from collections import Counter
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from helpers import RATE, load_example, read_csv_rows, run_cli, write_audio, write_lines
from scipy import signal

from roomear import measure
from roomear.simulation import rendering, writer
from roomear.simulation.matching import MatchTarget, RoomMatcher
from roomear.simulation.mixing import LabeledRIR, label_rirs, mix_scene
from roomear.simulation.presets import PRESETS, ConditionSampler
from roomear.simulation.writer import SimulationConfig


@cache
def label_synthetic_rooms():
    return label_rirs([], 12, [0])


def simulate(speech, output, *options, **settings):
    return run_cli("simulate", speech, "-o", output, "--jobs", 1, *options, **settings)


def test_corpus_is_seeded_and_keeps_transcripts(kaldi, responses, tmp_path):
    for name, options in (("a", []), ("b", ["--jobs", 2]), ("c", ["--seed", 1])):
        simulate(kaldi, tmp_path / name, "--rirs", responses, "--preset", "gamper-train", *options)
    a, b, c = ((tmp_path / name / "audio/bob-2.flac").read_bytes() for name in "abc")
    assert a == b != c
    assert (tmp_path / "a/text").read_text().split() == (kaldi / "text").read_text().split()
    for row in read_csv_rows(tmp_path / "a/truth.csv"):
        expected = measure(row["rir"])
        assert float(row["c50_db"]) == pytest.approx(expected.c50_db, abs=0.01)
        assert float(row["sti"]) == pytest.approx(expected.sti, abs=0.01)
        assert soundfile.info(tmp_path / "a" / row["file"]).duration == 6


def test_renderer_can_be_sent_to_spawned_workers(kaldi, responses, tmp_path):
    config = SimulationConfig(speech=kaldi, output=tmp_path, rirs=responses / "t0.11.wav")
    renderer = writer._create_renderer(config, tmp_path)
    (tmp_path / "audio").mkdir()
    assert pickle.loads(pickle.dumps(renderer))(0) == renderer(0)


def test_rerun_replaces_its_own_corpus_but_nothing_else(clips, kaldi, responses, tmp_path):
    output, options = tmp_path / "out", ("--rirs", responses / "t0.11.wav")
    simulate(clips, output, *options, "--count", 4)
    simulate(clips, output, *options, "--count", 2)
    assert len(list((output / "audio").iterdir())) == 2
    truth = (output / "truth.csv").read_text()
    assert "--force" in simulate(kaldi, output, *options, status=2).stderr
    write_audio(clips / "silent.wav", np.zeros(RATE))
    assert "silent.wav: it is silent" in simulate(clips, output, *options, status=2).stderr
    assert (output / "truth.csv").read_text() == truth
    simulate(kaldi, output, *options, "--force")
    assert len(read_csv_rows(output / "truth.csv")) == 3


def test_speech_and_response_are_resampled(tmp_path):
    click, echo = np.zeros(44_100), np.zeros(24_000)
    click[4410], echo[[0, 14_400]] = 0.9, (0.9, 0.45)
    speech = write_audio(tmp_path / "click.wav", click, 44_100)
    rir = write_audio(tmp_path / "h.wav", echo, 48_000)
    simulate(speech, tmp_path / "out", "--rirs", rir, "--snr", 80, 80)
    audio, sample_rate = soundfile.read(tmp_path / "out/audio/click.flac")
    assert signal.find_peaks(audio, 0.25)[0] / sample_rate == pytest.approx([0.1, 0.4], abs=1e-3)


def find_strongest_frequency(path):
    return int(np.abs(np.fft.rfft(soundfile.read(path, frames=RATE)[0])).argmax())


def test_spans_and_channels_of_speech_and_noise_are_honored(responses, tmp_path):
    tones = np.sin(2 * np.pi * np.outer([500, 1500, 2000, 3000], np.arange(RATE)) / RATE) / 2
    write_audio(tmp_path / "tones.wav", tones.reshape(2, -1).T)
    lines = ["path,start,end,channel", "tones.wav,0,1,0", "tones.wav,1,2,0", "tones.wav,1,2,1"]
    manifest = write_lines(tmp_path / "tones.csv", lines)
    for name, speech, snr_db in (("speech", manifest, 60), ("noise", tmp_path / "tones.wav", -40)):
        options = "--noise", manifest, "--snr", snr_db, snr_db, "--count", 12
        simulate(speech, tmp_path / name, "--rirs", responses / "t0.11.wav", *options)
        frequencies = set(map(find_strongest_frequency, (tmp_path / name / "audio").iterdir()))
        assert frequencies == {500, 1500, 3000}


def test_standard_input_is_simulated(responses, tmp_path):
    soundfile.write(wav := io.BytesIO(), load_example("voice")[:RATE], RATE, format="WAV")
    simulate("-", tmp_path / "out", "--rirs", responses / "t0.11.wav", input=wav.getvalue())
    assert soundfile.info(tmp_path / "out/audio/stdin.flac").duration == 1


def test_streamed_clip_equals_mix_scene_in_constant_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(rendering, "BLOCK_BYTES", 4 << 14)
    dry, rir = np.tile(load_example("voice"), 3), label_synthetic_rooms()[0].h[:4000]
    reader = SimpleNamespace(sample_rate=RATE, read_blocks=lambda: iter(dry.reshape(60, 1, -1)))
    noise = np.random.default_rng(0).standard_normal(1 << 14, np.float32)
    tracemalloc.start()
    rendering.render_clip(reader, tmp_path / "a.flac", rir, lambda _: noise, 10)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < dry.nbytes / 2
    expected = mix_scene(dry, rir, np.resize(noise, len(dry)), 10)
    expected *= 10 ** (-3 / 20) / np.abs(expected).max()
    assert np.abs(soundfile.read(tmp_path / "a.flac", dtype="float32")[0] - expected).max() < 1e-4


@pytest.mark.parametrize(
    ("c50_db", "t60_s", "drr_db"),
    [(13, 0.6, 9), (2, 0.7, -8), (25, 0.3, 15), (10, 3.0, 9), (45, 0.15, 27), (-2, 6.0, -4)],
)
def test_matched_response_has_the_target_parameters(c50_db, t60_s, drr_db):
    target = MatchTarget(c50_db, t60_s, drr_db, np.nan)
    room = RoomMatcher(label_synthetic_rooms()).match(np.random.default_rng(0), target)
    row = measure(room.h, RATE)
    assert (row.c50_db, room.c50_db) == pytest.approx((c50_db, row.c50_db), abs=1)
    assert row.t60_s == pytest.approx(t60_s, rel=0.11)
    assert row.drr_db == pytest.approx(drr_db, abs=1.5)


def test_contradictory_target_keeps_c50_and_t60():
    target = MatchTarget(c50_db=5, t60_s=0.8, drr_db=12, snr_db=np.nan)
    room = RoomMatcher(label_synthetic_rooms()).match(np.random.default_rng(0), target)
    assert (room.c50_db, room.truth["t60_s"]) == pytest.approx((5, 0.8), rel=0.1)


def test_match_uses_near_responses_and_adapts_others(clips, responses, tmp_path):
    near = measure(responses / "t0.32.wav")
    lines = [
        "file,status,c50_db,t60_s,drr_db,snr_db",
        f"a,ok,{near.c50_db},{near.t60_s},{near.drr_db},12",
        "b,ok,18,0.5,14,33",
        "c,ok,21,,,20",
        "d,error,,,,",
    ]
    options = "--rirs", responses, "--match", write_lines(tmp_path / "r.csv", lines), "--count", 12
    simulate(clips, tmp_path / "out", *options)
    rows = {float(row["snr_db"]): row for row in read_csv_rows(tmp_path / "out/truth.csv")}
    assert (rows[12]["rir"], rows[33]["rir"]) == (near.file, "")
    adapted = [float(rows[33][name]) for name in ("c50_db", "t60_s", "drr_db")]
    assert adapted == pytest.approx([18, 0.5, 14], rel=0.05)
    assert float(rows[20]["c50_db"]) == pytest.approx(21, abs=1)


def test_gamper_eval_is_even_over_c50_and_its_13_conditions():
    truths = ({"c50_db": c50_db, "t60_s": 1, "drr_db": 0} for c50_db in range(-10, 40))
    rooms = [LabeledRIR("", "", np.ones(1), truth) for truth in truths]
    sampler, rng = ConditionSampler(PRESETS["gamper-eval"], rooms), np.random.default_rng(0)
    clips = (sampler.sample(rng, index) for index in range(143))
    counts = Counter((room.c50_db // 3, kind, snr_db) for room, kind, snr_db in clips)
    assert len(counts) == 143
    assert {c50_bin for c50_bin, _, _ in counts} == set(range(-1, 10))


def test_snr_is_active_speech_power_over_mean_noise_power():
    tone = np.r_[np.sin(np.arange(5120) * np.pi / 8), np.zeros(51_200)].astype(np.float32)
    noise = np.random.default_rng(0).standard_normal(len(tone), np.float32)
    noisy = mix_scene(tone, np.ones(1, np.float32), noise, 20)
    assert np.mean((noisy - tone) ** 2) == pytest.approx(0.5 / 100, rel=1e-3)
