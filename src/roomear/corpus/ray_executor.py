"""Running batches of tasks on Ray Data. Needs the [ray] extra, and roomear on every node."""

import contextlib
import logging
import os
import pickle
import sys
from collections.abc import Generator, Iterable, Sequence
from functools import cache
from itertools import batched
from typing import Any
from unittest import mock

from roomear.corpus.processor import FileProcessor
from roomear.corpus.tasks import Task
from roomear.errors import RoomearError
from roomear.parallel import ProcessPool

BATCHES_PER_CORE = 256  # in one Ray dataset, which bounds the driver's memory
MAX_BATCHES_PER_BLOCK = 4
# Ray reads these on import. Its default timeouts and priority fail on a busy machine.
LOCAL_CLUSTER_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Ray on loopback
    "RAY_raylet_start_wait_time_s": "120",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_health_check_timeout_ms": "300000",
    "RAY_worker_niceness": "0",
}


def disable_api_server() -> contextlib.AbstractContextManager[object]:
    """Return a context in which a Ray head node starts without its API server.

    That server queries cloud metadata addresses even with the dashboard and usage statistics
    turned off, and Ray has no option against it. Ray Data does not need the server.
    """
    return mock.patch("ray._private.node.Node.start_api_server")


def _connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        os.environ.update(LOCAL_CLUSTER_ENVIRONMENT | os.environ)
    import ray.data

    try:
        with contextlib.redirect_stdout(sys.stderr), disable_api_server():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray raises a plain Exception when its start times out
        raise RoomearError(f"cannot join the Ray cluster at {address}: {error}") from error
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


@cache
def _get_pool(processor_reference: Any, working_directory: str) -> ProcessPool[Task, Any]:
    """Return this Ray worker's subprocess, in which a crash costs one file and not the block."""
    import ray

    with contextlib.suppress(OSError):  # on shared storage, relative paths are the driver's
        os.chdir(working_directory)
    processor: FileProcessor[Any] = ray.get(processor_reference)
    return ProcessPool(  # a fork would inherit Ray's threads and sockets
        processor.process_batch, 1, on_crash=processor.create_crash_rows, start_method="spawn"
    )


def _process_block(
    block: dict[str, Any], processor_reference: Any, working_directory: str
) -> dict[str, list[bytes]]:
    pool = _get_pool(processor_reference, working_directory)
    results = pool.map_batches(map(pickle.loads, block["item"]))
    return {"rows": [pickle.dumps(rows) for rows in results]}


def run_on_ray[Row](
    processor: FileProcessor[Row], batches: Iterable[Sequence[Task]], address: str
) -> Generator[list[list[Row]]]:
    """Yield the rows of each task of each batch, in order. Ray retries a lost node's blocks.

    Raises:
        RoomearError: The cluster at `address` cannot be reached, or fails.
    """
    _connect(address)
    import ray.data

    try:
        arguments = {"processor_reference": ray.put(processor), "working_directory": os.getcwd()}
        core_count = max(1, int(ray.cluster_resources().get("CPU", 1)))
        for window in batched(batches, BATCHES_PER_CORE * core_count, strict=False):
            results = iter(())
            if items := [pickle.dumps(batch) for batch in window if batch]:
                # Few batches, as with long recordings, get a block each to keep all cores busy.
                block_count = max(len(items) // MAX_BATCHES_PER_BLOCK, 4 * core_count)
                dataset = ray.data.from_items(
                    items, override_num_blocks=min(block_count, len(items))
                ).map_batches(_process_block, batch_size=None, fn_kwargs=arguments)
                blocks = dataset.iter_batches(batch_size=None, prefetch_batches=0)
                results = (pickle.loads(rows) for block in blocks for rows in block["rows"])
            yield from (next(results) if batch else [] for batch in window)
    except ray.exceptions.RayError as error:
        raise RoomearError(f"the Ray cluster failed: {error}") from error
    finally:
        ray.shutdown()
