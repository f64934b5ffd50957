"""The steps of proximal Newton that depend on neither the family, the penalty's form nor the quadratic model."""

import math

import numpy as np

from fastlasso._kernels.jit import inner, kernel, optimise_for_size
from fastlasso._kernels.linalg.extrapolation import compute_extrapolation_factor, extrapolate_value
from fastlasso._kernels.losses.rows import HESSIAN_WEIGHT_SUM, LOSS, MAX_VARIANCE, RESIDUAL_SUM
from fastlasso._kernels.newton.state import Iterates, ModelState, Status, Trials
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._tolerances import OBJECTIVE_RISE_TOLERANCE, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Indices, Matrix, Vector

MAX_BACKTRACKS = 100
SLOW_CONVERGENCE_RATE = 0.5
"""A step that multiplies the gap by more than this indicates a poor quadratic model."""
_NEGLIGIBLE_STEP_HALVINGS = 12
_NEGLIGIBLE_OBJECTIVE_RATIO = 0.9999
_MAX_STALLS = 3  # exact Newton steps that lower neither objective nor gap: stagnation at machine precision


@kernel
def initialise_states(
    states: np.ndarray, alphas: Vector, start_intercepts: tuple[float, float], gap_tolerances: tuple[float, float]
) -> None:
    """Set the alphas of all `states`, and the intercepts of those before FIRST_MODEL. The other fields must be 0.

    `gap_tolerances` are for a positive alpha and for alpha = 0.
    """
    optimise_for_size()
    for model in range(len(states)):
        states[model].alpha = alphas[model]
        states[model].gap_tolerance = gap_tolerances[0] if alphas[model] > 0.0 else gap_tolerances[1]
    states[0].intercept, states[1].intercept = start_intercepts


@kernel
def start_batch(iterates: Iterates, first: int, stop: int, penalty: PenaltyParameters, trials: Trials) -> None:
    """Fill `trials` with the starting points of the models in range(first, stop).

    They lie on the line, in log(alpha), through the two solutions before `first`. A coefficient stops at its bounds,
    and at 0 if it has an L1 term.
    """
    optimise_for_size()
    coefs, _, states = iterates
    previous = states[first - 2]
    current = states[first - 1]
    for trial in range(stop - first):
        alpha = states[first + trial].alpha
        factor = compute_extrapolation_factor(
            math.log(previous.alpha), math.log(current.alpha), math.log(alpha), trial + 1.5
        )
        for j in range(coefs.shape[1]):
            value = extrapolate_value(coefs[first - 2, j], coefs[first - 1, j], factor)
            if coefs[first - 1, j] == 0.0 or (penalty.l1[j] > 0.0 and value * coefs[first - 1, j] < 0.0):
                value = 0.0
            trials.coefs[trial, j] = min(max(value, penalty.lower[j]), penalty.upper[j])
        trials.intercepts[trial] = extrapolate_value(previous.intercept, current.intercept, factor)
        trials.models[trial] = first + trial


@kernel
def compute_gap_inputs(
    trials: Trials,
    iterates: Iterates,
    penalty: PenaltyParameters,
    unpenalised: Indices,
    column_means: Vector,
    fit_intercept: bool,
    y_scale: float,
    centred_gradients: Matrix,
    alphas: Vector,
    losses: Vector,
    rounding_errors: Vector,
    correction_norms: Vector,
) -> None:
    """Fill the arguments from `centred_gradients` on, for the first len(alphas) trials. See `GapInputs`.

    The dual point is the residual, corrected by a Newton step on the intercept and on the `unpenalised` columns. The
    certificate does the same, except that here those columns are taken as orthogonal.
    """
    _, _, lower, upper, column_std = penalty
    for trial in range(len(alphas)):
        coef = trials.coefs[trial]
        sums = trials.sums[trial]
        intercept_gradient = sums[RESIDUAL_SUM] if fit_intercept else 0.0
        residual_scale = y_scale
        for j in range(len(coef)):
            centred_gradients[trial, j] = trials.gradients[trial, j] - intercept_gradient * column_means[j]
            residual_scale += abs(coef[j]) * column_std[j]
        unpenalised_squares = 0.0
        for j in unpenalised:
            gradient = centred_gradients[trial, j]
            if coef[j] != (upper[j] if gradient > 0.0 else lower[j]):
                unpenalised_squares += (gradient / column_std[j]) ** 2
        gradient_norm = abs(intercept_gradient) + math.sqrt(unpenalised_squares)
        correction_norm = gradient_norm * math.sqrt(sums[MAX_VARIANCE] / sums[HESSIAN_WEIGHT_SUM])
        alphas[trial] = iterates.states[trials.models[trial]].alpha
        losses[trial] = max(sums[LOSS], 0.0)
        rounding_errors[trial] = RELATIVE_ROUNDING_ERROR * residual_scale
        correction_norms[trial] = max(correction_norm - rounding_errors[trial], 0.0)


