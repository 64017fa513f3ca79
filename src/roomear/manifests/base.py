"""The interface that every manifest format implements."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

from roomear.errors import RoomearError
from roomear.io.filesystem import get_canonical_path, path_exists, wrap_read_errors
from roomear.io.urls import join_path, redact_url
from roomear.manifests.paths import get_extension, get_file_name, get_parent
from roomear.manifests.segment import AudioSegment

TABLE_EXTENSIONS = (".csv", ".tsv")
JSON_EXTENSIONS = (".json", ".jsonl")
ARROW_EXTENSIONS = (".parquet", ".arrow")
TAR_EXTENSIONS = (".tar", ".tgz")
MANIFEST_EXTENSIONS = (
    ".scp",
    *TABLE_EXTENSIONS,
    *JSON_EXTENSIONS,
    *ARROW_EXTENSIONS,
    *TAR_EXTENSIONS,
)


class NoAudioError(RoomearError):
    """A table has no column of audio."""


@dataclass(frozen=True)
class Annotations:
    """Columns to add to a copy of a manifest.

    Attributes:
        columns: The type of each column (float, int or str), by name.
        get_values: Returns the values for an `AudioSegment.entry`; a missing one is null.
    """

    columns: Mapping[str, type]
    get_values: Callable[[int], Mapping[str, Any]]


@dataclass(frozen=True)
class Subset:
    """What a copy of a manifest contains.

    Attributes:
        entries: The `AudioSegment.entry` keys to keep.
        annotations: The columns to add.
        audio_paths: The replacement for each (entry, `AudioSegment.file`), if audio is replaced.
        force: Whether to delete files in the output that would corrupt the copy.
    """

    entries: Container[int]
    annotations: Annotations | None = None
    audio_paths: Mapping[tuple[int, str], str] | None = None
    force: bool = False

    @property
    def added_columns(self) -> Mapping[str, type]:
        """The type of each added column, by name."""
        return self.annotations.columns if self.annotations else {}

    def get_added_values(self, entry: int) -> dict[str, Any]:
        """Return the value of every added column for `entry`; NaN becomes None."""
        values = self.annotations.get_values(entry) if self.annotations else {}
        pairs = ((name, values.get(name)) for name in self.added_columns)
        return {name: value if value == value else None for name, value in pairs}


class OutputLocation(NamedTuple):
    """The file or directory that a copy of a manifest occupies."""

    path: str
    is_directory: bool


class Manifest(ABC):
    """A description of a corpus, in one file or in a directory.

    Args:
        path: A local path or a URL.
        audio_column: The column or key that holds the audio, where there are several.
    """

    output_extensions: ClassVar[tuple[str, ...]] = ()
    can_replace_audio: ClassVar[bool] = False

    def __init__(self, path: str, audio_column: str | None = None) -> None:
        self.path = path
        self.audio_column = audio_column

    @abstractmethod
    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        """Yield the segments with their `entry` keys."""

    @abstractmethod
    def write_copy(self, output: str, subset: Subset) -> None:
        """Write `subset` to `output`, which `resolve_output` has accepted."""

    @property
    def display_name(self) -> str:
        """The path without the secrets of a URL."""
        return redact_url(self.path)

    @property
    def output_suffix(self) -> str:
        """How the name of a copy ends, such as ".jsonl.gz"; "" means a directory."""
        return get_extension(self.path) + ".gz" * get_file_name(self.path).lower().endswith(".gz")

    @property
    def describes_directory(self) -> bool:
        """Whether the format is that of a whole directory, such as AudioFolder or Shar."""
        return False

    @property
    def is_results_table(self) -> bool:
        """Whether this is a table of roomear's results, which may lie among a data set's shards."""
        return False

    def read_segments(self, columns: Sequence[str] = ()) -> Iterator[AudioSegment]:
        """Yield the segments in order; those of one entry are adjacent.

        Args:
            columns: The columns whose values go into `AudioSegment.values`.

        Yields:
            Segments. An invalid entry gives one with an `error`.

        Raises:
            RoomearError: The manifest as a whole cannot be read.
        """
        with wrap_read_errors(self.path):
            for segment in self._parse(columns):
                segment.manifest = self.path
                if segment.split and "split" in columns:
                    segment.values["split"] = segment.split
                yield segment

    def resolve_output(self, output: str) -> OutputLocation:
        """Return the file or directory that `write_subset(output, ...)` writes.

        Raises:
            RoomearError: The extension of `output` is not one of this format's.
        """
        extension = get_extension(output)
        is_compressed = get_file_name(output).lower().endswith(".gz")
        if extension not in self.output_extensions or (
            is_compressed and extension in (*ARROW_EXTENSIONS, ".tgz")
        ):
            raise RoomearError(
                f"a copy of {self.display_name} keeps its format, so the output must end in "
                f"{' or '.join(self.output_extensions)}; got {redact_url(output)}"
            )
        return OutputLocation(output, is_directory=False)

    def write_subset(
        self,
        output: str,
        entries: Container[int],
        annotations: Annotations | None = None,
        *,
        force: bool = False,
    ) -> None:
        """Write some entries, whole, in this manifest's own layout.

        Args:
            output: The final path or URL of the copy; relative paths are rewritten for it.
            entries: The `AudioSegment.entry` keys to keep.
            annotations: Columns to add to each entry.
            force: Whether to delete tables of another corpus from an output directory.

        Raises:
            RoomearError: `output` does not fit the format, or reading or writing fails.
        """
        self.resolve_output(output)
        with wrap_read_errors(self.path):
            self.write_copy(output, Subset(entries, annotations, force=force))

    def write_with_audio(
        self, output_directory: str, get_audio_path: Callable[[AudioSegment], str | None]
    ) -> str:
        """Write the manifest and its transcripts for new versions of the recordings.

        Archives, whose audio cannot be referred to, give an AudioFolder `metadata.csv`.

        Args:
            output_directory: Where to write.
            get_audio_path: Returns the file that replaces what `open_recording` streams for a
                segment, with the same timeline and channels, or None to drop its entry.

        Returns:
            The path of the new manifest.

        Raises:
            RoomearError: Reading or writing fails.
        """
        if not self.can_replace_audio:
            from roomear.manifests.audiofolder import write_generic_metadata

            return write_generic_metadata(self, output_directory, get_audio_path)
        audio_paths: dict[tuple[int, str], str] = {}
        for entry, segments in groupby(self.read_segments(), lambda segment: segment.entry):
            paths = {(entry, s.file): "" if s.error else get_audio_path(s) or "" for s in segments}
            if all(paths.values()):
                audio_paths |= paths
        output = join_path(output_directory, get_file_name(self.path))
        self.resolve_output(output)
        with wrap_read_errors(self.path):
            self.write_copy(output, Subset({entry for entry, _ in audio_paths}, None, audio_paths))
        return output


class DirectoryManifest(Manifest):
    """A manifest that needs the files beside it, so that its copy is a directory.

    The output is that directory, or the path of the manifest file within it.
    """

    @property
    def output_suffix(self) -> str:
        """The empty string, as a copy is a directory."""
        return ""

    @property
    def describes_directory(self) -> bool:
        """True, as the manifest needs the files beside it."""
        return True

    @property
    def directory(self) -> str:
        """The directory that holds the corpus."""
        return get_parent(self.path)

    def resolve_output(self, output: str) -> OutputLocation:
        """Return the directory of the copy.

        Raises:
            RoomearError: `output` has the extension of another format, or is in the source.
        """
        if get_extension(output) in self.output_extensions:
            directory = get_parent(output) or "."
        elif names_file(output):
            raise RoomearError(
                f"a copy of {self.display_name} keeps its layout, so the output must be a "
                f"directory; got {redact_url(output)}"
            )
        else:
            directory = output
        if get_canonical_path(directory) == get_canonical_path(self.directory or "."):
            raise RoomearError(
                f"{redact_url(output)} is in the input's directory; choose another output"
            )
        return OutputLocation(directory, is_directory=True)

    def get_output_file(self, output: str, default_name: str = "") -> str:
        """Return the path of the manifest file in the copy."""
        if get_extension(output) in self.output_extensions:
            return output
        return join_path(output, default_name or get_file_name(self.path))


def names_file(output: str) -> bool:
    """Return whether `output` has a file's extension, unlike a directory such as `train.clean`."""
    if output.endswith(("/", os.sep)) or path_exists(output, is_directory=True):
        return False
    return get_extension(output) in (*MANIFEST_EXTENSIONS, ".txt", ".zip", ".xlsx", ".yaml")
