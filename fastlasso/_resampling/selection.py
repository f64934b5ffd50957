"""Selecting a model from the test errors of the folds."""

import math
import warnings
from collections.abc import Sequence
from contextvars import ContextVar

import numpy as np

from fastlasso._results.path import Path, Selection
from fastlasso._tolerances import MIN_POSITIVE_VALUE
from fastlasso._types import Matrix, Vector

_SLOPE_DECADES = 0.5  # the range of alpha over which the slope of the error curve is measured
_MIN_IMPROVEMENT = 0.1  # in standard errors, per _SLOPE_DECADES
_ASSUMED_RELATIVE_ERROR = 0.01  # replaces the standard error of a single fold

warns_at_edge = ContextVar("warns_at_edge", default=True)
"""Whether `warn_at_edge` is enabled. scikit-learn's estimators do not warn, and they select by other fold weights."""


def pad_with_last(errors: Vector, length: int) -> Vector:
    """Return `length` errors. A fold whose path ends early keeps its last model."""
    if len(errors) >= length:
        return errors[:length]
    return np.pad(errors, (0, length - len(errors)), mode="edge")


def average_folds(fold_errors: Matrix, fold_weights: Sequence[float]) -> tuple[Vector, Vector | None]:
    """Return the weighted mean of the rows of `fold_errors`, and its standard error if there are several folds."""
    fractions = np.array(fold_weights) / sum(fold_weights)
    errors = fractions @ fold_errors
    if len(fractions) == 1:
        return errors, None
    with np.errstate(over="ignore", invalid="ignore"):  # a diverging model's loss may be infinite
        return errors, np.sqrt(fractions @ (fold_errors - errors) ** 2 / (len(fractions) - 1))


def create_selection(path: Path, criterion: str, fold_errors: Matrix, fold_weights: Sequence[float]) -> Selection:
    """Select the model of `path` with the lowest mean error. `fold_errors` has a row per fold."""
    fold_errors = fold_errors[:, : len(path)]
    errors, standard_errors = average_folds(fold_errors, fold_weights)
    return Selection(
        path=path,
        criterion=criterion,
        errors=errors,
        standard_errors=standard_errors,
        fold_errors=fold_errors,
        best_index=int(errors.argmin()),
    )


def is_improving_at_edge(alphas: Vector, errors: Vector, standard_errors: Vector | None, edge: int) -> bool:
    """Return whether the error is lowest at index `edge`, with a slope there of more than `_MIN_IMPROVEMENT`."""
    if errors.argmin() != edge or alphas[edge] == 0:
        return False
    distances = np.abs(np.log10(np.maximum(alphas, MIN_POSITIVE_VALUE)) - math.log10(alphas[edge]))
    decades = min(_SLOPE_DECADES, distances.max())
    reference = np.where(distances >= decades, distances, np.inf).argmin()
    standard_error = _ASSUMED_RELATIVE_ERROR * abs(errors[edge]) if standard_errors is None else standard_errors[edge]
    return bool((errors[reference] - errors[edge]) * _SLOPE_DECADES > _MIN_IMPROVEMENT * standard_error * decades)


def warn_at_edge(selection: Selection, stacklevel: int) -> None:
    """Warn if a materially better alpha may lie beyond the grid."""
    path = selection.path
    best = selection.best_index
    if path.alphas is None or len(path) < 2 or path.piecewise_linear or not warns_at_edge.get():
        return
    is_edge = best == len(path) - 1 or (best == 0 and path.n_nonzero[0] > 0)
    if not (is_edge and is_improving_at_edge(path.alphas, selection.errors, selection.standard_errors, best)):
        return
    side = "small" if best else "large"
    message = f"The best alpha, {path.alphas[best]:.3g}, is at the {side} end of the grid. A better one may lie beyond."
    warnings.warn(message, UserWarning, stacklevel=stacklevel + 1)
