"""The proximal operator, dual norm and duality gap of the group penalty.

h(w) = alpha sum_g (group_weight_g |scale w_g|_2 + sum l1 |w| + sum l2 w^2 / 2), where w_g spans all tasks.
Coefficients and gradients X'Sr have a row per task.
Simon, Friedman, Hastie and Tibshirani (2013), A sparse-group lasso.
"""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.penalties.elastic_net import compute_rounding_error, compute_scaling_cost
from fastlasso._tolerances import DUAL_SCALE_ROUNDING, GROUP_PROX_TOLERANCE, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Indices, Matrix, Vector

_MAX_ROOT_ITERATIONS = 100


class GroupParameters(NamedTuple):
    """Group g is columns[starts[g] : starts[g + 1]], which is never empty. Excluded columns are in no group.

    `group_weights` has an entry per group, and the other vectors one per column. l1 / scale and l2 / scale^2 are
    constant within a group.
    """

    starts: Indices
    columns: Indices
    group_weights: Vector
    scale: Vector
    l1: Vector
    l2: Vector
    column_std: Vector
    tasks: tuple[int] | Indices
    """The rows of the coefficients. One task is given as a tuple, so that loops over it compile to nothing."""


@inner
def compute_group_dot(groups: GroupParameters, g: int, a: Matrix, b: Matrix) -> float:
    """Return sum scale^2 a b over group g: the inner product of its norm."""
    product = 0.0
    for j in groups.columns[groups.starts[g] : groups.starts[g + 1]]:
        for t in groups.tasks:
            product += groups.scale[j] * groups.scale[j] * a[t, j] * b[t, j]
    return product


@inner
def apply_group_prox(
    groups: GroupParameters, g: int, alpha: float, lipschitz: float, coef: Matrix, gradient: Matrix, out: Matrix
) -> None:
    """out_g <- argmin of sum lipschitz std^2 (w - coef)^2 / 2 - gradient'w + h(w) over group g.

    In scaled units, with z the soft-thresholded target and c the curvature, w = z r / (c r + threshold). Its norm r
    solves sum z^2 / (c r + threshold)^2 = 1, and Newton's method on that sum's inverse root rises to the solution.
    """
    starts, columns, group_weights, scale, l1, l2, column_std, _ = groups
    threshold = alpha * group_weights[g]
    squares = 0.0
    max_curvature = 0.0
    min_curvature = math.inf
    for j in columns[starts[g] : starts[g + 1]]:
        metric = lipschitz * column_std[j] * column_std[j]
        inverse_scale = 1.0 / scale[j]
        curvature = (metric + alpha * l2[j]) * inverse_scale * inverse_scale
        max_curvature = max(max_curvature, curvature)
        min_curvature = min(min_curvature, curvature)
        for t in groups.tasks:
            target = gradient[t, j] + metric * coef[t, j]
            out[t, j] = math.copysign(max(abs(target) - alpha * l1[j], 0.0), target) * inverse_scale
            squares += out[t, j] * out[t, j]
    norm = max(math.sqrt(squares) - threshold, 0.0) / max_curvature
    is_solved = not (norm > 0.0 and max_curvature > min_curvature * (1.0 + RELATIVE_ROUNDING_ERROR))
    for _ in range(_MAX_ROOT_ITERATIONS):
        if is_solved:
            break
        total = 0.0
        slope = 0.0
        for j in columns[starts[g] : starts[g + 1]]:
            curvature = (lipschitz * column_std[j] * column_std[j] + alpha * l2[j]) / (scale[j] * scale[j])
            inverse = 1.0 / (curvature * norm + threshold)
            for t in groups.tasks:
                term = (out[t, j] * inverse) * (out[t, j] * inverse)
                total += term
                slope += term * curvature * inverse
        norm += max(total * (math.sqrt(total) - 1.0) / slope, 0.0)
        is_solved = total < 1.0 + GROUP_PROX_TOLERANCE
    for j in columns[starts[g] : starts[g + 1]]:
        curvature = (lipschitz * column_std[j] * column_std[j] + alpha * l2[j]) / scale[j]
        factor = norm / (curvature * norm + threshold * scale[j]) if norm > 0.0 else 0.0
        for t in groups.tasks:
            out[t, j] *= factor


@inner
def compute_excess_norms(
    groups: GroupParameters, g: int, alpha: float, margin: float, gradient: Matrix
) -> tuple[float, float]:
    """Return the scaled 2-norm and 1-norm of group g's gradient, enlarged by margin * std and soft-thresholded."""
    squares = 0.0
    total = 0.0
    for j in groups.columns[groups.starts[g] : groups.starts[g + 1]]:
        shift = margin * groups.column_std[j] - alpha * groups.l1[j]
        inverse_scale = 1.0 / groups.scale[j]
        for t in groups.tasks:
            excess = max(abs(gradient[t, j]) + shift, 0.0) * inverse_scale
            squares += excess * excess
            total += excess
    return math.sqrt(squares), total


@inner
def compute_dual_norm(groups: GroupParameters, g: int, alpha: float, margin: float, gradient: Matrix) -> float:
    """Return the smallest value, from `alpha` up, at which `gradient` leaves group g at zero.

    The excess 2-norm minus alpha * group_weight is convex and falling in alpha, so Newton's method rises to its root.
    """
    j = groups.columns[groups.starts[g]]
    group_weight = groups.group_weights[g]
    scaled_l1 = groups.l1[j] / groups.scale[j]
    for _ in range(_MAX_ROOT_ITERATIONS):
        norm, total = compute_excess_norms(groups, g, alpha, margin, gradient)
        if alpha == math.inf or norm <= alpha * group_weight:
            break
        step = (norm - alpha * group_weight) / (group_weight + scaled_l1 * total / norm)
        alpha += step
        if scaled_l1 == 0.0 or step <= DUAL_SCALE_ROUNDING * alpha:
            break
    return alpha


