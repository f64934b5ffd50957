"""Forward selection on a Gram: stepwise regression, orthogonal matching pursuit and matching pursuit.

A step moves along the part of its column that the refitted columns do not explain, scaled to unit norm. If U is their
Cholesky factor with the new column last, that direction is v = U^-1 e_last. The best step length is t = v'gradient.
With q = Gv, the gradient decreases by t q, the loss by t^2 / 2, and each column's unexplained variance by q^2.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._kernels.blas import LOWER, PLAIN, TRANSPOSED, dtrsv, get_address
from fastlasso._kernels.jit import inner, kernel, optimise_for_size
from fastlasso._kernels.linalg.cholesky import REMOVED, CholeskyFactor, append_columns
from fastlasso._kernels.linalg.vectors import compute_correlations
from fastlasso._kernels.penalties.elastic_net import compute_rounding_error
from fastlasso._kernels.stepwise.greedy_scores import (
    FORCED_SCORE,
    ColumnState,
    GreedyMethod,
    compute_scores,
    find_best_column,
)
from fastlasso._tolerances import SCORE_TIE_TOLERANCE
from fastlasso._types import Indices, Mask, Matrix, Vector


class GreedySteps(NamedTuple):
    """A batch of steps on a working set. Unless stated, each field has a row per step."""

    selected_indices: Indices
    """The column's index in X."""
    scores: Vector
    directions: Matrix
    """v. It must be 0 initially."""
    lengths: Vector
    """t."""
    coefs: Matrix
    """Row 0 is the model before the batch, and row i the model after i steps."""
    losses: Vector
    """Of each row of `coefs`."""
    rejection_steps: Indices
    """Per working column: the step, from 1, at which it proved to depend on the refitted columns. 0 initially."""


@inner
def _compute_direction(factor: CholeskyFactor, gradient: Vector, direction: Vector, solution: Vector) -> float:
    """Write v for the last column of `factor` into `direction`, and return t. `solution` is scratch space."""
    optimise_for_size()
    upper = factor.upper
    size = factor.counts[0]
    for i in range(size):
        solution[i] = 1.0 if i == size - 1 else 0.0
    dtrsv((LOWER, TRANSPOSED, PLAIN, size, get_address(upper, (0, 0)), upper.shape[1], get_address(solution, 0), 1))
    length = 0.0
    for i in range(size):
        j = factor.active_indices[i]
        direction[j] = solution[i]
        length += solution[i] * gradient[j]
    return length


@kernel
def take_greedy_steps(
    gram: Matrix,
    column_std: Vector,
    column_indices: Indices,
    factor: CholeskyFactor,
    method: int,
    null_loss: float,
    state: ColumnState,
    steps: GreedySteps,
) -> int:
    """Fill `steps` until it is full or no column lowers the loss, and return the step count.

    Updates `state`, and `factor`, which holds the refitted columns. `column_indices` are those of the working set in
    X, and `null_loss`, the loss at coef = 0, sets the scale of rounding errors.
    """
    gradient = state.gradient
    unexplained_variances = state.unexplained_variances
    column_count = len(gradient)
    zeros = np.zeros(column_count)
    scores = np.zeros(column_count)
    solution = np.zeros(column_count)
    gradient_slope = np.zeros(column_count)  # -q
    new_column = np.empty(1, np.int64)
    squared_length_sum = 0.0
    count = 0
    while count < len(steps.lengths) and factor.counts[0] < len(factor.active_indices):
        coef = steps.coefs[count]
        compute_scores(method, state, compute_rounding_error(column_std, coef, null_loss), scores)
        j = find_best_column(scores, column_indices)
        if j < 0:
            break
        refitted_count = factor.counts[0]
        new_column[0] = j
        append_columns(factor, gram, new_column)
        if factor.active_indices[refitted_count] == REMOVED:
            factor.counts[0] = refitted_count
            unexplained_variances[j] = 0.0
            steps.rejection_steps[j] = count + 1
            continue

        direction = steps.directions[count]
        length = _compute_direction(factor, gradient, direction, solution)
        compute_correlations(gram, zeros, direction, gradient_slope)
        next_coef = steps.coefs[count + 1]
        for k in range(column_count):
            gradient[k] += length * gradient_slope[k]
            next_coef[k] = coef[k] + length * direction[k]
        if method != GreedyMethod.MATCHING or scores[j] == FORCED_SCORE:
            for k in range(column_count):
                unexplained_variances[k] -= gradient_slope[k] * gradient_slope[k]
            unexplained_variances[j] = 0.0
        else:
            factor.counts[0] = refitted_count

        squared_length_sum += length * length
        steps.selected_indices[count] = column_indices[j]
        steps.scores[count] = scores[j]
        steps.lengths[count] = length
        steps.losses[count + 1] = max(steps.losses[0] - 0.5 * squared_length_sum, 0.0)
        count += 1
    return count


@kernel
def verify_greedy_steps(
    gradient_slopes: Matrix,
    step_scores: Vector,
    step_lengths: Vector,
    method: int,
    in_working_set: Mask,
    rounding_error: float,
    state: ColumnState,
    scores: Vector,
) -> int:
    """Apply steps to `state` until a column outside the working set has a higher score, and return their count.

    `state` covers all columns of X, and column i of `gradient_slopes` holds -q for step i. `scores` gets the square
    root of each column's score after those steps.
    """
    gradient = state.gradient
    unexplained_variances = state.unexplained_variances
    count = 0
    while True:
        compute_scores(method, state, rounding_error, scores)
        if count == len(step_lengths):
            break
        threshold = step_scores[count] * (1.0 + 2.0 * SCORE_TIE_TOLERANCE)
        violation_count = 0
        for j in range(len(scores)):
            violation_count += (scores[j] > threshold) & ~in_working_set[j]  # branch-free, so that it vectorises
        if violation_count:
            break
        length = step_lengths[count]
        is_refitted = method != GreedyMethod.MATCHING or step_scores[count] == FORCED_SCORE
        for j in range(len(scores)):
            slope = gradient_slopes[j, count]
            gradient[j] += length * slope
            if is_refitted:
                unexplained_variances[j] -= slope * slope
        count += 1
    for j in range(len(scores)):
        scores[j] = math.sqrt(scores[j])
    return count
