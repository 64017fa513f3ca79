"""The inputs of a job, grouped into one task per audio file."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, islice

from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, check_output_is_not_input
from roomear.io.urls import redact_url
from roomear.manifests.discovery import find_segments
from roomear.manifests.segment import AudioSegment

MAX_SEGMENTS_IN_MEMORY = 20_000

type Task = Sequence[AudioSegment]  # the segments of one audio file
type SegmentTransform = Callable[[Iterator[AudioSegment]], Iterator[AudioSegment]]


@dataclass(frozen=True, kw_only=True)
class JobConfig:
    """The options that all per-file jobs share.

    Attributes:
        inputs: Files, directories, manifests, URLs, "-" for standard input, or `AudioSegment`s.
        output: The path or URL to write. Only a job with an output can resume.
        audio_column: The audio column of a Parquet file or table that has several.
        jobs: The number of worker processes; by default, one per core.
        ray: The address of a Ray cluster to run on, or "local".
        force: Replace an output that roomear did not write.
    """

    inputs: Sequence[PathLike | AudioSegment] | PathLike
    output: PathLike | None = None
    audio_column: str | None = None
    jobs: int | None = None
    ray: str | None = None
    force: bool = False

    def split_inputs(self) -> tuple[list[str], list[AudioSegment]]:
        """Return the inputs that are paths, and those that are segments."""
        inputs = [self.inputs] if isinstance(self.inputs, str | os.PathLike) else self.inputs
        return (
            [os.fspath(item) for item in inputs if not isinstance(item, AudioSegment)],
            [item for item in inputs if isinstance(item, AudioSegment)],
        )


def _remove_duplicates(segments: Iterable[AudioSegment]) -> Task:
    return list({(segment.key, *segment.values.values()): segment for segment in segments}.values())


class TaskList:
    """Tasks in the order of their first segments. A long list is kept on disk.

    Attributes:
        skipped_count: Files in input directories that have no audio or video extension.
        resumed_count: Tasks whose rows `run_tasks` took from the journal.
    """

    def __init__(self) -> None:
        self.skipped_count = 0
        self.resumed_count = 0
        self._groups: Iterable[Iterable[AudioSegment]] = ()
        self._count = 0

    def fill(self, segments: Iterator[AudioSegment], resources: ExitStack) -> None:
        """Group all `segments` by audio file. `resources` receives any temporary database."""
        head = list(islice(segments, MAX_SEGMENTS_IN_MEMORY))
        if len(head) < MAX_SEGMENTS_IN_MEMORY:
            groups: dict[object, list[AudioSegment]] = {}
            for segment in head:
                groups.setdefault(segment.audio_key, []).append(segment)
            self._groups, self._count = groups.values(), len(groups)
            return
        from roomear.io.disk_map import DiskGroups

        disk_groups = resources.enter_context(DiskGroups[AudioSegment]())
        disk_groups.extend((segment.audio_key, segment) for segment in chain(head, segments))
        self._groups, self._count = disk_groups, len(disk_groups)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Task]:
        return map(_remove_duplicates, self._groups)

    def iterate_segments(self) -> Iterator[AudioSegment]:
        """Yield the segments of all tasks."""
        return chain.from_iterable(self)


@contextmanager
def collect_tasks(
    config: JobConfig, columns: Sequence[str] = (), transform: SegmentTransform | None = None
) -> Iterator[TaskList]:
    """Read all inputs before any work starts, so that a bad manifest fails early.

    Args:
        config: The inputs, and the output, which may not be one of them.
        columns: The manifest columns to put in each segment's `values`.
        transform: Maps the segments of the inputs to the segments to process.

    Raises:
        RoomearError: An input is the output, the only input cannot be read, or there is no audio.
    """
    tasks = TaskList()
    paths, given_segments = config.split_inputs()
    if config.output:
        check_output_is_not_input(config.output, *paths)

    def count_skipped(_: str) -> None:
        tasks.skipped_count += 1

    found_segments = find_segments(paths, columns, count_skipped, audio_column=config.audio_column)
    segments = chain(found_segments, given_segments)
    with ExitStack() as resources:
        tasks.fill(transform(segments) if transform else segments, resources)
        if not tasks:
            message = f"found no audio in {', '.join(map(redact_url, paths)) or 'the inputs'}"
            if tasks.skipped_count:
                message += f"; skipped {tasks.skipped_count} file(s) with other extensions"
            raise RoomearError(message)
        yield tasks
