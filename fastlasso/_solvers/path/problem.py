"""What an engine is given besides the data and the penalty: where the path starts, and when a model is done."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlasso._solvers.quadratic.problem import WorkingSetSolver
from fastlasso._types import Matrix, Vector


class PathSettings(NamedTuple):
    """`tol`, `max_iter` and `max_features` are the options of `lasso_path`."""

    create_solver: Callable[[], WorkingSetSolver]
    tol: float = 1e-6
    max_iter: int | None = None
    max_features: int | None = None


class NullModel(NamedTuple):
    """The model with no penalised feature. Its loss is the unit of `gap`."""

    coef: Matrix
    """Shape (tasks, p)."""
    gradient: Matrix
    """X'Sr, of shape (p, tasks)."""
    loss: float
    rounding_error: float
    """Of `gradient`, per unit of a column's standard deviation."""
    alpha_max: float
    """The smallest alpha at which this model is optimal."""
    intercept: float = 0.0
    """Set by `fit_unpenalised` only."""

    def to_relative(self, gaps: Vector) -> Vector:
        return gaps / self.loss if self.loss > 0 else np.zeros(len(gaps))

    def to_absolute(self, relative_gap: float) -> float:
        return relative_gap * self.loss if self.loss > 0 else np.inf
