"""Writing a labeled reverberant corpus: the library call behind `roomear simulate`."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile

from roomear.audio import FloatArray, prefix_audio_errors
from roomear.corpus.clip_ids import create_clip_ids
from roomear.corpus.path_lists import Paths, list_paths
from roomear.dsp.levels import normalize_power
from roomear.errors import RoomearError, format_error
from roomear.io.filesystem import PathLike
from roomear.io.locks import lock_output
from roomear.io.outputs import claim_corpus
from roomear.io.tables import write_table
from roomear.io.urls import is_url, redact_text, redact_url
from roomear.manifests.discovery import list_segments
from roomear.manifests.kaldi_tables import write_kaldi_table
from roomear.manifests.reader import open_segment
from roomear.manifests.segment import AudioSegment
from roomear.parallel import map_in_processes
from roomear.schema import PARAMETERS
from roomear.simulation.matching import read_match_targets
from roomear.simulation.mixing import generate_noise, label_rirs
from roomear.simulation.presets import PRESETS, ConditionSampler, NoiseCondition, Preset
from roomear.simulation.rendering import render_clip
from roomear.simulation.sources import get_speaker, load_noises, load_rirs, load_segment_audio

type TruthRow = dict[str, str | float]

TRUTH_FORMAT = 1
TRUTH_COLUMNS: dict[str, type] = (
    dict.fromkeys(("file", "id", "rir", "room", "speaker", "noise"), str)
    | dict.fromkeys((*PARAMETERS, "c50_full_db"), float)
    | {"format": int, "sti": float}
)
SNR_RANGE_DB = (-100, 200)
BABBLE_UTTERANCE_COUNT = 200
BABBLE_UTTERANCE_S = 15
MIN_SYNTHETIC_ROOMS = 150
MAX_SYNTHETIC_ROOMS = 2000
STAGING_DIRECTORY = ".staging"


@dataclass(frozen=True, kw_only=True)
class SimulationConfig:
    """The options of `simulate_corpus`. Audio is given as files, directories, manifests or "-".

    Attributes:
        speech: Dry speech.
        output: The local directory to write.
        rirs: Impulse responses; without them, synthetic ones are used.
        noise: Recorded noise; without it, synthetic fan noise is used.
        preset: A key of `PRESETS`.
        rooms: Overrides the preset: draw rooms at random, or evenly over C50.
        snr: Overrides the preset: the lowest and highest SNR in dB.
        match: A table of estimates whose C50, T60, DRR and SNR the clips copy.
        count: The number of clips; by default, one per utterance.
        seed: The same seed and inputs give the same corpus, with any number of jobs.
        audio_column: The audio column of `speech`, if it has several.
        jobs: The number of worker processes; by default, one per core.
        force: Write into a directory that holds something else.

    Raises:
        RoomearError: A value is invalid.
    """

    speech: Paths
    output: PathLike
    rirs: Paths = ()
    noise: Paths = ()
    preset: str = "field"
    rooms: Literal["random", "even"] | None = None
    snr: tuple[float, float] | None = None
    match: PathLike | None = None
    count: int | None = None
    seed: int = 0
    audio_column: str | None = None
    jobs: int | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise RoomearError(f"preset must be one of {', '.join(PRESETS)}, not {self.preset!r}")
        if self.rooms not in (None, "random", "even"):
            raise RoomearError(f"rooms must be random or even, not {self.rooms!r}")
        if self.snr and not SNR_RANGE_DB[0] <= self.snr[0] <= self.snr[1] <= SNR_RANGE_DB[1]:
            raise RoomearError(
                f"--snr takes a low and a high value from {SNR_RANGE_DB[0]} to {SNR_RANGE_DB[1]} "
                f"dB, not {self.snr[0]} and {self.snr[1]}"
            )
        if self.count is not None and self.count < 1:
            raise RoomearError(f"count must be at least 1, not {self.count}")
        if is_url(os.fspath(self.output)):
            raise RoomearError(
                f"the output must be a local directory, not {redact_url(self.output)}"
            )

    def get_preset(self) -> Preset:
        """Return the preset with the overrides applied."""
        preset = PRESETS[self.preset]
        if self.rooms:
            preset = replace(preset, is_even=self.rooms == "even")
        if self.snr:
            kinds = (condition.kind for condition in preset.conditions if condition.kind != "none")
            preset = replace(preset, conditions=[NoiseCondition(kind, *self.snr) for kind in kinds])
        return preset


@dataclass(frozen=True)
class _ClipRenderer:
    """Renders the clip with a given index into `directory`, and returns its row of truth.csv."""

    directory: Path
    seed: int
    segments: Sequence[AudioSegment]
    speakers: Sequence[str]
    ids: Sequence[str]
    sampler: ConditionSampler
    noises: Sequence[FloatArray]
    babble: Sequence[tuple[str, FloatArray]]

    def __call__(self, index: int) -> TruthRow:
        rng = np.random.default_rng([self.seed, 2, index])
        segment = self.segments[index % len(self.segments)]
        speaker = self.speakers[index % len(self.segments)]
        room, kind, snr_db = self.sampler.sample(rng, index)
        others = [audio for name, audio in self.babble if name != speaker]
        file = f"audio/{self.ids[index]}.flac"

        def create_noise(speech: FloatArray) -> FloatArray:
            return generate_noise(rng, kind, len(speech), self.noises, others or [speech])

        with prefix_audio_errors(segment.name), open_segment(segment) as reader:
            render_clip(reader, self.directory / file, room.h, create_noise, snr_db)
        speaker = segment.values.get("speaker") or os.path.basename(speaker)
        return {
            "file": file,
            "id": self.ids[index],
            "rir": room.file,
            "room": redact_text(room.room),
            "speaker": "_".join(speaker.split()),
            "noise": kind,
            "snr_db": snr_db,
            "format": TRUTH_FORMAT,
            **room.truth,
        }


def _create_renderer(config: SimulationConfig, directory: Path) -> _ClipRenderer:
    speech, preset = list_paths(config.speech), config.get_preset()
    targets = read_match_targets(config.match) if config.match else []
    segments = list_segments(speech, ["speaker", "text"], audio_column=config.audio_column)
    rng = np.random.default_rng([config.seed, 0])
    count = config.count or len(segments)
    if count < len(segments):
        segments = [segments[i] for i in sorted(rng.choice(len(segments), count, replace=False))]
    speakers = [get_speaker(segment, speech) for segment in segments]
    synthetic_count = min(max(count, MIN_SYNTHETIC_ROOMS), MAX_SYNTHETIC_ROOMS)
    rooms = label_rirs(load_rirs(list_paths(config.rirs)), synthetic_count, [config.seed, 1])
    babble = []
    if any(condition.kind == "babble" for condition in preset.conditions):
        for index in rng.permutation(len(segments))[:BABBLE_UTTERANCE_COUNT]:
            segment = segments[index]
            end_s = min(segment.end_s, segment.start_s + BABBLE_UTTERANCE_S)
            if (audio := load_segment_audio(replace(segment, end_s=end_s))).any():
                babble.append((speakers[index], normalize_power(audio)))
    return _ClipRenderer(
        directory,
        config.seed,
        segments,
        speakers,
        create_clip_ids(segments, count),
        ConditionSampler(preset, rooms, targets),
        list(load_noises(list_paths(config.noise)).values()),
        babble,
    )


def _write_tables(
    directory: Path, rows: Sequence[TruthRow], segments: Sequence[AudioSegment]
) -> None:
    """Write truth.csv, and the tables of a Kaldi data directory."""
    tables: dict[str, list[tuple[str, str]]] = {"wav.scp": [], "utt2spk": [], "text": []}
    for index, row in enumerate(rows):
        key = str(row["id"])
        tables["wav.scp"].append((key, str(row["file"])))
        tables["utt2spk"].append((key, str(row["speaker"])))
        if text := segments[index % len(segments)].values.get("text"):
            tables["text"].append((key, " ".join(text.split())))
    for name, entries in tables.items():
        if entries:
            write_kaldi_table(str(directory / name), sorted(entries))
    write_table(directory / "truth.csv", rows, TRUTH_COLUMNS)


def simulate_corpus(
    config: SimulationConfig, on_progress: Callable[[int, int], object] | None = None
) -> int:
    """Render dry speech in rooms with noise, and write the audio with its true parameters.

    An earlier corpus in the output stays intact until all new clips are rendered.

    Args:
        config: The inputs, the output and the options.
        on_progress: Called with the numbers of completed and total clips.

    Returns:
        The number of clips.

    Raises:
        RoomearError: An input cannot be read or is silent, or the output may not be written.
    """
    output, speech = Path(config.output), list_paths(config.speech)
    inputs = [*list_paths(config.rirs), *list_paths(config.noise), *list_paths(config.match)]
    if [*speech, *inputs].count("-") > 1:
        raise RoomearError("standard input (-) can be read only once")
    staging = output / STAGING_DIRECTORY
    with (
        lock_output(output),
        claim_corpus(output, "simulate", speech, inputs=inputs, force=config.force),
    ):
        try:
            shutil.rmtree(staging, ignore_errors=True)
            renderer, rows = _create_renderer(config, staging), []
            (staging / "audio").mkdir(parents=True)
            for row in map_in_processes(renderer, range(len(renderer.ids)), config.jobs):
                rows.append(row)
                if on_progress:
                    on_progress(len(rows), len(renderer.ids))
            (output / "audio").mkdir(exist_ok=True)
            (output / "truth.csv").unlink(missing_ok=True)  # it must never label other audio
            for row in rows:
                (staging / str(row["file"])).replace(output / str(row["file"]))
            _write_tables(output, rows, renderer.segments)
        except (OSError, soundfile.SoundFileError) as error:
            raise RoomearError(f"cannot write {output}: {format_error(error)}") from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return len(rows)
