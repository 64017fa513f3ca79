"""Running a `FileProcessor` over tasks: batching, executing and resuming."""

import dataclasses
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from roomear.corpus.processor import FileProcessor
from roomear.corpus.tasks import JobConfig, Task, TaskList
from roomear.errors import format_error, require_extra
from roomear.io.filesystem import get_fingerprint
from roomear.io.locks import lock_output
from roomear.io.urls import is_url
from roomear.parallel import MIN_BATCHES_PER_WORKER, ProcessPool, resolve_job_count

if TYPE_CHECKING:
    from roomear.corpus.journal import Journal

MAX_BATCH_FILES = 24
MAX_BATCH_BYTES = 4 << 20
PENDING_BATCHES_PER_WORKER = 16  # enough that one long file does not leave workers idle

type ProgressCallback = Callable[[int, int], object]  # (completed, total), in files


class _PlannedTask[Row](NamedTuple):
    task: Task
    fingerprint: str  # empty if the file's state is unknown, in which case nothing is journaled
    stored_rows: list[Row] | None


def _probe_file(path: str) -> tuple[int, str, str | None]:
    """Return the size in bytes, the fingerprint, and the error if a server failed."""
    try:
        return *get_fingerprint(path), None
    except (OSError, ValueError) as error:
        # The worker reports a local error itself. A stalled server would cost it a second timeout.
        return 0, "", f"it cannot be read: {format_error(error)}" if is_url(path) else None


def _plan_batches[Row](
    tasks: TaskList, journal: Journal[Row] | None, worker_count: int
) -> Iterator[list[_PlannedTask[Row]]]:
    """Batches shrink towards the end, so that the workers finish together."""
    probe_file = lru_cache(1)(_probe_file)  # the members of an archive are consecutive
    batch: list[_PlannedTask[Row]] = []
    byte_count, remaining_count = 0, len(tasks)
    for task in tasks:
        first = task[0]
        size, fingerprint, error = 0, "", None
        if not first.error and (journal or not is_url(first.storage_path)):
            size, fingerprint, error = probe_file(first.storage_path)
        if error:
            task = [dataclasses.replace(segment, error=error) for segment in task]
        stored_rows = journal.get_rows(task, fingerprint) if journal and fingerprint else None
        batch.append(_PlannedTask(task, fingerprint, stored_rows))
        byte_count += 0 if first.is_embedded else size
        remaining_count -= 1
        file_limit = min(MAX_BATCH_FILES, remaining_count / worker_count / MIN_BATCHES_PER_WORKER)
        if byte_count >= MAX_BATCH_BYTES or len(batch) >= file_limit:
            yield batch
            batch, byte_count = [], 0


def _execute_batches[Row](
    processor: FileProcessor[Row],
    batches: Iterable[Sequence[Task]],
    worker_count: int,
    ray_address: str | None,
) -> Generator[list[list[Row]]]:
    """Yield the rows of each task of each batch. A `worker_count` of 0 runs in this process."""
    if ray_address:
        require_extra("ray")
        from roomear.corpus.ray_executor import run_on_ray

        yield from run_on_ray(processor, batches, ray_address)
    elif worker_count:
        pool = ProcessPool(
            processor.process_batch, worker_count, on_crash=processor.create_crash_rows
        )
        with closing(pool):
            yield from pool.map_batches(batches, PENDING_BATCHES_PER_WORKER)
    else:
        yield from map(processor.process_batch, batches)


def _iterate_results[Row](
    processor: FileProcessor[Row],
    tasks: TaskList,
    config: JobConfig,
    journal: Journal[Row] | None,
    on_progress: ProgressCallback,
) -> Generator[list[Row]]:
    worker_count = min(resolve_job_count(config.jobs), len(tasks))
    planned: deque[list[_PlannedTask[Row]]] = deque()

    def iterate_unfinished() -> Iterator[list[Task]]:
        for batch in _plan_batches(tasks, journal, worker_count):
            planned.append(batch)
            yield [entry.task for entry in batch if entry.stored_rows is None]

    # Even one job gets a worker process, so that a decoder's crash costs one file of many.
    pool_size = worker_count if len(tasks) > 1 else 0
    completed = 0
    on_progress(completed, len(tasks))
    with closing(_execute_batches(processor, iterate_unfinished(), pool_size, config.ray)) as done:
        for new_rows in map(iter, done):
            results = []
            for task, fingerprint, rows in planned.popleft():
                if rows is not None:
                    tasks.resumed_count += 1
                else:
                    rows = next(new_rows)
                    if journal and fingerprint:
                        journal.put_rows(task, fingerprint, rows)
                results.append(rows)
            if journal:
                journal.commit_if_due()
            completed += len(results)
            on_progress(completed, len(tasks))
            yield from results


@contextmanager
def run_tasks[Row](
    processor: FileProcessor[Row],
    tasks: TaskList,
    config: JobConfig,
    on_progress: ProgressCallback | None = None,
    claim: AbstractContextManager[object] | None = None,
) -> Iterator[Iterator[list[Row]]]:
    """Lock `config.output`, and yield an iterator over the rows of each task, in order.

    With an output, finished tasks are journaled, and a later run processes only those that are
    new, changed or failed. Write the output inside the `with` block, while the lock is held.

    Args:
        processor: The work on one file.
        tasks: From `collect_tasks`.
        config: The output, and where to run.
        on_progress: Called with the numbers of completed and total files.
        claim: A context, such as `claim_corpus(...)`, to enter as soon as the lock is held.

    Raises:
        RoomearError: Another job holds the lock, or the journal cannot be written.
    """
    with ExitStack() as stack:
        journal = None
        if config.output:
            from roomear.corpus.journal import open_journal

            stack.enter_context(lock_output(config.output))
            if claim:
                stack.enter_context(claim)
            journal = stack.enter_context(open_journal(config.output, processor))
        results = _iterate_results(
            processor, tasks, config, journal, on_progress or (lambda *_: None)
        )
        yield stack.enter_context(closing(results))
