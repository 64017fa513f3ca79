"""Kaldi's text tables: a key and a value on each line."""

import re
from collections.abc import Iterable, Iterator

from roomear.io.filesystem import path_exists
from roomear.io.text import read_lines, write_text_atomically
from roomear.manifests.paths import get_sibling

_ARK_REFERENCE = re.compile(r"(?:ark:)?([^?]+):(\d{1,18})(?:\[.*\])?")


def find_table(scp: str, *names: str) -> str | None:
    """Return the path of the first of the tables `names` that exists beside `scp`."""
    return next(filter(path_exists, (get_sibling(scp, name) for name in names)), None)


def match_ark_reference(value: str) -> re.Match[str] | None:
    """Match `PATH:OFFSET`, with the path as group 1 and the byte offset as group 2."""
    return _ARK_REFERENCE.fullmatch(value) if ":" in value else None


def read_kaldi_table(path: str) -> Iterator[tuple[str, str]]:
    """Yield the key and the remainder of each line of the table at `path`."""
    for _, line in read_lines(path):
        key, *value = line.split(None, 1)
        yield key, "".join(value)


def write_kaldi_table(path: str, rows: Iterable[tuple[str, str]]) -> None:
    """Write (key, value) `rows` to `path` atomically."""
    with write_text_atomically(path) as table:
        table.writelines(f"{key} {value}".rstrip() + "\n" for key, value in rows)
