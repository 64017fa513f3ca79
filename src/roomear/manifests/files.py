"""Listing and copying the files of local and remote directories."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from roomear.errors import format_error
from roomear.io.filesystem import (
    get_canonical_path,
    list_remote_files,
    open_binary,
    path_exists,
    wrap_read_errors,
    write_atomically,
)
from roomear.io.urls import is_url
from roomear.manifests.segment import is_audio


class DirectoryEntry(NamedTuple):
    """A file's path below a directory, with `/` separators, and why it cannot be read."""

    relative_path: str
    error: str | None = None


def _walk_local(
    directory: str, prefix: str, ancestors: tuple[str, ...]
) -> Iterator[DirectoryEntry]:
    if (real_path := os.path.realpath(directory)) in ancestors:
        return
    try:
        with os.scandir(directory) as iterator:
            entries = sorted(iterator, key=lambda entry: entry.name)
    except OSError as error:
        message = f"the directory cannot be read: {format_error(error)}"
        yield DirectoryEntry(prefix.rstrip("/"), message)
        return
    for entry in entries:
        name = prefix + entry.name
        if entry.is_file(follow_symlinks=False):
            yield DirectoryEntry(name)
        elif os.path.isdir(entry):
            yield from _walk_local(entry.path, f"{name}/", (*ancestors, real_path))
        elif is_audio(name) and os.path.exists(entry) and not os.path.isfile(entry):
            yield DirectoryEntry(
                name, "it is a pipe or a device, which is read only if it is named"
            )
        else:
            yield DirectoryEntry(name)


def walk_files(directory: str) -> Iterator[DirectoryEntry]:
    """Yield every file below `directory` in name order. Links are followed, except in a cycle."""
    if is_url(directory):
        return map(DirectoryEntry, list_remote_files(directory))
    return _walk_local(directory, "", ())


def list_file_names(directory: str) -> list[str]:
    """Return the names of the files directly in `directory` that are not hidden."""
    if not path_exists(directory or ".", is_directory=True):
        return []
    if is_url(directory):
        names = [name for name in list_remote_files(directory) if "/" not in name]
    else:
        names = [entry.name for entry in os.scandir(directory or ".") if entry.is_file()]
    return sorted(name for name in names if not name.startswith("."))


def copy_file(source: str, target: str) -> None:
    """Copy a local or remote file atomically, unless `target` is that file."""
    import shutil  # It imports every compression library, which listing does not need.

    if get_canonical_path(source) == get_canonical_path(target):
        return
    with (
        wrap_read_errors(source),
        open_binary(source) as file,
        write_atomically(target, durable=False) as temporary,
        temporary.open("wb") as copy,
    ):
        shutil.copyfileobj(file, copy)
