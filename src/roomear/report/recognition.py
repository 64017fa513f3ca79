"""The plots of a recognition experiment, after Figures 1, 2 and 7 of Parada et al. (2014)."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from roomear.report.plotting import BLUE, GREY, ORANGE, create_figure

BAR_WIDTH = 0.4
HISTOGRAM_EDGES_DB = np.arange(-12, 63, 2)


def plot_wer_bars(wers: Mapping[str, Mapping[str, float]], baseline: str) -> Figure:
    """Plot each system's word error rate in two conditions.

    Args:
        wers: The rates in percent, by condition and then by system.
        baseline: The system whose rates are also drawn as dotted lines, if it is in `wers`.
    """
    systems = list(next(iter(wers.values())))
    figure, (ax,) = create_figure(2.5 + 0.45 * len(systems), 4)
    positions = np.arange(len(systems))
    for (condition, rates), color, side in zip(wers.items(), (BLUE, ORANGE), (-1, 1), strict=True):
        centers = positions + side * BAR_WIDTH / 2
        ax.bar(centers, list(rates.values()), BAR_WIDTH, color=color, label=condition)
        if baseline in rates:
            ax.axhline(rates[baseline], color=color, linestyle=":")
    ax.set_xticks(positions, systems, rotation=45, ha="right")
    ax.set_ylabel("word error rate, %")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def plot_c50_histograms(
    training_c50_db: Sequence[float],
    by_condition: Mapping[str, tuple[np.ndarray | None, np.ndarray]],
) -> Figure:
    """Plot the distributions of C50 in training and in each test condition.

    Args:
        training_c50_db: The C50 of each training impulse response.
        by_condition: The true C50 (None for clean speech) and the estimated C50 of each clip.
    """
    figure, (training_ax, *axes) = create_figure(7, 7, 1 + len(by_condition), sharex=True)
    training_ax.hist(training_c50_db, HISTOGRAM_EDGES_DB, color=GREY)
    training_ax.set_ylabel("training RIRs")
    for ax, (condition, (targets, estimates)) in zip(axes, by_condition.items(), strict=True):
        ax.hist(estimates, HISTOGRAM_EDGES_DB, color=BLUE, label="estimated")
        if targets is not None:
            ax.hist(
                targets, HISTOGRAM_EDGES_DB, histtype="step", color=ORANGE, lw=1.5, label="true"
            )
        ax.set_ylabel(condition)
    axes[-1].set_xlabel("C50, dB")
    axes[-1].legend(frameon=False)
    return figure
