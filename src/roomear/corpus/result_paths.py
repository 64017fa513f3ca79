"""Deciding which file a path in stored results names."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from roomear.corpus.journal import read_working_directory
from roomear.errors import RoomearError
from roomear.io.urls import is_url, redact_url, split_query


def _names_audio(path: Path) -> bool:
    """Return whether `path` is a file, a member of an archive, or an offset into one."""
    candidates = (path, str(path).rpartition(":")[0], *path.parents)
    return any(os.path.isfile(str(candidate)) for candidate in candidates)


def find_base_directory(results_path: str, sample_files: Sequence[str]) -> str:
    """Return the directory in which `estimate` ran, from which relative paths in results count.

    The journal records it. Without one, it is the working directory or the results' directory, or
    else the nearest ancestor of either, in which the most `sample_files` exist.

    Raises:
        RoomearError: If the files exist both in the working directory and beside the results,
            and differ.
    """
    files = [file for file in sample_files if not is_url(file) and not os.path.isabs(file)]
    if not files or is_url(results_path):
        return os.getcwd()

    def count_files(directory: Path) -> int:
        return sum(_names_audio(directory / file) for file in files)

    if (recorded := read_working_directory(results_path)) and count_files(Path(recorded)):
        return recorded
    here, beside = Path.cwd(), Path(results_path).resolve().parent
    if count_files(here) == count_files(beside) > 0:
        for file in files:
            if (here / file).resolve() != (beside / file).resolve():
                raise RoomearError(
                    f"{file} in {results_path} could be {here / file} or {beside / file}; move "
                    "the results into the directory in which estimate ran, and run select there"
                )
    return str(max((here, beside, *beside.parents, *here.parents), key=count_files))


def get_file_name(path: str) -> str:
    """Return the last component of a path or URL, as results store it."""
    return os.path.basename(split_query(path)[0]).encode(errors="backslashreplace").decode()


def create_path_normalizer(base_directory: str) -> Callable[[str], str]:
    """Return a function that gives one string for all spellings of a path or URL.

    Args:
        base_directory: The directory from which relative paths count.
    """

    @lru_cache(maxsize=4096)
    def resolve_directory(directory: str) -> str:
        return os.path.realpath(os.path.join(base_directory, directory)) + os.sep

    def normalize_path(path: str) -> str:
        if "://" in path and is_url(path):
            return redact_url(path)
        name_index = max(path.rfind("/"), path.rfind(os.sep)) + 1
        path = resolve_directory(path[:name_index]) + path[name_index:]
        return path if path.isascii() else path.encode(errors="backslashreplace").decode()

    return normalize_path
