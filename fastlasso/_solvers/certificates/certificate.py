"""What a pass over X says about a batch of models on a working set: the inputs of their gaps."""

import math

import numpy as np

from fastlasso._data.design import GradientResult, WorkingSet
from fastlasso._kernels.path.checking import gather_gradients
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.certificates.gap_bounds import compute_outside_gaps
from fastlasso._solvers.certificates.model_batch import ModelBatch, compute_objective_bounds
from fastlasso._tolerances import GRADIENT_ERROR, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Indices, Mask, Matrix, Vector


class Certificate:
    """The models `coefs` at `alphas`, with the `result` of their gradient request.

    `penalty` covers the working columns. So does `result`, if `gathered`. A GLM also has `intercepts`.
    """

    rounding_errors: Vector
    """The KKT violation, per unit of a column's standard deviation, that the solvers treat as rounding error."""
    batch: ModelBatch

    def __init__(
        self,
        working_set: WorkingSet,
        penalty: Penalty,
        coefs: Matrix,
        alphas: Vector,
        result: GradientResult,
        y_variance: float,
        intercepts: Vector | None = None,
        gathered: bool = False,
    ) -> None:
        self._working_penalty = penalty
        coefs = np.ascontiguousarray(coefs)
        model_count, task_count, size = coefs.shape
        gradients = np.empty(coefs.shape)
        predictor_sizes = np.empty(model_count)
        columns = np.arange(size) if gathered else working_set.columns
        gather_gradients(
            np.ascontiguousarray(result.gradient), columns, coefs, penalty.column_std, gradients, predictor_sizes
        )
        losses = result.losses if task_count == 1 else result.losses.reshape(model_count, task_count).sum(axis=1)

        y_std = math.sqrt(y_variance)
        residual_sizes = y_std + predictor_sizes
        self.rounding_errors = RELATIVE_ROUNDING_ERROR * residual_sizes
        if intercepts is None:
            self.batch = ModelBatch(alphas, coefs, gradients, losses, GRADIENT_ERROR * residual_sizes)
            return
        # An error in a GLM's linear predictor reaches its residual multiplied by the variance.
        max_variances = np.asarray(result.max_variances)
        errors = GRADIENT_ERROR * (y_std + max_variances * (1 + np.abs(intercepts) + predictor_sizes))
        self.batch = ModelBatch(
            alphas, coefs, gradients, losses, errors, np.asarray(result.intercept_steps), max_variances
        )

    def compute_outside_gaps(
        self,
        full_penalty: Penalty,
        is_inside: Mask,
        gradient: Matrix,
        gradient_indices: Indices,
        indices: Indices,
        margins: Vector,
    ) -> Vector:
        """Return what the columns outside the working set add to the gaps of the models at `indices`.

        `full_penalty` and `gradient` cover all columns.
        `gradient_indices` are those models' indices in `gradient`.
        """
        task_count = full_penalty.task_count
        outside = np.flatnonzero(~is_inside)
        gradient_columns = (gradient_indices[:, None] * task_count + np.arange(task_count)).ravel()
        gradients = gradient.T[gradient_columns].take(outside, axis=1).reshape(len(gradient_indices), task_count, -1)
        objectives = compute_objective_bounds(self._working_penalty, self.batch)[indices]
        return compute_outside_gaps(
            full_penalty.select_columns(outside), gradients, self.batch.alphas[indices], margins[indices], objectives
        )
