"""Describing clips as a Hugging Face audio folder, or as Kaldi, NeMo or lhotse spans."""

import dataclasses
import json
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from roomear.corpus.segment_worker import ClipRecord, RecordingResult
from roomear.io.filesystem import get_absolute_path
from roomear.io.tables import write_table
from roomear.io.text import write_text_atomically
from roomear.io.urls import is_url, join_path, redact_url
from roomear.manifests.kaldi_tables import write_kaldi_table
from roomear.manifests.segment import AudioSegment
from roomear.schema import COLUMNS

SOURCE_COLUMNS = ("file", "id", "channel", "start_s", "end_s")
VALUE_COLUMNS = {
    name: kind
    for name, kind in COLUMNS.items()
    if name not in (*SOURCE_COLUMNS, "status", "group", "message", "format")
}
# The source's columns have a prefix, because a bare `start_s` would mean a span of the clip.
METADATA_COLUMNS = (
    {"file_name": str, "duration_s": float, "speaker": str}
    | {f"source_{name}": COLUMNS[name] for name in SOURCE_COLUMNS}
    | VALUE_COLUMNS
)
SOX_EXTENSIONS = (".wav", ".flac", ".sph")
KALDI_TABLES = ("wav.scp", "reco2dur", "segments", "text", "utt2spk", "utt2dur")


def find_reference_error(segment: AudioSegment) -> str | None:
    """Return why a manifest of spans cannot refer to the audio of `segment`, or None."""
    if segment.locator or (segment.conversion and segment.conversion.downmix):
        return "it is not a plain audio file"
    if redact_url(segment.file) != segment.file:
        return "its URL has credentials or a query, which are never stored"
    if not segment.file.isprintable() or segment.file.rstrip().endswith("|"):
        return "its name would not stay a file name in a manifest"
    return None


def _get_duration_s(clip: ClipRecord) -> float:
    return round((clip.estimate.end_s or 0) - (clip.estimate.start_s or 0), 6)


def _get_values(clip: ClipRecord) -> dict[str, Any]:
    values = ((name, getattr(clip.estimate, name)) for name in VALUE_COLUMNS)
    return {name: value for name, value in values if value is not None}


def _write_json_lines(path: str, records: Iterable[dict[str, Any]]) -> None:
    with write_text_atomically(path) as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def _write_audiofolder(directory: str, results: Iterable[RecordingResult]) -> None:
    def create_row(clip: ClipRecord) -> dict[str, Any]:
        values = clip.estimate.as_dict()
        return (
            {"file_name": clip.file_name, "duration_s": _get_duration_s(clip)}
            | {"speaker": clip.estimate.group}
            | {f"source_{name}": values[name] for name in SOURCE_COLUMNS}
            | values
        )

    rows = (create_row(clip) for result in results for clip in result.clips)
    write_table(join_path(directory, "metadata.csv"), rows, METADATA_COLUMNS)


def _write_nemo(directory: str, results: Iterable[RecordingResult]) -> None:
    def create_record(result: RecordingResult, clip: ClipRecord) -> dict[str, Any]:
        record = {
            "audio_filepath": get_absolute_path(result.file),
            "offset": clip.estimate.start_s,
            "duration": _get_duration_s(clip),
            "text": "",
            "id": clip.name,
        }
        if result.channel_count > 1:
            record["channel_selector"] = clip.estimate.channel
        if clip.estimate.group:
            record["speaker"] = clip.estimate.group
        return record | _get_values(clip)

    records = (create_record(result, clip) for result in results for clip in result.clips)
    _write_json_lines(join_path(directory, "manifest.json"), records)


def _create_lhotse_cuts(result: RecordingResult) -> Iterator[dict[str, Any]]:
    channels = list(range(result.channel_count))
    source = get_absolute_path(result.file)
    for clip in result.clips:
        span = {"duration": _get_duration_s(clip), "channel": clip.estimate.channel}
        supervision = {"id": clip.name, "recording_id": result.name, "start": 0.0} | span
        if clip.estimate.group:
            supervision["speaker"] = clip.estimate.group
        yield {
            "id": clip.name,
            "start": clip.estimate.start_s,
            **span,
            "supervisions": [supervision],
            "recording": {
                "id": result.name,
                "sources": [
                    {
                        "type": "url" if is_url(source) else "file",
                        "channels": channels,
                        "source": source,
                    }
                ],
                "sampling_rate": round(result.sample_rate),
                "num_samples": result.sample_count,
                "duration": result.sample_count / result.sample_rate,
                "channel_ids": channels,
            },
            "custom": _get_values(clip),
            "type": "MonoCut",
        }


def _write_lhotse(directory: str, results: Iterable[RecordingResult]) -> None:
    cuts = (cut for result in results for cut in _create_lhotse_cuts(result))
    _write_json_lines(join_path(directory, "cuts.jsonl.gz"), cuts)


def _format_kaldi_source(result: RecordingResult, channel: int) -> str:
    """Return the `wav.scp` entry. Kaldi can select a channel only with a command."""
    path = get_absolute_path(result.file)
    if result.channel_count == 1:
        return path
    if os.path.splitext(path)[1].lower() in SOX_EXTENSIONS and not is_url(path):
        return f"sox {shlex.quote(path)} -t wav - remix {channel + 1} |"
    return (
        f"ffmpeg -nostdin -v error -i {shlex.quote(path)} -af 'pan=mono|c0=c{channel}' -f wav - |"
    )


def _write_kaldi(directory: str, results: Iterable[RecordingResult]) -> None:
    """Kaldi needs sorted tables, and utterance ids that start with the speaker id."""
    tables: dict[str, dict[str, str]] = {name: {} for name in KALDI_TABLES}
    utterances = defaultdict(list)
    rows = []
    for result in results:
        for clip in result.clips:
            estimate = clip.estimate
            recording = f"{result.name}-{estimate.channel}"
            # A speaker id is per recording, as in a diarizer's output.
            speaker = "-".join([*(estimate.group or "").split(), recording])
            utterance = speaker + clip.name.removeprefix(recording)
            tables["wav.scp"][recording] = _format_kaldi_source(result, estimate.channel or 0)
            tables["segments"][utterance] = f"{recording} {estimate.start_s} {estimate.end_s}"
            tables["reco2dur"][recording] = str(result.sample_count / result.sample_rate)
            tables["text"][utterance] = ""
            tables["utt2spk"][utterance] = speaker
            tables["utt2dur"][utterance] = str(_get_duration_s(clip))
            utterances[speaker].append(utterance)
            rows.append(
                dataclasses.replace(estimate, id=utterance, file=get_absolute_path(result.file))
            )
    tables["spk2utt"] = {speaker: " ".join(sorted(ids)) for speaker, ids in utterances.items()}
    for name, table in tables.items():
        write_kaldi_table(join_path(directory, name), sorted(table.items()))
    write_table(join_path(directory, "estimates.csv"), (row.as_dict() for row in rows), COLUMNS)


WRITERS: dict[str, Callable[[str, Iterable[RecordingResult]], None]] = {
    "audiofolder": _write_audiofolder,
    "kaldi": _write_kaldi,
    "nemo": _write_nemo,
    "lhotse": _write_lhotse,
}
