from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import EXAMPLES, RATE, load_example, run_cli

import roomear
from roomear.dsp.levels import normalize_power
from roomear.model_file import ModelFile
from roomear.simulation import pools
from roomear.simulation.scene_config import SceneConfig
from roomear.simulation.scene_generator import SceneGenerator
from roomear.simulation.source_data import SourceData
from roomear.training import trainer
from roomear.training.config import Schedule, TrainingConfig
from roomear.training.losses import DistillationTarget, Targets
from roomear.training.registry import load_network
from roomear.training.state import TrainingState

pytestmark = pytest.mark.slow

VOICE = EXAMPLES / "voice.flac"
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    sizes = {"rir": 24, "noise": 3, "event": 1, "speech": 3, "coded": 1}
    monkeypatch.setattr(pools, "BLOCK_SIZES", sizes)


def sample_batch(batch_size):
    data = SourceData([normalize_power(load_example("voice"))], np.full((1, 3), 60, "f4"), 1)
    torch.manual_seed(0)
    with pools.RecordPools(data, SceneConfig(), [0], CPU) as record_pools:
        return SceneGenerator(record_pools).sample_batch(batch_size, 112)


def test_updates_fit_shifted_labels():
    batch = sample_batch(8)
    batch.labels[:, 0] -= 8
    state = TrainingState(load_network(ModelFile()), CPU, sgd=False)
    initial_rmse_db, targets = state.validate([batch]).validation_rmse_db, Targets(batch)
    for _ in range(5):
        state.update(targets, torch.tensor(1.0))
    assert state.validate([batch]).validation_rmse_db < 0.7 * initial_rmse_db


def test_calibration_widens_intervals_that_miss():
    batch = sample_batch(24)
    batch.labels[:, 0] += 20
    state = TrainingState(load_network(ModelFile()), CPU, sgd=False)
    column = state.network.outputs.index("c50_sigma_db")
    before = state.network(batch.audio).detach()
    state.calibrate([batch] * 4)
    after = state.network(batch.audio).detach()
    assert (after[:, column] > 1.5 * before[:, column]).all()
    torch.testing.assert_close(after[:, 0], before[:, 0])


def test_calibration_does_not_narrow_intervals():
    batch = sample_batch(24)
    state = TrainingState(load_network(ModelFile()), CPU, sgd=False)
    before = state.network(batch.audio).detach()
    batch.labels[:] = before[:, : batch.labels.shape[1]]
    state.calibrate([batch])
    torch.testing.assert_close(state.network(batch.audio), before)


def test_teacher_pulls_student_towards_its_outputs():
    batch = sample_batch(8)
    state = TrainingState(load_network(ModelFile()), CPU, sgd=False)
    targets = Targets(batch)
    before = state.update(targets, torch.tensor(0.0))
    teacher_outputs = before.head_outputs.clone()
    teacher_outputs[:, 0] += 1  # 10 dB
    targets.distillation = DistillationTarget(teacher_outputs, torch.tensor(10.0))
    for _ in range(4):
        after = state.update(targets, torch.tensor(1.0))
    assert (after.c50_db - before.c50_db).mean() > 2


def test_large_network_teaches_default_in_one_run(tmp_path, monkeypatch):
    teacher_weights, exported = [], {}
    update = TrainingState.update

    def record_update(state, targets, learning_rate_factor):
        weight = targets.distillation and float(targets.distillation.weight)
        teacher_weights.append((state.network.arch, weight))
        return update(state, targets, learning_rate_factor)

    monkeypatch.setattr(TrainingState, "update", record_update)
    monkeypatch.setattr(
        trainer, "export_network", lambda network, path, *_: exported.update({network.arch: path})
    )
    options = {"steps": 1, "batch_size": 2, "jobs": 1}
    roomear.train_estimators(
        TrainingConfig(speech=[VOICE], output=tmp_path, start=["default", "large"], **options)
    )
    assert teacher_weights == [("large", None), ("roomear", 1)]
    assert exported == {arch: tmp_path / f"{arch}.onnx" for arch in ("large", "roomear")}


