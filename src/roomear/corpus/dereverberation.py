"""Dereverberating a corpus into a directory, with its manifests."""

import dataclasses
import hashlib
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
import soundfile

from roomear.corpus.output_names import (
    assign_manifest_directories,
    assign_names,
    compute_recording_key,
)
from roomear.corpus.processor import FileProcessor
from roomear.corpus.runner import ProgressCallback, run_tasks
from roomear.corpus.tasks import JobConfig, Task, collect_tasks
from roomear.dereverberation.mask import MASK_FILE
from roomear.dereverberation.presets import DEFAULT_PRESET, get_mask_exponent
from roomear.dereverberation.stream import Dereverberator
from roomear.errors import RoomearError
from roomear.inference.estimator import get_default_estimator
from roomear.io.filesystem import (
    PathLike,
    get_absolute_path,
    get_canonical_path,
    get_fingerprint,
    write_atomically,
)
from roomear.io.outputs import claim_corpus
from roomear.io.signatures import SOFTWARE_TAG
from roomear.io.urls import join_path, redact_url
from roomear.manifests.formats import open_manifest
from roomear.manifests.reader import open_recording
from roomear.manifests.segment import AudioSegment

MAX_FLAC_CHANNEL_COUNT = 8
MAX_FLAC_SAMPLE_RATE = 655_350
FULL_SCALE = 1 << 23  # 24 bits, so that clear 16-bit and 24-bit audio is copied exactly


@dataclass(frozen=True, kw_only=True)
class DereverberationConfig(JobConfig):
    """The options of `dereverberate_corpus`: those of `JobConfig`, and the following.

    Attributes:
        output: The directory to write.
        preset: What the audio is for: "whisper", "wav2vec2" or "listening".
    """

    output: PathLike = field()
    preset: str = DEFAULT_PRESET

    def __post_init__(self) -> None:
        get_mask_exponent(self.preset)


@dataclass(frozen=True)
class DereverberatedFile:
    """The result for one recording.

    Attributes:
        file: The source's path or redacted URL.
        key: The source's `compute_recording_key`.
        status: "unchanged" if the output is a copy of clear speech or of audio without speech.
        message: The error, or a warning.
        output: The written file, relative to the output directory.
        fingerprint: The state of that file, by which a later run recognizes it.
    """

    file: str
    key: str
    status: Literal["dereverberated", "unchanged", "error"]
    message: str = ""
    output: str = ""
    fingerprint: str = ""


@dataclass(frozen=True)
class DereverberationResult:
    """The number of files with each status, taken from an earlier run, and without audio."""

    status_counts: Counter[str]
    resumed_count: int
    skipped_count: int


@dataclass(frozen=True)
class _DereverberationProcessor(FileProcessor[DereverberatedFile]):
    output_directory: str
    preset: str
    names: Mapping[str, str]  # by recording key, without an extension

    def get_key(self) -> str:
        mask_digest = hashlib.sha256(MASK_FILE.read_bytes()).hexdigest()
        model_name = get_default_estimator().model.name
        return f"dereverb {version('roomear')} {model_name} {mask_digest} {self.preset}"

    def process(self, task: Task) -> list[DereverberatedFile]:
        row, peak = self._write_audio(task[0], gain=1.0)
        if peak > 1:
            row, _ = self._write_audio(task[0], gain=1 / peak)
        return [row]

    def _write_audio(self, segment: AudioSegment, gain: float) -> tuple[DereverberatedFile, float]:
        """Write the recording of `segment` times `gain`. Return its row and its unclipped peak."""
        key, peak = compute_recording_key(segment), 0.0
        with open_recording(segment) as reader:
            sample_rate, channel_count = round(reader.sample_rate), reader.channel_count
            is_flac = (
                channel_count <= MAX_FLAC_CHANNEL_COUNT and sample_rate <= MAX_FLAC_SAMPLE_RATE
            )
            extension, file_format = (".flac", "FLAC") if is_flac else (".wav", "RF64")
            path = join_path(self.output_directory, name := self.names[key] + extension)
            dereverberator = Dereverberator(sample_rate, self.preset)
            with (
                write_atomically(path, durable=False) as temporary,
                soundfile.SoundFile(
                    temporary, "w", sample_rate, channel_count, "PCM_24", format=file_format
                ) as writer,
            ):
                writer.software = SOFTWARE_TAG
                for block in dereverberator.process(reader.read_blocks()):
                    peak = max(peak, float(np.abs(block).max()))
                    samples = np.rint(block.T * (gain * FULL_SCALE))
                    writer.write(samples.clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int32) << 8)
                if not reader.position:
                    raise RoomearError(reader.damage or "it has no samples")
        attenuation = f"attenuated by {-20 * np.log10(gain):.2f} dB to prevent clipping"
        messages = (segment.warning, reader.damage, attenuation if gain < 1 else "")
        row = DereverberatedFile(
            redact_url(segment.file),
            key,
            "dereverberated" if dereverberator.is_modified else "unchanged",
            "; ".join(filter(None, messages)),
            name,
            get_fingerprint(path)[1],
        )
        return row, peak

    def create_error_rows(self, task: Task, message: str) -> list[DereverberatedFile]:
        file, key = redact_url(task[0].file), compute_recording_key(task[0])
        return [DereverberatedFile(file, key, "error", message)]

    def encode_row(self, row: DereverberatedFile) -> Any:
        return dataclasses.astuple(row)

    def decode_row(self, value: Any) -> DereverberatedFile:
        return DereverberatedFile(*value)

    def is_reusable(self, rows: list[DereverberatedFile]) -> bool:
        (row,) = rows
        if posixpath.splitext(row.output)[0] != self.names[row.key]:
            return False
        try:
            fingerprint = get_fingerprint(join_path(self.output_directory, row.output))[1]
        except OSError:
            return False
        return fingerprint == row.fingerprint != ""


