"""`asr experiment` and `asr train`. All tests start from the stages of one small experiment."""

import json
import pickle
import shutil

import jiwer
import numpy as np
import pytest
from helpers import read_csv_rows, run_cli, write_audio, write_lines, write_word_corpus

from roomear import parallel
from roomear.asr.recogniser import Recogniser
from roomear.model_file import ModelFile
from roomear.simulation.noises import generate_fan_noise

pytestmark = pytest.mark.slow

SYSTEMS = ["clean+multi-fitted", "multi", "pca", "ms3+hlda", "ms3@oracle", "ms11-random"]
CONDITIONS = ["clean", "low", "mid", "high"]
LEXICON = [
    "MUSIC M Y UW Z IH K",
    "NO N OW",
    "OPEN OW P AH N",
    "SEVEN S EH V AH N",
    "STOP S T AA P",
    "YES Y EH S",
]


class PicklingPool:
    """Runs in this process, but pickles everything that a spawned worker would receive."""

    def __init__(self, function, worker_count, **options):
        self.function = pickle.loads(pickle.dumps(function))

    def __class_getitem__(cls, parameters):
        return cls

    def map_batches(self, batches):
        return (self.function(pickle.loads(pickle.dumps(batch))) for batch in batches)

    def close(self):
        pass


def run_experiment(directory, systems, *options, status=0):
    inputs = ["corpus", "--train-rirs", "rirs", "--test-rirs", "rirs", "--noise", "noise.wav"]
    arguments = [*inputs, "-o", "run", "--systems", ",".join(systems), "--jobs", 1, *options]
    return run_cli("asr", "experiment", *arguments, cwd=directory, status=status)


def write_noise(directory, seed):
    noise = generate_fan_noise(np.random.default_rng(seed), 1 << 14)
    write_audio(directory / "noise.wav", noise / np.abs(noise).max() / 2)


def read_texts(path):
    return [line.partition(" ")[2].upper() for line in path.read_text().splitlines()]


def read_wers(directory):
    rows = read_csv_rows(directory / "run/wer.csv")
    return {(row["system"], row["condition"]): float(row["wer"]) for row in rows}


def list_stages(result):
    return [line.partition("min: ")[2].removesuffix(" done") for line in result.stderr.splitlines()]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, responses):
    directory = tmp_path_factory.mktemp("experiment")
    write_word_corpus(directory / "corpus/train", 15, 0)
    write_word_corpus(directory / "corpus/test", 3, 1)
    write_lines(directory / "corpus/words.dic", LEXICON)
    write_noise(directory, 0)
    (directory / "rirs").mkdir()
    for path in sorted(responses.iterdir())[::2]:
        shutil.copy(path, directory / "rirs")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(parallel, "ProcessPool", PicklingPool)
        return directory, run_experiment(directory, SYSTEMS, "--jobs", 2)


@pytest.fixture
def directory(finished, tmp_path, monkeypatch):
    """A copy of the finished experiment. Plots are slow, and only that experiment draws them."""
    monkeypatch.setattr("roomear.asr.experiment._write_plots", lambda *arguments: None)
    return shutil.copytree(finished[0], tmp_path / "copy")


def test_tables_match_the_hypotheses(finished):
    directory, result = finished
    wers, references = read_wers(directory), read_texts(directory / "corpus/test/text")
    assert list(wers) == [(s, c) for s in SYSTEMS for c in (*CONDITIONS, "all", "reverberant")]
    for system in SYSTEMS:
        texts = [x for c in CONDITIONS for x in read_texts(directory / f"run/{system}/{c}.txt")]
        expected = 100 * jiwer.wer(references * 4, texts)
        assert wers[system, "all"] == pytest.approx(expected, abs=0.01)
        assert wers[system, "reverberant"] < 10
        assert system in result.stdout
    assert wers["clean+multi-fitted", "clean"] < 10
    gains = read_csv_rows(directory / "run/gains.csv")
    assert [(x["system"], x["condition"]) for x in gains] == [x for x in wers if x[0] != "multi"]
    for name in ("wer.png", "c50.png"):
        assert (directory / "run" / name).read_bytes().startswith(b"\x89PNG")


