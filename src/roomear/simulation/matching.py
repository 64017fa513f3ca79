"""Impulse responses that match the C50, T60 and DRR of a user's recordings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from roomear.acoustics import parameters
from roomear.acoustics.parameters import DIRECT_S, EARLY_S, find_onset
from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike
from roomear.schema import MAX_C50_DB
from roomear.simulation.mixing import LabeledRIR, label_rir
from roomear.simulation.rir_filters import NEPERS_PER_T60, compute_delays_s, normalize_energy

# A response within these differences from the target is used unchanged.
C50_TOLERANCE_DB = 1.0
LOG_T60_TOLERANCE = 0.1
DRR_TOLERANCE_DB = 1.5
CANDIDATE_COUNT = 8  # of the nearest responses, from which one is drawn and adapted
ITERATION_COUNT = 6
MAX_EARLY_DEVIATION = 4.0  # of the energy from 5 to 50 ms, as a ratio to an exponential decay's
EARLY_FADE_S = 0.005
T60_RANGE_S = (0.05, 10)


class MatchTarget(NamedTuple):
    """One row of estimates. All but `c50_db` may be NaN, and are then not matched."""

    c50_db: float
    t60_s: float
    drr_db: float
    snr_db: float


def read_match_targets(results: PathLike) -> list[MatchTarget]:
    """Return the rows of a results table that have an estimate.

    Raises:
        RoomearError: The table cannot be read, or has no such row.
    """
    from roomear.corpus.results import get_float_column, read_results

    table = read_results(results)
    rows = np.stack([get_float_column(table, name) for name in MatchTarget._fields], axis=1)
    rows[~np.isfinite(rows)] = np.nan
    rows = rows.clip((-20, T60_RANGE_S[0], -25, -100), (MAX_C50_DB, T60_RANGE_S[1], 40, 200))
    if not len(rows := rows[~np.isnan(rows[:, 0])]):
        raise RoomearError(f"{results} has no row with an estimate to match")
    return [MatchTarget(*row) for row in rows.tolist()]


def _compute_energy_fractions(c50_db: float, drr_db: float) -> np.ndarray:
    """Return the fractions of the direct sound, the early reflections and the late part."""
    direct, late = special.expit(np.array([drr_db, -c50_db]) * np.log(10) / 10)
    return np.array([direct, max(1 - direct - late, 1e-9), late])


def _compute_target_fractions(c50_db: float, drr_db: float, t60_s: float) -> np.ndarray:
    """Return fractions with the exact C50, and as near to `drr_db` as a room with `t60_s` comes."""
    _, early, late = _compute_energy_fractions(c50_db, drr_db)
    diffuse = late * np.expm1(2 * NEPERS_PER_T60 * (EARLY_S - DIRECT_S) / t60_s)
    if np.isnan(drr_db):
        early = diffuse
    early = np.clip(early, diffuse / MAX_EARLY_DEVIATION, diffuse * MAX_EARLY_DEVIATION)
    early = min(early, 0.95 * (1 - late))
    return np.array([1 - early - late, early, late])


def adapt_rir(rir: FloatArray, target: MatchTarget) -> FloatArray:
    """Change the decay rate of `rir`, and the gains of its early reflections and its late part.

    Estimates may contradict each other. C50 then has priority, followed by T60.

    Args:
        rir: A response at 16 kHz whose T60 is not much shorter than the target's.
        target: The parameters to reach.

    Returns:
        A response of unit energy.
    """
    delays_s = compute_delays_s(len(rir), find_onset(rir))
    is_direct = delays_s < DIRECT_S
    late_weight = special.expit((delays_s - EARLY_S) / EARLY_FADE_S)
    t60_s = target.t60_s
    for _ in range(ITERATION_COUNT):
        if np.isfinite(current_t60_s := parameters.compute_t60_s(rir)):
            t60_s = current_t60_s if np.isnan(t60_s) else t60_s
            slope = NEPERS_PER_T60 * max(1 / t60_s - 1 / current_t60_s, -0.2 / current_t60_s)
            rir = rir * np.exp(-slope * delays_s)
        c50_db, drr_db = (
            parameters.compute_energy_ratios_db(rir, s)[0] for s in (EARLY_S, DIRECT_S)
        )
        expected = _compute_target_fractions(
            target.c50_db, target.drr_db, np.nan_to_num(t60_s, nan=0.3)
        )
        direct, early, late = np.log(expected / _compute_energy_fractions(c50_db, drr_db)) / 2
        log_gains = np.where(is_direct, direct, early + (late - early) * late_weight)
        rir = normalize_energy(rir * np.exp(log_gains))
    return rir


def _synthesize_rir(rng: Generator, t60_s: float) -> FloatArray:
    """Return a direct sound and exponentially decaying noise."""
    delays_s = compute_delays_s(round((1.1 * t60_s + EARLY_S) * SAMPLE_RATE), 0)
    rir = rng.normal(0, 0.05, len(delays_s)) * np.exp(-NEPERS_PER_T60 / t60_s * delays_s)
    rir[0] = 1
    return normalize_energy(rir)


class RoomMatcher:
    """Finds a response for a target among `rooms`, and adapts one if none is near."""

    def __init__(self, rooms: Sequence[LabeledRIR]) -> None:
        self._rooms = rooms
        self._t60s_s = np.array([room.truth["t60_s"] for room in rooms])
        self._points = np.array(
            [self._locate(room.c50_db, room.truth["t60_s"], room.truth["drr_db"]) for room in rooms]
        )

    @staticmethod
    def _locate(c50_db: float, t60_s: float, drr_db: float) -> np.ndarray:
        """Return coordinates in units of the tolerances."""
        tolerances = C50_TOLERANCE_DB, LOG_T60_TOLERANCE, DRR_TOLERANCE_DB
        return np.array([c50_db, np.log(t60_s), drr_db]) / tolerances

    def match(self, rng: Generator, target: MatchTarget) -> LabeledRIR:
        """Return a response near `target`, with its own true parameters.

        An adapted response has no `file`, and keeps the `room` of its source.
        """
        point = self._locate(target.c50_db, target.t60_s, target.drr_db)
        distances = np.nanmax(np.abs(self._points - point), axis=1)
        if len(near := np.flatnonzero(distances <= 1)):
            return self._rooms[int(rng.choice(near))]
        # A decay can be shortened at will, but lengthening it would expose its end.
        usable = np.flatnonzero(~(self._t60s_s < target.t60_s * np.exp(-LOG_T60_TOLERANCE)))
        for index in rng.permutation(usable[np.argsort(distances[usable])[:CANDIDATE_COUNT]])[:2]:
            source = self._rooms[index]
            adapted = label_rir("", source.room, adapt_rir(source.h, target))
            error = self._locate(adapted.c50_db, adapted.truth["t60_s"], np.nan) - point
            if np.nanmax(np.abs(error)) <= 1:
                return adapted
        rir = _synthesize_rir(rng, np.nan_to_num(target.t60_s, nan=0.5))
        return label_rir("", f"synthetic-{rng.integers(1 << 32):08x}", adapt_rir(rir, target))
