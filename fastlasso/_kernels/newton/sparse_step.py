"""An inexact Newton step for one model on sparse columns, by coordinate descent with momentum on its quadratic model.

O'Donoghue and Candes (2015), Adaptive restart for accelerated gradient schemes.
"""

import numpy as np

from fastlasso._kernels.jit import strict_kernel
from fastlasso._kernels.linalg.vectors import shuffle_indices
from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters, apply_elastic_net_prox
from fastlasso._kernels.simd import prefetch
from fastlasso._tolerances import MIN_RELATIVE_CURVATURE
from fastlasso._types import Indices, Vector


@strict_kernel  # vectorised, its gathers are slower
def descend_quadratic_model(
    matrix: CscView,
    order: Indices,
    hessian_weights: Vector,
    weight_sum: float,
    gradient: Vector,
    residual_sum: float,
    penalty: PenaltyParameters,
    alpha: float,
    reduction: float,
    max_sweeps: int,
    random_state: Indices,
    coef: Vector,
) -> tuple[int, float]:
    """Move `coef` towards the minimum of the penalised quadratic model at `coef`, in sweeps over `order`, shuffled.

    The Hessian is Z'VZ for V = diag(hessian_weights), with the intercept minimised out. `weight_sum` is the trace of V,
    or infinite if there is no intercept. The sweeps stop once one's squared length is `reduction` times the first's.
    Return their count, and the change in the intercept.
    """
    values, rows, starts, stops = matrix
    l1, l2, lower, upper, _ = penalty
    column_sums = np.empty(len(coef))
    diagonal = np.empty(len(coef))
    last_coef = np.empty(len(coef))
    for j in order:
        column_sum = 0.0
        square_sum = 0.0
        for k in range(starts[j], stops[j]):
            weighted_value = values[k] * hessian_weights[rows[k]]
            column_sum += weighted_value
            square_sum += weighted_value * values[k]
        column_sums[j] = column_sum
        diagonal[j] = max(square_sum - column_sum**2 / weight_sum, MIN_RELATIVE_CURVATURE * square_sum + 1e-300)
        last_coef[j] = coef[j]

    # Invariants: residual_change = V Z (coef - its value on entry), and intercept_gradient = residual_sum - its sum.
    residual_change = np.zeros(len(hessian_weights))
    last_residual_change = np.zeros(len(hessian_weights))
    intercept_gradient = residual_sum
    last_intercept_gradient = residual_sum
    target_length = 0.0
    momentum_age = 0
    sweep_count = 0
    while sweep_count < max_sweeps:
        # Extrapolate along the last sweep. Each coefficient follows when the sweep reaches it.
        momentum = momentum_age / (momentum_age + 3.0)
        for i in range(len(residual_change)):
            current = residual_change[i]
            residual_change[i] += momentum * (current - last_residual_change[i])
            last_residual_change[i] = current
        current = intercept_gradient
        intercept_gradient += momentum * (current - last_intercept_gradient)
        last_intercept_gradient = current

        length = 0.0
        alignment = 0.0
        shuffle_indices(random_state, order)
        for i in range(len(order)):
            j = order[i]
            upcoming_start = starts[order[min(i + 2, len(order) - 1)]]
            prefetch(values, upcoming_start)
            prefetch(rows, upcoming_start)
            product = 0.0
            for k in range(starts[j], stops[j]):
                product += values[k] * residual_change[rows[k]]
            extrapolated = coef[j] + momentum * (coef[j] - last_coef[j])
            target = gradient[j] - product - column_sums[j] * intercept_gradient / weight_sum
            target += diagonal[j] * extrapolated
            updated = apply_elastic_net_prox(target, alpha * l1[j], diagonal[j] + alpha * l2[j], lower[j], upper[j])
            last_coef[j] = coef[j]
            coef[j] = updated
            change = updated - extrapolated
            if change != 0.0:
                intercept_gradient -= change * column_sums[j]
                length += diagonal[j] * change * change
                alignment += diagonal[j] * change * (updated - last_coef[j])
                for k in range(starts[j], stops[j]):
                    residual_change[rows[k]] += change * values[k] * hessian_weights[rows[k]]

        momentum_age = momentum_age + 1 if alignment >= 0.0 else 0  # restart if the sweep opposes the momentum
        if sweep_count == 0:
            target_length = reduction * length
        sweep_count += 1
        if length <= target_length:
            break
    return sweep_count, intercept_gradient / weight_sum
