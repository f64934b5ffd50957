"""The inputs of a duality gap, and the gap at a given dual point.

The dual point is the residual, corrected by a vector of known norm and scaled by t <= 1 so that it is feasible for
every gradient within the rounding error. A correction changes a column's gradient by at most its norm times the
column's standard deviation.
"""

from typing import NamedTuple

import numpy as np

from fastlasso._penalties.base import GapInputs, Penalty
from fastlasso._types import Matrix, Vector


class ModelBatch(NamedTuple):
    """Models on some columns. Each field has one entry per model."""

    alphas: Vector
    coefs: Matrix
    """Shape (models, tasks, columns)."""
    gradients: Matrix
    """X'Sr, shaped like `coefs`."""
    losses: Vector
    gradient_errors: Vector
    """A bound on the rounding error in `gradients`, per unit of a column's standard deviation."""
    intercept_steps: Vector | None = None
    """For a GLM: the length of the intercept's Newton step in the Hessian's norm."""
    max_variances: Vector | None = None
    """For a GLM: the largest variance of a row."""

    def select_models(self, indices: slice) -> ModelBatch:
        return ModelBatch._make(None if field is None else field[indices] for field in self)


def compute_gaps_and_margins(penalty: Penalty, batch: ModelBatch, correction_norms: Vector) -> tuple[Vector, Vector]:
    """Return each model's gap, given the length of its residual's correction in the Hessian's norm.

    Also return its margin: how far the dual point's gradient may be from the computed one, per unit of a column's
    standard deviation.
    """
    errors = batch.gradient_errors  # passed negated, which enlarges each |gradient| and so gives an upper bound
    if batch.intercept_steps is None or batch.max_variances is None:
        inputs = GapInputs(batch.alphas, batch.losses, -errors, correction_norms, power=2)
        return penalty.compute_gaps(batch.gradients, batch.coefs, inputs), correction_norms + errors
    step_norms = batch.intercept_steps + correction_norms
    residual_changes = step_norms * np.sqrt(batch.max_variances)
    inputs = GapInputs(batch.alphas, batch.losses, -errors, residual_changes, power=1)
    return penalty.compute_gaps(batch.gradients, batch.coefs, inputs) + step_norms**2, residual_changes + errors


def compute_objective_bounds(penalty: Penalty, batch: ModelBatch) -> Vector:
    """Return each model's objective plus its rounding error. The optimum is never negative, so that too is a gap."""
    predictor_sizes = np.abs(batch.coefs).sum(axis=1) @ penalty.column_std
    return batch.losses + batch.gradient_errors * predictor_sizes + penalty.compute_penalties(batch.coefs, batch.alphas)
