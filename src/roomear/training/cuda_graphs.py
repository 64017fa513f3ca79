"""Training steps as CUDA graphs, since launching a step's small kernels costs more than they do."""

from collections.abc import Callable, Iterator, Sequence

import torch

from roomear.simulation.pools import RecordPools
from roomear.simulation.scene_generator import SceneGenerator
from roomear.training.dataset import iterate_frame_counts, select_batch_size
from roomear.training.losses import Targets

WARMUP_RUNS = 2


def iterate_graph_steps(
    pools: RecordPools,
    seed: Sequence[int],
    batch_size: int | None,
    update: Callable[[Targets], None],
) -> Iterator[int]:
    """Mix a batch and call `update` on it, endlessly, by replaying one graph per clip length.

    Yields:
        The number of scenes in each step. The first is 0, after the graphs are captured.
    """
    generator = SceneGenerator(pools)
    memory_pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
    graphs = {}
    for frame_count in pools.config.frame_count_probabilities:
        scene_count = batch_size or select_batch_size(frame_count, pools.device)
        torch.cuda.synchronize()
        for _ in range(WARMUP_RUNS):
            # The CPU's generator picks the rows of each effect, and the capture needs the same.
            with torch.cuda.stream(stream), torch.random.fork_rng([]):
                update(Targets(generator.sample_batch(scene_count, frame_count)))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, memory_pool, stream, capture_error_mode="thread_local"):
            update(Targets(generator.sample_batch(scene_count, frame_count)))
        graphs[frame_count] = graph, scene_count
    yield 0
    previous_step = torch.cuda.current_stream().record_event()
    for frame_count in iterate_frame_counts(pools.config, seed):
        graph, scene_count = graphs[frame_count]
        graph.replay()
        previous_step.synchronize()  # keeps the host one step ahead, so that its clock is right
        previous_step = torch.cuda.current_stream().record_event()
        pools.refresh(scene_count)
        yield scene_count
