"""JSON manifests whose audio is in tar archives beside them: lhotse Shar and tarred NeMo."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from roomear.errors import RoomearError
from roomear.io.disk_map import DiskGroups
from roomear.io.filesystem import path_exists
from roomear.io.text import read_lines, write_text_atomically
from roomear.io.urls import redact_url
from roomear.manifests.base import JSON_EXTENSIONS, DirectoryManifest, Subset
from roomear.manifests.files import list_file_names
from roomear.manifests.jsonlines import JsonEntry, JsonManifest, write_json_lines
from roomear.manifests.lhotse import MISSING_SHAR_ERROR, JsonObject
from roomear.manifests.paths import get_file_name, get_parent, get_sibling
from roomear.manifests.segment import AudioSegment
from roomear.manifests.tar_archives import TarIndex

SHARDED_MANIFESTS = "sharded_manifests"
OPEN_SHARD_COUNT = 64

_SHAR_NAME = re.compile(r"cuts((?:\.\d+)?)\.jsonl(?:\.gz)?")
_NEMO_SUBSEGMENT = re.compile(r"-sub\d+(?=\.\w+$|$)")


class SharManifest(DirectoryManifest):
    """One shard of lhotse Shar: `cuts.N.jsonl.gz`, and `FIELD.N.tar` or `.jsonl.gz` beside it."""

    output_extensions = (".jsonl",)

    def __init__(self, cuts: JsonManifest) -> None:
        super().__init__(cuts.path, cuts.audio_column)
        self._cuts = cuts
        match = _SHAR_NAME.fullmatch(get_file_name(cuts.path))
        self._shard_number = match[1] if match else ""

    @classmethod
    def matches(cls, cuts: JsonManifest) -> bool:
        """Return whether the audio of `cuts` is in Shar archives."""
        match cuts.first_record.get("recording"):
            case {"sources": [{"type": "shar"}, *_]}:
                return True
        return False

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        index = TarIndex.read(get_sibling(self.path, f"recording{self._shard_number}.tar"))
        members = {posixpath.splitext(name)[0]: m for name, m in index.get_audio_by_name().items()}
        for segment in self._cuts.read_segments(columns):
            if segment.error == MISSING_SHAR_ERROR:
                if member := members.get(segment.id or ""):
                    index.locate(segment, member)
                    segment.error = None
                else:
                    segment.error = (
                        f"{redact_url(index.path)}: {index.error or 'it lacks this cut'}"
                    )
            yield segment

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write the kept cuts, and their data from every field's file, in the same order."""
        output_file = self.get_output_file(output)
        if not (match := _SHAR_NAME.fullmatch(get_file_name(output_file))):
            raise RoomearError(
                f"a copy of the Shar shard {self.display_name} must be a directory, or be named "
                f"like cuts.000000.jsonl.gz; got {redact_url(output)}"
            )
        cut_ids = {s.id for s in self._cuts.read_segments() if s.entry in subset.entries}
        field_file = re.compile(rf"([^.]+){re.escape(self._shard_number)}(\.tar|\.jsonl(?:\.gz)?)")
        for name in list_file_names(self.directory) or [f"recording{self._shard_number}.tar"]:
            if not (field := field_file.fullmatch(name)) or field[1] == "cuts":
                continue
            source = get_sibling(self.path, name)
            target = get_sibling(output_file, field[1] + match[1] + field[2])
            if field[2] == ".tar":
                index = TarIndex.read(source)
                kept = (m for m in index.members if posixpath.splitext(m.name)[0] in cut_ids)
                index.write_members(target, ((member, None) for member in kept))
            else:
                with write_text_atomically(target) as text:
                    lines = enumerate(line for _, line in read_lines(source))
                    text.writelines(f"{line}\n" for entry, line in lines if entry in subset.entries)
        self._cuts.write_copy(output_file, subset)


class TarredNemoManifest(DirectoryManifest):
    """A NeMo manifest whose `audio_filepath` is a member of `audio_{shard_id}.tar`."""

    output_extensions = JSON_EXTENSIONS

    def __init__(self, records: JsonManifest) -> None:
        super().__init__(records.path, records.audio_column)
        self._records = records

    @staticmethod
    def _get_shard_path(manifest: str, shard_id: object) -> str:
        is_sharded = get_file_name(directory := get_parent(manifest)) == SHARDED_MANIFESTS
        return get_sibling(directory if is_sharded else manifest, f"audio_{shard_id}.tar")

    @classmethod
    def matches(cls, records: JsonManifest) -> bool:
        """Return whether the audio of `records` is in NeMo's tar shards."""
        shard_id = records.first_record.get("shard_id")
        return shard_id is not None and path_exists(cls._get_shard_path(records.path, shard_id))

    def _find_member_names(self, record: JsonObject) -> tuple[str, str]:
        """Return the record's file name, and that name without the `-subN` of a further segment."""
        name = str(record[self._records.find_path_key(record) or ""])
        return name, _NEMO_SUBSEGMENT.sub("", name)

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        @lru_cache(OPEN_SHARD_COUNT)
        def read_shard(shard_id: str) -> tuple[TarIndex, JsonObject]:
            try:
                index = TarIndex.read(path := self._get_shard_path(self.path, shard_id))
            except RoomearError as error:
                return TarIndex(path, error=str(error)), {}
            return index, index.get_audio_by_name()

        by_entry = groupby(self._records.read_segments(columns), lambda segment: segment.entry)
        for entry, (_, segments) in zip(self._records.read_entries(), by_entry, strict=False):
            for segment in segments:
                if not segment.error:
                    index, members = read_shard(str(entry.record.get("shard_id")))
                    names = self._find_member_names(entry.record)
                    segment.warning = None
                    if member := members.get(names[0]) or members.get(names[1]):
                        index.locate(segment, member)
                    else:
                        segment.error = index.error or f"it is not in {redact_url(index.path)}"
                yield segment

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write the kept records and their audio. Every shard is written, to keep the numbering."""
        output_file = self.get_output_file(output)
        with DiskGroups[tuple[str, JsonEntry | None]]() as shards:
            shards.extend((pair[0], pair) for pair in self._assign_shards(subset))
            for group in map(list, shards):
                self._write_shard(group[0][0], [entry for _, entry in group if entry], output_file)
            write_json_lines(output_file, (entry for _, entry in shards.iterate_values() if entry))

    def _assign_shards(self, subset: Subset) -> Iterator[tuple[str, JsonEntry | None]]:
        """Yield each valid record's shard id, with the annotated record if it is kept."""
        for index, entry in enumerate(self._records.read_entries()):
            is_valid = self._records.find_path_key(record := entry.record)
            if is_valid and (shard_id := str(record.get("shard_id"))).isdecimal():
                if index in subset.entries:
                    yield shard_id, entry._replace(record=record | subset.get_added_values(index))
                else:
                    yield shard_id, None

    def _write_shard(self, shard_id: str, entries: list[JsonEntry], output_file: str) -> None:
        names = {name for entry in entries for name in self._find_member_names(entry.record)}
        path = self._get_shard_path(self.path, shard_id)
        if entries or path_exists(path):
            index = TarIndex.read(path)
            members = ((member, None) for member in index.members if member.name in names)
            index.write_members(get_sibling(output_file, get_file_name(path)), members)
        name = f"{SHARDED_MANIFESTS}/manifest_{shard_id}.json"
        if path_exists(get_sibling(self.path, name)):
            write_json_lines(get_sibling(output_file, name), entries)