def _exclude_output(
    output: str, sources: list[str], segments: Iterator[AudioSegment]
) -> Iterator[AudioSegment]:
    """Skip earlier outputs below an input directory, and refuse other inputs within `output`."""
    root = Path(get_canonical_path(output))
    is_below_input = any(Path(get_canonical_path(source)) in root.parents for source in sources)
    for segment in segments:
        for path in filter(None, (segment.storage_path, segment.manifest)):
            if path != "-" and Path(get_canonical_path(path)).is_relative_to(root):
                if is_below_input and not segment.manifest:
                    break
                raise RoomearError(
                    f"{redact_url(output)} contains the input {redact_url(path)}; "
                    "choose another output"
                )
        else:
            yield segment


def dereverberate_corpus(
    config: DereverberationConfig,
    on_progress: ProgressCallback | None = None,
    on_file: Callable[[DereverberatedFile], object] | None = None,
) -> DereverberationResult:
    """Write each recording, dereverberated, to `<stem>.flac` in the directory `config.output`.

    Recordings keep their length, sample rate and channels, so the spans of a manifest stay valid.
    Each manifest is copied with the new paths. Running the same job again resumes it.

    Args:
        config: The inputs, the output directory, and where to run.
        on_progress: Called with the numbers of completed and total files.
        on_file: Called with the result for each recording, in input order.

    Returns:
        The counts of files. A file that fails is counted, and is left out of the manifests.

    Raises:
        RoomearError: If there is no audio, or the output may not be replaced or cannot be written.
    """
    output = os.fspath(config.output)
    sources, given_segments = config.split_inputs()
    outputs: dict[str, str] = {}
    written_names: set[str] = set()
    status_counts = Counter[str]()

    def get_audio_path(segment: AudioSegment) -> str | None:
        name = outputs.get(compute_recording_key(segment))
        return name and join_path(output, name)

    with collect_tasks(config, transform=partial(_exclude_output, output, sources)) as tasks:
        directories = assign_manifest_directories(tasks.iterate_segments())
        files_by_directory: dict[str, dict[str, str]] = {}
        for first, *_ in tasks:
            files = files_by_directory.setdefault(directories.get(first.manifest or "", ""), {})
            files[compute_recording_key(first)] = first.file
        names = {
            key: posixpath.join(directory, name)
            for directory, files in files_by_directory.items()
            for key, name in assign_names(files).items()
        }
        processor = _DereverberationProcessor(get_absolute_path(output), config.preset, names)
        claim = claim_corpus(
            output,
            "dereverb",
            [*sources, *{segment.storage_path for segment in given_segments}],
            force=config.force,
            keep_file=written_names.__contains__,
        )
        with run_tasks(processor, tasks, config, on_progress, claim) as results:
            for (row,) in results:
                status_counts[row.status] += 1
                if row.output:
                    outputs[row.key] = row.output
                if on_file:
                    on_file(row)
            written_names.update(outputs.values())
            for path, directory in directories.items():
                if manifest := open_manifest(path, audio_column=config.audio_column):
                    manifest.write_with_audio(join_path(output, directory), get_audio_path)
        return DereverberationResult(status_counts, tasks.resumed_count, tasks.skipped_count)
