"""The training loop: the learning rate schedule, validation, checkpoints and export."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from roomear.inference.pooling import NORMAL_90_SIGMAS
from roomear.model_file import ModelFile
from roomear.simulation.pools import RecordPools
from roomear.simulation.source_data import SourceData
from roomear.training.checkpoint import Checkpoint
from roomear.training.config import Schedule, TrainingProgress
from roomear.training.cuda_graphs import iterate_graph_steps
from roomear.training.dataset import iterate_batches, iterate_replay_buffer, sample_fixed_batches
from roomear.training.export import export_network
from roomear.training.losses import DistillationTarget, Targets
from roomear.training.registry import ARCHITECTURES, load_network
from roomear.training.state import TrainingState

CHECKPOINT_INTERVAL_S = 30.0
VALIDATION_INTERVAL_S = 1800.0
WARMUP_FRACTION = 0.05  # of the budget; the pools hold few records at first
DECAY_FRACTION = 0.8  # of the budget, over which the learning rate falls linearly to zero
CALIBRATION_BATCHES = 12
# An allowance for rooms and live speakers unlike any simulated scene, which more audio does not
# reduce: half of the just noticeable difference in clarity.
SIGMA_FLOORS = {"c50_sigma_db": 0.5}
TEACHER_WARMUP_FRACTION = 0.2  # of the budget


def compute_learning_rate(fraction: float) -> float:
    """Return the factor, from 0 to 1, on the peak learning rates after `fraction` of the budget."""
    return min(1, min(fraction / WARMUP_FRACTION, (1 - fraction) / DECAY_FRACTION) + 0.002)


def compute_teacher_weight(fraction: float) -> float:
    """Return the weight of a new teacher: 0 during its warmup, then rising to 1 over as long."""
    return min(1, max(0, fraction / TEACHER_WARMUP_FRACTION - 1))


def _iterate_steps(
    pools: RecordPools, seed: Sequence[int], schedule: Schedule, update: Callable[[Targets], None]
) -> Iterator[int]:
    """Yield 0, then call `update` on one batch after another and yield its number of scenes."""
    if pools.device.type == "cuda":
        yield from iterate_graph_steps(pools, seed, schedule.batch_size, update)
        return
    yield 0
    batches = iterate_batches(pools, seed, schedule.batch_size)
    for targets in iterate_replay_buffer(batches, schedule.views):
        update(targets)
        yield len(targets.audio)


def train_networks(
    paths: Mapping[str, Path],
    splits: tuple[SourceData, SourceData],
    schedule: Schedule,
    *,
    starts: Mapping[str, ModelFile],
    device: torch.device,
    worker_count: int,
    on_progress: Callable[[TrainingProgress], None],
) -> TrainingProgress:
    """Train networks on the same scenes and export them, resuming from any checkpoint.

    Args:
        paths: The model file of each architecture. All must share one scene config. The
            checkpoint lies beside the first file until the run ends.
        splits: The training data and the validation data.
        schedule: The budget and the optimization settings.
        starts: The model that each architecture continues from, if any.
        device: Where scenes are mixed and the networks run.
        worker_count: Processes that sample records for the scenes.
        on_progress: Called after every step and validation.

    Returns:
        The final progress, with the scores.
    """
    data, validation_data = splits
    scenes = ARCHITECTURES[next(iter(paths))].scenes
    validation_batches = sample_fixed_batches(validation_data, scenes, schedule)
    torch.manual_seed(schedule.seed)
    states = {}
    for arch in sorted(paths, key=lambda arch: not ARCHITECTURES[arch].is_teacher):
        if arch in starts:
            network = load_network(starts[arch])
        else:
            network = ARCHITECTURES[arch].create_network()
            network.fit_normalization(network.compute_features(x.audio) for x in validation_batches)
        states[arch] = TrainingState(network, device, sgd=schedule.sgd)
    start_names = ", ".join(start.name for start in starts.values())
    provenance = {"from": start_names or None, "data": data.summarize()}
    # The budget is not part of the key, so that a resumed run can be given another one.
    run_key = provenance | asdict(replace(schedule, minutes=None, steps=None)) | {"arch": [*paths]}
    parts = [part for state in states.values() for part in state.list_stateful_parts()]
    checkpoint = Checkpoint(Path(f"{next(iter(paths.values()))}.checkpoint"), run_key, parts)
    progress = checkpoint.restore(device)

    def validate() -> TrainingProgress:
        scores = {arch: state.validate(validation_batches) for arch, state in states.items()}
        on_progress(result := replace(progress, scores=scores))
        return result

    if starts and not progress.steps:  # the error that fine-tuning has to beat
        validate()
    checkpoint.save(progress)
    seed = [schedule.seed, 1, progress.steps]
    torch.manual_seed(hash(tuple(seed)))
    has_new_teacher = any(ARCHITECTURES[arch].is_teacher and arch not in starts for arch in paths)
    # A new network in a fine-tuning run trains at the full learning rate.
    peak_factors = {
        arch: 1 if starts and arch not in starts else schedule.learning_rate for arch in paths
    }
    learning_rate, teacher_weight = torch.zeros(2, device=device)

    def update_networks(targets: Targets) -> None:
        targets.distillation = None
        for arch, state in states.items():
            loss = state.update(targets, learning_rate * peak_factors[arch])
            if ARCHITECTURES[arch].is_teacher and loss.head_outputs is not None:
                targets.distillation = DistillationTarget(loss.head_outputs, teacher_weight)

    with RecordPools(data, scenes, seed, device, worker_count) as pools:
        start_time = time.monotonic() - progress.seconds
        for scene_count in _iterate_steps(pools, seed, schedule, update_networks):
            previous, seconds = progress, time.monotonic() - start_time
            steps = progress.steps + (scene_count > 0)
            fraction = schedule.compute_fraction(steps, seconds)
            progress = TrainingProgress(steps, progress.scenes + scene_count, seconds, fraction)
            learning_rate.fill_(compute_learning_rate(fraction))
            teacher_weight.fill_(compute_teacher_weight(fraction) if has_new_teacher else 1)
            if previous.seconds // CHECKPOINT_INTERVAL_S < seconds // CHECKPOINT_INTERVAL_S:
                checkpoint.save(progress)
            if previous.seconds // VALIDATION_INTERVAL_S < seconds // VALIDATION_INTERVAL_S:
                validate()
            on_progress(progress)
            if fraction >= 1:
                break
    checkpoint.save(progress)
    progress = validate()
    totals = {"steps": progress.steps, "scenes": progress.scenes}
    totals["minutes"] = round(progress.seconds / 60)
    for arch, state in states.items():
        state.calibrate(validation_batches)
        description = {
            "name": paths[arch].stem,
            "interval_sigmas": NORMAL_90_SIGMAS,
            "sigma_floors": SIGMA_FLOORS,
            "training": provenance | asdict(schedule) | totals,
            **asdict(progress.scores[arch]),
        }
        calibration_audio = (batch.audio for batch in validation_batches[:CALIBRATION_BATCHES])
        export_network(state.network, paths[arch], calibration_audio, description)
    checkpoint.path.unlink()
    return progress
