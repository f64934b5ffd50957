"""The coefficients along a path, drawn in time proportional to the stored non-zeros.

`target` is the index of the target to draw, or None for each feature's 2-norm across several targets.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from fastlasso._inputs import options
from fastlasso._results.coefficients import DenseRows, SparseRows
from fastlasso._results.display.axes import (
    LITERAL_TEXT,
    Axes,
    check_axes,
    downsample_indices,
    label_alphas,
    label_counts,
)
from fastlasso._results.display.labels import format_name, format_title
from fastlasso._results.display.values import find_largest, get_step_numbers
from fastlasso._results.knots import KnotRows, split_indices
from fastlasso._results.path import Path
from fastlasso._types import Indices, Matrix, Vector

_MAX_CURVES = 300
"""The remaining features are drawn as one band, from their minimum to their maximum."""
_LABEL_HEIGHT_POINTS = 12.0
_MAX_LABEL_WIDTH = 24
_POINTS_PER_INCH = 72


def draw_path(path: Path, x: str | None, ax: Axes | None, n_labels: int, target: int | None) -> Axes:
    """Implement `Path.plot`."""
    x = _check_x_axis(path, x)
    label_count = options.check_integer("n_labels", n_labels, 0)
    if target is not None and options.check_integer("target", target, 0) >= path.n_targets:
        raise ValueError(f"target must be below {path.n_targets}, the number of targets, not {target}.")
    ax = check_axes(ax)
    positions = _prepare_x_axis(ax, path, x, target)
    models = downsample_indices(ax, positions)
    features = _rank_features(path, models, target, max(_MAX_CURVES, label_count))
    curves, band = _extract_curves(path, models, features, target)
    lines = _draw_curves(ax, positions[models], curves, band, label_count)
    ax.set_ylabel("coefficient" if path.n_targets == 1 or target is not None else "norm of coefficients across targets")
    ax.set_title(format_title(path) + ("" if target is None else f", target {target}"), **LITERAL_TEXT)
    _draw_labels(ax, path.get_feature_names(features[:label_count]), lines, curves[-1, :label_count])
    return ax


def _check_x_axis(path: Path, x: str | None) -> str:
    """Return `x`, or the default axis for `path` if it is None."""
    if x is None:
        if path.alphas is None:
            return "step"
        return "l1" if path.piecewise_linear else "alpha"
    options.check_choice("x", x, ("alpha", "l1", "step"))
    if x == "alpha" and path.alphas is None:
        raise ValueError('This path is indexed by step and has no alphas. Use x="step" or x="l1".')
    return x


def _prepare_x_axis(ax: Axes, path: Path, x: str, target: int | None) -> Vector:
    """Set the scale and the label of the x axis, and return the x coordinate of each model."""
    if x == "alpha" and path.alphas is not None:
        # The segments between knots are straight only on a linear axis.
        label_alphas(ax, path.alphas, logarithmic=not path.piecewise_linear)
        return path.alphas
    if x == "step":
        label_counts(ax, "step")
        return get_step_numbers(path).astype(float)
    ax.set_xlabel("L1 norm of the coefficients")
    return np.array([np.abs(values).sum() for _, values in _iterate_entries(path, np.arange(len(path)), target)])


def _iterate_entries(path: Path, models: Indices, target: int | None) -> Iterator[tuple[Indices, Vector]]:
    """Yield the stored features and their values, for each of `models`."""
    if not isinstance(path.rows, KnotRows):
        for model in models:
            yield _get_entries(path, path.rows, model, target)
        return
    for batch in split_indices(models):
        rows = path.rows.take_rows(batch)
        for index in range(len(rows)):
            yield _get_entries(path, rows, index, target)


def _get_entries(path: Path, rows: SparseRows | DenseRows, index: int, target: int | None) -> tuple[Indices, Vector]:
    """Return the stored features of row `index` of `rows`, and their values."""
    if isinstance(rows, DenseRows):
        coefs = rows.values[index].reshape(path.n_targets, -1)
        is_single = target is not None or path.n_targets == 1
        return np.arange(path.n_features), coefs[target or 0] if is_single else np.linalg.norm(coefs, axis=0)
    entries = slice(rows.starts[index], rows.starts[index + 1])
    values = rows.values[entries]
    if path.n_targets == 1:
        return rows.columns[entries], values
    targets, features = np.divmod(rows.columns[entries], path.n_features)
    if target is not None:
        return features[targets == target], values[targets == target]
    distinct_features, distinct_indices = np.unique(features, return_inverse=True)
    return distinct_features, np.sqrt(np.bincount(distinct_indices, values**2))


def _rank_features(path: Path, models: Indices, target: int | None, max_count: int) -> Indices:
    """Return up to `max_count` non-zero features, by descending sum of absolute values over `models`.

    The sum favours a feature that enters early over one that is large only in the last model.
    """
    magnitudes = np.zeros(path.n_features)
    for features, values in _iterate_entries(path, models, target):
        magnitudes[features] += np.abs(values)
    largest = find_largest(magnitudes, max_count)
    return largest[np.argsort(-magnitudes[largest], kind="stable")][: np.count_nonzero(magnitudes)]


def _extract_curves(path: Path, models: Indices, drawn: Indices, target: int | None) -> tuple[Matrix, Matrix]:
    """Return the values of the features `drawn`, and the minimum and maximum of the rest, with a row per model."""
    curve_indices = np.full(path.n_features, -1)
    curve_indices[drawn] = np.arange(len(drawn))
    curves = np.zeros((len(models), len(drawn)))
    band = np.zeros((len(models), 2))
    for row, (features, values) in enumerate(_iterate_entries(path, models, target)):
        indices = curve_indices[features]
        is_drawn = indices >= 0
        curves[row, indices[is_drawn]] = values[is_drawn]
        other_values = values[~is_drawn]
        band[row, 0] = other_values.min(initial=0.0)
        band[row, 1] = other_values.max(initial=0.0)
    return curves, band


def _draw_curves(ax: Axes, positions: Vector, curves: Matrix, band: Matrix, coloured_count: int) -> list[Any]:
    """Draw `band` and each column of `curves`, in grey but for the first `coloured_count`. Return their lines."""
    marker = "o" if len(positions) == 1 else ""
    ax.axhline(0.0, color="0.3", linewidth=0.6)
    if band.any():
        ax.fill_between(positions, band[:, 0], band[:, 1], color="0.85", linewidth=0)
    if curves.shape[1] > coloured_count:
        ax.plot(positions, curves[:, coloured_count:], color="0.7", linewidth=0.6, marker=marker)
    lines = [ax.plot(positions, curve, linewidth=1.6, marker=marker)[0] for curve in curves.T[:coloured_count]]
    ax.update_datalim(np.column_stack((positions, np.zeros(len(positions)))))
    ax.margins(x=0)
    return lines


def _draw_labels(ax: Axes, names: list[str], lines: list[Any], last_values: Vector) -> None:
    """Write each of `names` to the right of the axes, in the colour of its line and near the line's last value."""
    for name, line, y in zip(names, lines, _compute_label_positions(ax, last_values), strict=True):
        style = {"transform": ax.get_yaxis_transform(), "verticalalignment": "center", "color": line.get_color()}
        ax.text(1.01, y, format_name(name, _MAX_LABEL_WIDTH), style, fontsize="small", **LITERAL_TEXT)


def _compute_label_positions(ax: Axes, last_values: Vector) -> Vector:
    """Return the y coordinates nearest `last_values` in least squares, one label apart and within the y limits."""
    label_count = len(last_values)
    if not label_count:
        return last_values
    y_min, y_max = ax.get_ylim()
    relative_height = _LABEL_HEIGHT_POINTS * ax.figure.dpi / _POINTS_PER_INCH / ax.bbox.height
    spacing = (y_max - y_min) * min(relative_height, 1 / label_count)
    # Without these offsets, the constraint of a minimum spacing is that of ascending order.
    offsets = spacing * np.arange(label_count)
    order = np.argsort(last_values)
    ascending = isotonic_regression(last_values[order] - offsets).x
    positions = np.empty(label_count)
    positions[order] = ascending.clip(y_min, y_max - offsets[-1]) + offsets
    return positions
