import pickle

import numpy as np
import pytest
from helpers import RATE, generate_decay, load_example, write_audio, write_lines
from scipy import signal

from roomear.acoustics.parameters import find_onset
from roomear.simulation import augmentation, rir_effects
from roomear.simulation.labels import compute_rir_labels
from roomear.simulation.rir_filters import MAX_RIR_LENGTH
from roomear.simulation.source_data import AudioBank
from roomear.simulation.sources import load_noises, load_rirs, load_speakers


def find_peak_hz(audio):
    return np.abs(np.fft.rfft(audio)).argmax() * RATE / len(audio)


def generate_tones(*frequencies_hz):
    return np.concatenate(
        [np.sin(np.arange(RATE) * 2 * np.pi * hz / RATE) / 2 for hz in frequencies_hz]
    )


def test_noise_segments_without_ids_load_separately(tmp_path):
    write_audio(tmp_path / "tones.wav", generate_tones(500, 1500, 3000))
    rows = [f"tones.wav,{start},{start + 1}" for start in range(3)]
    noises = load_noises([write_lines(tmp_path / "m.csv", ["path,start,end", *rows])])
    assert [find_peak_hz(audio) for audio in noises.values()] == [500, 1500, 3000]


def test_speaker_id_in_two_manifests_is_two_speakers(tmp_path):
    write_audio(tmp_path / "tone.wav", generate_tones(500))
    manifests = [write_lines(tmp_path / f"{x}.csv", ["path,speaker", "tone.wav,s1"]) for x in "ab"]
    assert len(load_speakers(manifests)) == 2


def test_rir_spans_and_channels_are_honored(tmp_path):
    decays = [generate_decay(t60_s, seconds=1) / 2 for t60_s in (0.2, 0.5)]
    write_audio(
        tmp_path / "h.wav", np.c_[np.zeros(2 * RATE), np.concatenate(decays)], subtype="FLOAT"
    )
    manifest = write_lines(
        tmp_path / "m.csv", ["path,start,end,channel", "h.wav,0,1,1", "h.wav,1,2,1"]
    )
    t60_s = [compute_rir_labels(rir.h)[1] for rir in load_rirs([manifest])]
    assert t60_s == pytest.approx([0.2, 0.5], rel=0.2)


def test_audio_bank_pickles_without_samples(tmp_path):
    signals = [np.full(count, count, np.float32) for count in (100_000, 3, 50_000)]
    payload = pickle.dumps(AudioBank.write(tmp_path / "bank", signals))
    assert len(payload) < 1000
    for restored, expected in zip(pickle.loads(payload), signals, strict=True):
        np.testing.assert_array_equal(restored, expected)


@pytest.mark.parametrize("seed", range(4))
def test_training_rirs_have_unit_energy_and_finite_labels(seed):
    rng = np.random.default_rng(seed)
    for _ in range(5):
        rir = rir_effects.sample_training_rir(rng, [generate_decay(0.4).astype("f4")] * (seed % 2))
        assert len(rir) <= MAX_RIR_LENGTH
        assert np.linalg.norm(rir) == pytest.approx(1, rel=1e-4)
        assert np.isfinite(compute_rir_labels(rir)).all()


@pytest.mark.parametrize("seed", range(3))
def test_room_modes_put_late_energy_below_400_hz(seed):
    rir = rir_effects.add_room_modes(np.random.default_rng(seed), np.eye(1, 64, 32, "f4")[0])
    assert find_peak_hz(rir[find_onset(rir) + 800 :]) < 400


@pytest.mark.parametrize(
    ("codec", "kbit_s", "sample_rate"),
    [("opus", 16, RATE), ("mp3", 64, RATE), ("mp3", 8, 8000), ("aac", 32, RATE)],
)
def test_codec_keeps_length_and_alignment(codec, kbit_s, sample_rate):
    audio = load_example()[:RATE]
    decoded = augmentation.apply_codec(audio, codec, kbit_s, sample_rate)
    assert (decoded.shape, decoded.dtype) == (audio.shape, audio.dtype)
    assert not np.array_equal(audio, decoded)
    assert abs(signal.correlate(decoded, audio).argmax() - len(audio) + 1) <= RATE // 200


@pytest.mark.parametrize("hop_length", [200, 699])
def test_tempo_change_moves_events_and_keeps_pitch(hop_length):
    tones = generate_tones(400, 1000)[None].astype("f4")
    (stretched,) = augmentation.change_tempo(tones, 0.8, hop_length)
    assert find_peak_hz(stretched[RATE:19_200]) == 400
    assert find_peak_hz(stretched[20_800:24_000]) == 1000
