"""Ring buffers of records on a torch device, renewed as scenes are drawn from them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import Self

import torch
from torch import Tensor

from roomear.parallel import map_in_processes
from roomear.simulation.records import Record, RecordKind, RecordSampler
from roomear.simulation.scene_config import SceneConfig
from roomear.simulation.source_data import SourceData

# Records of each kind in one block, the unit that is sampled and transferred.
BLOCK_SIZES: dict[RecordKind, int] = {"rir": 56, "coded": 6, "noise": 20, "event": 24, "speech": 24}
SCENES_PER_BLOCK = 400
MIN_SCENES_PER_BLOCK = 100  # the first blocks come faster, so that early batches are varied
CAPACITY_BLOCKS = {"cpu": 60, "cuda": 400}  # a block takes 46 MB


def _sample_block(
    sampler: RecordSampler,
    kinds: Sequence[RecordKind],
    seed: Sequence[int],
    thread_count: int,
    index: int,
) -> dict[RecordKind, Record]:
    sizes = [BLOCK_SIZES[kind] for kind in kinds]
    seeds = [[*seed, index, kind_index] for kind_index in range(len(kinds))]
    with ThreadPoolExecutor(thread_count) as executor:
        records = executor.map(sampler.sample_records, kinds, sizes, seeds)
        return dict(zip(kinds, records, strict=True))


class RecordPool:
    """The latest records of one kind.

    Attributes:
        fields: A tensor per field, with one record per row.
        size: The number of filled rows, as a scalar on the device.
    """

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.fields: dict[str, Tensor] = {}
        self.size = torch.zeros((), device=device)
        self._capacity = capacity
        self._record_count = 0

    def append(self, records: Record) -> None:
        """Overwrite the oldest rows with `records`, whose count divides the capacity."""
        start = self._record_count % self._capacity
        for name, array in records.items():
            values = torch.from_numpy(array)
            if name not in self.fields:
                allocate = torch.empty if name == "audio" else torch.zeros  # audio pages stay free
                shape = (self._capacity, *values.shape[1:])
                self.fields[name] = allocate(shape, dtype=values.dtype, device=self.size.device)
            self.fields[name][start : start + len(values)] = values
        self._record_count += len(records["audio"])
        self.size.fill_(min(self._record_count, self._capacity))

    def sample_indices(self, *shape: int) -> Tensor:
        """Return uniformly drawn indices of filled rows."""
        return (torch.rand(shape, device=self.size.device) * (self.size - 0.01)).long()


class RecordPools:
    """One pool for each kind of record that `config` needs. Use it as a context manager.

    Args:
        data: The audio that records are sampled from.
        config: The distribution of scenes.
        seed: Seeds the records.
        device: Where the pools are stored.
        worker_count: Processes that sample records. With fewer than two, this process does, and
            the scenes depend on the seeds alone.
    """

    def __init__(
        self,
        data: SourceData,
        config: SceneConfig,
        seed: Sequence[int],
        device: torch.device,
        worker_count: int = 0,
    ) -> None:
        self.config = config
        self.device = device
        is_unused = {"event": not config.no_speech_fraction, "coded": not config.processing}
        kinds = [kind for kind in BLOCK_SIZES if not is_unused.get(kind)]
        capacity = CAPACITY_BLOCKS.get(device.type, CAPACITY_BLOCKS["cpu"])
        self._pools = {kind: RecordPool(capacity * BLOCK_SIZES[kind], device) for kind in kinds}
        # Without workers, torch's cores are idle while a block is sampled.
        thread_count = 1 if worker_count > 1 else torch.get_num_threads()
        sample_block = partial(
            _sample_block, RecordSampler(data, config), kinds, seed, thread_count
        )
        self._blocks = map_in_processes(sample_block, count(), max(1, worker_count))
        self._block_count = 0
        self._scene_count = 0
        self._append(next(self._blocks))
        self._receiver = ThreadPoolExecutor(1)
        self._pending = self._receiver.submit(next, self._blocks) if worker_count > 1 else None

    def __getitem__(self, kind: RecordKind) -> RecordPool:
        return self._pools[kind]

    def _append(self, block: dict[RecordKind, Record]) -> None:
        for kind, records in block.items():
            self._pools[kind].append(records)
        self._block_count += 1
        self._scene_count = 0

    def refresh(self, scene_count: int) -> None:
        """Count `scene_count` drawn scenes, and add a block if one is due and ready."""
        self._scene_count += scene_count
        if self._scene_count < min(SCENES_PER_BLOCK, MIN_SCENES_PER_BLOCK + 8 * self._block_count):
            return
        if self._pending is None:
            self._append(next(self._blocks))
        elif self._pending.done():
            self._append(self._pending.result())
            self._pending = self._receiver.submit(next, self._blocks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._receiver.shutdown()
        self._blocks.close()
