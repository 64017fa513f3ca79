"""Endless batches of scenes, as waveforms with labels."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from roomear.simulation.pools import RecordPools
from roomear.simulation.scene_config import SceneConfig
from roomear.simulation.scene_generator import SceneBatch, SceneGenerator
from roomear.simulation.source_data import SourceData
from roomear.training.config import Schedule
from roomear.training.losses import Targets

FRAMES_PER_BATCH = {"cpu": 8400, "cuda": 32_000}  # of 16 ms
MIN_BATCH_SIZE = 10
REPLAY_CAPACITY = 200  # batches; about 2 GB on a CPU
REPLAY_WARMUP = 16  # batches in the buffer for each replay per new batch
MIN_VALIDATION_BATCHES = 2
MAX_VALIDATION_BATCHES = 80


def select_batch_size(frame_count: int, device: torch.device) -> int:
    """Return how many clips of `frame_count` frames make a batch on `device`."""
    frames_per_batch = FRAMES_PER_BATCH.get(device.type, FRAMES_PER_BATCH["cpu"])
    return max(MIN_BATCH_SIZE, frames_per_batch // max(frame_count, 100))


def iterate_frame_counts(config: SceneConfig, seed: Sequence[int]) -> Iterator[int]:
    """Yield random clip lengths in frames."""
    rng = np.random.default_rng(seed)
    frame_counts, probabilities = zip(*config.frame_count_probabilities.items(), strict=True)
    while True:
        yield int(rng.choice(frame_counts, p=probabilities))


def iterate_batches(
    pools: RecordPools, seed: Sequence[int], batch_size: int | None = None
) -> Iterator[SceneBatch]:
    """Yield fresh batches of `batch_size` scenes, by default `select_batch_size`."""
    generator = SceneGenerator(pools)
    for frame_count in iterate_frame_counts(pools.config, seed):
        scene_count = batch_size or select_batch_size(frame_count, pools.device)
        yield generator.sample_batch(scene_count, frame_count)
        pools.refresh(scene_count)


def iterate_replay_buffer(batches: Iterator[SceneBatch], views: int) -> Iterator[Targets]:
    """Yield each batch, then `views` - 1 recent ones: mixing costs about as much as a step."""
    buffer: deque[Targets] = deque(maxlen=REPLAY_CAPACITY if views > 1 else 0)
    for targets in map(Targets, batches):
        yield targets
        buffer.append(targets)
        for _ in range(min(views - 1, len(buffer) // REPLAY_WARMUP)):
            yield buffer[int(torch.randint(len(buffer), ()))]


def sample_fixed_batches(
    data: SourceData, config: SceneConfig, schedule: Schedule
) -> list[SceneBatch]:
    """Return the same CPU batches on every call, more of them for a longer `schedule`."""
    budget = min(schedule.steps or np.inf, 60 * (schedule.minutes or np.inf))  # steps or seconds
    count = int(np.clip(budget // 10, MIN_VALIDATION_BATCHES, MAX_VALIDATION_BATCHES))
    with torch.random.fork_rng([]), RecordPools(data, config, [0], torch.device("cpu")) as pools:
        torch.default_generator.manual_seed(0)
        batches = islice(iterate_batches(pools, [0], schedule.batch_size), count)
        return [batch._replace(components=torch.empty(0)) for batch in batches]
