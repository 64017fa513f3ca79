"""The work on one audio file, which is the same in this process, in a pool and on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from roomear.corpus.tasks import Task
from roomear.errors import RoomearError, format_error
from roomear.io.urls import redact_text
from roomear.parallel import WORKER_CRASH_MESSAGE


class FileProcessor[Row](ABC):
    """Turns the segments of one audio file into rows. Subclasses must be picklable."""

    @abstractmethod
    def get_key(self) -> str:
        """Return a string that differs whenever the model or options would give other rows."""

    @abstractmethod
    def process(self, task: Task) -> list[Row]:
        """Return the rows of `task`. An exception becomes error rows for this task alone."""

    @abstractmethod
    def create_error_rows(self, task: Task, message: str) -> list[Row]:
        """Return the rows of a task that failed with `message`."""

    @abstractmethod
    def encode_row(self, row: Row) -> Any:
        """Return `row` as a JSON value, for the journal."""

    @abstractmethod
    def decode_row(self, value: Any) -> Row:
        """Invert `encode_row`."""

    @abstractmethod
    def is_reusable(self, rows: list[Row]) -> bool:
        """Return whether a later run may keep `rows`: nothing failed, and their files exist."""

    def process_batch(self, tasks: Sequence[Task]) -> list[list[Row]]:
        """Return the rows of each task, without raising."""
        return [self._process_or_fail(task) for task in tasks]

    def create_crash_rows(self, task: Task) -> list[Row]:
        """Return the rows of a task whose worker process died."""
        return self.create_error_rows(task, WORKER_CRASH_MESSAGE)

    def _process_or_fail(self, task: Task) -> list[Row]:
        try:
            return self.process(task)
        except RoomearError as error:
            message = str(error)
        except Exception as error:  # noqa: BLE001  (one file must not end a long job)
            message = f"processing failed with {type(error).__name__}: {format_error(error)}"
        return self.create_error_rows(task, redact_text(message))
