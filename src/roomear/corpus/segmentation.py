"""Cutting a corpus into clips: the library call behind `roomear segment`."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from roomear.corpus.rttm import Diarization
from roomear.corpus.runner import ProgressCallback, run_tasks
from roomear.corpus.segment_export import WRITERS, find_reference_error
from roomear.corpus.segment_worker import CLIP_DIRECTORY, RecordingResult, SegmentationWorker
from roomear.corpus.tasks import JobConfig, collect_tasks
from roomear.errors import RoomearError
from roomear.inference.estimator import Estimator
from roomear.io.filesystem import PathLike, get_canonical_path
from roomear.io.outputs import claim_corpus
from roomear.io.urls import join_path
from roomear.manifests.segment import AudioSegment
from roomear.model_file import DEFAULT_MODEL
from roomear.schema import PARAMETERS_WITH_INTERVALS
from roomear.segmentation.planning import ClipRules

# Diarizers mark speech tightly, so a clip may extend this far into time that is in no turn.
TURN_MARGIN_S = 0.16
MAX_TURN_GAP_S = 1.0  # one speaker's turns are joined across a shorter pause


@dataclass(frozen=True, kw_only=True)
class SegmentationConfig(JobConfig, ClipRules):
    """The options of `segment_corpus`: those of `JobConfig` and `ClipRules`, and the following.

    Attributes:
        output: The directory to write.
        format: "audiofolder" writes the clips' audio and `metadata.csv`. The others write only a
            manifest of spans.
        model: A bundled model's name, a model file, or a loaded `Estimator`.
        channel: The only channel to cut, from 0; by default, every channel with its own signal.
        rttm: An RTTM file, or a directory of them. Each clip then has one speaker and no overlap.

    Raises:
        RoomearError: An option is invalid.
    """

    output: PathLike = field()
    format: Literal["audiofolder", "kaldi", "nemo", "lhotse"] = "audiofolder"
    model: PathLike | Estimator = DEFAULT_MODEL
    channel: int | None = None
    rttm: PathLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.output:
            raise RoomearError("segmenting needs an output directory")
        if self.format not in WRITERS:
            raise RoomearError(f"format must be one of {', '.join(WRITERS)}, not {self.format!r}")


@dataclass
class SegmentationResult:
    """The outcome of `segment_corpus`.

    Attributes:
        clip_count: The number of clips.
        kept_hours: Their duration.
        input_hours: The duration that was examined, over all channels.
        dropped_hours: The speech that is in no clip, by reason.
        error_count: Files that could not be read.
        resumed_count: Files whose clips were kept from an earlier run.
        skipped_count: Files in input directories that have no audio or video extension.
    """

    clip_count: int = 0
    kept_hours: float = 0.0
    input_hours: float = 0.0
    dropped_hours: Counter[str] = field(default_factory=Counter)
    error_count: int = 0
    resumed_count: int = 0
    skipped_count: int = 0

    def add_recording(self, recording: RecordingResult) -> None:
        """Add the counts and durations of one file."""
        estimates = [clip.estimate for clip in recording.clips]
        self.clip_count += len(estimates)
        self.kept_hours += sum((row.end_s or 0) - (row.start_s or 0) for row in estimates) / 3600
        self.input_hours += recording.duration_s / 3600
        self.dropped_hours.update({key: s / 3600 for key, s in recording.dropped_s.items()})
        self.error_count += recording.is_error


def _create_worker(config: SegmentationConfig) -> SegmentationWorker:
    estimator = config.model if isinstance(config.model, Estimator) else Estimator(config.model)
    for limit in config.limits.to_list():
        output = "c50_sigma_db" if limit.column == "c50_low_db" else limit.column
        if limit.column in PARAMETERS_WITH_INTERVALS and output not in estimator.model.outputs:
            raise RoomearError(f"the model {estimator.model.name} does not estimate {limit.column}")
    return SegmentationWorker(
        estimator,
        ClipRules(
            min_duration=config.min_duration, max_duration=config.max_duration, limits=config.limits
        ),
        config.channel,
        audio_directory=os.fspath(config.output) if config.format == "audiofolder" else None,
        is_diarized=bool(config.rttm),
        decodes_to_end=config.format in ("kaldi", "lhotse"),
    )


def _prepare_segments(
    segments: Iterator[AudioSegment], config: SegmentationConfig
) -> Iterator[AudioSegment]:
    # An input directory may contain the output, whose clips are not inputs of the next run.
    clip_prefix = join_path(
        get_canonical_path(join_path(os.fspath(config.output), CLIP_DIRECTORY)), ""
    )
    segments = (s for s in segments if not get_canonical_path(s.file).startswith(clip_prefix))
    if config.rttm:
        diarization = Diarization(config.rttm, TURN_MARGIN_S, MAX_TURN_GAP_S)
        segments = diarization.split_segments(segments)
    for segment in segments:
        needs_reference = config.format != "audiofolder" and not segment.error
        if cause := needs_reference and find_reference_error(segment):
            error = f"a {config.format} manifest cannot refer to it: {cause}; omit --format"
            segment = dataclasses.replace(segment, error=error)
        yield segment


def segment_corpus(
    config: SegmentationConfig,
    on_progress: ProgressCallback | None = None,
    *,
    on_message: Callable[[str, str], object] | None = None,
) -> SegmentationResult:
    """Cut recordings into clips of speech that meet `config.limits`. A second call resumes.

    Clips are cut at pauses and where the acoustics change. A file that cannot be read is reported,
    and the job continues.

    Args:
        config: The inputs, the output and the options.
        on_progress: Called with the numbers of completed and total files.
        on_message: Called with a file and its error or warning.

    Returns:
        The counts and durations. The clips are described in the output directory.

    Raises:
        RoomearError: An option or the only input is invalid, or the output cannot be written.
    """
    worker, result = _create_worker(config), SegmentationResult()
    directory = os.fspath(config.output)
    current_files: set[str | None] = set()

    def record_results(rows: Iterable[list[RecordingResult]]) -> Iterator[RecordingResult]:
        for (recording,) in rows:
            result.add_recording(recording)
            current_files.update(clip.file_name for clip in recording.clips)
            if recording.is_error:  # its earlier clips stay, since the failure may be temporary
                current_files.add(f"{CLIP_DIRECTORY}/{recording.name}")
            if on_message and recording.message:
                on_message(recording.file, recording.message)
            yield recording

    claim = claim_corpus(
        directory,
        "segment",
        config.split_inputs()[0],
        inputs=[config.rttm] if config.rttm else [],
        force=config.force,
        keep_file=lambda name: name in current_files or name.rpartition("/")[0] in current_files,
    )
    prepare_segments = partial(_prepare_segments, config=config)
    with (
        collect_tasks(config, ["speaker", "recording"], prepare_segments) as tasks,
        run_tasks(worker, tasks, config, on_progress, claim) as rows,
    ):
        WRITERS[config.format](directory, record_results(rows))
    result.resumed_count, result.skipped_count = tasks.resumed_count, tasks.skipped_count
    return result
