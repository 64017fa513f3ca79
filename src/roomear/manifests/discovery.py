"""Listing the segments of the inputs that a user names: files, directories, manifests and URLs."""

import os
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from roomear.errors import RoomearError
from roomear.io.filesystem import (
    PathLike,
    get_absolute_path,
    get_fingerprint,
    path_exists,
    wrap_read_errors,
)
from roomear.io.urls import is_url, join_path, redact_text, redact_url
from roomear.manifests.base import ARROW_EXTENSIONS, MANIFEST_EXTENSIONS, TAR_EXTENSIONS, Manifest
from roomear.manifests.files import walk_files
from roomear.manifests.formats import open_manifest
from roomear.manifests.locators import ArkEntry, SpooledFile
from roomear.manifests.paths import get_extension, get_parent
from roomear.manifests.segment import AudioSegment, is_audio

STANDARD_INPUT = "-"


def _spool_standard_input() -> AudioSegment:
    """Copy standard input to a temporary file, which worker processes can read too."""
    import atexit
    import shutil
    import tempfile
    from pathlib import Path

    if sys.stdin.isatty():
        raise RoomearError("`-` reads audio from standard input, but nothing is piped in")
    with tempfile.NamedTemporaryFile(prefix="roomear-", delete=False) as spool:
        atexit.register(Path(spool.name).unlink, missing_ok=True)
        shutil.copyfileobj(sys.stdin.buffer, spool)
    return AudioSegment(STANDARD_INPUT, locator=SpooledFile(spool.name))


def _list_loose_audio(
    directory: str, on_skipped: Callable[[str], None] | None = None
) -> Iterator[AudioSegment]:
    for name, error in walk_files(directory):
        if error or is_audio(name):
            yield AudioSegment(join_path(directory, name), error=error)
        elif on_skipped:
            on_skipped(join_path(directory, name))


def _list_dataset_directory(manifest: Manifest, columns: Sequence[str]) -> Iterator[AudioSegment]:
    """Yield a data set's segments, then any audio in its directory that it does not list."""
    path_hashes = array("q")  # 8 bytes a file, where a set of paths would take about 150
    for segment in manifest.read_segments(columns):
        if not segment.is_embedded:
            path_hashes.append(hash(get_absolute_path(segment.file)))
        yield segment
    listed = np.sort(path_hashes)
    for segment in _list_loose_audio(manifest.path):
        index = listed.searchsorted(path_hash := hash(get_absolute_path(segment.file)))
        if index == len(listed) or listed[index] != path_hash:
            yield segment


def _find_input_segments(
    path: str,
    columns: Sequence[str],
    on_skipped: Callable[[str], None] | None,
    audio_column: str | None,
) -> Iterator[AudioSegment]:
    if path == STANDARD_INPUT:
        yield _spool_standard_input()
    elif not (manifest := open_manifest(path, audio_column=audio_column)):
        if path_exists(path, is_directory=True):
            yield from _list_loose_audio(path, on_skipped)
        else:
            yield AudioSegment(path)
    elif get_extension(manifest.path) in MANIFEST_EXTENSIONS and not os.path.isdir(manifest.path):
        yield from manifest.read_segments(columns)
    else:
        yield from _list_dataset_directory(manifest, columns)


def find_segments(
    inputs: Iterable[PathLike],
    columns: Sequence[str] = (),
    on_skipped: Callable[[str], None] | None = None,
    *,
    audio_column: str | None = None,
) -> Iterator[AudioSegment]:
    """Yield the segments of each input, lazily and in order.

    Args:
        inputs: Audio files, directories, manifests, URLs, or "-" for standard input.
        columns: The manifest columns whose values go into `AudioSegment.values`.
        on_skipped: Called with each file in a plain directory that has no audio extension.
        audio_column: The column or key that holds the audio, where there are several.

    Yields:
        Segments. An input or an entry that cannot be read gives one with an `error`.

    Raises:
        RoomearError: The only input is local, and fails before its first segment.
    """
    paths = [os.fspath(path) for path in inputs]
    has_standard_input = False
    for path in paths:
        if path == STANDARD_INPUT and has_standard_input:
            continue
        has_standard_input |= path == STANDARD_INPUT
        is_fatal = len(paths) == 1 and not is_url(path)
        try:
            with wrap_read_errors(path):
                for segment in _find_input_segments(path, columns, on_skipped, audio_column):
                    is_fatal = False
                    yield segment
        except RoomearError as error:
            if is_fatal:
                raise
            cause = redact_text(str(error)).removeprefix(f"{redact_url(path)}: ")
            yield AudioSegment(path, error=cause)


def list_segments(
    inputs: Iterable[PathLike], columns: Sequence[str] = (), *, audio_column: str | None = None
) -> list[AudioSegment]:
    """Return the segments of `inputs`, with the arguments of `find_segments`.

    Raises:
        RoomearError: An input has no segment, or the only input cannot be read.
    """
    paths = list(inputs)
    segments: list[AudioSegment] = []
    for path in paths:
        try:
            input_segments = list(find_segments([path], columns, audio_column=audio_column))
        except RoomearError as error:
            if len(paths) == 1:
                raise
            input_segments = [AudioSegment(os.fspath(path), error=str(error))]
        if not input_segments:
            raise RoomearError(f"found no audio in {redact_url(path)}")
        segments += input_segments
    return segments


@lru_cache(maxsize=4)
def _index_archive(
    path: str, fingerprint: object, audio_column: str | None
) -> dict[str, AudioSegment]:
    return {segment.file: segment for segment in find_segments([path], audio_column=audio_column)}


def locate_segment(
    file: str, id: str | None = None, *, audio_column: str | None = None
) -> AudioSegment:
    """Return the whole recording that a result row's `file` names, also within an archive.

    Args:
        file: A path or URL, an archive's path followed by a member's name, or `ARK:OFFSET`.
        id: The id to give the segment.
        audio_column: The column that holds the audio, where a table has several.

    Returns:
        A segment. If the audio is missing, reading it fails.
    """
    if os.path.exists(file):
        return AudioSegment(file, id)
    ark, _, offset = file.rpartition(":")
    if offset.isdecimal() and os.path.isfile(ark):
        return AudioSegment(file, id, locator=ArkEntry(ark, int(offset)))
    archive = file
    while (parent := get_parent(archive)) != archive and parent:
        if get_extension(archive := parent) in ARROW_EXTENSIONS + TAR_EXTENSIONS:
            with suppress(OSError, RoomearError, KeyError):
                segments = _index_archive(archive, get_fingerprint(archive), audio_column)
                return AudioSegment(file, id, locator=segments[file].locator)
    return AudioSegment(file, id)
