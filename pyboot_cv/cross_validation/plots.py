"""Plots of cross-validation results. Each function draws on ``ax``, or on new axes, and returns the axes."""

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from pyboot_cv.utils.plotting import escape_label, get_or_create_axes

_MAX_BARS = 30
# About this many characters fit side by side along the x axis of a default figure.
_AXIS_WIDTH_CHARACTERS = 60


def _set_tick_labels(ax: Axes, labels: pd.Index) -> None:
    """Put ``labels`` at 0, 1, 2 and so on, rotated if they would overlap."""
    texts = list(map(escape_label, labels))
    if len(texts) * (max(map(len, texts)) + 1) <= _AXIS_WIDTH_CHARACTERS:
        ax.set_xticks(range(len(texts)), texts)
    else:
        ax.set_xticks(range(len(texts)), texts, rotation=45, ha="right", rotation_mode="anchor")


def _set_model_axis(labels: pd.Index, ax: Axes) -> np.ndarray:
    """Label the x axis, and return the coordinates: numeric ``labels`` to scale, and others evenly spaced."""
    ax.set_xlabel("model")
    if labels.dtype.kind in "iuf" and (labels.is_monotonic_increasing or labels.is_monotonic_decreasing):
        if labels.dtype.kind != "f" and ax.get_xscale() == "linear":
            ax.locator_params("x", integer=True)
        return labels.to_numpy()
    _set_tick_labels(ax, labels)
    return np.arange(len(labels))


def plot_errors(
    table: pd.DataFrame, best_index: int | None, one_se_index: int | None, cost: str, ax: Axes | None
) -> Axes:
    """Plot each model's error, and mark the best model and the first within one standard error of it."""
    (ax,) = get_or_create_axes(ax)
    x, raw = _set_model_axis(table.index, ax), table["raw"].to_numpy()
    ax.errorbar(x, raw, table["se"].fillna(0), marker="o", markersize=4, capsize=3, color="C0", label="held out ± 1 se")
    ax.plot(x, table["training"], "s--", markersize=4, color="0.5", label="training")
    if best_index is not None:
        ax.plot(x[best_index], raw[best_index], "*", markersize=14, color="C1", zorder=3, label="best")
    if one_se_index is not None:
        ax.plot(
            x[one_se_index],
            raw[one_se_index],
            "o",
            markersize=15,
            fillstyle="none",
            color="C2",
            label="first within 1 se",
        )
    ax.set_ylabel(escape_label(cost))
    ax.legend()
    return ax


def plot_repeats(errors: pd.DataFrame, cost: str, ax: Axes | None) -> Axes:
    """Plot a line for each row of ``errors``."""
    (ax,) = get_or_create_axes(ax)
    ax.plot(_set_model_axis(errors.columns, ax), errors.to_numpy().T, marker="o", markersize=3, linewidth=1)
    ax.set_ylabel(f"{escape_label(cost)}, one line for each repeat")
    return ax


def plot_fold_costs(fold_costs: pd.Series, error: float, ax: Axes | None) -> Axes:
    """Plot each fold's cost, with a line at the overall ``error``."""
    (ax,) = get_or_create_axes(ax)
    if len(fold_costs) <= _MAX_BARS:
        ax.bar(range(len(fold_costs)), fold_costs)
        _set_tick_labels(ax, fold_costs.index)
    else:
        ax.plot(np.arange(1, len(fold_costs) + 1), fold_costs, ".")
    ax.axhline(error, color="C1", linestyle="--", label=f"all folds: {error:.4g}")
    ax.set(xlabel=fold_costs.index.name, ylabel=escape_label(fold_costs.name))
    ax.legend()
    return ax
