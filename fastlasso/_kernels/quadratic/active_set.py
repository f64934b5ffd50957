"""The exact elastic net on a Gram: greedy coordinate steps activate columns, and Newton steps minimise over them.

Invariant: the factor holds the active columns, whose coefficients are at no breakpoint (0 or a bound). With their signs
fixed the objective is quadratic, so one solve reaches its minimum unless a coefficient crosses a breakpoint. Every step
lowers the objective, so no active set recurs.
After Osborne, Presnell and Turlach (2000), A new approach to variable selection in least squares problems.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._kernels.jit import WORK_PER_CALL, inner, kernel, optimise_for_size
from fastlasso._kernels.linalg.cholesky import CholeskyFactor, remove_marked
from fastlasso._kernels.linalg.extrapolation import compute_extrapolation_factor, extrapolate_value
from fastlasso._kernels.linalg.vectors import add_scaled, compute_correlations
from fastlasso._kernels.penalties.elastic_net import (
    PenaltyParameters,
    StoppingCriteria,
    compute_quadratic_and_penalty,
    compute_rounding_error,
)
from fastlasso._kernels.quadratic.activation import (
    activate_violators,
    append_to_factor,
    find_violators,
    synchronise_factor,
)
from fastlasso._kernels.quadratic.active_set_state import ActiveSetState, compute_kkt_residual, find_next_breakpoint
from fastlasso._kernels.quadratic.newton_step import NewtonSystem, compute_newton_direction, take_newton_step
from fastlasso._tolerances import OBJECTIVE_STALL_TOLERANCE
from fastlasso._types import Indices, Matrix, Vector

_MAX_EXTRAPOLATION_FACTOR = 2.0
_MAX_STALLS = 3  # consecutive rounds without a lower objective that indicate stagnation at machine precision
_MAX_STEPS_ON_LINEAR_PATH = 4  # after more Newton steps at one alpha, the path has too many knots to extrapolate


class PathHistory(NamedTuple):
    """What extrapolation needs besides the current solution. The solver updates it in place."""

    previous_coef: Vector
    alphas: Vector
    """Those of the previous and the current solution; infinite if unknown. Empty if the models do not form a path."""


@inner
def _extrapolate_state(
    gram: Matrix,
    penalty: PenaltyParameters,
    alpha: float,
    state: ActiveSetState,
    history: PathHistory,
    previous_correlation: Vector,
) -> bool:
    """Move `state` to `alpha` along the line through the last two solutions, stopping coefficients at breakpoints.

    Return whether any has stopped. The current solution replaces the previous one in `history` and
    `previous_correlation`. While the active set is constant, the lasso's path is that line. Otherwise the line predicts
    most changes to the set, which saves the solve that would find them.
    """
    optimise_for_size()
    _, _, coef, correlation = state
    previous_coef, alphas = history
    if alpha == alphas[1]:
        return False
    factor = compute_extrapolation_factor(alphas[0], alphas[1], alpha, _MAX_EXTRAPOLATION_FACTOR)
    alphas[0] = alphas[1]
    alphas[1] = alpha
    for j in range(len(coef)):
        current = correlation[j]
        correlation[j] = extrapolate_value(previous_correlation[j], current, factor)
        previous_correlation[j] = current
    has_stopped = False
    for j in range(len(coef)):
        current = coef[j]
        coef[j] = extrapolate_value(previous_coef[j], current, factor)
        previous_coef[j] = current
        change = coef[j] - current
        if change != 0.0:
            limit = 0.0
            if current != 0.0:
                limit = find_next_breakpoint(current, change, alpha * penalty.l1[j], penalty.lower[j], penalty.upper[j])
            if abs(limit - current) <= abs(change):
                add_scaled(correlation, coef[j] - limit, gram[j])
                coef[j] = limit
                has_stopped = True
    return has_stopped


@kernel
def solve_models(
    gram: Matrix,
    linear: Matrix,
    penalty: PenaltyParameters,
    criteria: StoppingCriteria,
    factor: CholeskyFactor,
    history: PathHistory,
    alphas: Vector,
    first: int,
    coefs: Matrix,
    n_iter: Indices,
) -> int:
    """Minimise w'Gw / 2 - c'w + penalty(w) at alphas[k], in coefs[k], for each k from `first` on.

    On a path, c is linear[0], and each model after the first starts from the one before it. If `history.alphas` is
    empty, c is linear[k] and model k starts from coefs[k]. `factor` may hold any columns of G on entry.
    Newton steps are added to n_iter[k]. Return the `first` with which to resume, or len(alphas) when finished.
    """
    # The loops are in one function because each further level of calls compiles all of the callees again.
    optimise_for_size()
    size = coefs.shape[1]
    is_path = len(history.alphas) > 0
    _, active_indices, _, counts = factor
    correlation = np.empty(size)
    previous_correlation = np.empty(size)
    in_factor = np.empty(size, np.bool_)
    queue = np.empty(size, np.int64)
    system = NewtonSystem(np.empty(size), np.empty(size), np.empty(size))
    scratch = np.empty((3, size))
    flop_count = 0.0
    for k in range(first, len(alphas)):
        alpha = alphas[k]
        coef = coefs[k]
        model_linear = linear[0 if is_path else k]
        state = ActiveSetState(factor, in_factor, coef, correlation)

        # Find the starting point, and the columns that the factor lacks there.
        is_new_start = k == first or not is_path
        is_extrapolated = False
        has_stopped = False
        if is_new_start:
            compute_correlations(gram, model_linear, coef, correlation)
        if is_path:
            if is_new_start:
                compute_correlations(gram, model_linear, history.previous_coef, previous_correlation)
            if k > 0 and n_iter[k - 1] > _MAX_STEPS_ON_LINEAR_PATH:
                history.alphas[0] = math.inf
            is_extrapolated = history.alphas[0] < math.inf
            has_stopped = _extrapolate_state(gram, penalty, alpha, state, history, previous_correlation)
        queued_count = synchronise_factor(penalty, alpha, state, queue, has_stopped or is_new_start)
        remove_marked(factor)

        # Each round minimises over the active set, and then activates the columns that violate the KKT conditions.
        needs_solve = queued_count > 0 or not is_extrapolated
        is_first_round = True
        min_objective = math.inf
        max_active_count = 0
        stall_count = 0
        while True:
            if needs_solve:
                append_to_factor(gram, penalty, alpha, state, queue[:queued_count], is_first_round, scratch[0])
                for i in range(counts[0]):
                    j = active_indices[i]
                    system.kkt_residual[j] = compute_kkt_residual(
                        correlation[j], coef[j], alpha * penalty.l1[j], alpha * penalty.l2[j]
                    )
                flop_count += counts[0] * counts[0] * queued_count
                is_minimised = counts[0] == 0
                while not is_minimised and n_iter[k] < criteria.max_iter:
                    compute_newton_direction(factor, penalty.l2, alpha, system, scratch)
                    is_minimised = take_newton_step(gram, penalty, alpha, state, system, queue, scratch)
                    if not is_minimised:
                        remove_marked(factor)
                    n_iter[k] += 1
                    flop_count += counts[0] * (size + 2 * counts[0])
                compute_correlations(gram, model_linear, coef, correlation)

                quadratic, penalty_value = compute_quadratic_and_penalty(
                    model_linear, correlation, coef, penalty, alpha
                )
                objective = quadratic + penalty_value
                is_lower = objective < min_objective - OBJECTIVE_STALL_TOLERANCE * abs(quadratic)
                stall_count = 0 if is_lower or counts[0] > max_active_count else stall_count + 1
                if stall_count == _MAX_STALLS or n_iter[k] >= criteria.max_iter:
                    break
                if flop_count > WORK_PER_CALL and stall_count == 0 and min_objective < math.inf:
                    return k
                min_objective = min(min_objective, objective)
                max_active_count = max(max_active_count, counts[0])

            # An extrapolated point must be optimal to rounding error, so that errors do not accumulate along the path.
            active_tolerance = criteria.violation_tolerance if needs_solve else 0.0
            rounding_error = compute_rounding_error(penalty.column_std, coef, criteria.null_loss)
            violator_count, max_active_violation = find_violators(
                penalty, alpha, state, active_tolerance, criteria.violation_tolerance, rounding_error, queue
            )
            if violator_count == 0 and max_active_violation == 0.0:
                break
            # A violation no larger than that of an active column may only be caused by it.
            min_violation = 0.5 * rounding_error + 1.001 * max_active_violation
            queued_count = activate_violators(gram, penalty, alpha, state, queue[:violator_count], min_violation)
            needs_solve = True
            is_first_round = False

        if is_path and k + 1 < len(alphas):
            for j in range(size):
                coefs[k + 1, j] = coef[j]
        if flop_count > WORK_PER_CALL:
            return k + 1
    return len(alphas)
