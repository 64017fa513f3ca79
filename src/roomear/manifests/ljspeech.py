"""LJSpeech's layout: `ID|text` lines without a header, and the audio in `wavs/ID.wav`."""

import os
from collections.abc import Iterator, Sequence

from roomear.io.filesystem import path_exists
from roomear.io.tables import write_table
from roomear.io.text import read_lines, write_text_atomically
from roomear.io.urls import is_url
from roomear.manifests.base import DirectoryManifest, OutputLocation, Subset
from roomear.manifests.files import copy_file
from roomear.manifests.paths import get_extension, get_parent, get_sibling
from roomear.manifests.records import PATH_FIELDS, RecordParser, find_field
from roomear.manifests.segment import AudioSegment, is_audio

AUDIO_DIRECTORY = "wavs"
ANNOTATION_FILE = "estimates.csv"  # LJSpeech loaders unpack a fixed number of columns
FIELD_NAMES = ("id", "text", "normalized_text")


def is_ljspeech(path: str) -> bool:
    """Return whether the table at `path` has `|` lines without a header, and `wavs/` beside it."""
    if not is_url(path) and not os.path.isdir(get_sibling(path, AUDIO_DIRECTORY)):
        return False
    cells = next((line for _, line in read_lines(path)), "").split("|")
    if len(cells) < 2 or find_field(cells, PATH_FIELDS):
        return False
    return not is_url(path) or path_exists(_find_audio(path, cells[0]))


def _find_audio(manifest: str, utterance_id: str) -> str:
    name = utterance_id.removeprefix(f"{AUDIO_DIRECTORY}/")
    if is_audio(name):
        return get_sibling(manifest, f"{AUDIO_DIRECTORY}/{name}")
    paths = [
        get_sibling(manifest, f"{AUDIO_DIRECTORY}/{name}{e}") for e in (".wav", ".flac", ".mp3")
    ]
    return next(filter(os.path.exists, paths), paths[0])


class LJSpeechManifest(DirectoryManifest):
    """An LJSpeech `metadata.csv`. An entry is a line; a copy contains its audio."""

    output_extensions = (".csv",)

    def _read_lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(line for _, line in read_lines(self.path) if line.strip("| "))

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        parser = RecordParser(columns)
        for entry, line in self._read_lines():
            record = dict(zip(FIELD_NAMES, map(str.strip, line.split("|")), strict=False))
            if ".." in record["id"].replace("\\", "/").split("/") or "\0" in record["id"]:
                error = f"the id {record['id']!r} is not a file in {AUDIO_DIRECTORY}/"
                segment = AudioSegment(self.path, error=error, entry=entry)
            else:
                segment = AudioSegment(_find_audio(self.path, record["id"]), entry=entry)
            parser.apply_values(segment, record)
            yield segment

    def _shares_audio(self, output: str) -> bool:
        """Return whether `output` is a table beside the source, which uses the same `wavs/`."""
        directories = {os.path.realpath(get_parent(path)) for path in (output, self.path)}
        return get_extension(output) == ".csv" and len(directories) == 1

    def resolve_output(self, output: str) -> OutputLocation:
        """Return the directory of the copy, or the file if it is beside the source."""
        if self._shares_audio(output):
            return OutputLocation(output, is_directory=False)
        return super().resolve_output(output)

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write the kept lines, their audio, and any added columns as a separate table."""
        output_file = self.get_output_file(output)
        with write_text_atomically(output_file) as text:
            for segment, (entry, line) in zip(self._parse(()), self._read_lines(), strict=True):
                if entry in subset.entries:
                    text.write(line + "\n")
                    if not segment.error:
                        name = os.path.relpath(segment.file, self.directory or ".")
                        copy_file(segment.file, get_sibling(output_file, name))
        if subset.annotations:
            rows = (
                {"id": segment.id} | subset.get_added_values(segment.entry)
                for segment in self._parse(())
                if segment.entry in subset.entries
            )
            table = f"{os.path.splitext(output_file)[0]}.{ANNOTATION_FILE}"
            write_table(table, rows, {"id": str, **subset.added_columns})