@inner
def _finish_step(state: ModelState, objective: float, gap: float, max_steps: int) -> None:
    """Update `state` after a line search that ended at this objective and gap, and test for convergence."""
    has_no_progress = state.has_exact_hessian and gap >= state.gap and objective >= state.objective
    # Such a short step with so little gain means that rounding error has destroyed the Hessian.
    is_negligible = (
        state.backtrack_count >= _NEGLIGIBLE_STEP_HALVINGS and objective > _NEGLIGIBLE_OBJECTIVE_RATIO * state.objective
    )
    if has_no_progress or is_negligible:
        state.stall_count += 1
    state.convergence_rate = gap / state.gap
    if state.backtrack_count > 0:
        state.convergence_rate = 1.0
        state.mixing_count = 0
    state.backtrack_count = 0
    state.step_count += 1
    if gap <= state.gap_tolerance or state.step_count >= max_steps or state.stall_count >= _MAX_STALLS:
        state.status = Status.FINISHED


@inner
def _find_unfinished_models(iterates: Iterates, first: int, stop: int, models: Indices) -> tuple[int, float]:
    """Write the unfinished models in range(first, stop) to `models`.

    Return their count, and the most further steps that one needs at its convergence rate: infinite if that is slow.
    """
    count = 0
    remaining_steps = 0.0
    for model in range(first, stop):
        state = iterates.states[model]
        if state.status == Status.FINISHED:
            continue
        models[count] = model
        count += 1
        if not state.convergence_rate <= SLOW_CONVERGENCE_RATE:
            remaining_steps = math.inf
        elif state.convergence_rate > 0.0:
            steps = math.log(state.gap_tolerance / state.gap) / math.log(state.convergence_rate)
            remaining_steps = max(remaining_steps, steps)
    return count, remaining_steps


@kernel
def advance_line_search(
    trials: Trials, correction_norms: Vector, y_scale: float, max_steps: int, first: int, stop: int, iterates: Iterates
) -> tuple[int, int, float]:
    """Make each of the first len(correction_norms) trials its model's iterate, unless it raises the objective.

    The steps to the rejected trials are halved and moved to the first rows of `trials`. A model that exceeds its
    backtrack_limit keeps its iterate. Return the count of halved steps and, once that is 0, the results of
    `_find_unfinished_models` for the batch range(first, stop).
    """
    optimise_for_size()
    coefs, gradients, states = iterates
    rejected_count = 0
    for trial in range(len(correction_norms)):
        model = trials.models[trial]
        state = states[model]
        sums = trials.sums[trial]
        loss = max(sums[LOSS], 0.0)
        objective = loss + trials.penalties[trial]
        allowed_rise = OBJECTIVE_RISE_TOLERANCE * (state.objective + y_scale * (1.0 + abs(state.intercept)))
        if state.status == Status.UNEVALUATED or objective <= state.objective + allowed_rise:
            gap = trials.gaps[trial] + correction_norms[trial] ** 2 / sums[MAX_VARIANCE]
            if state.status == Status.UNEVALUATED:
                state.status = Status.ITERATING
            else:
                _finish_step(state, objective, gap, max_steps)
            for j in range(coefs.shape[1]):
                coefs[model, j] = trials.coefs[trial, j]
                gradients[model, j] = trials.gradients[trial, j]
            state.intercept = trials.intercepts[trial]
            state.loss = loss
            state.residual_sum = sums[RESIDUAL_SUM]
            state.hessian_weight_sum = sums[HESSIAN_WEIGHT_SUM]
            state.objective = objective
            state.gap = gap
            continue
        state.backtrack_count += 1
        if state.backtrack_count > state.backtrack_limit:
            _finish_step(state, state.objective, state.gap, max_steps)
            continue
        for j in range(coefs.shape[1]):
            trials.coefs[rejected_count, j] = 0.5 * (coefs[model, j] + trials.coefs[trial, j])
        trials.intercepts[rejected_count] = 0.5 * (state.intercept + trials.intercepts[trial])
        trials.models[rejected_count] = model
        rejected_count += 1
    if rejected_count > 0:
        return rejected_count, 0, 0.0
    unfinished_count, remaining_steps = _find_unfinished_models(iterates, first, stop, trials.models)
    return 0, unfinished_count, remaining_steps
