"""The proximal operator and duality gap of h(w) = alpha sum (l1 |w| + l2 w^2 / 2), within bounds.

Throughout, `gradient` is X'Sr: minus the gradient of the loss.
"""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._tolerances import DUAL_SCALE_ROUNDING, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Matrix, Vector


class PenaltyParameters(NamedTuple):
    """One entry per column. An excluded column has both bounds 0."""

    l1: Vector
    l2: Vector
    lower: Vector
    upper: Vector
    column_std: Vector
    """The root of the Gram's diagonal."""


class StoppingCriteria(NamedTuple):
    """When a working-set solver is done with one alpha."""

    gap_tolerance: float
    """The absolute duality gap at which descent methods stop."""
    violation_tolerance: float
    """The fraction of alpha by which exact methods may miss the optimality conditions."""
    max_iter: int
    null_loss: float
    """The loss at w = 0."""


@inner
def apply_elastic_net_prox(target: float, threshold: float, curvature: float, lower: float, upper: float) -> float:
    """Return the argmin of curvature w^2 / 2 - target w + threshold |w| within the bounds."""
    excess = abs(target) - threshold
    if excess > 0.0:
        return min(max(math.copysign(excess, target) / curvature, lower), upper)
    return 0.0


@inner
def compute_rounding_error(column_std: Vector, coef: Vector, null_loss: float) -> float:
    """Return the KKT violation, per unit of a column's standard deviation, that solvers treat as rounding error."""
    size = math.sqrt(2.0 * null_loss)
    for j in range(len(coef)):
        size += column_std[j] * abs(coef[j])
    return RELATIVE_ROUNDING_ERROR * size


@inner
def compute_quadratic_and_penalty(
    linear: Vector, gradient: Vector, coef: Vector, parameters: PenaltyParameters, alpha: float
) -> tuple[float, float]:
    """Return w'Gw / 2 - linear'w, given gradient = linear - Gw, and h(w)."""
    quadratic = 0.0
    penalty = 0.0
    for j in range(len(coef)):
        quadratic -= 0.5 * coef[j] * (linear[j] + gradient[j])
        penalty += parameters.l1[j] * abs(coef[j]) + 0.5 * parameters.l2[j] * coef[j] * coef[j]
    return quadratic, alpha * penalty


@inner
def compute_penalty_gap(
    gradient: Vector,
    coef: Vector,
    parameters: PenaltyParameters,
    alpha: float,
    margin: float,
    error: float,
    scale: float,
) -> tuple[float, float, float]:
    """Return the penalty's part of the duality gap, sum h(w) + h*(t g) - t g w, for t = `scale`.

    Also return the largest t at which the conjugate h* is finite, and the largest at which it is 0 wherever w is not at
    a bound. |g_j| is taken as larger by margin * std_j, and g_j w_j as smaller by error * std_j |w_j|. Unpenalised
    columns are left to the caller.
    """
    l1, l2, lower, upper, column_std = parameters
    gap = 0.0
    feasible_scale = 1.0
    zero_conjugate_scale = 1.0
    for j in range(len(coef)):
        threshold = alpha * l1[j]
        correlation = abs(gradient[j]) + margin * column_std[j]
        w = coef[j]
        if w == 0.0 and correlation <= threshold:
            continue
        ridge = alpha * l2[j]
        if threshold == 0.0 and ridge == 0.0:
            continue
        gap += (threshold + scale * error * column_std[j]) * abs(w) + 0.5 * ridge * w * w - scale * gradient[j] * w
        bound = upper[j] if gradient[j] > 0.0 else lower[j]
        if correlation - 2.0 * abs(gradient[j]) > threshold:  # the margin covers both signs
            bound = max(upper[j], -lower[j])
        if correlation <= threshold or bound == 0.0:
            continue
        if w != bound:
            zero_conjugate_scale = min(zero_conjugate_scale, (1.0 - DUAL_SCALE_ROUNDING) * (threshold / correlation))
        excess = scale * correlation - threshold
        if ridge == 0.0 and abs(bound) == math.inf:
            feasible_scale = min(feasible_scale, threshold / correlation)
        elif excess > 0.0:
            maximiser = min(excess / ridge, abs(bound))
            gap += maximiser * (excess - 0.5 * ridge * maximiser)
    return gap, feasible_scale, zero_conjugate_scale


