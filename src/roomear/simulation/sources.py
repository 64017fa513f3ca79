"""Loading speech, impulse responses and noise from any input that `estimate` accepts."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from roomear.acoustics.measurement import MAX_DURATION_S, check_rir
from roomear.acoustics.speech_band import preprocess_rir
from roomear.audio import SAMPLE_RATE, FloatArray, prefix_audio_errors, resample
from roomear.dsp.levels import normalize_power
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, path_exists
from roomear.io.text import find_header, read_records
from roomear.io.urls import redact_url
from roomear.manifests.discovery import list_segments
from roomear.manifests.paths import resolve_path
from roomear.manifests.reader import open_segment, read_segment
from roomear.manifests.segment import AudioSegment
from roomear.parallel import resolve_job_count

MAX_HOURS = 50  # of speech or of noise, which takes 230 MB of memory an hour
MIN_DURATION_S = 0.1


class MeasuredRIR(NamedTuple):
    """One channel of a measured impulse response `h`, at 16 kHz and without its noise floor."""

    file: str
    room: str
    h: FloatArray


def load_segment_audio(segment: AudioSegment) -> FloatArray:
    """Return the first channel of `segment` at 16 kHz."""
    return resample(*read_segment(segment, MAX_HOURS * 3600))


def _load_segments(segments: Sequence[AudioSegment]) -> list[tuple[AudioSegment, FloatArray]]:
    """Return the segments that are not silent, each with its audio at unit power."""
    loaded, sample_count = [], 0
    with ThreadPoolExecutor(resolve_job_count()) as pool:
        signals = pool.map(load_segment_audio, segments, buffersize=16)
        for segment, audio in zip(segments, signals, strict=True):
            if (sample_count := sample_count + len(audio)) > MAX_HOURS * 3600 * SAMPLE_RATE:
                raise RoomearError(
                    f"{segment.name} takes the audio past the limit of {MAX_HOURS} hours"
                )
            if len(audio) >= MIN_DURATION_S * SAMPLE_RATE and audio.any():
                loaded.append((segment, normalize_power(audio)))
    if segments and not loaded:
        raise RoomearError(
            f"{segments[0].name} and all other inputs are silent or shorter than {MIN_DURATION_S} s"
        )
    return loaded


def get_speaker(segment: AudioSegment, inputs: Sequence[PathLike]) -> str:
    """Return the manifest's speaker, else the top subdirectory of the input, else the file."""
    if speaker := segment.values.get("speaker"):
        return speaker
    for directory in (os.path.join(path, "") for path in inputs):
        if segment.file.startswith(directory):
            return directory + segment.file.removeprefix(directory).partition(os.sep)[0]
    return redact_url(segment.file)


def load_speakers(inputs: Sequence[PathLike]) -> dict[str, FloatArray]:
    """Return all audio of each speaker. The same name in two manifests is two speakers."""
    segments = list_segments(inputs, ["speaker"])
    has_many_manifests = len({segment.manifest for segment in segments}) > 1
    utterances = defaultdict(list)
    for segment, audio in _load_segments(segments):
        name = get_speaker(segment, inputs)
        if has_many_manifests and segment.manifest:
            name = f"{name} in {redact_url(segment.manifest)}"
        utterances[name].append(audio)
    return {name: np.concatenate(utterances.pop(name)) for name in list(utterances)}


def load_noises(inputs: Sequence[PathLike]) -> dict[str, FloatArray]:
    """Return the audio of each noise segment under a unique name."""
    noises: dict[str, FloatArray] = {}
    for segment, audio in _load_segments(list_segments(inputs)):
        name = segment.name
        noises[f"{name} #{len(noises)}" if name in noises else name] = audio
    return noises


def _read_room_names(directory: PathLike) -> dict[str, str]:
    """Return the room of each file in `rirs/`, from any `rirs.csv` beside that directory."""
    if not path_exists(table := f"{os.path.normpath(directory)}.csv"):
        return {}
    rows = (record for _, record in read_records(table, find_header(table, ["file"])))
    return {os.path.abspath(resolve_path(row["file"], table)): row.get("room", "") for row in rows}


def load_rirs(inputs: Sequence[PathLike]) -> list[MeasuredRIR]:
    """Return each channel of each impulse response. Without a room name, a segment is a room."""
    rooms = {file: room for path in inputs for file, room in _read_room_names(path).items()}
    rirs = []
    for segment in list_segments(inputs, ["room"]):
        file = redact_url(segment.file)
        room = segment.values.get("room") or rooms.get(os.path.abspath(file)) or segment.name
        with prefix_audio_errors(file), open_segment(segment) as reader:
            channels = reader.read(max_duration_s=MAX_DURATION_S)
            for rir in [channel for channel in channels if channel.any()] or channels[:1]:
                check_rir(rir, reader.sample_rate)
                rirs.append(MeasuredRIR(file, room, preprocess_rir(rir, reader.sample_rate)))
    return rirs