@inner
def _is_unpenalised(groups: GroupParameters, g: int, alpha: float) -> bool:
    j = groups.columns[groups.starts[g]]
    return alpha * (groups.group_weights[g] + groups.l1[j] + groups.l2[j]) == 0.0


@inner
def compute_group_penalty_and_gap(
    groups: GroupParameters,
    gradient: Matrix,
    coef: Matrix,
    alpha: float,
    loss: float,
    rounding_error: float,
    correction_norm: float,
    power: int,
) -> tuple[float, float]:
    """Return h(w) and the duality gap. The arguments are those of the elastic net's `compute_duality_gap`.

    The dual point is the residual times the better of t = 1 and the largest t with h*(t g) = 0. For one group,
    h*(g) = max(excess 2-norm - threshold, 0)^2 / (2 ridge).
    """
    starts, columns, group_weights, scale, l1, l2, column_std, _ = groups
    margin = correction_norm - rounding_error
    error = max(margin, correction_norm)
    unit_penalty = 0.0
    product = 0.0  # a lower bound on g'w
    conjugate = 0.0
    max_dual_norm = alpha
    for g in range(len(group_weights)):
        if _is_unpenalised(groups, g, alpha):
            continue
        group_squares = 0.0
        ridge = 0.0
        for j in columns[starts[g] : starts[g + 1]]:
            magnitude = 0.0
            square = 0.0
            for t in groups.tasks:
                magnitude += abs(coef[t, j])
                square += coef[t, j] * coef[t, j]
                product += gradient[t, j] * coef[t, j]
            unit_penalty += l1[j] * magnitude + 0.5 * l2[j] * square
            product -= error * column_std[j] * magnitude
            group_squares += scale[j] * scale[j] * square
            ridge = alpha * l2[j] / (scale[j] * scale[j])
        unit_penalty += group_weights[g] * math.sqrt(group_squares)
        excess = compute_excess_norms(groups, g, alpha, margin, gradient)[0] - alpha * group_weights[g]
        if excess > 0.0:
            conjugate += excess * (0.5 * excess / ridge)
            max_dual_norm = compute_dual_norm(groups, g, max_dual_norm, margin, gradient)
    dual_scale = alpha / max_dual_norm if max_dual_norm > alpha else 1.0
    dual_terms = min(conjugate - product, compute_scaling_cost(dual_scale, loss, power) - dual_scale * product)
    return alpha * unit_penalty, max(alpha * unit_penalty + dual_terms + correction_norm * correction_norm, 0.0)


@inner
def compute_group_rounding_error(groups: GroupParameters, coef: Matrix, null_loss: float) -> float:
    """Return `compute_rounding_error` over all tasks, which share one `null_loss`."""
    rounding_error = 0.0
    for t in groups.tasks:
        rounding_error += compute_rounding_error(groups.column_std, coef[t], null_loss if t == 0 else 0.0)
    return rounding_error


@inner
def compute_group_projection_norm(
    groups: GroupParameters, gradient: Matrix, alpha: float, rounding_error: float
) -> float:
    """Return the norm of the residual along the unpenalised columns, as if they were orthogonal."""
    squares = 0.0
    for g in range(len(groups.group_weights)):
        if _is_unpenalised(groups, g, alpha):
            for j in groups.columns[groups.starts[g] : groups.starts[g + 1]]:
                for t in groups.tasks:
                    excess = max(abs(gradient[t, j]) / groups.column_std[j] - rounding_error, 0.0)
                    squares += excess * excess
    return math.sqrt(squares)


@inner
def compute_group_objective_and_gap(
    linear: Matrix, gradient: Matrix, coef: Matrix, groups: GroupParameters, alpha: float, null_loss: float
) -> tuple[float, float]:
    """Return the objective on a working set, and the gap by which a descent method decides to stop."""
    loss = null_loss
    for t in groups.tasks:
        for j in range(coef.shape[1]):
            loss -= 0.5 * coef[t, j] * (linear[t, j] + gradient[t, j])
    loss = max(loss, 0.0)
    rounding_error = compute_group_rounding_error(groups, coef, null_loss)
    correction_norm = compute_group_projection_norm(groups, gradient, alpha, rounding_error)
    penalty, gap = compute_group_penalty_and_gap(
        groups, gradient, coef, alpha, loss, rounding_error, correction_norm, 2
    )
    return loss + penalty, min(gap, loss + penalty)


@kernel
def compute_penalties_and_gaps(
    gradients: Matrix,
    coefs: Matrix,
    groups: GroupParameters,
    alphas: Vector,
    losses: Vector,
    rounding_errors: Vector,
    correction_norms: Vector,
    power: int,
    out: Matrix,
) -> None:
    """out[0, k] <- the penalty of model k, and out[1, k] <- its duality gap."""
    for k in range(len(alphas)):
        out[0, k], out[1, k] = compute_group_penalty_and_gap(
            groups, gradients[k], coefs[k], alphas[k], losses[k], rounding_errors[k], correction_norms[k], power
        )
