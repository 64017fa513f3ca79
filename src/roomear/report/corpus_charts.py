"""The plots of a corpus: distributions, duration kept against a threshold, and timelines."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from roomear.assessment.parameters import PARAMETERS
from roomear.report.corpus_data import CorpusData
from roomear.report.plotting import BLUE, COLUMN_WIDTH_IN, LIMIT_STYLE, ORANGE, create_figure
from roomear.report.timeline import (
    TIMELINE_PARAMETERS,
    draw_timeline,
    get_time_unit,
    match_vertical_scales,
)

HISTOGRAM_BINS = 40
THRESHOLD_OPTIONS = {"c50_db": "--min-c50", "snr_db": "--min-snr"}
THRESHOLD_STEP_DB = 0.25
THRESHOLD_RANGE_DB = (-30, 100)


def plot_distribution(data: CorpusData, name: str) -> Figure:
    """Plot the duration of audio at each value of the column `name`, which must have values."""
    figure, (ax,) = create_figure(COLUMN_WIDTH_IN, 1.9)
    values = data.get_values(name)
    is_finite = np.isfinite(values)
    weights = data.durations[is_finite] if data.durations.any() else None
    ax.stairs(
        *np.histogram(values[is_finite], HISTOGRAM_BINS, weights=weights), fill=True, color=BLUE
    )
    for limit in data.get_limit_values(name):
        ax.axvline(limit, **LIMIT_STYLE)
    ax.set(xlabel=PARAMETERS[name].axis_label, ylabel="rows" if weights is None else data.unit)
    return figure


def plot_duration_kept(data: CorpusData, name: str) -> Figure:
    """Plot the duration that each minimum would keep, for a `name` in `THRESHOLD_OPTIONS`."""
    figure, (ax,) = create_figure(COLUMN_WIDTH_IN, 2.3)
    curves = [(name, "by the estimate", BLUE)]
    if name == "c50_db" and data.has_values("c50_low_db"):
        curves.append(("c50_low_db", "with --lower-bound", ORANGE))
    for column, label, color in curves:
        is_finite = np.isfinite(data.get_values(column))
        values = data.get_values(column)[is_finite].clip(*THRESHOLD_RANGE_DB)
        edges = np.arange(values.min() // 1 - 2, values.max() + 2, THRESHOLD_STEP_DB)
        amounts = np.histogram(values, edges, weights=data.durations[is_finite])[0]
        ax.plot(edges[:-1], amounts[::-1].cumsum()[::-1], color=color, label=label)
        for limit in data.get_limit_values(column):
            ax.axvline(limit, **LIMIT_STYLE)
    ax.set(xlabel=f"{THRESHOLD_OPTIONS[name]}, dB", ylabel=f"{data.unit} kept", ylim=(0, None))
    ax.grid(alpha=0.25)
    if len(curves) > 1:
        ax.legend(frameon=False, fontsize="small")
    return figure


def plot_timelines(
    data: CorpusData, recordings: Sequence[Mapping[str, np.ndarray]], width_in: float
) -> list[Figure]:
    """Plot C50 and SNR over time, a figure for each recording, with the same vertical scales.

    Args:
        data: The corpus.
        recordings: The windows of each, as `draw_timeline` takes them.
        width_in: The width of each figure.
    """
    names = list(filter(data.has_values, TIMELINE_PARAMETERS))
    figures = []
    for windows in recordings:
        figure, axes = create_figure(width_in, 0.5 + 1.1 * len(names), len(names), sharex=True)
        time_label, unit_s = get_time_unit(windows["end_s"][-1])
        for ax, name in zip(axes, names, strict=True):
            draw_timeline(ax, name, windows, unit_s, data.get_limit_values(name))
        time_range = (windows["start_s"][0] / unit_s, windows["end_s"][-1] / unit_s)
        axes[-1].set(xlabel=time_label, xlim=time_range)
        figures.append(figure)
    for same_parameter in zip(*(figure.axes for figure in figures), strict=True):
        match_vertical_scales(same_parameter)
    return figures
