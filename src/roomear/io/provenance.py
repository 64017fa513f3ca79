"""The hidden record of which command wrote a corpus, from which sources, in which files."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from roomear.io.filesystem import (
    PathLike,
    get_canonical_path,
    get_fingerprint,
    list_remote_files,
    open_binary,
    path_exists,
    remove_file,
    write_atomically,
)
from roomear.io.urls import is_url, join_path, split_query

RECORD_SUFFIX = ".roomear.idx"  # lhotse reads any other hidden file of a Shar directory as data
RECORD_FORMAT = 1


@dataclass
class Provenance:
    """The provenance of a corpus. Local paths are relative to it, so it can be moved."""

    command: str
    sources: list[str]
    inputs: list[str]
    files: dict[str, str] = field(default_factory=dict)  # the fingerprint of each written file
    # Set while a job runs, so that after a kill every other file counts as written by it.
    foreign_files: list[str] | None = None
    format: int = RECORD_FORMAT

    def find_own_files(self, files: dict[str, str]) -> set[str]:
        """Return which of `files`, given with their fingerprints, are as the job wrote them."""
        if self.foreign_files is not None:
            return files.keys() - self.foreign_files
        return {name for name in files if self.files.get(name) == files[name]}


@dataclass(frozen=True)
class OutputCorpus:
    """An output directory, or a single output file, whose only file has the name ""."""

    path: str
    is_directory: bool

    def get_file_path(self, name: str) -> str:
        """Return the path of the file with this relative name."""
        return join_path(self.path, name) if name else self.path

    def get_record_path(self) -> str:
        """Return the path of the hidden record: in a directory, or beside a file."""
        if self.is_directory:
            return join_path(self.path, RECORD_SUFFIX)
        path, query = split_query(self.path if is_url(self.path) else os.path.realpath(self.path))
        name = os.path.basename(path)
        return f"{path.removesuffix(name)}.{name[:200]}{RECORD_SUFFIX}{query}"

    def make_relative(self, paths: Iterable[PathLike]) -> list[str]:
        """Return `paths` as the record stores them: sorted, redacted, and relative if local."""
        origin, relative_paths = get_canonical_path(self.path), set()
        for path in map(get_canonical_path, paths):
            with suppress(ValueError):  # Windows has no relative path between drives
                path = path if is_url(path) or is_url(origin) else os.path.relpath(path, origin)
            relative_paths.add(path)
        return sorted(relative_paths)

    def _list_names(self) -> Iterator[str]:
        if not self.is_directory:
            yield from [""] if path_exists(self.path) else []
        elif is_url(self.path):
            yield from (name for name in list_remote_files(self.path) if "/." not in f"/{name}")
        else:
            for directory, subdirectories, names in os.walk(self.path):
                subdirectories[:] = [name for name in subdirectories if name[0] != "."]
                prefix = os.path.relpath(directory, self.path).replace(os.sep, "/") + "/"
                yield from (prefix.removeprefix("./") + name for name in names if name[0] != ".")

    def scan_files(self) -> dict[str, str]:
        """Return the fingerprint of each file that is not hidden. Links are not followed."""

        def get_file_fingerprint(path: str) -> str:
            if is_url(path):
                return get_fingerprint(path)[1]
            status = os.stat(path, follow_symlinks=not self.is_directory)
            return f"{status.st_size} {status.st_mtime_ns}"

        return {name: get_file_fingerprint(self.get_file_path(name)) for name in self._list_names()}

    def read_record(self) -> Provenance | None:
        """Return the record, or None if it is missing or unreadable."""
        if not path_exists(path := self.get_record_path()):
            return None
        with open_binary(path) as file, suppress(ValueError, TypeError):
            return Provenance(**json.load(file))
        return None

    def write_record(self, record: Provenance) -> None:
        """Replace the record."""
        with write_atomically(self.get_record_path()) as temporary:
            temporary.write_text(json.dumps(asdict(record)))

    def remove_files(self, names: Iterable[str]) -> None:
        """Delete files, and the subdirectories that this leaves empty."""
        for name in names:
            remove_file(self.get_file_path(name))
            with suppress(OSError):
                while not is_url(self.path) and (name := os.path.dirname(name)):
                    os.rmdir(self.get_file_path(name))