def test_rerun_computes_nothing(finished, directory):
    result = run_experiment(directory, SYSTEMS)
    assert (result.stdout, result.stderr) == (finished[1].stdout, "")


def test_baseline_data_does_not_depend_on_the_systems(directory):
    result = run_experiment(directory, ["ms18", "multi"])
    assert list_stages(result) == ["model ms18", "hypotheses of ms18"]
    assert (directory / "run/pca/low.txt").exists()


def test_other_noise_of_equal_length_is_refused_or_recomputed(directory):
    write_noise(directory, 1)
    assert "with other noise" in run_experiment(directory, ["multi"], status=2).stderr
    stages = list_stages(run_experiment(directory, ["multi"], "--force"))
    assert {"features of reverberant speech", "model multi", "hypotheses of multi"} <= set(stages)
    assert "alignment" not in stages
    assert not (directory / "run/pca").exists()


def test_paper_protocol_trains_each_bin_on_a_rendering_of_its_own(directory):
    options = ["--protocol", "paper"]
    assert "other protocol" in run_experiment(directory, ["ms3"], *options, status=2).stderr
    shutil.rmtree(directory / "run/multi")
    for path in (directory / "run/work").glob("features of reverberant speech.*"):
        path.unlink()
    run_experiment(directory, ["ms3"], *options, "--force")

    def count_clips(name):
        (path,) = (directory / "run/work").glob(f"features of {name}.*")
        with np.load(path) as stage:
            return len(stage["lengths"])

    bins = [f"speech from {limits} dB" for limits in ("-inf to 10", "10 to 20", "20 to inf")]
    assert [count_clips(name) for name in ("clean speech", "reverberant speech", *bins)] == [12] * 5
    assert read_wers(directory)["ms3", "reverberant"] < 20


def test_stages_of_release_0_2_are_recomputed_with_a_message(directory):
    shutil.rmtree(directory / "run")
    write_lines(directory / "run/work/settings.json", [json.dumps({"format": 1, "noise": [16000]})])
    for name in ("work/model multi.npz", "wer.csv", "best/low.txt"):
        write_lines(directory / "run" / name, ["from 0.2.0"])
    result = run_experiment(directory, ["clean"])
    assert "is from roomear 0.2.0 or earlier" in result.stderr
    assert read_wers(directory)["clean", "clean"] < 20
    assert not (directory / "run/work/model multi.npz").exists()
    assert (directory / "run/best/low.txt").read_text() == "from 0.2.0\n"


def test_foreign_output_is_kept(directory):
    shutil.rmtree(directory / "run")
    path = write_lines(directory / "run/wer.csv", ["mine"])
    assert "--force" in run_experiment(directory, ["multi"], status=2).stderr
    arguments = ["asr", "train", "corpus/train", "-o", path]
    assert "--force" in run_cli(*arguments, cwd=directory, status=2).stderr
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "mine\n")


def test_unknown_system_is_refused_before_any_work(tmp_path):
    assert "unknown system 'ms4'" in run_experiment(tmp_path, ["multi", "ms4"], status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("system", ["ms3", "best"])
def test_train_resumes_and_writes_a_self_contained_recognizer(system, directory, monkeypatch):
    if system == "best":
        monkeypatch.setattr("roomear.asr.neural.dataset.BATCH_SIZE", 8)
        monkeypatch.setattr("roomear.asr.neural.training.MIN_STEPS", 60)
        monkeypatch.setattr("roomear.asr.neural.network.HIDDEN_SIZE", 64)
    shutil.copytree(directory / "run/work", directory / "out/.words.asr.work")
    options = ["--system", system, "--rirs", "rirs", "--noise", "noise.wav", "--jobs", 1]
    result = run_cli("asr", "train", "corpus/train", *options, "-o", "out/words.asr", cwd=directory)
    assert "alignment" not in list_stages(result)
    (path,) = (directory / "out").iterdir()
    recognizer = Recogniser.load(path)
    assert recognizer.estimator.model.content == ModelFile().content
    hypotheses = list(map(recognizer, sorted((directory / "corpus/test/audio").iterdir())))
    assert jiwer.wer(read_texts(directory / "corpus/test/text"), hypotheses) < 0.2
