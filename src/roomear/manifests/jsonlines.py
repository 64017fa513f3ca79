"""JSON and JSON Lines manifests: NeMo, WeNet, SpeechBrain, lhotse and AudioFolder."""

import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from roomear.errors import RoomearError
from roomear.io.text import normalize_column_name, open_text, read_lines, write_text_atomically
from roomear.io.urls import redact_text
from roomear.manifests.audiofolder import AudioPathWriter, RecordManifest, is_file_name_field
from roomear.manifests.base import JSON_EXTENSIONS, Subset
from roomear.manifests.lhotse import (
    JsonObject,
    is_cut,
    is_lhotse_record,
    parse_lhotse_record,
    rewrite_lhotse_record,
)
from roomear.manifests.paths import PathResolver, get_extension
from roomear.manifests.records import RecordParser
from roomear.manifests.segment import AudioSegment
from roomear.manifests.spans import FieldError

PROBED_RECORD_COUNT = 100
NESTED_PATH_KEYS = ("path", "file")  # in a Hugging Face audio value; in SpeechBrain's `wav`


class JsonEntry(NamedTuple):
    """A record with its location for messages. Invalid JSON has its line as the `record`."""

    location: str
    record: Any
    key: str | None = None  # in SpeechBrain's object of records
    error: str | None = None


@lru_cache(maxsize=64)
def _list_path_keys(keys: tuple[str, ...], candidates: tuple[str, ...]) -> list[str]:
    names = {normalize_column_name(key): key for key in reversed(keys)}
    return [names[name] for name in candidates if name in names]


@lru_cache(maxsize=64)
def _list_other_path_keys(keys: tuple[str, ...]) -> list[str]:
    """Return the keys of further audio, such as NeMo's `target_filepath`."""
    return [key for key in keys if is_file_name_field(key) or key.endswith("_filepath")]


def _list_path_slots(record: JsonObject, key: str) -> list[tuple[Any, str | int]]:
    """Return the container and index of each path in `record[key]`."""
    if isinstance(value := record[key], str):
        return [(record, key)] if value else []
    if isinstance(value, dict):
        names = [name for name in NESTED_PATH_KEYS if isinstance(value.get(name), str)]
        return [(value, name) for name in names[:1]]
    if isinstance(value, list):
        return [(value, index) for index, path in enumerate(value) if isinstance(path, str)]
    return []


