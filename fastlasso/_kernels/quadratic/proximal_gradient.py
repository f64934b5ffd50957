"""Proximal gradient descent on a Gram, plain (ISTA) or accelerated (FISTA).

Beck and Teboulle (2009), A fast iterative shrinkage-thresholding algorithm for linear inverse problems.
O'Donoghue and Candes (2015), Adaptive restart for accelerated gradient schemes.

Steps are taken in the metric lipschitz_estimate * diag(G), so they do not depend on the columns' units. Numba removes
the branches on `groups is None` when it compiles, so a plain lasso compiles no code for groups.
"""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.linalg.products import copy_scaled, subtract_product
from fastlasso._kernels.linalg.vectors import compute_correlations
from fastlasso._kernels.penalties.elastic_net import (
    PenaltyParameters,
    StoppingCriteria,
    apply_elastic_net_prox,
    compute_objective_and_gap,
)
from fastlasso._kernels.penalties.group import GroupParameters, apply_group_prox, compute_group_objective_and_gap
from fastlasso._tolerances import PROXIMAL_STALL_TOLERANCE, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Indices, Matrix, Vector

_LIPSCHITZ_DECREASE = 0.97  # after an accepted step
_LIPSCHITZ_INCREASE = 1.5  # after a rejected step
_MAX_STALLS = 2000  # steps of negligible length that indicate stagnation at machine precision


class ProximalState(NamedTuple):
    """Three points w with their correlations, linear - w @ G. All but `coef` start as 0."""

    coef: Matrix
    correlation: Matrix
    extrapolated: Matrix
    """`coef` plus its momentum term: the point from which the next step is taken."""
    extrapolated_correlation: Matrix
    trial: Matrix
    trial_correlation: Matrix
    row_indices: Indices
    """Scratch space for `subtract_product`."""


class StepControl(NamedTuple):
    """The scalars that carry over from one call to the next."""

    is_accelerated: bool
    lipschitz_estimate: float
    momentum: float
    """Beck and Teboulle's t, or 0 before the first step."""
    stall_count: int


@inner
def _apply_prox(
    penalty: PenaltyParameters,
    groups: GroupParameters | None,
    alpha: float,
    lipschitz_estimate: float,
    coef: Matrix,
    correlation: Matrix,
    out: Matrix,
) -> None:
    """out <- the proximal step from `coef`. The entries of excluded columns are not written."""
    if groups is None:
        l1, l2, lower, upper, column_std = penalty
        for j in range(len(column_std)):
            if lower[j] < upper[j]:
                metric = lipschitz_estimate * column_std[j] * column_std[j]
                target = correlation[0, j] + metric * coef[0, j]
                out[0, j] = apply_elastic_net_prox(target, alpha * l1[j], metric + alpha * l2[j], lower[j], upper[j])
    else:
        for g in range(len(groups.group_weights)):
            apply_group_prox(groups, g, alpha, lipschitz_estimate, coef, correlation, out)


@inner
def _evaluate_point(
    gram: Matrix,
    linear: Matrix,
    penalty: PenaltyParameters,
    groups: GroupParameters | None,
    alpha: float,
    null_loss: float,
    coef: Matrix,
    correlation: Matrix,
    row_indices: Indices,
) -> tuple[float, float]:
    """correlation <- linear - coef @ gram. Return the objective and the gap."""
    if groups is None:
        compute_correlations(gram, linear[0], coef[0], correlation[0])
        return compute_objective_and_gap(linear[0], correlation[0], coef[0], penalty, alpha, null_loss)
    else:
        copy_scaled(correlation, 1.0, linear)
        subtract_product(gram, coef, correlation, row_indices)
        return compute_group_objective_and_gap(linear, correlation, coef, groups, alpha, null_loss)


