"""Plots of convergence and of constraints, which need the extra `plot`. `Path` and `Selection` have their own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastlasso._data.factory import create_design
from fastlasso._inputs import options
from fastlasso._models.lasso import lasso
from fastlasso._models.ridge import ridge
from fastlasso._results.display.axes import LITERAL_TEXT, Axes, add_legend, check_axes, label_counts
from fastlasso._results.display.labels import format_name, format_title
from fastlasso._results.fit import Fit
from fastlasso._tolerances import MIN_RELATIVE_CONTOUR_LEVEL
from fastlasso._types import Matrix, Vector

__all__ = ["contours", "history"]

_MAX_MARKERS = 50
_GRID_POINT_COUNT = 400
"""Per axis, for the contours."""


def history(*fits: Fit, labels: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw how descent methods converge on one problem: the objective above the lowest that any of them reached.

    Parameters
    ----------
    *fits : Fit
        Each with a `history`: from `gradient_descent`, or from `lasso` with the solver "cd", "fista" or "ista".
    labels : sequence of str, optional
        A name for each fit. By default, its number and method.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not fits:
        raise TypeError("history needs at least one Fit.")
    histories = [_get_history(fit, number) for number, fit in enumerate(fits, 1)]
    if labels is None:
        labels = [f"{number}: {format_title(fit)}" for number, fit in enumerate(fits, 1)]
    if isinstance(labels, str) or len(labels) != len(fits):
        raise ValueError(f"labels must be a list with a name for each of the {len(fits)} fits, not {labels!r}.")
    ax = check_axes(ax)
    min_objective = min(values.min() for values in histories)
    lines = [
        ax.plot(values - min_objective, marker="." if len(values) <= _MAX_MARKERS else "")[0] for values in histories
    ]
    if any(values.max() > min_objective for values in histories):
        ax.set_yscale("log", nonpositive="mask")
    label_counts(ax, "iteration")
    ax.set_ylabel("objective above the lowest reached")
    add_legend(ax, lines, [format_name(label, 48) for label in labels])
    return ax


def _get_history(fit: Any, number: int) -> Vector:
    """Return `fit.history`. `number` is the position of `fit` among the arguments, from 1, for errors."""
    if not isinstance(fit, Fit):
        raise TypeError(f"history takes each Fit as an argument, but argument {number} is a {type(fit).__name__}.")
    if fit.history is None or not len(fit.history):
        raise ValueError(f'Fit {number} has no history. Use gradient_descent, or solver="cd", "fista" or "ista".')
    return fit.history


def contours(
    X: Any,
    y: Any = None,
    radius: float | None = None,
    norm: int = 1,
    *,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the contours of the squared loss touching the lasso's diamond or ridge's disc.

    Parameters
    ----------
    X : array, sparse matrix, frame or Moments, of shape (n, 2)
    y : array of shape (n,)
    radius : float
        The bound on the norm of the coefficients.
    norm : {1, 2}
        1 for the lasso, 2 for ridge.
    fit_intercept : bool
    sample_weight : array of shape (n,)
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    radius = options.check_real("radius", radius, exclude_low=True)
    if norm not in (1, 2):
        raise ValueError(f"norm must be 1 (the lasso) or 2 (ridge), not {norm!r}.")
    design = create_design(X, y, sample_weight, fit_intercept)
    if (design.column_count, design.n_targets) != (2, 1):
        raise ValueError(f"contours needs 2 features and 1 target, not {design.column_count} and {design.n_targets}.")
    fit_options: dict[str, Any] = {"fit_intercept": fit_intercept, "sample_weight": sample_weight}
    fit_constrained: Callable[..., Fit] = lasso if norm == 1 else ridge
    unconstrained = ridge(X, y, 0.0, **fit_options)
    constrained = fit_constrained(X, y, radius=radius, **fit_options)

    ax = check_axes(ax)
    _draw_constraint(ax, radius, norm)
    _draw_loss(ax, design.compute_gram(np.arange(2)), unconstrained.coef, constrained.coef, radius)
    markers = ax.plot(*unconstrained.coef, "k+", markersize=9) + ax.plot(*constrained.coef, "o", color="C0")
    add_legend(ax, markers, ["least squares", f"{constrained.method}, radius = {radius:.3g}"])
    ax.set_aspect("equal")
    for axis, name in zip((ax.xaxis, ax.yaxis), unconstrained.get_feature_names([0, 1]), strict=True):
        axis.set_label_text(f"coefficient of {format_name(name)}", **LITERAL_TEXT)
    return ax


def _draw_constraint(ax: Axes, radius: float, norm: int) -> None:
    """Draw the coordinate axes and the region |w| <= radius, as a polygon with 4 vertices or 360."""
    vertex_count = 4 if norm == 1 else 360
    angles = np.linspace(0, 2 * np.pi, vertex_count + 1)
    ax.axhline(0.0, color="0.3", linewidth=0.6)
    ax.axvline(0.0, color="0.3", linewidth=0.6)
    ax.fill(radius * np.cos(angles), radius * np.sin(angles), color="C0", alpha=0.3)


def _draw_loss(ax: Axes, gram: Matrix, minimiser: Vector, constrained_coef: Vector, radius: float) -> None:
    """Draw four level sets of (w - minimiser)' gram (w - minimiser). The one through `constrained_coef` is bold."""

    def compute_excess_loss(points: Matrix) -> Matrix:
        return np.einsum("...i,ij,...j", points - minimiser, gram, points - minimiser)

    distance = np.linalg.norm(minimiser - constrained_coef)
    lower_corner = np.minimum(minimiser - distance, -radius)
    upper_corner = np.maximum(minimiser + distance, radius)
    half_width = 0.65 * (upper_corner - lower_corner).max()
    offsets = half_width * np.linspace(-1, 1, _GRID_POINT_COUNT)
    x_values, y_values = ((lower_corner + upper_corner) / 2)[:, None] + offsets
    losses = compute_excess_loss(np.stack(np.meshgrid(x_values, y_values), axis=-1))
    if losses.max() <= 0:
        return
    constrained_loss = float(compute_excess_loss(constrained_coef))
    is_binding = constrained_loss > MIN_RELATIVE_CONTOUR_LEVEL * losses.max()
    third_level = constrained_loss if is_binding else losses.max() / 16
    levels = third_level * (np.arange(1, 5) / 3) ** 2
    line_widths = [0.6, 0.6, 1.6 if is_binding else 0.6, 0.6]
    ax.contour(x_values, y_values, losses, levels, colors="C3", linewidths=line_widths)
