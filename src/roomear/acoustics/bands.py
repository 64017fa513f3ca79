"""Octave and third-octave bands, and the frequency range that a signal covers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type BandResolution = Literal["octave", "third"]

EDGE_TOLERANCE = 1.18  # a range may fall short of a band's edge by this ratio, a quarter octave
THIRD_OCTAVES_HZ = (
    *(100, 125, 160, 200, 250, 315, 400, 500, 630, 800, 1000),
    *(1250, 1600, 2000, 2500, 3150, 4000, 5000, 6300, 8000, 10_000),
)


@dataclass(frozen=True)
class Band:
    """A frequency band.

    Attributes:
        nominal_hz: The rounded center frequency, which names the band.
        center_hz: The exact center frequency.
        octaves: The width.
    """

    nominal_hz: int
    center_hz: float
    octaves: float

    @property
    def key(self) -> str:
        """The band's part of a column name."""
        return str(self.nominal_hz) if self.octaves == 1 else f"third_{self.nominal_hz}"

    @property
    def low_hz(self) -> float:
        """The lower edge."""
        return float(self.center_hz / 2 ** (self.octaves / 2))

    @property
    def high_hz(self) -> float:
        """The upper edge."""
        return float(self.center_hz * 2 ** (self.octaves / 2))

    @property
    def width_hz(self) -> float:
        """The bandwidth."""
        return self.high_hz - self.low_hz


OCTAVE_BANDS = tuple(Band(125 << index, 125 << index, 1) for index in range(7))
THIRD_OCTAVE_BANDS = tuple(
    Band(hz, 125 * 2 ** (index / 3), 1 / 3) for index, hz in enumerate(THIRD_OCTAVES_HZ, -1)
)
BANDS: dict[BandResolution, tuple[Band, ...]] = {
    "octave": OCTAVE_BANDS,
    "third": THIRD_OCTAVE_BANDS,
}


@dataclass(frozen=True)
class FrequencyRange:
    """The frequencies in which `subject`, such as "the sweep", has energy."""

    subject: str
    low_hz: float
    high_hz: float

    def explain_gap(self, low_hz: float, high_hz: float) -> str | None:
        """Return why the band from `low_hz` to `high_hz` cannot be measured, or None if it can."""
        tolerance = min(EDGE_TOLERANCE, (high_hz / low_hz) ** 0.25)
        if self.low_hz <= low_hz * tolerance and self.high_hz * tolerance >= high_hz:
            return None
        return f"{self.subject} covers only {self.low_hz:.0f} to {self.high_hz:.0f} Hz"


def find_frequency_range(
    subject: str, has_energy: NDArray[np.bool_], frequencies_hz: NDArray[np.float64]
) -> FrequencyRange:
    """Return the range from the first to the last of `frequencies_hz` where `has_energy` holds."""
    low_hz, high_hz = frequencies_hz[has_energy][[0, -1]]
    return FrequencyRange(subject, float(low_hz), float(high_hz))
