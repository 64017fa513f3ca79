"""The records of lhotse's recording and cut manifests."""

from collections.abc import Iterator, Mapping
from typing import Any

from roomear.manifests.audiofolder import AudioPathWriter
from roomear.manifests.paths import PathResolver
from roomear.manifests.pipe_commands import create_command_segment, rewrite_command
from roomear.manifests.records import RecordParser
from roomear.manifests.segment import AudioSegment, Conversion
from roomear.manifests.spans import FieldError, parse_time, validate_span

MISSING_SHAR_ERROR = "its audio is in a Shar archive that was not found"

type JsonObject = dict[str, Any]


def is_cut(record: JsonObject) -> bool:
    """Return whether `record` is a lhotse cut."""
    return str(record.get("type")).endswith("Cut")


def is_lhotse_record(record: JsonObject) -> bool:
    """Return whether `record` is a lhotse recording or cut."""
    return ("sources" in record and "audio_filepath" not in record) or is_cut(record)


def _create_source_segment(source: JsonObject, resolver: PathResolver) -> AudioSegment:
    if source["type"] == "command":
        return create_command_segment(source["source"], resolver)
    if source["type"] in ("file", "url"):
        return resolver.create_segment(source["source"])
    if source["type"] == "shar":  # The Shar reader supplies the locator.
        return AudioSegment(resolver.manifest, error=MISSING_SHAR_ERROR)
    error = f"lhotse audio of type {source['type']} is not read; save it to files"
    return AudioSegment(resolver.manifest, error=error)


def _apply_transforms(segment: AudioSegment, transforms: list[JsonObject]) -> None:
    for transform in transforms:
        if transform["name"] != "Resample":
            segment.error = (
                f"lhotse would apply {transform['name']} as it loads this audio; "
                "save it to files first"
            )
            return
        conversion = segment.conversion or Conversion()
        sample_rate = int(transform["kwargs"]["target_sampling_rate"])
        segment.conversion = Conversion(conversion.downmix, (*conversion.sample_rates, sample_rate))


def parse_lhotse_record(
    record: JsonObject, resolver: PathResolver, parser: RecordParser
) -> Iterator[AudioSegment]:
    """Yield a segment for each source file that holds a channel of a recording or cut.

    Raises:
        FieldError: The cut has no single recording, an invalid span or an unknown channel.
    """
    recording = record if "sources" in record else record.get("recording")
    if recording is None:
        raise FieldError(f"a {record['type']} has no single recording; save its audio to a file")
    channel_ids = [channel] if isinstance(channel := record.get("channel"), int) else channel
    supervision = (record.get("supervisions") or [{}])[0]
    fields = supervision | (supervision.get("custom") or {}) | (record.get("custom") or {})
    fields |= {"id": record["id"], "recording": recording["id"]}
    if missing := set(channel_ids or ()).difference(*(s["channels"] for s in recording["sources"])):
        raise FieldError(f"the recording has no `channel` {min(missing)}")
    for source in recording["sources"]:
        channels = tuple(
            index
            for index, channel_id in enumerate(source["channels"])
            if channel_ids is None or channel_id in channel_ids
        )
        if not channels:
            continue
        segment = _create_source_segment(source, resolver)
        segment.channels = segment.channels or channels
        _apply_transforms(segment, recording.get("transforms") or [])
        parser.apply_values(segment, fields)
        if recording is not record:
            start_s = parse_time("start", record["start"])
            end_s = start_s + parse_time("duration", record["duration"])
            segment.start_s, segment.end_s = validate_span(start_s, end_s, "`start` and `duration`")
        yield segment


def _rewrite_sources(node: Any, entry: int, paths: AudioPathWriter) -> None:
    """Rewrite every audio source below `node`, including those of tracks and custom fields."""
    if isinstance(node, dict) and isinstance(source := node.get("source"), str):
        if node.get("type") == "command":
            node["source"], is_command = rewrite_command(source, entry, paths)
            node["type"] = "command" if is_command else "file"
        elif node.get("type") in ("file", "url"):
            node["source"] = paths.rewrite(entry, source)
            node["type"] = node["type"] if node["source"] == source else "file"
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            _rewrite_sources(child, entry, paths)


def rewrite_lhotse_record(
    record: JsonObject,
    entry: int,
    paths: AudioPathWriter,
    added_values: Mapping[str, Any],
    replaces_audio: bool,
) -> None:
    """Update `record` in place for a copy of its manifest; `added_values` go into `custom`."""
    _rewrite_sources(record, entry, paths)
    if replaces_audio:  # The new audio is already resampled, and its features differ.
        record.get("recording", record).pop("transforms", None)
        record.pop("features", None)
    if added_values:
        record["custom"] = (record.get("custom") or {}) | dict(added_values)
