"""The base classes of the least-angle, forward-selection and stagewise engines, and of the paths that they build."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._kernels.jit import WORK_PER_CALL
from fastlasso._numerics import cholesky
from fastlasso._numerics.cost_model import estimate_steps_per_call
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.driver import Engine
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.refinement.factored_loss import FactoredLoss
from fastlasso._solvers.working_set_selector import WorkingSetSelector
from fastlasso._tolerances import MAX_CANCELLATION_RATIO, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Indices, Mask, Matrix, Vector


class StepwisePath:
    """The accepted models of column `target` of y. It holds none of the buffers of the engine that builds it."""

    def __init__(self, design: Design, target: int, penalty: Penalty) -> None:
        self.design = design
        self.target = target
        self.penalty = penalty
        self.y_variance = float(design.summary.y_variance[target])
        self.models = PathBuffer(design.column_count)
        self.coef = np.zeros(design.column_count)
        """The latest model, over all columns."""
        self.has_false_dependence = False
        """Whether a column that the Gram showed as dependent on the active ones was correlated with their residual."""

    @property
    def is_inaccurate(self) -> bool:
        """Whether the finished path needed more digits than a Gram has."""
        if self.has_false_dependence:
            return True
        terms = self.coef * self.penalty.column_std
        return bool(terms.dot(terms) > MAX_CANCELLATION_RATIO**2 * self.y_variance)

    def compute_rounding_errors(self, coefs: Matrix, column_std: Vector) -> Vector:
        """Return the error in each model's gradient, per unit of std. `column_std` has the columns of `coefs`."""
        return RELATIVE_ROUNDING_ERROR * (math.sqrt(self.y_variance) + np.abs(coefs).dot(column_std))

    def append_models(self, columns: Indices, coefs: Matrix, losses: Vector, **statistics: Any) -> None:
        """Store a model for each row of `coefs`, which covers `columns`. This leaves `coef` unchanged."""
        summary = self.design.summary
        intercepts = summary.y_mean[self.target] - coefs.dot(summary.x_mean[columns])
        self.models.append_models(columns, coefs[:, None], losses=losses, intercepts=intercepts, **statistics)

    def append_factored_model(self, loss: FactoredLoss, columns: Indices, coef: Vector, **statistics: Any) -> None:
        """Store one model, with the loss and intercept from `loss`, the QR factor of `columns`. Update `coef`."""
        coefs = coef[None]
        losses = loss.compute_losses(coefs)
        intercepts = loss.compute_intercepts(coefs)
        self.models.append_models(columns, coefs[None], losses=losses, intercepts=intercepts, **statistics)
        self.coef[columns] = coef


class StepwiseEngine[PathType: StepwisePath](Engine):
    """Extends `path` step by step on a working set."""

    def __init__(self, path: PathType) -> None:
        self.path = path
        self.design = path.design
        self.penalty = path.penalty
        self.working_set = path.design.create_working_set()
        self.is_finished = False
        self.completed_count = 0
        self._working_penalty = path.penalty
        """The penalty on the columns of the working set."""
        self._factor = cholesky.create_empty_factor()

    @cached_property
    def _selector(self) -> WorkingSetSelector:
        """Created on first use, as a complete working set needs none."""
        return WorkingSetSelector(self.working_set)

    def _add_columns(self, columns: Indices) -> None:
        self._selector.add_columns(columns)
        self._working_penalty = self.penalty.select_columns(self.working_set.columns)

    def _add_unpenalised_columns(self) -> None:
        if self.penalty.has_unpenalised:
            self._add_columns(self.penalty.is_unpenalised.nonzero()[0])

    def _update_working_set(self, scores: Vector, is_required: Mask) -> None:
        """Choose columns by their `scores`. The unpenalised ones stay, and the working columns in `is_required`."""
        if self.penalty.has_unpenalised:
            is_required = is_required | self._working_penalty.is_unpenalised
        kept_positions = self._selector.update_working_set(scores, is_required, self.penalty)
        if kept_positions is not None:
            self._factor = cholesky.restrict_factor(self._factor, kept_positions)
        self._working_penalty = self.penalty.select_columns(self.working_set.columns)

    def _resize_factor(self, max_rank: int) -> None:
        """Fit the factor to the working set, with capacity for up to `max_rank` columns."""
        self._factor = cholesky.resize_factor(self._factor, len(self.working_set), max_rank)

    def _estimate_steps_per_call(self) -> int:
        """Return the batch size on a complete working set, where no step needs to be verified."""
        return estimate_steps_per_call(self.design.column_count, self.design.max_rank, WORK_PER_CALL)
