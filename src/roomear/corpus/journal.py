"""The rows of finished tasks, stored beside the output so that a job can resume."""

import hashlib
import json
import math
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, get_sidecar_path

if TYPE_CHECKING:
    from roomear.corpus.processor import FileProcessor
    from roomear.corpus.tasks import Task

JOURNAL_FORMAT = 3  # also increment it when the same model and options would give other rows
COMMIT_INTERVAL_S = 0.25


def _compute_digest(value: object) -> bytes:
    """Keys are stored only as digests, because they can hold a URL's credentials."""
    return hashlib.blake2b(ascii(value).encode(), digest_size=16).digest()


def _compute_task_digest(task: Task) -> bytes:
    return _compute_digest([(s.key, s.values, s.warning) for s in task])


class Journal[Row]:
    """Each task's rows, with the fingerprint that its audio file had before it was processed."""

    def __init__(self, database: sqlite3.Connection, processor: FileProcessor[Row]) -> None:
        self._database = database
        self._processor = processor
        self._last_commit_time = -math.inf
        key = _compute_digest((JOURNAL_FORMAT, processor.get_key()))
        database.execute("CREATE TABLE IF NOT EXISTS job (key BLOB)")
        if database.execute("SELECT key FROM job").fetchall() != [(key,)]:
            # VACUUM, because the free pages of a format 2 journal hold unredacted URLs.
            database.executescript(
                "DELETE FROM job; DROP TABLE IF EXISTS tasks; VACUUM; "
                "CREATE TABLE tasks (task BLOB UNIQUE, fingerprint BLOB, rows TEXT)"
            )
            database.execute("INSERT INTO job VALUES (?)", (key,))
        database.commit()

    def store_working_directory(self, journal_directory: Path) -> None:
        """Record where the rows' relative paths start, in a form that survives moving the tree."""
        directory = os.path.realpath(".")
        with suppress(ValueError):  # Windows has no relative path between drives
            directory = os.path.relpath(directory, journal_directory)
        self._database.execute("CREATE TABLE IF NOT EXISTS origin (directory BLOB)")
        self._database.execute(
            "REPLACE INTO origin (rowid, directory) VALUES (1, ?)", (os.fsencode(directory),)
        )

    def get_rows(self, task: Task, fingerprint: str) -> list[Row] | None:
        """Return the stored rows of `task`, or None if it has to be processed again."""
        stored = self._database.execute(
            "SELECT rows FROM tasks WHERE task = ? AND fingerprint = ?",
            (_compute_task_digest(task), _compute_digest(fingerprint)),
        ).fetchone()
        if stored is None:
            return None
        rows = [self._processor.decode_row(value) for value in json.loads(stored[0])]
        return rows if self._processor.is_reusable(rows) else None

    def put_rows(self, task: Task, fingerprint: str, rows: list[Row]) -> None:
        """Store the rows of `task`, unless it failed."""
        if self._processor.is_reusable(rows):
            values = [self._processor.encode_row(row) for row in rows]
            self._database.execute(
                "REPLACE INTO tasks VALUES (?, ?, ?)",
                (
                    _compute_task_digest(task),
                    _compute_digest(fingerprint),
                    json.dumps(values, separators=(",", ":")),
                ),
            )

    def commit_if_due(self) -> None:
        """Commit, unless the last commit was within `COMMIT_INTERVAL_S`."""
        if time.monotonic() - self._last_commit_time > COMMIT_INTERVAL_S:
            self._database.commit()
            self._last_commit_time = time.monotonic()


@contextmanager
def open_journal[Row](output: PathLike, processor: FileProcessor[Row]) -> Iterator[Journal[Row]]:
    """Open the journal of `output`, which the caller has locked.

    A journal of another format, or of a processor with another key, is emptied.

    Raises:
        RoomearError: The journal is damaged or cannot be written.
    """
    path = get_sidecar_path(output, ".resume")
    try:
        with closing(sqlite3.connect(path, check_same_thread=False)) as database:
            # Exclusive mode lets WAL work without shared memory, as on network file systems.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; "
                "PRAGMA synchronous = NORMAL"
            )
            journal = Journal(database, processor)
            journal.store_working_directory(path.parent)
            try:
                yield journal
            finally:
                database.commit()
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise RoomearError(f"{path} is damaged; delete it to start again") from error
        raise RoomearError(
            f"cannot write {path}: {error}. Finished work is kept; run the same command again"
        ) from error


def read_working_directory(output: PathLike) -> str | None:
    """Return the absolute working directory of the last job on `output`, if its journal has it."""
    path = get_sidecar_path(output, ".resume")
    uri = f"{path.as_uri()}?immutable=1&mode=ro"  # reading creates no file and takes no lock
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
        for (directory,) in database.execute("SELECT directory FROM origin"):
            return os.path.normpath(path.parent / os.fsdecode(directory))
    return None
