"""Test rows, on which models are evaluated."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastlasso._data.validation.metrics import Metric
from fastlasso._numerics.threads import matmul
from fastlasso._storage.base import Storage
from fastlasso._storage.scatter import Scatter
from fastlasso._tolerances import COVARIANCE_ROUNDING_ERROR, MOMENT_METRIC_TOLERANCE, MOMENT_METRIC_VARIANCE_TOLERANCE
from fastlasso._types import Indices, Matrix, Vector

_MAX_PREDICTIONS = 1 << 21  # in one tile of rows by models, unless the minimum sizes below exceed it
_MIN_TILE_ROWS = 4096
_MIN_TILE_MODELS = 8


class LinearModels(NamedTuple):
    """Linear models on some ascending columns of X, in original units."""

    columns: Indices
    coefs: Matrix
    """Shape (models, targets, columns)."""
    intercepts: Matrix
    """Shape (models, targets)."""


class ValidationSet(ABC):
    total_weight: float

    @abstractmethod
    def compute_metric(self, models: LinearModels, metric: Metric) -> Matrix:
        """Return `metric` on these rows, with shape (models, targets)."""

    def compute_errors(self, models: LinearModels, metric: Metric) -> Vector:
        """Return `metric` for each model, averaged over the targets."""
        errors = self.compute_metric(models, metric)
        return errors[:, 0] if errors.shape[1] == 1 else errors.mean(axis=1)


class MomentValidationSet(ValidationSet):
    """Rows whose squared error is computed from their `scatter`, with no pass over X.

    `rows` holds the same rows, or is None for Moments. It evaluates the other metrics, and models whose coefficients
    cancel beyond the precision of the moments.
    """

    def __init__(self, scatter: Scatter, column_count: int, rows: ValidationSet | None) -> None:
        self._scatter = scatter
        self._column_count = column_count
        self._rows = rows
        self.total_weight = scatter.weight

    def compute_metric(self, models: LinearModels, metric: Metric) -> Matrix:
        if metric.is_squared_error:
            errors = self._compute_squared_errors(models)
            if self._rows is None or self._is_accurate(models, errors):
                return errors
        assert self._rows is not None
        return self._rows.compute_metric(models, metric)

    def _compute_squared_errors(self, models: LinearModels) -> Matrix:
        """Return var(r) + mean(r)^2 for r = y - Xw - b, where var(r) = var(y) + w'(cov(X) w - 2 cov(X, y))."""
        columns, coefs, intercepts = models
        scatter = self._scatter
        covariance = scatter.covariance
        cross_covariance = scatter.cross_covariance
        if len(columns) < self._column_count:
            covariance = covariance[columns][:, columns]
            cross_covariance = cross_covariance[:, columns]
        products = matmul(coefs.reshape(intercepts.size, len(columns)), covariance).reshape(coefs.shape)
        products -= 2 * cross_covariance
        residual_variances = scatter.y_variance + np.vecdot(coefs, products)
        residual_means = scatter.mean[self._column_count :] - intercepts - np.vecdot(coefs, scatter.mean[columns])
        return np.maximum(residual_variances, 0.0) + residual_means * residual_means

    def _is_accurate(self, models: LinearModels, errors: Matrix) -> bool:
        """Return whether the rounding error of w' cov(X) w is negligible in every entry of `errors`."""
        column_std = np.sqrt(np.abs(self._scatter.covariance.diagonal()[models.columns]))
        rounding_errors = COVARIANCE_ROUNDING_ERROR * np.vecdot(np.abs(models.coefs), column_std) ** 2
        limits = MOMENT_METRIC_TOLERANCE * errors + MOMENT_METRIC_VARIANCE_TOLERANCE * np.abs(self._scatter.y_variance)
        return not np.count_nonzero(rounding_errors > limits)


class RowValidationSet(ValidationSet):
    """The `rows` of `storage`. `y`, `weights` and `offset` have an entry for every row of it."""

    def __init__(self, storage: Storage, y: Matrix, weights: Vector, offset: Vector | None, rows: Indices) -> None:
        self._storage = storage
        self._y = y
        self._weights = weights
        self._offset = offset
        row_weights = weights[rows]
        self._rows = rows if np.count_nonzero(row_weights) == len(rows) else rows[row_weights > 0]
        self.total_weight = float(row_weights.sum())

    def compute_metric(self, models: LinearModels, metric: Metric) -> Matrix:
        tile_row_count = max(_MAX_PREDICTIONS // len(models.coefs), _MIN_TILE_ROWS)
        if 0 < len(self._rows) <= tile_row_count or not metric.is_additive:
            return self._evaluate_rows(self._rows, models, metric)
        errors = np.zeros(models.intercepts.shape)
        for row_start in range(0, len(self._rows), tile_row_count):
            rows = self._rows[row_start : row_start + tile_row_count]
            errors += self._weights[rows].sum() / self.total_weight * self._evaluate_rows(rows, models, metric)
        return errors

    def _evaluate_rows(self, rows: Indices, models: LinearModels, metric: Metric) -> Matrix:
        model_count, target_count = models.intercepts.shape
        tile_model_count = max(_MAX_PREDICTIONS // len(rows), _MIN_TILE_MODELS)
        weights = self._weights[rows]
        errors = np.empty((model_count, target_count))
        for target in range(target_count):
            y = self._y[:, target][rows]
            for model_start in range(0, model_count, tile_model_count):
                tile = slice(model_start, model_start + tile_model_count)
                linear_predictor = self._storage.multiply_rows(rows, models.columns, models.coefs[tile, target])
                linear_predictor += models.intercepts[tile, target]
                if self._offset is not None:
                    linear_predictor += self._offset[rows, None]
                errors[tile, target] = metric.evaluate(y, linear_predictor, weights)
        return errors