def test_train_command_fine_tunes_default(responses, tmp_path):
    output = tmp_path / "mine.onnx"
    options = ["--from", "default", "--steps", 3, "--batch-size", 4, "--jobs", 1, "-o", output]
    messages = run_cli("train", "--speech", VOICE, "--rirs", responses, *options).stderr
    assert "rooms: 4 to train on; held out: " in messages
    assert " 0 steps: roomear has" in messages
    before, after = (
        roomear.Estimator(x).estimate(load_example(), RATE) for x in ("default", output)
    )
    assert after.model.startswith("mine@")
    assert after.c50_db == pytest.approx(before.c50_db, abs=2.5)
    assert after.t60_low_s < after.t60_s < after.t60_high_s
    assert ModelFile(output).description["training"]["from"] == before.model
    old, new = (load_network(ModelFile(x)).merge.weight for x in ("default", output))
    assert 2e-4 < (new - old).norm() / old.norm() < 0.1
    assert list(tmp_path.iterdir()) == [output]


def test_gamper_preset_is_papers_recipe():
    schedule = Schedule.from_config(TrainingConfig(speech=[], output="", preset="gamper"))
    assert (schedule.steps * schedule.batch_size, schedule.sgd) == (100 * 20_000, True)


def test_interrupted_run_resumes_and_learns(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_S", 1e-6)
    output, steps = tmp_path / "m.onnx", []
    config = TrainingConfig(
        speech=[VOICE],
        output=output,
        arch=["mel256"],
        preset="gamper",
        steps=30,
        batch_size=6,
        jobs=1,
    )

    def interrupt_once(progress):
        steps.append(progress.steps)
        if progress.steps == 15 and steps.count(15) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        roomear.train_estimators(config, interrupt_once)
    with pytest.raises(roomear.RoomearError, match="other data or options"):
        roomear.train_estimators(replace(config, seed=1))
    assert roomear.train_estimators(config, interrupt_once).steps == 30
    assert steps.count(14) == steps.count(16) == 1
    hall, voice = (
        roomear.Estimator(output).estimate(load_example(x), RATE) for x in ("hall", "voice")
    )
    assert hall.c50_db < voice.c50_db


def test_nira_tree_orders_rooms_and_beats_mean(tmp_path):
    output = tmp_path / "tree.onnx"
    config = TrainingConfig(speech=[VOICE], output=output, arch=["nira"], steps=8, jobs=1)
    scores = roomear.train_estimators(config).scores["nira"]
    assert scores.training_rmse_db < 0.7 * 36 / 12**0.5  # the mean's error over -3 to 33 dB
    hall, voice = (
        roomear.Estimator(output).estimate(load_example(x), RATE) for x in ("hall", "voice")
    )
    assert hall.c50_db + 5 < voice.c50_db


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--arch", "resnet"], "--arch resnet is unknown"),
        (["--arch", "nira", "--from", "default"], "accepts no other"),
        (["--arch", "mel64", "--from", "default"], "has the architecture roomear"),
        (["--from", "default", "--from", "default"], "both have the architecture roomear"),
        (["--arch", "mel64", "--arch", "roomear"], "different scenes"),
        (["--device", "cuda:99"], "--device cuda:99 is not available"),
    ],
)
def test_invalid_options_are_named(tmp_path, options, message):
    assert (
        message
        in run_cli("train", "--speech", VOICE, "-o", tmp_path / "m", *options, status=2).stderr
    )


def test_single_start_is_one_model(tmp_path):
    config = TrainingConfig(speech=[VOICE], output=tmp_path / "m", arch=["mel64"], start="default")
    with pytest.raises(roomear.RoomearError, match="has the architecture roomear"):
        roomear.train_estimators(config)
