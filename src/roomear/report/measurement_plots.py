"""The plots of the room report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from roomear.acoustics.bands import OCTAVE_BANDS, Band
from roomear.acoustics.iso import DECAY_FIT_LEVELS_DB, filter_response, get_column_name
from roomear.acoustics.measurement import Measurement
from roomear.acoustics.parameters import RIR, compute_decay_curve, find_onset
from roomear.acoustics.summary import PositionStatistics
from roomear.errors import RoomearError
from roomear.report.plotting import BLUE, COLUMN_WIDTH_IN, GREEN, ORANGE, create_figure

BAND_PLOTS = {"Decay time, s": ("t30", "t20", "edt"), "Clarity, dB": ("c50", "c80")}
HEIGHT_IN = 3.0
POINT_COUNT = 300
MIN_LEVEL_DB = -60


def _format_frequency(hz: int) -> str:
    return f"{hz / 1000:g}k" if hz >= 1000 else str(hz)


def plot_bands(
    summary: Mapping[str, PositionStatistics],
    bands: Sequence[Band],
    names: Sequence[str],
    label: str,
) -> Figure:
    """Plot the mean of the ISO parameters `names` by band, with bars of one standard deviation."""
    figure, (ax,) = create_figure(COLUMN_WIDTH_IN, HEIGHT_IN)
    octaves = np.log2([band.center_hz for band in bands])
    for index, (name, color) in enumerate(zip(names, (BLUE, ORANGE, GREEN), strict=False)):
        cells = [summary.get(get_column_name(name, band.key)) for band in bands]
        ax.errorbar(
            octaves + (index - (len(names) - 1) / 2) * bands[0].octaves / 12,
            [cell.mean if cell else np.nan for cell in cells],
            [(cell and cell.deviation) or 0 for cell in cells],
            fmt="o-",
            markersize=3.5,
            elinewidth=0.8,
            color=color,
            label=name.upper(),
        )
    ticks = [band.nominal_hz for band in OCTAVE_BANDS]
    ax.set_xticks(np.log2(ticks), map(_format_frequency, ticks))
    ax.set(xlabel="Frequency, Hz", ylabel=label)
    if names[0] in DECAY_FIT_LEVELS_DB:
        ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    ax.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(names), frameon=False)
    return figure


def _get_response(measurement: Measurement) -> tuple[RIR, float]:
    if measurement.response is None or measurement.sample_rate is None:
        raise RoomearError(f"{measurement.name} has no response to plot")
    return measurement.response / np.abs(measurement.response).max(), measurement.sample_rate


def _get_plotted_duration_s(measurement: Measurement) -> float:
    """Return 1.3 times the longest decay time, or the length of the response if that is less."""
    response, sample_rate = _get_response(measurement)
    times_s = [measurement.parameters.get(get_column_name("t20", x.key)) for x in OCTAVE_BANDS]
    return min(len(response) / sample_rate, 1.3 * max(filter(None, times_s), default=np.inf))


def plot_response(measurement: Measurement) -> Figure:
    """Plot the waveform of a measurement's `response`, and its level."""
    response, sample_rate = _get_response(measurement)
    onset = find_onset(response)
    response = response[: onset + round(_get_plotted_duration_s(measurement) * sample_rate)]
    starts = np.arange(0, len(response), max(1, len(response) // POINT_COUNT))
    times_s = (starts - onset) / sample_rate
    figure, (waveform, level) = create_figure(COLUMN_WIDTH_IN, HEIGHT_IN, 2, sharex=True)
    lower, upper = (extreme.reduceat(response, starts) for extreme in (np.minimum, np.maximum))
    waveform.fill_between(times_s, lower, upper, color=BLUE, linewidth=0.7)
    waveform.set_ylabel("Amplitude")
    energy = np.add.reduceat(response**2, starts) / np.diff(starts, append=len(response))
    level.plot(times_s, 10 * np.log10(energy / energy.max() + 1e-10), color=BLUE, linewidth=0.8)
    level.set(xlabel="Time after the onset, s", ylabel="Level, dB")
    figure.align_ylabels()
    return figure


def plot_decay_curves(measurement: Measurement) -> Figure:
    """Plot each octave's decay curve down to its noise floor, and the line of its T30 or T20."""
    response, sample_rate = _get_response(measurement)
    response = response[find_onset(response) :]
    duration_s = _get_plotted_duration_s(measurement)
    figure, (ax,) = create_figure(COLUMN_WIDTH_IN, HEIGHT_IN)
    colors = colormaps["turbo"](np.linspace(0.05, 0.95, len(OCTAVE_BANDS)))
    for band, color in zip(OCTAVE_BANDS, colors, strict=True):
        if not (range_db := measurement.parameters.get(get_column_name("range", band.key))):
            continue
        curve_db = compute_decay_curve(filter_response(response, sample_rate, band).energy)
        times_s = np.arange(len(curve_db)) / sample_rate
        shown = np.flatnonzero(curve_db > max(MIN_LEVEL_DB, -range_db))
        shown = shown[:: max(1, len(shown) // POINT_COUNT)]
        label = _format_frequency(band.nominal_hz)
        ax.plot(times_s[shown], curve_db[shown], color=color, linewidth=1, label=label)
        for name in ("t30", "t20"):
            if decay_time_s := measurement.parameters.get(get_column_name(name, band.key)):
                levels_db = np.array(DECAY_FIT_LEVELS_DB[name])
                fitted = (curve_db <= levels_db[0]) & (curve_db >= levels_db[1])
                offsets_s = (curve_db[fitted].mean() - levels_db) / 60 * decay_time_s
                ax.plot(
                    times_s[fitted].mean() + offsets_s,
                    levels_db,
                    color=color,
                    linewidth=4,
                    alpha=0.3,
                )
                break
    for level_db in (-5, -25, -35):
        ax.axhline(level_db, color="black", linewidth=0.5, linestyle=":")
    ax.set(xlim=(0, duration_s), ylim=(MIN_LEVEL_DB, 0))
    ax.set(xlabel="Time after the onset, s", ylabel="Remaining energy, dB")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            title="Hz", loc="upper right", fontsize="small", labelspacing=0.2, edgecolor="none"
        )
    return figure
