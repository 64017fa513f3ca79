"""Recognizer files of earlier releases. The expected scores were computed by those releases.

To keep the format 2 files small, 0.2.0 trained them with two components per state, and with all
but a few channels of the network held at zero.
"""

import json
import pickle
import zipfile

import numpy as np
import pytest
import soundfile
from helpers import DATA, RATE, load_example, write_word_corpus

from roomear import RoomearError
from roomear.asr import recogniser
from roomear.asr.features import compute_log_mel
from roomear.asr.recogniser import Recogniser, load_acoustic_model
from roomear.asr.systems import SYSTEMS

FORMAT_1 = DATA / "format-1/words.asr"
MIXTURES = DATA / "format-2/ms3-hlda.asr"
NETWORK = DATA / "format-2/best.asr"
FORMAT_2_FILES = [MIXTURES, pytest.param(NETWORK, marks=pytest.mark.slow)]
# The mean scores of the states 0, 10, 20 and 40 in the example's second second, by C50.
RELEASED_SCORES = {
    MIXTURES: {
        3: [-116.8125, -118.5178, -130.4435, -161.5461],
        15: [-137.0390, -123.6098, -132.3083, -158.8564],
        28: [-134.4601, -116.2180, -129.4268, -156.2342],
    },
    NETWORK: {
        3: [-0.8838, -0.5446, -0.9766, -0.5302],
        15: [-1.2678, -0.5022, -0.8389, -0.2611],
        28: [-1.2826, -0.4695, -0.8916, -0.2966],
    },
}


def read_model_arrays(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.startswith("model/")]
        return {name: np.load(archive.open(name)) for name in names}


@pytest.mark.parametrize("path", [FORMAT_1, MIXTURES], ids=lambda path: path.parent.name)
def test_released_mixtures_transcribe_after_pickling(path, tmp_path):
    recognizer = pickle.loads(pickle.dumps(Recogniser.load(path)))
    for line in (write_word_corpus(tmp_path, 3, 1) / "text").read_text().splitlines():
        key, words = line.split(" ", 1)
        assert recognizer(tmp_path / f"audio/{key}.flac") == words.upper()


@pytest.mark.parametrize("path", FORMAT_2_FILES, ids=lambda path: path.stem)
def test_format_2_scores_match_release(path):
    model = Recogniser.load(path).model
    log_mel = compute_log_mel(load_example()[RATE : 2 * RATE])
    assert model.acoustic_scale == {MIXTURES: 0.065, NETWORK: 0.18}[path]
    for c50_db, expected in RELEASED_SCORES[path].items():
        scores = model.compute_scores(log_mel, c50_db).mean(0)[[0, 10, 20, 40]]
        assert scores == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("path", FORMAT_2_FILES, ids=lambda path: path.stem)
def test_save_keeps_stored_names_and_values(path, tmp_path):
    Recogniser.load(path).save(copy := tmp_path / "copy.asr")
    arrays = read_model_arrays(copy)
    for name, expected_array in read_model_arrays(path).items():
        np.testing.assert_array_equal(arrays[name], expected_array, strict=True)
    with zipfile.ZipFile(copy) as result, zipfile.ZipFile(path) as expected:
        for name in ("recogniser.json", "estimator.onnx"):
            assert result.read(name) == expected.read(name)


@pytest.mark.slow
def test_format_1_network_scores_match_release():
    layers = {"stem": (256, 40, 1, 9), "out_shifts": (1280, 3), "out_states": (4, 256)}
    layers |= {f"layers.{index}": (256, 256, 1, 3) for index in range(5)}
    shapes = {"log_priors": (4,), "hears_c50": (), "scale": ()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(0, 0.05, shapes[name]).astype("f4") for name in sorted(shapes)}
    network = load_acoustic_model(SYSTEMS["best"], arrays | {"hears_c50": np.float32(1)}, 1)
    totals = network.compute_scores(compute_log_mel(load_example()[:RATE]), 22).sum(0)
    assert totals == pytest.approx([-175.741, -133.804, -228.616, -67.307], abs=0.01)


def test_newer_format_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.asr", "w") as archive:
        archive.writestr("recogniser.json", json.dumps({"format": 99}))
    with pytest.raises(RoomearError, match=r"a\.asr has recognizer format 99.*upgrade"):
        Recogniser.load(path)


def test_truncated_file_is_refused(tmp_path):
    (path := tmp_path / "a.asr").write_bytes(MIXTURES.read_bytes()[:-5000])
    with pytest.raises(RoomearError, match=r"a\.asr is damaged"):
        Recogniser.load(path)


def test_long_audio_is_split_at_pauses(monkeypatch):
    monkeypatch.setattr(recogniser, "MAX_CHUNK_S", 4)
    words = ["yes", "seven", "stop", "music"]
    clips = [np.pad(soundfile.read(DATA / f"words/{word}.flac")[0], 4000) for word in words]
    audio = np.concatenate(clips)
    audio += np.random.default_rng(0).normal(0, 3e-4, len(audio))
    assert len(audio) > 4 * RATE
    assert Recogniser.load(MIXTURES)(audio, RATE).lower().split() == words


def test_audio_past_duration_limit_is_refused(monkeypatch):
    monkeypatch.setattr(recogniser, "MAX_DURATION_S", 0.1)
    with pytest.raises(RoomearError, match=r"yes\.flac: .* 0\.1 s"):
        Recogniser.load(FORMAT_1)(DATA / "words/yes.flac")