@inner
def compute_scaling_cost(scale: float, loss: float, power: int) -> float:
    """Return the loss's part of the gap when the dual point is `scale` times the residual.

    It is (1 - scale)^2 loss for squares, and (1 - scale) loss bounds it for any convex loss.
    """
    return (1.0 - scale) * (1.0 - scale if power == 2 else 1.0) * loss


@inner
def compute_duality_gap(
    gradient: Vector,
    coef: Vector,
    parameters: PenaltyParameters,
    alpha: float,
    loss: float,
    rounding_error: float,
    correction_norm: float,
    power: int,
) -> float:
    """Return the least gap over three scales of the residual, after it is projected off the unpenalised columns.

    `correction_norm` is the norm of what that removes, so g_j moves by at most correction_norm * std_j. A positive
    `rounding_error` is discounted, for a stopping rule. A negative one is counted, for an upper bound.
    """
    margin = correction_norm - rounding_error
    error = max(margin, correction_norm)
    gap = math.inf
    scale = 1.0
    for attempt in range(3):
        penalty_gap, feasible_scale, zero_conjugate_scale = compute_penalty_gap(
            gradient, coef, parameters, alpha, margin, error, scale
        )
        if scale <= feasible_scale:
            gap = min(gap, penalty_gap + compute_scaling_cost(scale, loss, power) + correction_norm * correction_norm)
        if scale == zero_conjugate_scale:
            break
        scale = feasible_scale if attempt == 0 and feasible_scale < 1.0 else zero_conjugate_scale
    return max(gap, 0.0)


@inner
def compute_projection_norm(
    gradient: Vector, coef: Vector, parameters: PenaltyParameters, alpha: float, rounding_error: float
) -> float:
    """Return the norm of the residual along the unpenalised columns, as if they were orthogonal."""
    l1, l2, lower, upper, column_std = parameters
    squares = 0.0
    for j in range(len(coef)):
        if alpha * (l1[j] + l2[j]) == 0.0 and coef[j] != (upper[j] if gradient[j] > 0.0 else lower[j]):
            squares += max(abs(gradient[j]) / column_std[j] - rounding_error, 0.0) ** 2
    return math.sqrt(squares)


@inner
def compute_objective_and_gap(
    linear: Vector, gradient: Vector, coef: Vector, parameters: PenaltyParameters, alpha: float, null_loss: float
) -> tuple[float, float]:
    """Return the objective on a working set, and the gap by which a descent method decides to stop."""
    quadratic, penalty = compute_quadratic_and_penalty(linear, gradient, coef, parameters, alpha)
    loss = max(null_loss + quadratic, 0.0)
    rounding_error = compute_rounding_error(parameters.column_std, coef, null_loss)
    correction_norm = compute_projection_norm(gradient, coef, parameters, alpha, rounding_error)
    gap = compute_duality_gap(gradient, coef, parameters, alpha, loss, rounding_error, correction_norm, 2)
    return loss + penalty, min(gap, loss + penalty)


@kernel
def compute_duality_gaps(
    gradients: Matrix,
    coefs: Matrix,
    parameters: PenaltyParameters,
    alphas: Vector,
    losses: Vector,
    rounding_errors: Vector,
    correction_norms: Vector,
    power: int,
    gaps: Vector,
) -> None:
    """Fill `gaps` with `compute_duality_gap` of each row."""
    for k in range(len(alphas)):
        gaps[k] = compute_duality_gap(
            gradients[k], coefs[k], parameters, alphas[k], losses[k], rounding_errors[k], correction_norms[k], power
        )
