"""Helpers for Matplotlib axes. Importing this module loads Matplotlib, or raises with an installation hint."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlasso._types import Indices, Vector

try:
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError('Plots need Matplotlib. Install it with: pip install "fastlasso[plot]"') from error

__all__ = ["LITERAL_TEXT", "Axes", "add_legend", "check_axes", "downsample_indices", "label_alphas", "label_counts"]

LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which $, _ and \\ stand for themselves."""

_RESOLUTION = 1000
"""The number of intervals along the x axis that a plot distinguishes."""


def check_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure if it is None."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes or None, not {type(ax).__name__}.")
    return ax


def label_alphas(ax: Axes, alphas: Vector, logarithmic: bool = True) -> None:
    """Label the x axis with alpha decreasing to the right. If `alphas` holds 0, a log axis is linear near it."""
    positive = alphas[alphas > 0]
    if logarithmic and len(positive) == len(alphas):
        ax.set_xscale("log")
    elif logarithmic and len(positive):
        last_decade = 10 ** np.floor(np.log10(positive.min()))
        ax.set_xscale("symlog", linthresh=last_decade, linscale=max(0.5, np.log10(positive.max() / last_decade) / 8))
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("alpha")


def label_counts(ax: Axes, name: str) -> None:
    """Label the x axis `name`, with integer ticks."""
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set_xlabel(name)


def downsample_indices(ax: Axes, positions: Vector) -> Indices:
    """Return the indices of `positions` to draw: the first and last in each of _RESOLUTION intervals."""
    if len(positions) <= _RESOLUTION:
        return np.arange(len(positions))
    distances = np.abs(np.diff(ax.xaxis.get_transform().transform(positions))).cumsum()
    intervals = np.append(0, distances * _RESOLUTION // (distances[-1] or 1.0))
    last_indices = np.flatnonzero(np.diff(intervals))
    return np.unique(np.concatenate(([0, len(positions) - 1], last_indices, last_indices + 1)))


def add_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Add a legend. `labels` are set afterwards, because Matplotlib may skip those that start with an underscore."""
    legend = ax.legend(handles, ["label"] * len(handles), fontsize="small", loc="best", framealpha=1.0)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL_TEXT)
