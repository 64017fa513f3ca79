"""The plots of an evaluation: Gamper's Figures 3 to 8, and the error by condition."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from roomear.report.plotting import create_figure

BIN_WIDTH_DB = 3
MAX_COLUMNS = 4
CONDITION_LABELS = {"snr": "SNR, dB", "noise": "noise", "c50": "true C50, dB"}


def plot_confusion_matrices(targets: np.ndarray, estimates: Mapping[str, np.ndarray]) -> Figure:
    """Plot, for each model and bin of true C50, the fraction of its estimates in each bin."""
    column_count = min(MAX_COLUMNS, len(estimates))
    row_count = -(-len(estimates) // column_count)
    figure, axes = create_figure(3 * column_count + 0.8, 3 * row_count, row_count, column_count)
    edges = BIN_WIDTH_DB * np.arange(
        targets.min() // BIN_WIDTH_DB, targets.max() // BIN_WIDTH_DB + 2
    )
    for ax, (model, c50_db) in zip(axes, estimates.items(), strict=False):
        counts = np.histogram2d(c50_db.clip(edges[0], edges[-1]), targets, [edges, edges])[0]
        fractions = counts / counts.sum(0).clip(1)
        mesh = ax.pcolormesh(edges, edges, fractions, cmap="Blues", vmin=0, vmax=1)
        ax.set(title=model, xlabel="true C50, dB", ylabel="estimated C50, dB")
    for ax in axes[len(estimates) :]:
        ax.set_visible(False)
    figure.colorbar(mesh, ax=axes, shrink=0.7)
    return figure


def plot_errors_by_condition(rmses: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Figure:
    """Plot C50 RMSEs in dB, given by key of `CONDITION_LABELS`, then model, then group."""
    figure, axes = create_figure(11, 3.4, 1, len(CONDITION_LABELS), sharey=True)
    for ax, (condition, label) in zip(axes, CONDITION_LABELS.items(), strict=True):
        style = "o" if condition == "noise" else "o-"
        for model, groups in rmses.get(condition, {}).items():
            ax.plot(list(groups), list(groups.values()), style, label=model)
        ax.set_xlabel(label)
        ax.tick_params("x", rotation=45)
    axes[0].set(ylabel="RMSE, dB", ylim=(0, None))
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def plot_factor_boxes(rmses: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """Plot the spread of the RMSEs at each level of each factor."""
    figure, axes = create_figure(3 * len(rmses), 3.2, 1, len(rmses), sharey=True)
    for ax, (factor, levels) in zip(axes, rmses.items(), strict=True):
        ax.boxplot(list(levels.values()), tick_labels=list(levels))
        ax.set_xlabel(factor)
    axes[0].set_ylabel("RMSE, dB")
    return figure
