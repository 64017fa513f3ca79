"""A data set as it is published: a directory of shards or metadata files, with its splits."""

import os
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from roomear.errors import RoomearError
from roomear.io.filesystem import get_canonical_path
from roomear.io.urls import join_path
from roomear.manifests.base import Annotations, DirectoryManifest, Manifest, NoAudioError, Subset
from roomear.manifests.files import copy_file, list_file_names
from roomear.manifests.huggingface import DatasetCard, write_saved_metadata
from roomear.manifests.paths import get_extension
from roomear.manifests.segment import AudioSegment

ENTRIES_PER_PART = 1 << 32  # an entry's key is its part's index times this, plus its own key


@dataclass(frozen=True)
class _ShiftedEntries(Container[int]):
    entries: Container[int]
    offset: int

    def __contains__(self, entry: object) -> bool:
        return isinstance(entry, int) and entry + self.offset in self.entries


def _shift_subset(subset: Subset, offset: int) -> Subset:
    """Return `subset` with the entry keys of the part whose keys start at `offset`."""
    annotations = subset.annotations and Annotations(
        subset.added_columns, lambda entry: subset.get_added_values(entry + offset)
    )
    return replace(subset, entries=_ShiftedEntries(subset.entries, offset), annotations=annotations)


class DatasetDirectory(DirectoryManifest):
    """Several manifests below one directory. A copy has the same relative paths.

    Args:
        path: The directory's path or URL.
        part_names: The paths of the manifests, relative to it.
        open_part: Opens one of them by its full path, or returns None if it is no part.
    """

    def __init__(
        self, path: str, part_names: Sequence[str], open_part: Callable[[str], Manifest | None]
    ) -> None:
        super().__init__(path)
        self._part_names = part_names
        self._open_part = open_part

    @property
    def directory(self) -> str:
        """The data set's directory."""
        return self.path

    @cached_property
    def _card(self) -> DatasetCard:
        return DatasetCard(self.path)

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        """Yield the segments of all parts. An unreadable part gives one with an `error`."""
        failures: list[AudioSegment] = []  # held back until some part proves readable
        first_error, has_segments = None, False
        for index, name in enumerate(self._part_names):
            path, split = join_path(self.path, name), self._card.find_split(name)
            try:
                for segment in (
                    part.read_segments(columns) if (part := self._open_part(path)) else ()
                ):
                    yield from failures
                    failures, has_segments = [], True
                    segment.entry += index * ENTRIES_PER_PART
                    segment.split = split or segment.split
                    yield segment
            except RoomearError as error:
                first_error = first_error or error
                if not isinstance(error, NoAudioError):  # A repository may have text tables too.
                    entry = (index + 1) * ENTRIES_PER_PART - 1
                    failures.append(AudioSegment(path, error=str(error), split=split, entry=entry))
        if first_error and not has_segments:
            raise first_error
        yield from failures

    def write_with_audio(
        self, output_directory: str, get_audio_path: Callable[[AudioSegment], str | None]
    ) -> str:
        """Write the manifest for new audio. A single part keeps its own format and columns."""
        part = self._open_part(join_path(self.path, self._part_names[0]))
        if part and part.can_replace_audio and len(self._part_names) == 1:
            return part.write_with_audio(output_directory, get_audio_path)
        return super().write_with_audio(output_directory, get_audio_path)

    def _open_readable_parts(
        self, subset: Subset, output: str
    ) -> Iterator[tuple[str, Manifest, Subset, bool]]:
        """Yield each part's name, manifest and subset, and whether the subset has any entry."""
        output_prefix = os.path.join(get_canonical_path(output), "")
        for index, name in enumerate(self._part_names):
            if get_canonical_path(join_path(self.path, name)).startswith(output_prefix):
                continue  # an earlier copy below the source
            part_subset = _shift_subset(subset, index * ENTRIES_PER_PART)
            try:
                if not (part := self._open_part(join_path(self.path, name))):
                    continue
                has_entries = any(s.entry in part_subset.entries for s in part.read_segments())
            except (
                RoomearError
            ):  # `read_segments` has reported it, and none of its entries is kept.
                continue
            yield name, part, part_subset, has_entries

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write each part, the data set card, the license and any `save_to_disk` metadata.

        `datasets` cannot load a split without rows, so empty parts are left out. Numbered shards
        without a split are all written, as their users name them by range.
        """
        kept, removed, first_empty = [], [], None
        for name, part, part_subset, has_entries in self._open_readable_parts(subset, output):
            is_numbered = get_extension(name) in (".tar", ".tgz") and not self._card.find_split(
                name
            )
            if has_entries or is_numbered:
                part.write_copy(join_path(output, name), part_subset)
                kept.append(name)
            else:
                removed.append(name)
                first_empty = first_empty or (name, part, part_subset)
        if first_empty and not kept:
            name, part, part_subset = first_empty
            part.write_copy(join_path(output, name), part_subset)
            kept.append(name)
        self._card.write(output, removed, kept, subset.added_columns)
        write_saved_metadata(self.path, output, set(kept), subset.added_columns)
        for name in list_file_names(self.path):
            if name.upper().startswith(("LICENSE", "LICENCE", "COPYING", "CITATION")):
                copy_file(join_path(self.path, name), join_path(output, name))
