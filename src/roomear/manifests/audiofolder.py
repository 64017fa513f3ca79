"""Writing the audio paths of a copy, including AudioFolder's, whose audio must be copied too."""

import math
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

from roomear.io.filesystem import (
    get_absolute_path,
    get_canonical_path,
)
from roomear.io.text import quote_cell, write_text_atomically
from roomear.io.urls import is_url, join_path
from roomear.manifests.base import Manifest, OutputLocation, Subset, names_file
from roomear.manifests.files import copy_file
from roomear.manifests.paths import (
    PathRelocator,
    PathResolver,
    get_extension,
    get_file_name,
    get_parent,
    get_sibling,
)
from roomear.manifests.records import list_path_fields
from roomear.manifests.segment import AudioSegment

METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
GENERIC_COLUMNS = ("id", "text", "speaker", "split")


def is_file_name_field(name: str) -> bool:
    """Return whether `datasets` reads the field `name` of AudioFolder metadata as file paths."""
    return f"_{name}".endswith(("_file_name", "_file_names"))


def _get_relative_path(path: str, manifest: str) -> str:
    if is_url(path) or is_url(manifest):
        return path.removeprefix(f"{get_parent(manifest)}/")
    return os.path.relpath(path, get_parent(manifest) or ".").replace(os.sep, "/")


class AudioPathWriter:
    """Gives the audio paths of a copy at `output`, copying the audio that it must contain.

    Args:
        resolver: The resolver of the source manifest.
        output: The path of the copy's manifest file.
        subset: The content of the copy.
        is_audiofolder: Whether all audio must be below the directory of `output`.
    """

    def __init__(
        self, resolver: PathResolver, output: str, subset: Subset, is_audiofolder: bool = False
    ) -> None:
        self.resolver = resolver
        self._output = output
        self._audio_paths = subset.audio_paths or {}
        self._is_audiofolder = is_audiofolder
        self._last_copied = ""
        self.relocate = PathRelocator(resolver, output).relocate

    def find_replacement(self, entry: int, file: str) -> str | None:
        """Return the path to write for the new version of `file`, if there is one."""
        if (path := self._audio_paths.get((entry, file))) is None:
            return None
        if self._is_audiofolder or get_extension(self._output) in (".csv", ".tsv"):
            return _get_relative_path(path, self._output)
        return get_absolute_path(path)  # Kaldi, lhotse and NeMo count from the working directory.

    def rewrite(self, entry: int, path: str) -> str:
        """Return what to write in place of `path` in the manifest entry `entry`."""
        if not path or "\0" in path:
            return path
        if not (self._audio_paths or self._is_audiofolder):
            return self.relocate(path)
        file = self.resolver.resolve(path)[0]
        if replacement := self.find_replacement(entry, file):
            return replacement
        if not self._is_audiofolder:
            return self.relocate(path)
        relative_path = _get_relative_path(file, self.resolver.manifest)
        if is_url(relative_path) or ".." in relative_path.split("/"):
            relative_path = f"external/{entry}-{get_file_name(file)}"
        if relative_path != self._last_copied:
            copy_file(file, get_sibling(self._output, relative_path))
            self._last_copied = relative_path
        return relative_path


class RecordManifest(Manifest):
    """A file of records with audio paths. Its copy may be an AudioFolder, with the audio."""

    @cached_property
    def path_fields(self) -> tuple[str, ...]:
        """The normalized names that the field of audio paths may have, in order of priority."""
        return list_path_fields(self.path, self.audio_column)

    @abstractmethod
    def list_path_columns(self) -> list[str]:
        """Return the names of the fields that hold audio paths."""

    @property
    def describes_directory(self) -> bool:
        """Whether this is the metadata file of an AudioFolder."""
        return self._is_audiofolder_at(self.path)

    def _is_audiofolder_at(self, path: str) -> bool:
        is_metadata = get_file_name(path) in METADATA_NAMES
        return is_metadata and any(map(is_file_name_field, self.list_path_columns()))

    def get_output_file(self, output: str) -> str:
        """Return the manifest file of the copy; an AudioFolder's `output` may be its directory."""
        if self.describes_directory and not names_file(output):
            return join_path(output, get_file_name(self.path))
        return output

    def resolve_output(self, output: str) -> OutputLocation:
        """Return the output file, or its directory if the copy is an AudioFolder.

        Raises:
            RoomearError: The extension of `output` is not one of this format's.
        """
        location = super().resolve_output(output := self.get_output_file(output))
        directory = get_parent(output) or "."
        is_elsewhere = get_canonical_path(directory) != get_canonical_path(
            get_parent(self.path) or "."
        )
        if is_elsewhere and self._is_audiofolder_at(output):
            return OutputLocation(directory, is_directory=True)
        return location

    def create_path_writer(
        self, resolver: PathResolver, output_file: str, subset: Subset
    ) -> AudioPathWriter:
        """Return the writer of audio paths for the copy at `output_file`."""
        return AudioPathWriter(resolver, output_file, subset, self._is_audiofolder_at(output_file))


def write_generic_metadata(
    manifest: Manifest, directory: str, get_audio_path: Callable[[AudioSegment], str | None]
) -> str:
    """Write `metadata.csv` in `directory` for new audio of `manifest`, and return its path."""
    output = join_path(directory, METADATA_NAMES[0])

    def iterate_rows() -> Iterator[list[str]]:
        yield ["file_name", *GENERIC_COLUMNS, "start_s", "end_s", "channel"]
        for segment in manifest.read_segments(GENERIC_COLUMNS):
            if not segment.error and (path := get_audio_path(segment)):
                values = segment.values | {"id": segment.id or ""}
                yield [
                    _get_relative_path(path, output),
                    *(values.get(name, "") for name in GENERIC_COLUMNS),
                    str(segment.start_s),
                    str(segment.end_s) if segment.end_s < math.inf else "",
                    ";".join(map(str, segment.channels or ())),
                ]

    with write_text_atomically(output) as text:
        for row in iterate_rows():
            text.write(",".join(quote_cell(cell, ",") for cell in row) + "\n")
    return output
