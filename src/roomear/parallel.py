"""The process pool that every command uses.

`multiprocessing` is imported only when a pool starts, because most short runs need none.
"""

import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence, Sized
from contextlib import ExitStack, closing
from functools import partial
from itertools import batched, chain, islice
from typing import TYPE_CHECKING, Any

from roomear.errors import RoomearError

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

MAX_WORKERS = 61  # Windows cannot wait on more processes
MAX_BATCH_SIZE = 16  # items per message in `map_in_processes`
MIN_BATCHES_PER_WORKER = 4
PENDING_BATCHES_PER_WORKER = 4
WORKER_CRASH_MESSAGE = "the worker died on this file: its decoder crashed, or memory ran out"

type BatchFunction[T, R] = Callable[[Sequence[T]], list[R]]

_worker_function: BatchFunction[Any, Any]


def resolve_job_count(jobs: int | None = None) -> int:
    """Return `jobs`, or if it is None or 0, the number of cores that this process may use.

    Raises:
        RoomearError: `jobs` is negative.
    """
    if jobs is not None and jobs < 0:
        raise RoomearError(f"jobs must be at least 1, not {jobs}")
    return jobs or os.process_cpu_count() or 1


def get_start_method() -> str:
    """Return "fork" on Linux, where workers safely inherit imports and models, else "spawn"."""
    return "fork" if sys.platform == "linux" else "spawn"


def _initialize_worker() -> None:
    """In a child process: leave Ctrl-C to the parent, and exit when the parent does."""
    import signal
    import threading

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _install_function(function_or_path: BatchFunction[Any, Any] | str) -> None:
    import pickle

    global _worker_function
    _initialize_worker()
    if isinstance(function_or_path, str):
        with open(function_or_path, "rb") as file:
            _worker_function = pickle.load(file)
    else:
        _worker_function = function_or_path


def _run_batch(batch: Sequence[Any]) -> list[Any]:
    return _worker_function(batch)


class ProcessPool[T, R]:
    """Worker processes that apply one function to batches of items.

    Args:
        function: Maps a batch to one result per item. It must be picklable, and each worker
            receives it once.
        worker_count: The number of processes, which is capped at `MAX_WORKERS`.
        on_crash: Returns the result of an item whose worker died. Without it, a crash raises.
        start_method: A `multiprocessing` start method; by default, `get_start_method()`.
    """

    def __init__(
        self,
        function: BatchFunction[T, R],
        worker_count: int,
        *,
        on_crash: Callable[[T], R] | None = None,
        start_method: str | None = None,
    ) -> None:
        self._function = function
        self._worker_count = min(worker_count, MAX_WORKERS)
        self._on_crash = on_crash
        self._start_method = start_method or get_start_method()
        self._resources = ExitStack()
        self._executor: ProcessPoolExecutor | None = None

    def _start_executor(self) -> ProcessPoolExecutor:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        payload = self._function if self._start_method == "fork" else self._store_function()
        context = multiprocessing.get_context(self._start_method)
        executor = ProcessPoolExecutor(self._worker_count, context, _install_function, (payload,))
        self._resources.callback(executor.kill_workers)
        return executor

    def _store_function(self) -> str:
        """Pickle the function to a file: sent through a pipe, it would serialize worker startup."""
        import pickle
        import tempfile

        directory = tempfile.TemporaryDirectory(prefix="roomear-", ignore_cleanup_errors=True)
        path = os.path.join(self._resources.enter_context(directory), "function.pickle")
        with open(path, "wb") as file:
            pickle.dump(self._function, file, pickle.HIGHEST_PROTOCOL)
        return path

    def _submit(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        from concurrent.futures import BrokenExecutor, Future

        self._executor = self._executor or self._start_executor()
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def _restart(self) -> None:
        """Replace the workers, and raise if the new ones die before they receive an item."""
        self.close()
        if self._submit(os.getpid).exception():
            raise RoomearError(
                "worker processes cannot start; in a script, call roomear under "
                '`if __name__ == "__main__":`'
            )

    def _run_isolated(self, item: T) -> R:
        """Run `item` while nothing else runs, so that a crash can be attributed to it."""
        from concurrent.futures import BrokenExecutor

        try:
            results: list[R] = self._submit(_run_batch, [item]).result()
        except BrokenExecutor as error:
            if self._on_crash is None:
                raise RoomearError(
                    "a worker died, most likely for lack of memory; try fewer --jobs"
                ) from error
            self._restart()
            return self._on_crash(item)
        return results[0]

    def map_batches(
        self, batches: Iterable[Sequence[T]], pending_per_worker: int = PENDING_BATCHES_PER_WORKER
    ) -> Generator[list[R]]:
        """Yield the results of each batch, in order. An empty batch starts no worker.

        Args:
            batches: Consumed lazily.
            pending_per_worker: How many batches per worker are submitted ahead.

        Raises:
            RoomearError: Workers cannot start, or one died and there is no `on_crash`.
        """
        from concurrent.futures import BrokenExecutor

        remaining = iter(batches)
        pending: deque[tuple[Sequence[T], Future[list[R]] | None]] = deque()
        while True:
            for batch in islice(remaining, pending_per_worker * self._worker_count - len(pending)):
                pending.append((batch, self._submit(_run_batch, batch) if batch else None))
            if not pending:
                return
            batch, future = pending.popleft()
            try:
                results = future.result() if future else []
            except BrokenExecutor:
                self._restart()
                results = [self._run_isolated(item) for item in batch]
                for index, (batch, future) in enumerate(list(pending)):
                    if future and (not future.done() or future.cancelled() or future.exception()):
                        pending[index] = batch, self._submit(_run_batch, batch)
            yield results

    def close(self) -> None:
        """Kill the workers."""
        self._executor = None
        self._resources.close()


def _map_batch[T, R](function: Callable[[T], R], batch: Sequence[T]) -> list[R]:
    return [function(item) for item in batch]


def map_in_processes[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    jobs: int | None = None,
    *,
    on_crash: Callable[[T], R] | None = None,
) -> Generator[R]:
    """Yield `function(item)` for each item, in order.

    A single item runs in this process, and so does everything with one job and no `on_crash`.

    Args:
        function: A picklable callable. Each worker receives it once, so it may hold large state.
        items: Picklable items, consumed lazily.
        jobs: The number of worker processes; by default, one per core.
        on_crash: Returns the result of an item whose worker died.

    Raises:
        RoomearError: Workers cannot start, or one died and there is no `on_crash`.
    """
    worker_count, batch_size, is_single = resolve_job_count(jobs), 1, False
    if isinstance(items, Sized):
        is_single = len(items) < 2
        worker_count = max(1, min(worker_count, len(items)))
        batch_size = len(items) // (MIN_BATCHES_PER_WORKER * worker_count)
    if is_single or (worker_count == 1 and on_crash is None):
        yield from map(function, items)
        return
    batches = batched(items, max(1, min(batch_size, MAX_BATCH_SIZE)), strict=False)
    pool = ProcessPool[T, R](partial(_map_batch, function), worker_count, on_crash=on_crash)
    with closing(pool):
        yield from chain.from_iterable(pool.map_batches(batches))
