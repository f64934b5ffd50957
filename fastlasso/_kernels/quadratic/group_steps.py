"""Proximal steps on single groups, on a Gram. They activate and drop groups, which Newton steps cannot."""

from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.linalg.vectors import add_scaled
from fastlasso._kernels.penalties.elastic_net import StoppingCriteria
from fastlasso._kernels.penalties.group import (
    GroupParameters,
    apply_group_prox,
    compute_excess_norms,
    compute_group_dot,
    compute_group_objective_and_gap,
    compute_group_rounding_error,
)
from fastlasso._types import Matrix

_MAX_LIPSCHITZ_RATIO = 1.5  # a step lowers the objective if its curvature is under twice the estimate


class GroupIterate(NamedTuple):
    """Each matrix has a row per task."""

    coef: Matrix
    correlation: Matrix
    """linear - coef @ G. Every step maintains this."""
    trial: Matrix
    """Scratch space for a proximal step's result."""


@inner
def _compute_relative_curvature(gram: Matrix, groups: GroupParameters, g: int, coef: Matrix, trial: Matrix) -> float:
    """Return d'Gd / d'diag(G)d for the step d = trial - coef on group g."""
    diagonal_sum = 0.0
    off_diagonal_sum = 0.0
    columns = groups.columns[groups.starts[g] : groups.starts[g + 1]]
    for t in groups.tasks:
        for a in range(len(columns)):
            j = columns[a]
            step = trial[t, j] - coef[t, j]
            diagonal_sum += step * gram[j, j] * step
            for i in columns[:a]:
                off_diagonal_sum += step * gram[j, i] * (trial[t, i] - coef[t, i])
    return 1.0 + 2.0 * off_diagonal_sum / diagonal_sum


@inner
def _should_take_step(
    groups: GroupParameters, g: int, coef: Matrix, trial: Matrix, can_activate: bool, min_relative_step: float
) -> bool:
    """Whether `sweep_groups` should move group g from `coef` to `trial`."""
    squared_step = 0.0
    squared_norm = 0.0
    has_dropped = False
    for j in groups.columns[groups.starts[g] : groups.starts[g + 1]]:
        for t in groups.tasks:
            current = groups.scale[j] * coef[t, j]
            updated = groups.scale[j] * trial[t, j]
            if current == 0.0 and updated != 0.0:
                return can_activate
            has_dropped |= updated == 0.0 and current != 0.0
            squared_step += (updated - current) * (updated - current)
            squared_norm += current * current
    return has_dropped or squared_step > min_relative_step * min_relative_step * squared_norm


@kernel
def sweep_groups(
    gram: Matrix,
    linear: Matrix,
    groups: GroupParameters,
    alpha: float,
    criteria: StoppingCriteria,
    iterate: GroupIterate,
    can_activate: bool,
    min_relative_step: float,
) -> tuple[float, float]:
    """Take the proximal steps that Newton's quadratic model describes badly. Return the objective and the gap.

    These are the steps that set a coefficient to 0, or move a group by over `min_relative_step` times its norm. A step
    that makes a zero coefficient non-zero is taken if and only if `can_activate`. `iterate` changes in place.
    """
    coef, correlation, trial = iterate
    rounding_error = compute_group_rounding_error(groups, coef, criteria.null_loss)
    relaxed_alpha = alpha * (1.0 + criteria.violation_tolerance)
    for g in range(len(groups.group_weights)):
        if compute_group_dot(groups, g, coef, coef) == 0.0:
            excess_norm, _ = compute_excess_norms(groups, g, relaxed_alpha, -rounding_error, correlation)
            if excess_norm <= relaxed_alpha * groups.group_weights[g]:
                continue
        lipschitz_estimate = 1.0
        while True:
            apply_group_prox(groups, g, alpha, lipschitz_estimate, coef, correlation, trial)
            if not _should_take_step(groups, g, coef, trial, can_activate, min_relative_step):
                break
            curvature = _compute_relative_curvature(gram, groups, g, coef, trial)
            if curvature > _MAX_LIPSCHITZ_RATIO * lipschitz_estimate:
                lipschitz_estimate = curvature
                continue
            for j in groups.columns[groups.starts[g] : groups.starts[g + 1]]:
                for t in groups.tasks:
                    if trial[t, j] != coef[t, j]:
                        add_scaled(correlation[t], coef[t, j] - trial[t, j], gram[j])
                        coef[t, j] = trial[t, j]
            break
    return compute_group_objective_and_gap(linear, correlation, coef, groups, alpha, criteria.null_loss)
