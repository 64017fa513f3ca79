"""Maps and groupings in a temporary SQLite database, so that memory use stays flat."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Self

from roomear.errors import RoomearError

_INSERT = "INSERT INTO rows VALUES (?, ?)"
_UPSERT = f"{_INSERT} ON CONFLICT DO UPDATE SET value = ? WHERE value != excluded.value"


class _TemporaryDatabase:
    def __init__(self, table_definition: str) -> None:
        # A database without a name is a private file that is deleted when it is closed.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute(f"CREATE TABLE rows {table_definition}")

    def _insert_rows(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        try:
            self._db.executemany(statement, rows)
        except sqlite3.OperationalError as error:
            raise RoomearError(f"cannot write temporary files: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()


class DiskMap(_TemporaryDatabase):
    """A read-only map of strings.

    Args:
        pairs: The keys and their values.
        source: The name of the file that `pairs` come from, for error messages.
        conflict_value: The value of a key that is repeated with different values.

    Raises:
        RoomearError: If a key is repeated and `conflict_value` is None.
    """

    def __init__(
        self, pairs: Iterable[tuple[str, str]], source: str, *, conflict_value: str | None = None
    ) -> None:
        super().__init__("(key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
        if conflict_value is not None:
            self._insert_rows(_UPSERT, ((*pair, conflict_value) for pair in pairs))
            return
        last_pair = ("", "")
        try:
            self._insert_rows(_INSERT, ((last_pair := pair) for pair in pairs))
        except sqlite3.IntegrityError as error:
            self._db.close()
            raise RoomearError(f"{source} lists {last_pair[0]} twice") from error

    def get(self, key: str) -> str | None:
        """Return the value of `key`, or None."""
        row = self._db.execute("SELECT value FROM rows WHERE key = ?", (key,)).fetchone()
        return None if row is None else str(row[0])


class DiskGroups[T](_TemporaryDatabase):
    """Picklable values grouped by key. Iteration yields the groups in order of first insertion."""

    def __init__(self) -> None:
        super().__init__("(key TEXT, value BLOB)")

    def extend(self, pairs: Iterable[tuple[object, T]]) -> None:
        """Add (key, value) pairs. Keys are compared by their `ascii()` representation."""
        self._insert_rows(_INSERT, ((ascii(key), pickle.dumps(value)) for key, value in pairs))

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(DISTINCT key) FROM rows").fetchone()[0])

    def __iter__(self) -> Iterator[Iterator[T]]:
        self._db.execute("CREATE INDEX IF NOT EXISTS by_key ON rows (key)")
        rows = self._db.execute(
            "SELECT key, value FROM (SELECT key, min(rowid) AS first FROM rows GROUP BY key "
            "ORDER BY first) "
            "CROSS JOIN rows USING (key) ORDER BY first, rows.rowid"
        )
        for _, group in groupby(rows, lambda row: row[0]):
            yield (pickle.loads(value) for _, value in group)

    def iterate_values(self) -> Iterator[T]:
        """Yield the values in insertion order."""
        rows = self._db.execute("SELECT value FROM rows ORDER BY rowid")
        return (pickle.loads(value) for (value,) in rows)
