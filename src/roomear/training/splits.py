"""Loading the source audio, with some speakers, rooms and noises held out for validation."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.inference.estimator import get_default_estimator
from roomear.simulation.source_data import AudioBank, SourceData
from roomear.simulation.sources import load_noises, load_rirs, load_speakers
from roomear.training.config import TrainingConfig

VALIDATION_FRACTION = 0.04
MIN_GROUPS_TO_SPLIT = 4
MAX_LISTED_NAMES = 3
QUALITY_EXCERPT_S = 10
# The C50, SNR and DRR in dB assumed for a speaker who gets no estimate.
DRY_QUALITY_DB = (60, 60, 40)
ROOMY_QUALITY_DB = (20, 20, 5)


def _split_groups[T](
    kind: str, groups: Mapping[str, T], on_message: Callable[[str], None]
) -> tuple[list[T], list[T]]:
    """Return the groups for training and for validation. Very few groups all serve both."""
    names = sorted(groups)
    count = max(1, round(VALIDATION_FRACTION * len(names))) * (len(names) >= MIN_GROUPS_TO_SPLIT)
    held_out = [names[index] for index in np.random.default_rng(0).permutation(len(names))[:count]]
    training = [groups[name] for name in sorted(set(names).difference(held_out))]
    if groups:
        listed = ", ".join(held_out) if count <= MAX_LISTED_NAMES else count
        on_message(f"{kind}: {len(training)} to train on; held out: {listed or 'none (too few)'}")
    return training, [groups[name] for name in held_out] or training


def estimate_speaker_quality(
    speakers: Sequence[FloatArray], fallback_db: tuple[float, float, float], jobs: int | None
) -> FloatArray:
    """Return the C50, SNR and DRR in dB of each speaker's own recording, shape (speakers, 3)."""
    excerpts = [audio[: QUALITY_EXCERPT_S * SAMPLE_RATE] for audio in speakers]
    rows = [
        (row.c50_db, row.snr_db, row.drr_db) if row.status == "ok" else fallback_db
        for row in get_default_estimator().estimate_many(excerpts, SAMPLE_RATE, jobs=jobs)
    ]
    return np.array(rows, np.float32).reshape(-1, 3)


def _store_split(
    directory: Path,
    dry_speakers: Sequence[FloatArray],
    roomy_speakers: Sequence[FloatArray],
    rooms: Iterable[Iterable[FloatArray]],
    noises: Iterable[FloatArray],
    jobs: int | None,
) -> SourceData:
    """Write one split's audio to the new `directory`, and return it memory-mapped."""
    directory.mkdir()
    quality = [
        estimate_speaker_quality(dry_speakers, DRY_QUALITY_DB, jobs),
        estimate_speaker_quality(roomy_speakers, ROOMY_QUALITY_DB, jobs),
    ]
    return SourceData(
        AudioBank.write(directory / "speech.f32", chain(dry_speakers, roomy_speakers)),
        np.concatenate(quality),
        len(dry_speakers),
        AudioBank.write(directory / "rirs.f32", chain.from_iterable(rooms)),
        AudioBank.write(directory / "noises.f32", noises),
    )


def load_splits(
    config: TrainingConfig, directory: Path, on_message: Callable[[str], None]
) -> tuple[SourceData, SourceData]:
    """Return the training data and the validation data.

    Args:
        config: Names the audio.
        directory: Receives the memory-mapped audio, and must outlive the results.
        on_message: Receives a description of each split.
    """
    speakers, held_out_speakers = _split_groups(
        "speakers", load_speakers(config.speech), on_message
    )
    rirs_by_room = defaultdict(list)
    for measured in load_rirs(config.rirs):
        rirs_by_room[measured.room].append(measured.h)
    rooms, held_out_rooms = _split_groups("rooms", rirs_by_room, on_message)
    noises, held_out_noises = _split_groups("noises", load_noises(config.noise), on_message)
    roomy_speakers = list(load_speakers(config.roomy_speech).values())
    return (
        _store_split(directory / "training", speakers, roomy_speakers, rooms, noises, config.jobs),
        _store_split(
            directory / "validation",
            held_out_speakers,
            [],
            held_out_rooms,
            held_out_noises,
            config.jobs,
        ),
    )
