"""Corpora, protocols, content hashes and the stage cache."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import write_audio, write_lines, write_word_corpus

from roomear import RoomearError
from roomear.asr import datasets, protocols
from roomear.asr.augmentation import SNR_DB, AugmentedDataset, NoisePool
from roomear.asr.stage_cache import StageCache
from roomear.asr.system_training import select_acoustic_scale, select_threshold
from roomear.dsp.levels import compute_active_power
from roomear.inference.c50_bins import C50Bins
from roomear.simulation.mixing import LabeledRIR


def create_rirs(c50s_db):
    return [LabeledRIR("", f"room {x}", np.float32([1]), {"c50_db": x}) for x in c50s_db]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def dataset(tmp_path, rng):
    utterances = datasets.read_corpus(write_word_corpus(tmp_path / "corpus", 2, 0))
    noise = NoisePool([np.float32(rng.normal(size=8000))])
    return AugmentedDataset("speech", utterances, [[None, *create_rirs([7])]] * 2, noise, (0,))


def test_clips_are_aligned_and_have_the_nominal_snr(dataset):
    clean, noisy = dataset.render_utterance(0)
    snr_db = 10 * np.log10(compute_active_power(clean) / np.mean((noisy - clean) ** 2))
    assert snr_db == pytest.approx(SNR_DB, abs=0.01)
    assert dataset.utterance_indices.tolist() == [0, 0, 1, 1]
    assert dataset.true_c50_db.tolist() == [60, 7, 60, 7]


def test_hash_changes_with_noise_rirs_and_seed_of_equal_size(dataset):
    other_rir = dataset.rirs[0][1]._replace(h=np.float32([-1]))
    variants = [
        dataset,
        replace(dataset, noise=NoisePool([dataset.noise.recordings[0][::-1]])),
        replace(dataset, rirs=[[None, other_rir]] * 2),
        replace(dataset, seed=(1,)),
    ]
    assert len({variant.content_hash for variant in variants}) == len(variants)


def test_hash_follows_audio_content_and_not_its_path(tmp_path, rng):
    write_lines(tmp_path / "a/wav.scp", ["u u.wav"])
    write_lines(tmp_path / "a/text", ["u yes"])
    write_audio(tmp_path / "a/u.wav", audio := rng.normal(0, 0.1, 800))
    shutil.copytree(tmp_path / "a", tmp_path / "moved")
    shutil.copytree(tmp_path / "a", tmp_path / "edited")
    write_audio(tmp_path / "edited/u.wav", -audio)
    original, moved, edited = (
        datasets.read_corpus(tmp_path / name)[0].content_hash for name in ("a", "moved", "edited")
    )
    assert original == moved != edited


def test_cache_recomputes_only_for_new_inputs_or_damaged_files(tmp_path):
    messages = []
    cache = StageCache(tmp_path, messages.append)

    def load_value(inputs, value):
        return cache.load_or_compute("stage", inputs, lambda: {"x": np.full(99, value)})["x"][0]

    assert [load_value([np.zeros(3)], value) for value in (1, 2)] == [1, 1]
    (path,) = tmp_path.iterdir()
    assert load_value([np.ones(3)], 3) == 3
    path.write_bytes(path.read_bytes()[:-9])
    assert load_value([np.zeros(3)], 4) == 4
    assert messages[2] == f"{path} is damaged, and is computed again"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a" + " la" * (datasets.MAX_CORPUS_WORDS + 1), "2,000,001 words"),
        ("a", "all transcripts are empty"),
        ("b yes", "a has no transcript"),
        ("a yes", r"missing\.wav"),
    ],
    ids=["too large", "empty", "no transcript", "no audio"],
)
def test_invalid_corpus_names_the_cause(text, message, tmp_path):
    write_lines(tmp_path / "wav.scp", ["a missing.wav"])
    write_lines(tmp_path / "text", [text])
    with pytest.raises(RoomearError, match=message):
        datasets.read_corpus(tmp_path)


def test_validation_speakers_and_rooms_are_held_out(tmp_path):
    training, validation = datasets.split_validation(
        datasets.read_corpus(write_word_corpus(tmp_path, 10, 0))
    )
    assert (len(training), len(validation)) == (8, 2)
    assert {x.speaker for x in training}.isdisjoint(x.speaker for x in validation)
    rirs, validation_rirs = protocols.split_rirs(create_rirs(range(48)) * 2)
    assert {x.c50_db for x in validation_rirs} == {4, 12, 20, 28, 36, 44}
    assert {x.room for x in rirs}.isdisjoint(x.room for x in validation_rirs)


def test_default_protocol_has_every_utterance_in_every_bin(rng):
    rirs = create_rirs(np.arange(-5, 40, 0.25))
    for assigned in protocols.assign_covering_rirs(20, rirs, rng):
        assert 6 <= len(assigned) <= 11
        for layout in protocols.COVERED_LAYOUTS:
            for low, high in C50Bins.parse(layout).training_ranges:
                assert any(low <= rir.c50_db < high for rir in assigned)


def test_paper_protocol_has_24_rirs_and_one_rendering_per_bin(rng):
    rirs = protocols.select_paper_rirs(create_rirs(np.arange(-5, 40, 0.25)))
    assert [rir.c50_db for rir in rirs] == pytest.approx(np.linspace(2.5, 27.5, 24), abs=0.13)
    for low, high in C50Bins.parse("ms11").training_ranges:
        assignment = protocols.assign_single_rirs(60, rirs, rng, (low, high))
        expected = {rir.c50_db for rir in rirs if low <= rir.c50_db < high}
        assert {rir.c50_db for (rir,) in assignment} == expected


@pytest.mark.parametrize(("c50_range", "expected"), [((-math.inf, 0), 3), ((10, 15), 16)])
def test_empty_bin_uses_the_nearest_rir(c50_range, expected, rng):
    ((rir,),) = protocols.assign_single_rirs(1, create_rirs([3, 16, 30]), rng, c50_range)
    assert rir.c50_db == expected


def test_test_set_needs_a_rir_in_each_condition(rng):
    ((clean, *rirs),) = protocols.assign_test_rirs(1, create_rirs([20, 10, 9]), rng)
    assert (clean, [rir.c50_db for rir in rirs]) == (None, [9, 10, 20])
    with pytest.raises(RoomearError, match="no impulse response of mid C50"):
        protocols.assign_test_rirs(1, create_rirs([20, 9]), rng)


def test_acoustic_scale_ignores_a_noisy_minimum():
    scales = (0.05, 0.07, 0.1, 0.14, 0.2)
    assert select_acoustic_scale(scales, np.array([140, 108, 104, 103, 140])) == 0.1
    assert select_acoustic_scale(scales, np.array([150, 140, 130, 120, 110])) == 0.2


def test_threshold_minimizes_errors_and_prefers_the_papers():
    c50_db, errors = np.array([5.5, 12.5, 18.5, 40]), np.array([0, 0, 3, 3])
    assert select_threshold(c50_db, errors, errors[::-1]) == 18
    assert select_threshold(c50_db, errors, errors) == 25
