"""Poisson regression, on counts or rates."""

import math
from collections.abc import Mapping

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._families.base import Classes, Family
from fastlasso._kernels.losses.poisson import MAX_LOG_MEAN, evaluate_poisson_loss
from fastlasso._kernels.losses.rows import ResponseRows
from fastlasso._types import Matrix, Vector


class Poisson(Family):
    """l = exp(eta) - y eta for y >= 0, with the log link."""

    name = "poisson"
    has_canonical_link = True
    has_strata = True

    def check_range(self, targets: Matrix) -> None:
        if targets.min() < 0:
            row = targets.min(axis=1).argmin()
            raise ValueError(f"y is negative at row {row}, but family='poisson' needs counts or rates of 0 or more.")

    def compute_null_intercept(self, y_mean: float) -> float:
        if y_mean <= 0:
            raise ValueError("y has only zeros in the rows being fitted, so the poisson intercept would be infinite.")
        return math.log(y_mean)

    def compute_mean(self, linear_predictor: Matrix) -> Matrix:
        return np.exp(np.minimum(linear_predictor, MAX_LOG_MEAN))

    def compute_losses(self, y: Matrix, linear_predictor: Matrix) -> Matrix:
        return self.compute_mean(linear_predictor) - y * linear_predictor

    def compute_saturated_losses(self, y: Matrix) -> Matrix:
        return y - scipy.special.xlogy(y, y)

    def evaluate_loss(
        self, rows: ResponseRows, intercepts: Vector, predictors: Matrix, hessian_weights: Matrix, sums: Matrix
    ) -> None:
        evaluate_poisson_loss(rows, intercepts, predictors, hessian_weights, sums)

    def compute_strata(self, y: Matrix) -> Matrix:
        """Return which counts are positive, starting with the target that has the fewest."""
        has_event = y > 0
        return has_event[:, has_event.sum(axis=0).argsort()].astype(np.int8)

    def select_fittable_folds[Key](self, training_means: Mapping[Key, Vector], classes: Classes) -> list[Key]:
        keys = [key for key, mean in training_means.items() if (mean > 0).all()]
        if not keys:
            raise ValueError("y has only zeros in the training rows of every fold, so the intercept would be infinite.")
        return keys
