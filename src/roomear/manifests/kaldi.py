"""Kaldi data directories: `wav.scp`, with any `segments`, `utt2spk`, `text` and other tables."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from roomear.io.disk_map import DiskMap
from roomear.io.text import read_lines
from roomear.io.urls import redact_text, redact_url
from roomear.manifests.base import DirectoryManifest, Subset
from roomear.manifests.kaldi_copy import KaldiCopier
from roomear.manifests.kaldi_tables import (
    find_table,
    match_ark_reference,
    read_kaldi_table,
)
from roomear.manifests.locators import ArkEntry
from roomear.manifests.paths import (
    PathResolver,
    get_file_name,
)
from roomear.manifests.pipe_commands import create_command_segment
from roomear.manifests.segment import AudioSegment
from roomear.manifests.spans import FieldError, parse_time, validate_span

CONFLICT = "\0"  # the value of a key that a table lists with different values


class _Utterance(NamedTuple):
    id: str
    recording_id: str
    segment: AudioSegment


def _create_recording_segment(key: str, value: str | None, resolver: PathResolver) -> AudioSegment:
    """Return the audio of a `wav.scp` value: a path, an archive offset or a command."""
    if not value or value == CONFLICT:
        cause = f"lists {key} twice" if value else f"gives no audio for {key}"
        return AudioSegment(resolver.manifest, error=f"{get_file_name(resolver.manifest)} {cause}")
    if value.endswith("|"):
        return create_command_segment(value, resolver)
    if not (reference := match_ark_reference(value)):
        return resolver.create_segment(value)
    segment = resolver.create_segment(reference[1])
    segment.locator = ArkEntry(segment.file, int(reference[2]))
    segment.file += f":{reference[2]}"
    return segment


def _apply_segment_fields(segment: AudioSegment, fields: Sequence[str]) -> None:
    """Apply the start, end and optional channel of a `segments` line. An end of -1 is open."""
    if len(fields) not in (2, 3) or not all(map(str.isdecimal, fields[2:])):
        raise FieldError("expected an utterance, a recording, a start and an end")
    start_s, end_s = parse_time("start", fields[0]), parse_time("end", fields[1])
    span = validate_span(start_s, math.inf if end_s == -1 else end_s, "`start` and `end`")
    segment.start_s, segment.end_s = span
    if fields[2:] and not segment.channels:
        segment.channels = (int(fields[2]),)


class KaldiManifest(DirectoryManifest):
    """A `wav.scp` and the tables beside it. An entry is an utterance.

    The column `speaker` is the table `utt2spk`; any other column `X` is `utt2X` or `X`.
    """

    output_extensions = (".scp",)
    can_replace_audio = True

    def _index_table(self, path: str) -> DiskMap:
        return DiskMap(read_kaldi_table(path), redact_url(path), conflict_value=CONFLICT)

    def _read_utterances(self) -> Iterator[_Utterance]:
        resolver = PathResolver(self.path)
        if not (segments := find_table(self.path, "segments")):
            for key, value in read_kaldi_table(self.path):
                yield _Utterance(key, key, _create_recording_segment(key, value, resolver))
            return
        with self._index_table(self.path) as recordings:
            for line_number, line in read_lines(segments):
                key, *fields = line.split()
                recording_id = fields.pop(0) if fields else ""
                location = recordings.get(recording_id)
                segment = _create_recording_segment(recording_id, location, resolver)
                try:
                    _apply_segment_fields(segment, fields)
                except FieldError as error:
                    segment.error = redact_text(f"{segments}, line {line_number}: {error}")
                yield _Utterance(key, recording_id, segment)

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        with ExitStack() as stack:
            tables = {}
            for column in columns:
                names = ("utt2spk",) if column == "speaker" else (f"utt2{column}", column)
                if path := find_table(self.path, *names):
                    tables[column] = stack.enter_context(self._index_table(path))
            for entry, (key, recording_id, segment) in enumerate(self._read_utterances()):
                segment.id, segment.entry = key, entry
                for column, table in tables.items():
                    if (value := table.get(key)) == CONFLICT:
                        segment.error = f"the table of `{column}` lists {key} twice"
                    elif value is not None:
                        segment.values[column] = value
                if "recording" in columns:
                    segment.values["recording"] = recording_id
                yield segment

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write every table for the kept utterances, speakers and recordings."""
        KaldiCopier(self.path, self.get_output_file(output, "wav.scp"), subset).write_tables()
