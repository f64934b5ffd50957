"""Least squares. The quadratic solvers minimise it directly, so it needs no Newton iteration."""

import numpy as np

from fastlasso._families.base import Family
from fastlasso._types import Matrix


class Gaussian(Family):
    """l = (y - eta)^2 / 2, with the identity link."""

    name = "gaussian"
    is_least_squares = True
    has_canonical_link = True

    def compute_null_intercept(self, y_mean: float) -> float:
        return y_mean

    def compute_mean(self, linear_predictor: Matrix) -> Matrix:
        return linear_predictor

    def compute_losses(self, y: Matrix, linear_predictor: Matrix) -> Matrix:
        return 0.5 * (y - linear_predictor) ** 2

    def compute_saturated_losses(self, y: Matrix) -> Matrix:
        return np.zeros(y.shape)


GAUSSIAN = Gaussian()