class JsonManifest(RecordManifest):
    """Records on separate lines, in one array, or in one object by id. An entry is a record."""

    output_extensions = JSON_EXTENSIONS
    can_replace_audio = True

    def find_path_key(self, record: Any) -> str | None:
        """Return the key of `record` that holds its audio paths."""
        keys = _list_path_keys(tuple(record), self.path_fields) if isinstance(record, dict) else ()
        for key in keys:
            if _list_path_slots(record, key):
                return key
        return None

    @cached_property
    def _document(self) -> list[Any] | JsonObject | None:
        """The array or object of all records, or None for JSON Lines."""
        lines = [line for _, line in islice(read_lines(self.path), 2)]
        if not lines or (len(lines) == 2 and lines[0][0] != "[" and lines[1][0] == "{"):
            return None
        with open_text(self.path) as text:
            try:
                document = json.load(text)
            except (json.JSONDecodeError, RecursionError) as error:
                if lines[0] == "{" or lines[0].startswith("["):
                    raise RoomearError(f"{self.display_name} is not valid JSON: {error}") from error
                return None
        if not isinstance(document, dict):
            return document if isinstance(document, list) else None
        is_record = self.find_path_key(document) or is_lhotse_record(document)
        if document and (is_record or not any(map(self.find_path_key, document.values()))):
            return None if len(lines) == 1 else [document]
        return document

    def read_entries(self) -> Iterator[JsonEntry]:
        """Yield the records in order."""
        name = self.display_name
        if isinstance(document := self._document, dict):
            for key, record in document.items():
                yield JsonEntry(f"{name}, entry {key}", record, key)
        elif document is not None:
            for number, record in enumerate(document, 1):
                yield JsonEntry(f"{name}, entry {number}", record)
        else:
            for number, line in read_lines(self.path):
                location = f"{name}, line {number}"
                try:
                    entry = JsonEntry(location, json.loads(line))
                except (ValueError, RecursionError) as error:
                    entry = JsonEntry(location, line, error=f"it is not valid JSON ({error})")
                yield entry

    @cached_property
    def first_record(self) -> JsonObject:
        """The first record that refers to audio; empty if there are no records.

        Raises:
            RoomearError: None of the first records refers to audio.
        """
        first = None
        for entry in islice(self.read_entries(), PROBED_RECORD_COUNT):
            record, first = entry.record, first or entry
            if isinstance(record, dict) and (
                is_lhotse_record(record) or self.find_path_key(record)
            ):
                return record
        if first:
            raise RoomearError(f"{first.location}: {first.error or self._describe_missing_path()}")
        return {}

    def _describe_missing_path(self) -> str:
        if self.audio_column:
            return f"expected an audio path under `{self.audio_column}`"
        return "expected a key such as `audio_filepath` or `wav`, or a lhotse recording or cut"

    def list_path_columns(self) -> list[str]:
        """Return the key of the first record that holds its audio paths."""
        return [key] if (key := self.find_path_key(self.first_record)) else []

    def _parse_entry(
        self, entry: JsonEntry, resolver: PathResolver, parser: RecordParser
    ) -> list[AudioSegment]:
        if entry.error or not isinstance(record := entry.record, dict):
            raise FieldError(entry.error or "it is not a JSON object")
        if is_lhotse_record(record):
            return list(parse_lhotse_record(record, resolver, parser))
        if not (key := self.find_path_key(record)):
            raise FieldError(self._describe_missing_path())
        segments = []
        for container, index in _list_path_slots(record, key):
            segments.append(segment := resolver.create_segment(container[index]))
            segment.id = entry.key
            is_nested = isinstance(container, dict) and container is not record
            parser.apply(segment, record | container if is_nested else record, entry.location)
        return segments

    def _create_error_segment(self, entry: JsonEntry, cause: str) -> AudioSegment:
        segment = AudioSegment(
            self.path, entry.key, error=redact_text(f"{entry.location}: {cause}")
        )
        if isinstance(entry.record, dict) and entry.record.get("id") is not None:
            segment.id = str(entry.record["id"])
        return segment

    def _parse(self, columns: Sequence[str]) -> Iterator[AudioSegment]:
        resolver = PathResolver(self.path)
        parser = RecordParser(
            columns, cuts_to_duration=True, may_hold_clips=self.describes_directory
        )
        for index, entry in enumerate(self.read_entries() if self.first_record else ()):
            try:
                segments = self._parse_entry(entry, resolver, parser)
            except FieldError as error:
                segments = [self._create_error_segment(entry, str(error))]
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
                cause = f"a field is missing or invalid ({error})"
                segments = [self._create_error_segment(entry, cause)]
            for segment in segments:
                segment.entry = index
                yield segment

    def _rewrite_record(
        self, record: Any, index: int, subset: Subset, paths: AudioPathWriter
    ) -> None:
        if not isinstance(record, dict):
            return
        added_values = subset.get_added_values(index)
        if is_lhotse_record(record):
            rewrite_lhotse_record(
                record, index, paths, added_values, subset.audio_paths is not None
            )
            return
        for key in {self.find_path_key(record), *_list_other_path_keys(tuple(record))}:
            for container, slot in _list_path_slots(record, key) if key else ():
                container[slot] = paths.rewrite(index, container[slot])
        record |= added_values

    def write_copy(self, output: str, subset: Subset) -> None:
        """Write the kept records, with added columns as keys, or as `custom` fields of cuts."""
        if (
            subset.annotations
            and is_lhotse_record(self.first_record)
            and not is_cut(self.first_record)
        ):
            raise RoomearError(
                f"{self.display_name}: lhotse recordings cannot hold added columns; "
                "annotate a manifest of cuts"
            )
        output = self.get_output_file(output)
        paths = self.create_path_writer(PathResolver(self.path), output, subset)

        def iterate_kept() -> Iterator[JsonEntry]:
            for index, entry in enumerate(self.read_entries()):
                if index in subset.entries:
                    entry = entry if self._document is None else copy.deepcopy(entry)
                    self._rewrite_record(entry.record, index, subset, paths)
                    yield entry

        if self._document is None or get_extension(output) == ".jsonl":
            write_json_lines(output, iterate_kept())
        elif isinstance(self._document, dict):
            write_json(output, {entry.key: entry.record for entry in iterate_kept()})
        else:
            write_json(output, [entry.record for entry in iterate_kept()])


def write_json(path: str, document: Any) -> None:
    """Write `document` to `path` atomically."""
    with write_text_atomically(path) as text:
        json.dump(document, text, ensure_ascii=False, indent=2)


def write_json_lines(path: str, entries: Iterable[JsonEntry]) -> None:
    """Write the records of `entries` to `path` atomically, one on each line."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with write_text_atomically(path) as text:
        for entry in entries:
            record = entry.record if entry.key is None else {"id": entry.key, **entry.record}
            text.write(f"{record if entry.error else encode(record)}\n")
