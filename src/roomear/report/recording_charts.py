"""The plots of one recording, and of two side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from roomear.assessment.parameters import PARAMETERS
from roomear.report.plotting import (
    BLUE,
    COLUMN_WIDTH_IN,
    GREEN,
    GREY,
    PAGE_WIDTH_IN,
    create_figure,
)
from roomear.report.spectrogram import DYNAMIC_RANGE_DB, MAX_COLUMNS, Spectrogram
from roomear.report.timeline import (
    TIMELINE_PARAMETERS,
    draw_timeline,
    get_time_unit,
    match_vertical_scales,
)
from roomear.schema import OCTAVES_HZ

MIN_OCTAVE_TOP_DB = 10  # keeps small differences near 0 dB from filling the plot


def plot_recording(
    spectrogram: Spectrogram,
    duration_s: float,
    segments: Sequence[tuple[float, float]],
    windows: Mapping[str, np.ndarray],
    limits: Mapping[str, float],
) -> Figure:
    """Plot the speech segments, the spectrogram, and C50 and SNR on one time axis.

    Args:
        spectrogram: Of the whole recording.
        duration_s: Its length.
        segments: The start and end of each stretch of speech, in seconds.
        windows: Windowed estimates, as `draw_timeline` takes them.
        limits: The limit to mark, by column name.
    """
    names = [name for name in TIMELINE_PARAMETERS if np.isfinite(windows[name]).any()]
    heights_in = [0.16, 1.9, *[1.15] * len(names)]
    figure, (speech_ax, spectrogram_ax, *timeline_axes) = create_figure(
        PAGE_WIDTH_IN, sum(heights_in) + 0.6, len(heights_in), sharex=True, height_ratios=heights_in
    )
    time_label, unit_s = get_time_unit(duration_s)
    edges_s = np.linspace(0, duration_s, MAX_COLUMNS + 1)
    is_speech = np.searchsorted(np.ravel(segments), edges_s[1:], side="right") % 2
    speech_ax.stairs(is_speech, edges_s / unit_s, fill=True, color=GREEN, linewidth=0)
    speech_ax.set(ylim=(0, 1), yticks=[0.5], yticklabels=["speech"])
    speech_ax.spines[:].set_visible(False)
    speech_ax.tick_params(length=0)
    spectrogram_ax.imshow(
        spectrogram.levels_db,
        cmap="magma",
        vmin=-DYNAMIC_RANGE_DB,
        vmax=0,
        origin="lower",
        aspect="auto",
        extent=(0, duration_s / unit_s, 0, spectrogram.max_frequency_hz / 1000),
    )
    spectrogram_ax.set_ylabel("frequency, kHz")
    for ax, name in zip(timeline_axes, names, strict=True):
        draw_timeline(ax, name, windows, unit_s, [limits[name]] if name in limits else [])
        match_vertical_scales([ax])
    figure.axes[-1].set(xlabel=time_label, xlim=(0, duration_s / unit_s))
    return figure


def plot_octaves(series: Mapping[str, Mapping[int, float]]) -> Figure:
    """Plot C50 by octave band, for one recording or for two, by legend label."""
    figure, (ax,) = create_figure(COLUMN_WIDTH_IN, 2.4)
    width = 0.76 / len(series)
    colors = (GREY, BLUE)[-len(series) :]
    for index, (label, c50_db) in enumerate(series.items()):
        offset = (index - (len(series) - 1) / 2) * width
        positions = [OCTAVES_HZ.index(hz) + offset for hz in c50_db]
        bars = ax.bar(positions, list(c50_db.values()), width, color=colors[index], label=label)
        ax.bar_label(
            bars, fmt="{:z.0f}" if len(series) > 1 else "{:z.1f}", fontsize="small", padding=1
        )
    ax.set_xticks(range(len(OCTAVES_HZ)), map(str, OCTAVES_HZ))
    ax.set(xlabel="octave band, Hz", ylabel=PARAMETERS["c50_db"].axis_label)
    ax.margins(y=0.15)
    ax.update_datalim([(0, MIN_OCTAVE_TOP_DB)])
    ax.autoscale_view()
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return figure
