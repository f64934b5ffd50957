"""The `loss` option of cross-validation, as a Metric."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlasso._data.validation.metrics import Metric
from fastlasso._families.base import Family
from fastlasso._families.registry import FAMILIES
from fastlasso._inputs import options
from fastlasso._types import Matrix, Vector


def check_metric(loss: Any, family: Family) -> Metric:
    """Return the metric for the argument `loss`: a name, or a function of (y, mean, weights)."""
    if callable(loss):
        return Metric(getattr(loss, "__name__", "loss"), partial(_call_custom_loss, loss, family), is_additive=False)
    name = options.check_choice("loss", loss, (*_ROW_LOSSES, "auc"))
    if name not in family.metric_names:
        supported = " or ".join(repr(other.name) for other in FAMILIES.values() if name in other.metric_names)
        raise ValueError(f"loss={name!r} is for family={supported}, not {family.name!r}.")
    if name == "auc":
        return Metric("1 - auc", _compute_auc_complement, is_additive=False, needs_both_classes=True)
    if name == "deviance" and family.is_least_squares:
        name = "mse"
    is_squared_error = name == "mse" and family.is_least_squares
    return Metric(name, partial(_average_row_losses, _ROW_LOSSES[name], family), is_squared_error)


def _compute_deviances(family: Family, y: Matrix, linear_predictor: Matrix) -> Matrix:
    return family.compute_deviances(y, linear_predictor)


def _compute_squared_errors(family: Family, y: Matrix, linear_predictor: Matrix) -> Matrix:
    return np.square(y - family.compute_mean(linear_predictor))


def _compute_absolute_errors(family: Family, y: Matrix, linear_predictor: Matrix) -> Matrix:
    return np.abs(y - family.compute_mean(linear_predictor))


def _compute_misclassifications(family: Family, y: Matrix, linear_predictor: Matrix) -> Matrix:
    return np.where(linear_predictor > 0, 1 - y, y)


type _RowLoss = Callable[[Family, Matrix, Matrix], Matrix]

_ROW_LOSSES: dict[str, _RowLoss] = {
    "deviance": _compute_deviances,
    "mse": _compute_squared_errors,
    "mae": _compute_absolute_errors,
    "class": _compute_misclassifications,
}


def _average_row_losses(
    row_loss: _RowLoss, family: Family, y: Vector, linear_predictor: Matrix, weights: Vector
) -> Vector:
    return weights.dot(row_loss(family, y[:, None], linear_predictor)) / weights.sum()


def _compute_auc_complement(y: Vector, linear_predictor: Matrix, weights: Vector) -> Vector:
    """Return the weighted fraction of (positive, negative) pairs that are discordant. A tie counts half."""
    positive_weights = weights * y
    negative_weights = weights * (1 - y)
    discordant_weights = np.empty(linear_predictor.shape[1])
    for model, scores in enumerate(linear_predictor.T):
        ranks = np.unique(scores, return_inverse=True)[1]
        positives_by_rank = np.bincount(ranks, positive_weights)
        negatives_by_rank = np.bincount(ranks, negative_weights)
        discordant_weights[model] = negatives_by_rank @ (positives_by_rank.cumsum() - positives_by_rank / 2)
    return discordant_weights / (positive_weights.sum() * negative_weights.sum())


def _call_custom_loss(
    loss: Callable[..., Any], family: Family, y: Vector, linear_predictor: Matrix, weights: Vector
) -> Vector:
    """Call `loss` once per model, on copies that it may modify."""
    values = [loss(y.copy(), mean, weights.copy()) for mean in family.compute_mean(linear_predictor).T]
    if any(np.ndim(value) or np.isnan(value) for value in values):
        raise ValueError("loss(y, mean, weights) must return one number, and not NaN.")
    return np.array(values, float)
