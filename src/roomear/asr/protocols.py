"""Which impulse responses each utterance is rendered with, for training and for testing."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from roomear.asr.augmentation import RIRAssignment
from roomear.errors import RoomearError
from roomear.inference.c50_bins import C50Bins
from roomear.simulation.mixing import LabeledRIR
from roomear.simulation.sampling import choose_item

type C50Range = tuple[float, float]  # in dB, including the lower limit only

CONDITIONS: dict[str, C50Range | None] = {
    "clean": None,
    "low": (-math.inf, 10),
    "mid": (10, 20),
    "high": (20, math.inf),
}
COVERED_LAYOUTS = ("ms11", "ms3", "ms5")  # by default, each of their bins has every utterance
PAPER_RIR_COUNT = 24
PAPER_C50_RANGE_DB = (2.5, 27.5)  # the paper's span of 25 dB, centered on the layouts
VALIDATION_ROOM_STRIDE = 8
MIN_ROOMS_TO_SPLIT = 40


def filter_rirs(rirs: Sequence[LabeledRIR], c50_range: C50Range) -> list[LabeledRIR]:
    """Return the `rirs` whose true C50 is in `c50_range`."""
    return [rir for rir in rirs if c50_range[0] <= rir.c50_db < c50_range[1]]


def split_rirs(rirs: list[LabeledRIR]) -> tuple[list[LabeledRIR], list[LabeledRIR]]:
    """Return training and validation responses. The latter are of every eighth room by C50."""
    rooms = list(dict.fromkeys(rir.room for rir in sorted(rirs, key=lambda rir: rir.c50_db)))
    if len(rooms) < MIN_ROOMS_TO_SPLIT:
        return rirs, rirs
    validation_rooms = set(rooms[VALIDATION_ROOM_STRIDE // 2 :: VALIDATION_ROOM_STRIDE])
    return (
        [rir for rir in rirs if rir.room not in validation_rooms],
        [rir for rir in rirs if rir.room in validation_rooms],
    )


def select_paper_rirs(rirs: Sequence[LabeledRIR]) -> list[LabeledRIR]:
    """Return the 24 of `rirs` nearest to evenly spaced C50s, or all if there are no more."""
    remaining, selected = list(rirs), []
    for target_db in np.linspace(*PAPER_C50_RANGE_DB, PAPER_RIR_COUNT)[: len(rirs)]:
        nearest = np.abs([rir.c50_db - target_db for rir in remaining]).argmin()
        selected.append(remaining.pop(nearest))
    return selected


def assign_covering_rirs(
    utterance_count: int, rirs: Sequence[LabeledRIR], rng: Generator
) -> RIRAssignment:
    """Give each utterance a response in every bin of `COVERED_LAYOUTS` for which there is one.

    Overlapping bins share responses, which leaves about eight per utterance.
    """
    ranges = [item for layout in COVERED_LAYOUTS for item in C50Bins.parse(layout).training_ranges]
    ranges.sort(key=lambda c50_range: (c50_range[1], -c50_range[0]))
    candidates_by_range = {c50_range: filter_rirs(rirs, c50_range) for c50_range in ranges}
    assignment = []
    for _ in range(utterance_count):
        assigned: list[LabeledRIR] = []
        for c50_range, candidates in candidates_by_range.items():
            if candidates and not filter_rirs(assigned, c50_range):
                assigned.append(choose_item(rng, candidates))
        assignment.append(assigned)
    return assignment


def assign_single_rirs(
    utterance_count: int,
    rirs: Sequence[LabeledRIR],
    rng: Generator,
    c50_range: C50Range = (-math.inf, math.inf),
) -> RIRAssignment:
    """Give each utterance one of the `rirs` in `c50_range`, or if there is none, the nearest."""
    low, high = c50_range
    candidates = filter_rirs(rirs, c50_range) or [
        min(rirs, key=lambda rir: max(low - rir.c50_db, rir.c50_db - high))
    ]
    return [[choose_item(rng, candidates)] for _ in range(utterance_count)]


def assign_validation_rirs(
    utterance_count: int, rirs: Sequence[LabeledRIR], rng: Generator
) -> RIRAssignment:
    """Give each utterance one response, except for a quarter that stays clean, as in the test."""
    return [
        [choose_item(rng, rirs) if index % len(CONDITIONS) else None]
        for index in range(utterance_count)
    ]


def assign_test_rirs(
    utterance_count: int, rirs: Sequence[LabeledRIR], rng: Generator
) -> RIRAssignment:
    """Give each utterance one response for each of `CONDITIONS`, in that order.

    Raises:
        RoomearError: A condition has no response.
    """
    candidates: list[Sequence[LabeledRIR | None]] = []
    for condition, c50_range in CONDITIONS.items():
        candidates.append(filter_rirs(rirs, c50_range) if c50_range else [None])
        if not candidates[-1]:
            raise RoomearError(
                f"--test-rirs has no impulse response of {condition} C50; the test needs one "
                "under 10 dB, one over 20 dB and one in between"
            )
    return [[choose_item(rng, items) for items in candidates] for _ in range(utterance_count)]
