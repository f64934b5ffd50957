"""The step of `sparse_step.py` for WIDTH models at once, each in a SIMD lane and with its own Hessian weights.

A row of lanes is one cache line, so a non-zero costs little more for eight models than for one.
"""

from typing import NamedTuple

import numpy as np

from fastlasso._kernels.jit import kernel
from fastlasso._kernels.linalg.vectors import shuffle_indices
from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._kernels.simd import (
    WIDTH,
    load,
    max_lanes,
    maximum,
    minimum,
    prefetch,
    splat,
    splat_at,
    store,
    sum_lanes,
    where_positive,
)
from fastlasso._tolerances import MIN_RELATIVE_CURVATURE
from fastlasso._types import Indices, Matrix, Vector


class LaneProblem(NamedTuple):
    """The arguments of `descend_quadratic_model`, with a lane per model along the last axis."""

    hessian_weights: Matrix
    weight_sums: Vector
    gradients: Matrix
    residual_sums: Vector
    alphas: Vector
    reductions: Vector


@kernel
def descend_quadratic_models(
    matrix: CscView,
    order: Indices,
    problem: LaneProblem,
    penalty: PenaltyParameters,
    max_sweeps: int,
    random_state: Indices,
    residual_changes: Matrix,
    last_residual_changes: Matrix,
    coefs: Matrix,
    intercept_changes: Vector,
) -> int:
    """Sweep the columns in `order` until every lane has reached its reduction, and return the count of sweeps.

    It moves `coefs` and fills `intercept_changes`. The two matrices of residual changes are scratch space.
    """
    values, rows, starts, stops = matrix
    l1, l2, lower, upper, _ = penalty
    hessian_weights = problem.hessian_weights
    zero = splat(0.0)
    alpha = load(problem.alphas, 0)
    inverse_weight_sum = splat(1.0) / load(problem.weight_sums, 0)
    column_sums = np.empty((len(coefs), WIDTH))
    diagonals = np.empty((len(coefs), WIDTH))
    last_coefs = np.empty((len(coefs), WIDTH))
    for j in order:
        column_sum = zero
        square_sum = zero
        for k in range(starts[j], stops[j]):
            weighted_value = splat_at(values, k) * load(hessian_weights, (rows[k], 0))
            column_sum += weighted_value
            square_sum += weighted_value * splat_at(values, k)
        min_diagonal = splat(MIN_RELATIVE_CURVATURE) * square_sum + splat(1e-300)
        store(column_sums, (j, 0), column_sum)
        store(diagonals, (j, 0), maximum(square_sum - column_sum * column_sum * inverse_weight_sum, min_diagonal))
        store(last_coefs, (j, 0), load(coefs, (j, 0)))
    for i in range(len(residual_changes)):
        store(residual_changes, (i, 0), zero)
        store(last_residual_changes, (i, 0), zero)

    intercept_gradient = load(problem.residual_sums, 0)
    last_intercept_gradient = intercept_gradient
    target_length = zero
    momentum_age = zero
    sweep_count = 0
    while sweep_count < max_sweeps:
        momentum = momentum_age / (momentum_age + splat(3.0))
        for i in range(len(residual_changes)):
            current = load(residual_changes, (i, 0))
            store(residual_changes, (i, 0), current + momentum * (current - load(last_residual_changes, (i, 0))))
            store(last_residual_changes, (i, 0), current)
        current = intercept_gradient
        intercept_gradient = current + momentum * (current - last_intercept_gradient)
        last_intercept_gradient = current

        length = zero
        alignment = zero
        shuffle_indices(random_state, order)
        for i in range(len(order)):
            j = order[i]
            upcoming_start = starts[order[min(i + 2, len(order) - 1)]]
            prefetch(values, upcoming_start)
            prefetch(rows, upcoming_start)
            current = load(coefs, (j, 0))
            extrapolated = current + momentum * (current - load(last_coefs, (j, 0)))
            product = zero
            for k in range(starts[j], stops[j]):
                product += splat_at(values, k) * load(residual_changes, (rows[k], 0))
            column_sum = load(column_sums, (j, 0))
            diagonal = load(diagonals, (j, 0))
            gradient = load(problem.gradients, (j, 0)) - product - column_sum * intercept_gradient * inverse_weight_sum
            target = gradient + diagonal * extrapolated
            threshold = alpha * splat_at(l1, j)
            excess = target - minimum(maximum(target, zero - threshold), threshold)
            updated = excess / (diagonal + alpha * splat_at(l2, j))
            updated = minimum(maximum(updated, splat_at(lower, j)), splat_at(upper, j))
            store(last_coefs, (j, 0), current)
            store(coefs, (j, 0), updated)
            change = updated - extrapolated
            if sum_lanes(maximum(change, zero - change)) == 0.0:
                continue
            intercept_gradient -= change * column_sum
            length += diagonal * change * change
            alignment += diagonal * change * (updated - current)
            for k in range(starts[j], stops[j]):
                weighted_value = splat_at(values, k) * load(hessian_weights, (rows[k], 0))
                store(residual_changes, (rows[k], 0), load(residual_changes, (rows[k], 0)) + change * weighted_value)

        momentum_age = where_positive(zero - alignment, zero, momentum_age + splat(1.0))
        if sweep_count == 0:
            target_length = load(problem.reductions, 0) * length
        sweep_count += 1
        if max_lanes(length - target_length) <= 0.0:
            break
    store(intercept_changes, 0, intercept_gradient * inverse_weight_sum)
    return sweep_count
