"""How a simulated corpus draws each clip's room, noise and SNR."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from roomear.simulation.matching import MatchTarget, RoomMatcher
from roomear.simulation.mixing import LabeledRIR, NoiseKind
from roomear.simulation.sampling import choose_item

C50_BIN_WIDTH_DB = 3
C50_RANGE_DB = (-3, 30)


class NoiseCondition(NamedTuple):
    """A kind of noise, and the range from which its SNR is drawn."""

    kind: NoiseKind
    min_snr_db: float
    max_snr_db: float


@dataclass(frozen=True)
class Preset:
    """A distribution of clips.

    Attributes:
        conditions: Clips take these in turn.
        is_even: Whether rooms are spread evenly over `C50_RANGE_DB`, rather than drawn at random.
    """

    conditions: Sequence[NoiseCondition]
    is_even: bool


_TRAINING_NOISES: tuple[NoiseKind, ...] = (
    "white",
    "recorded",
    "babble",
    "white",
    "shaped",
    "babble",
)
_EVALUATION_NOISES: tuple[NoiseKind, ...] = ("white", "babble")
PRESETS = {
    "field": Preset([NoiseCondition("recorded", 0, 30)], is_even=True),
    "gamper-train": Preset(
        [NoiseCondition(kind, -3, 30) for kind in _TRAINING_NOISES], is_even=False
    ),
    "gamper-eval": Preset(
        [NoiseCondition("none", math.inf, math.inf)]
        + [
            NoiseCondition(kind, snr, snr) for kind in _EVALUATION_NOISES for snr in range(2, 28, 5)
        ],
        is_even=True,
    ),
    "parada": Preset([NoiseCondition("recorded", 20, 20)], is_even=False),
}


class ConditionSampler:
    """Draws each clip's conditions from a preset.

    Args:
        preset: The distribution.
        rooms: The responses to choose from.
        targets: If there are any, each clip copies the room and SNR of a random one instead.
    """

    def __init__(
        self, preset: Preset, rooms: Sequence[LabeledRIR], targets: Sequence[MatchTarget] = ()
    ) -> None:
        self._conditions = preset.conditions
        self._targets = targets
        self._matcher = RoomMatcher(rooms)
        bins = (
            [room for room in rooms if low <= room.c50_db < low + C50_BIN_WIDTH_DB]
            for low in range(*C50_RANGE_DB, C50_BIN_WIDTH_DB)
        )
        self._bins = [members for members in bins if members and preset.is_even] or [list(rooms)]

    def sample(self, rng: Generator, clip_index: int) -> tuple[LabeledRIR, NoiseKind, float]:
        """Return the room, the kind of noise and the SNR in dB of a clip."""
        # The second term keeps the cycles of conditions and bins from staying in phase.
        turn = clip_index + clip_index // math.lcm(len(self._conditions), len(self._bins))
        kind, low, high = self._conditions[turn % len(self._conditions)]
        snr_db = low if low == high else rng.uniform(low, high)
        if not self._targets:
            return (
                choose_item(rng, self._bins[clip_index % len(self._bins)]),
                kind,
                round(snr_db, 2),
            )
        target = choose_item(rng, self._targets)
        if kind != "none" and not math.isnan(target.snr_db):
            snr_db = target.snr_db
        return self._matcher.match(rng, target), kind, round(snr_db, 2)
