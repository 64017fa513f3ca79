"""Bins of C50, one for each acoustic model (Parada et al. 2014, section 4.2)."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

from roomear.errors import RoomearError

DEFAULT_C50_DB = 15.0  # assumed for an utterance without an estimate
LAYOUTS = ("ms3", "ms5", "ms8", "ms11", "ms14", "ms18")
LAYOUT_RANGE_DB = 30
SINGLE_EDGE_BIN_WIDTH_DB = 10


@dataclass(frozen=True)
class C50Bins:
    """A partition of C50, from the most reverberant bin to the clearest.

    Attributes:
        edges: The boundaries in dB by which an estimate selects a bin.
        training_ranges: Each bin's range [low, high) of C50 in dB for training. They may overlap.
    """

    edges: tuple[float, ...]
    training_ranges: tuple[tuple[float, float], ...]

    @classmethod
    def from_edges(cls, *edges: float) -> C50Bins:
        """Return bins without overlap.

        Raises:
            RoomearError: If `edges` are not finite and strictly increasing.
        """
        ranges = tuple(pairwise((-math.inf, *edges, math.inf)))
        if not all(low < high for low, high in ranges):
            raise RoomearError(f"the edges of C50 bins must be increasing; got {list(edges)}")
        return cls(edges, ranges)

    @classmethod
    def parse(cls, text: str) -> C50Bins:
        """Return one of `LAYOUTS`, or bins with edges in dB such as "10,20".

        From ms5 on, the n centers are 30 / (n + 1) dB apart, and the training ranges overlap.

        Raises:
            RoomearError: If `text` is neither.
        """
        if text == "ms3":
            return cls.from_edges(10, 20)
        if text in LAYOUTS:
            count = int(text[2:])
            edges = [(k + 0.5) * LAYOUT_RANGE_DB / (count + 1) for k in range(1, count)]
            return cls.from_edges(*edges).add_overlap()
        try:
            edges = [float(edge) for edge in text.split(",")]
        except ValueError:
            raise RoomearError(
                f"bands are edges in dB such as 10,20, or one of {', '.join(LAYOUTS)}; not {text!r}"
            ) from None
        return cls.from_edges(*edges)

    def add_overlap(self) -> C50Bins:
        """Return the same bins, with each training range reaching its neighbors' centers."""
        edges = self.edges
        widths = [high - low for low, high in pairwise(edges)] or [SINGLE_EDGE_BIN_WIDTH_DB]
        bounds = (edges[0] - widths[0], *edges, edges[-1] + widths[-1])
        centers = [round((low + high) / 2, 6) for low, high in pairwise(bounds)]
        ranges = zip([-math.inf, *centers[:-1]], [*centers[1:], math.inf], strict=True)
        return C50Bins(edges, tuple(ranges))

    def get_bin_index(self, c50_db: float | None) -> int:
        """Return the index of the bin that holds `c50_db`, or `DEFAULT_C50_DB` if it is missing."""
        return bisect_right(self.edges, fill_missing_c50(c50_db))


def fill_missing_c50(c50_db: float | None) -> float:
    """Return `c50_db`, or `DEFAULT_C50_DB` if it is None or NaN."""
    return DEFAULT_C50_DB if c50_db is None or math.isnan(c50_db) else c50_db
