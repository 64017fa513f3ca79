"""WebDataset shards: tar archives in which the members with one key form a sample."""

import json
import posixpath
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from roomear.errors import RoomearError
from roomear.manifests.base import TAR_EXTENSIONS, Manifest, Subset
from roomear.manifests.records import SYNONYMS, RecordParser
from roomear.manifests.segment import AudioSegment, is_audio
from roomear.manifests.spans import FieldError
from roomear.manifests.tar_archives import NewMember, TarIndex

# `a.clean.flac` and `a.mic2.flac` are fields of the sample `a`; `talk_0.50.flac` is a sample.
_FIELD_NAMES = re.compile(r"(?:[A-Za-z][A-Za-z_-]*\d?\.)*[^.]+")


@dataclass
class _Sample:
    key: str
    members: list[tarfile.TarInfo] = field(default_factory=list)


def _split_name(name: str) -> tuple[str, str]:
    """Split a member's name at the first period of its last component, as WebDataset does."""
    directory, file_name = posixpath.split(name)
    stem, _, suffix = file_name.partition(".")
    return posixpath.join(directory, stem), suffix


def _group_samples(members: Sequence[tarfile.TarInfo]) -> list[_Sample]:
    """Group members into samples, whether or not they are adjacent.

    A member that is not audio belongs to the sample with the longest key that its name starts with.
    If there is none, it is shared by all samples with its WebDataset key.
    """
    samples: list[_Sample] = []
    by_key = defaultdict[str, list[_Sample]](list)  # several, if the archive repeats a name
    by_stem = defaultdict[str, list[_Sample]](list)
    occurrences = defaultdict[str, int](int)
    for member in sorted(members, key=lambda member: not is_audio(member.name)):
        stem, suffix = _split_name(member.name)
        occurrence = occurrences[member.name]
        occurrences[member.name] += 1
        if is_audio(member.name):
            key = stem if _FIELD_NAMES.fullmatch(suffix) else posixpath.splitext(member.name)[0]
            if occurrence >= len(by_key[key]):
                samples.append(sample := _Sample(key))
                by_key[key].append(sample)
                by_stem[stem].append(sample)
            owners = [by_key[key][occurrence]]
        else:
            key = member.name
            while key not in by_key and len(key) > len(stem):
                key = key.rpartition(".")[0]
            owners = by_key[key][occurrence:][:1] if key in by_key else by_stem[stem]
        for owner in owners:
            owner.members.append(member)
    for sample in samples:
        sample.members.sort(key=lambda member: member.offset)
    return samples


def _parse_json_member(member: tarfile.TarInfo, index: TarIndex) -> dict[str, Any]:
    try:
        if isinstance(fields := json.loads(index.contents[member.offset_data]), dict):
            return fields
    except ValueError, KeyError, RecursionError:
        pass
    raise FieldError(f"{member.name} is not a JSON object")


def _read_fields(sample: _Sample, index: TarIndex) -> dict[str, Any]:
    """Return the keys of a sample's JSON, and its other text members by extension."""
    fields: dict[str, Any] = {}
    for member in sample.members:
        if member.offset_data not in index.contents or is_audio(member.name):
            continue
        if (extension := member.name.rpartition(".")[2].lower()) == "json":
            fields |= _parse_json_member(member, index)
        else:
            fields[extension] = index.contents[member.offset_data].decode(errors="replace").strip()
    return fields


class WebDatasetManifest(Manifest):
    """A tar archive of audio. An entry is a sample."""

    output_extensions = TAR_EXTENSIONS

    def _is_selected(self, name: str) -> bool:
        """Return whether a member is audio, and is in the field `audio_column` if one is given."""
        field_name = f".{self.audio_column}"
        is_in_field = name.endswith(field_name) or f"{field_name}." in name
        return is_audio(name) and (not self.audio_column or is_in_field)

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        names = [name for column in columns for name in SYNONYMS.get(column, [column.lower()])]
        index = TarIndex.read(self.path, [f".{name}" for name in (*names, "json") if columns])
        parser, files = RecordParser(columns), set[str]()
        samples = _group_samples(index.members)
        for entry, sample in enumerate(samples):
            for member in (member for member in sample.members if self._is_selected(member.name)):
                segment = AudioSegment("", sample.key, entry=entry)
                index.locate(segment, member, f"~{entry}" if member.name in files else "")
                files.add(member.name)
                try:
                    parser.apply_values(segment, _read_fields(sample, index))
                except FieldError as error:
                    segment.error = str(error)
                yield segment
        if index.error:
            yield AudioSegment(self.path, error=index.error, entry=len(samples))
        elif samples and not files:
            raise RoomearError(f"{self.display_name} has no audio field `{self.audio_column}`")

    def _annotate(
        self, sample: _Sample, values: dict[str, Any], index: TarIndex
    ) -> list[NewMember]:
        """Return a sample's members, with `values` added to its JSON member."""
        name = f"{sample.key}.json"
        others: list[NewMember] = [(m, None) for m in sample.members if m.name != name]
        header = next((member for member in sample.members if member.name == name), None)
        try:
            fields = _parse_json_member(header, index) if header else {}
        except FieldError as error:
            raise RoomearError(f"{self.display_name}: {error}") from error
        content = json.dumps(fields | values).encode()
        return [*others, (header or tarfile.TarInfo(name), content)]

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write all members of the kept samples, adjacent, with added columns in their JSON."""
        index = TarIndex.read(self.path, [".json"] if subset.annotations else [])
        members: dict[object, NewMember] = {}  # by header, as samples may share a member
        for entry, sample in enumerate(_group_samples(index.members)):
            if entry not in subset.entries:
                continue
            new_members: list[NewMember] = [(member, None) for member in sample.members]
            if subset.annotations:
                new_members = self._annotate(sample, subset.get_added_values(entry), index)
            members |= {new_member[0]: new_member for new_member in new_members}
        index.write_members(output, members.values())
