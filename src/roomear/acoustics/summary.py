"""Mean and spread of measurements over positions in a room, as in ISO 3382-2."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from roomear.acoustics.bands import BANDS, Band
from roomear.acoustics.iso import get_column_name
from roomear.acoustics.measurement import Measurement

# The heading and the number of decimals of each column.
MAIN_COLUMNS = {
    "t60_s": ("T60 s", 2),
    "iso_t30_mid_s": ("T30 s", 2),
    "iso_edt_mid_s": ("EDT s", 2),
    "c50_db": ("C50 dB", 1),
    "drr_db": ("DRR dB", 1),
    "sti": ("STI", 2),
}
BAND_PARAMETERS = {
    "t30": ("T30 s", 2),
    "t20": ("T20 s", 2),
    "edt": ("EDT s", 2),
    "c50": ("C50 dB", 1),
    "c80": ("C80 dB", 1),
    "d50": ("D50", 2),
    "ts": ("Ts s", 3),
    "range": ("range dB", 0),
}


@dataclass(frozen=True)
class PositionStatistics:
    """One parameter over several positions.

    Attributes:
        mean: The arithmetic mean, which is ISO 3382-2's spatial average.
        deviation: The sample standard deviation; None for one position.
        count: The number of positions that have the parameter.
    """

    mean: float
    deviation: float | None
    count: int

    def format(self, digits: int) -> str:
        """Return the mean and any deviation with `digits` decimals."""
        spread = "" if self.deviation is None else f" ±{self.deviation:.{digits}f}"
        return f"{self.mean:z.{digits}f}{spread}"


def summarize_measurements(measurements: Iterable[Measurement]) -> dict[str, PositionStatistics]:
    """Average measurements of one room.

    Args:
        measurements: One for each position of the loudspeaker and the microphone.

    Returns:
        The statistics of each column that at least one position has.
    """
    values = defaultdict(list)
    for measurement in measurements:
        for column, value in measurement.parameters.items():
            values[column].append(value)
    return {
        column: PositionStatistics(
            statistics.fmean(x), statistics.stdev(x) if len(x) > 1 else None, len(x)
        )
        for column, x in values.items()
    }


def get_finest_bands(measurements: Iterable[Measurement]) -> Sequence[Band]:
    """Return the third octaves if any of `measurements` has them, else the octaves."""
    return BANDS["third" if any(row.bands == "third" for row in measurements) else "octave"]


def format_band_rows(
    measurements: Sequence[Measurement], parameters: Iterable[str] = BAND_PARAMETERS
) -> list[dict[str, str]]:
    """Return a row of text for each band that has values: mean and deviation, by heading."""
    summary, rows = summarize_measurements(measurements), []
    for band in get_finest_bands(measurements):
        cells = {}
        for name in parameters:
            heading, digits = BAND_PARAMETERS[name]
            values = summary.get(get_column_name(name, band.key))
            cells[heading] = values.format(digits) if values else ""
        if any(cells.values()):
            rows.append({"Hz": str(band.nominal_hz)} | cells)
    return rows