@kernel
def take_proximal_steps(
    gram: Matrix,
    linear: Matrix,
    penalty: PenaltyParameters,
    groups: GroupParameters | None,
    alpha: float,
    criteria: StoppingCriteria,
    state: ProximalState,
    control: StepControl,
    history: Vector,
) -> tuple[int, bool, tuple[bool, float, float, int]]:
    """Take up to len(history) steps on `state`, in place, writing the objective after each to `history`.

    Return their count, whether it has converged, and the fields of the `control` with which to resume.

    A step d is accepted if d'Gd <= lipschitz_estimate * d'diag(G)d, and is otherwise repeated with a larger estimate.
    The correlation is linear in w, so neither that test nor the extrapolation needs a further product with G.
    """
    coef, correlation, extrapolated, extrapolated_correlation, trial, trial_correlation, row_indices = state
    is_accelerated, lipschitz_estimate, momentum, stall_count = control
    gap_tolerance, violation_tolerance, _, null_loss = criteria
    task_count, size = coef.shape
    if momentum == 0.0:
        history[0], gap = _evaluate_point(
            gram, linear, penalty, groups, alpha, null_loss, coef, correlation, row_indices
        )
        if gap <= min(gap_tolerance, violation_tolerance * violation_tolerance * null_loss):
            # A step could only add rounding error.
            return 1, True, (is_accelerated, lipschitz_estimate, momentum, stall_count)
        copy_scaled(extrapolated, 1.0, coef)
        copy_scaled(extrapolated_correlation, 1.0, correlation)
        momentum = 1.0
    step_count = 0
    has_converged = False
    while step_count < len(history) and not has_converged:
        _apply_prox(penalty, groups, alpha, lipschitz_estimate, extrapolated, extrapolated_correlation, trial)
        objective, gap = _evaluate_point(
            gram, linear, penalty, groups, alpha, null_loss, trial, trial_correlation, row_indices
        )

        # d'Gd, and three inner products in the metric diag(G).
        curvature = 0.0
        squared_step = 0.0
        squared_norm = 0.0
        alignment = 0.0
        for t in range(task_count):
            for j in range(size):
                step = trial[t, j] - extrapolated[t, j]
                variance = penalty.column_std[j] * penalty.column_std[j]
                curvature += step * (extrapolated_correlation[t, j] - trial_correlation[t, j])
                squared_step += step * variance * step
                squared_norm += trial[t, j] * variance * trial[t, j]
                alignment += step * variance * (trial[t, j] - coef[t, j])
        rounding_error = RELATIVE_ROUNDING_ERROR * math.sqrt(squared_norm * squared_step)
        is_too_long = curvature > lipschitz_estimate * squared_step + rounding_error
        if is_too_long and lipschitz_estimate < size:  # the trace, `size`, bounds the largest eigenvalue
            lipschitz_estimate = min(max(_LIPSCHITZ_INCREASE * lipschitz_estimate, curvature / squared_step), size)
            continue

        if squared_step <= PROXIMAL_STALL_TOLERANCE * PROXIMAL_STALL_TOLERANCE * squared_norm:
            stall_count += 1
        has_converged = gap <= gap_tolerance or stall_count >= _MAX_STALLS
        history[step_count] = objective
        step_count += 1
        lipschitz_estimate = max(_LIPSCHITZ_DECREASE * lipschitz_estimate, 1.0)

        # The momentum restarts when the step opposes it.
        previous_momentum = momentum if is_accelerated and alignment > 0.0 else 1.0
        momentum = 0.5 + math.sqrt(0.25 + previous_momentum * previous_momentum)
        beta = (previous_momentum - 1.0) / momentum
        for t in range(task_count):
            for j in range(size):
                extrapolated[t, j] = trial[t, j] + beta * (trial[t, j] - coef[t, j])
            for j in range(size):
                change = trial_correlation[t, j] - correlation[t, j]
                extrapolated_correlation[t, j] = trial_correlation[t, j] + beta * change
        copy_scaled(coef, 1.0, trial)
        copy_scaled(correlation, 1.0, trial_correlation)
    return step_count, has_converged, (is_accelerated, lipschitz_estimate, momentum, stall_count)
