"""The active-set method's Newton step: towards the minimum over the active coefficients, with their signs fixed.

H is the Hessian on the active columns: their Gram plus alpha * diag(l2).
"""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner, optimise_for_size
from fastlasso._kernels.linalg.cholesky import REMOVED, CholeskyFactor, solve_with_factor
from fastlasso._kernels.linalg.conjugate_gradient import (
    ConjugateGradientState,
    take_conjugate_step,
    update_search_direction,
)
from fastlasso._kernels.linalg.vectors import add_scaled
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._kernels.quadratic.active_set_state import ActiveSetState, find_next_breakpoint
from fastlasso._tolerances import NEWTON_DIRECTION_REDUCTION
from fastlasso._types import Indices, Matrix, Vector

_MAX_CONJUGATE_STEPS = 50
_MIN_PROJECTED_STEP = 1e-3  # below it, backtracking ends and the step stops at the first breakpoint


class NewtonSystem(NamedTuple):
    """H direction = kkt_residual."""

    kkt_residual: Vector
    """Indexed by working column. The other two are in the order of the factor."""
    direction: Vector
    hessian_product: Vector
    """H direction."""


@inner
def compute_newton_direction(
    factor: CholeskyFactor, l2: Vector, alpha: float, system: NewtonSystem, scratch: Matrix
) -> None:
    """Set `system.direction` and `system.hessian_product`. `scratch` has three rows.

    H - U'U is diagonal, and non-zero only if alpha * l2 has changed since the factor U was computed. In that case,
    conjugate gradients preconditioned by U need no product with the Gram.
    """
    optimise_for_size()
    _, active_indices, shifts, counts = factor
    kkt_residual, direction, product = system
    active_count = counts[0]
    is_stale = False
    for i in range(active_count):
        j = active_indices[i]
        direction[i] = kkt_residual[j]
        product[i] = kkt_residual[j]
        is_stale |= shifts[j] != alpha * l2[j]
    if not is_stale:
        solve_with_factor(factor, direction)
        return

    residual = scratch[0]
    search = scratch[1]
    preconditioned = scratch[2]
    for i in range(active_count):
        residual[i] = direction[i]
        direction[i] = 0.0
        search[i] = 0.0
    state = ConjugateGradientState(active_count, direction, residual, search, product)
    residual_dot = math.inf
    max_residual_dot = 0.0
    for _ in range(_MAX_CONJUGATE_STEPS):
        for i in range(active_count):
            preconditioned[i] = residual[i]
        solve_with_factor(factor, preconditioned)
        residual_dot, beta = update_search_direction(state, preconditioned, residual_dot)
        max_residual_dot = max(max_residual_dot, residual_dot)
        for i in range(active_count):
            j = active_indices[i]
            product[i] = residual[i] + (alpha * l2[j] - shifts[j]) * preconditioned[i] + beta * product[i]
        step = take_conjugate_step(state, residual_dot)
        if step == 0.0 or residual_dot < NEWTON_DIRECTION_REDUCTION * max_residual_dot:
            break
    for i in range(active_count):
        product[i] = kkt_residual[active_indices[i]] - residual[i]


@inner
def take_newton_step(
    gram: Matrix,
    penalty: PenaltyParameters,
    alpha: float,
    state: ActiveSetState,
    system: NewtonSystem,
    crossings: Indices,
    scratch: Matrix,
) -> bool:
    """Move `state.coef` along `system.direction`, and return whether it reached the minimum over the active set.

    A coefficient that would cross a breakpoint stops there, and is marked REMOVED in the factor. The step is the
    longest of 1, 1/2, ... that gives a lower objective than stopping at the first breakpoint, so that many can leave
    at once. `system.kkt_residual` is updated, and `state.correlation` is not. `crossings` and the three rows of
    `scratch` are overwritten.
    """
    optimise_for_size()
    factor, in_factor, coef, _ = state
    kkt_residual, direction, hessian_product = system
    active_indices = factor.active_indices
    active_count = factor.counts[0]
    step_ratios = scratch[0]
    breakpoints = scratch[1]
    overshoots = scratch[2]

    # The ratio test: list the coefficients that a full step would take to a breakpoint.
    min_ratio = 1.0
    curvature = 0.0
    crossing_count = 0
    for i in range(active_count):
        j = active_indices[i]
        curvature += direction[i] * hessian_product[i]
        limit = find_next_breakpoint(coef[j], direction[i], alpha * penalty.l1[j], penalty.lower[j], penalty.upper[j])
        if direction[i] != 0.0 and abs(limit - coef[j]) <= abs(direction[i]):
            crossings[crossing_count] = i
            step_ratios[crossing_count] = (limit - coef[j]) / direction[i]
            breakpoints[crossing_count] = limit
            min_ratio = min(min_ratio, step_ratios[crossing_count])
            crossing_count += 1

    # The step t d, less the overshoot e past the breakpoints, changes the objective by
    # (t^2 / 2 - t) d'Hd + (1 - t) e'Hd + e'He / 2.
    step = 1.0
    min_step = max(min_ratio, _MIN_PROJECTED_STEP)
    while crossing_count > 1 and step > min_step:
        objective_change = (0.5 * step * step - step) * curvature
        for a in range(crossing_count):
            i = crossings[a]
            j = active_indices[i]
            overshoots[a] = max(step - step_ratios[a], 0.0) * direction[i]
            if overshoots[a] != 0.0:
                slope = (1.0 - step) * hessian_product[i] + 0.5 * (gram[j, j] + alpha * penalty.l2[j]) * overshoots[a]
                for b in range(a):
                    slope += gram[j, active_indices[crossings[b]]] * overshoots[b]
                objective_change += overshoots[a] * slope
        if objective_change < (0.5 * min_ratio * min_ratio - min_ratio) * curvature:
            break
        step *= 0.5
    if crossing_count == 1 or step <= min_step:
        step = min_ratio

    for i in range(active_count):
        coef[active_indices[i]] += step * direction[i]
        kkt_residual[active_indices[i]] -= step * hessian_product[i]
    for a in range(crossing_count):
        if step_ratios[a] <= step:
            j = active_indices[crossings[a]]
            if step_ratios[a] < step:
                add_scaled(kkt_residual, coef[j] - breakpoints[a], gram[j])
            coef[j] = breakpoints[a]
            active_indices[crossings[a]] = REMOVED
            in_factor[j] = False
    return crossing_count == 0
