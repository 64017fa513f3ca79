"""A parameter over time, from windowed estimates."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from roomear.assessment.parameters import PARAMETERS
from roomear.report.plotting import BLUE, LIMIT_STYLE
from roomear.schema import INTERVAL_COLUMNS

TIMELINE_PARAMETERS = ("c50_db", "snr_db")
TIMELINE_COLUMNS = (
    "start_s",
    "end_s",
    *(column for name in TIMELINE_PARAMETERS for column in (name, *INTERVAL_COLUMNS[name])),
)
MAX_POINTS = 300
MAX_MARKED_POINTS = 60
MIN_RANGE_DB = 15


def get_time_unit(duration_s: float) -> tuple[str, float]:
    """Return the time axis's label for `duration_s`, and the seconds in its unit."""
    return ("time, min", 60) if duration_s > 300 else ("time, s", 1)


def draw_timeline(
    ax: Axes,
    name: str,
    windows: Mapping[str, np.ndarray],
    unit_s: float,
    limits: Sequence[float] = (),
) -> None:
    """Draw one parameter and its interval. Windows without speech leave gaps.

    Args:
        ax: Where to draw.
        name: One of `TIMELINE_PARAMETERS`.
        windows: `TIMELINE_COLUMNS`, with NaN where a value is missing. Beyond `MAX_POINTS`,
            neighbors are averaged, and the band spans all of their intervals.
        unit_s: The seconds in one unit of the time axis.
        limits: Values to mark.
    """
    centers = (windows["start_s"] + windows["end_s"]) / 2 / unit_s
    starts = np.arange(0, len(centers), -(-len(centers) // MAX_POINTS))
    with np.errstate(invalid="ignore"):
        times, values = (
            np.add.reduceat(np.nan_to_num(x), starts) / np.add.reduceat(np.isfinite(x) * 1, starts)
            for x in (centers, windows[name])
        )
    low, high = (windows[column] for column in INTERVAL_COLUMNS[name])
    low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    ax.fill_between(times, low, high, color=BLUE, alpha=0.18, linewidth=0)
    is_gap = np.isnan(np.pad(values, 1, constant_values=np.nan))
    is_marked = (is_gap[:-2] & is_gap[2:]) | (len(values) <= MAX_MARKED_POINTS)
    ax.plot(times, values, ".-", color=BLUE, markersize=4, markevery=is_marked, linewidth=1.3)
    for limit in limits:
        ax.axhline(limit, **LIMIT_STYLE)
    ax.set_ylabel(PARAMETERS[name].axis_label)
    ax.grid(axis="y", alpha=0.25)


def match_vertical_scales(axes: Sequence[Axes]) -> None:
    """Give `axes` one range that holds all of their data and spans at least `MIN_RANGE_DB`."""
    bounds = [y for ax in axes for y in ax.dataLim.intervaly if np.isfinite(y)] or [0]
    margin_db = max(2, (MIN_RANGE_DB - max(bounds) + min(bounds)) / 2)
    for ax in axes:
        ax.set_ylim(min(bounds) - margin_db, max(bounds) + margin_db)
