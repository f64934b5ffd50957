"""A projected line search along the Newton direction of the group penalty."""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner
from fastlasso._kernels.linalg.products import copy_scaled
from fastlasso._kernels.linalg.vectors import add_scaled
from fastlasso._kernels.matrix.sparse_gram import SparseGramProduct, subtract_gram_product
from fastlasso._kernels.penalties.group import GroupParameters, compute_group_dot
from fastlasso._kernels.quadratic.group_steps import GroupIterate
from fastlasso._tolerances import BREAKPOINT_TOLERANCE
from fastlasso._types import Indices, Matrix

_SUFFICIENT_DECREASE = 1e-2  # Armijo's constant
_MAX_TRIALS = 30
_MAX_TRIALS_PAST_BREAKPOINT = 8


class LineSearchWorkspace(NamedTuple):
    """Each matrix is shaped like the coefficients. The first two are the input, and the rest is scratch space."""

    direction: Matrix
    correlation_change: Matrix
    """-direction @ G."""
    trial_change: Matrix
    """step * direction + correction."""
    correction: Matrix
    """Returns to 0 each coefficient that the step would take past it."""
    trial_correlation_change: Matrix
    row_indices: Indices


@inner
def _project_step(
    groups: GroupParameters,
    alpha: float,
    coef: Matrix,
    direction: Matrix,
    step: float,
    change: Matrix,
    correction: Matrix,
) -> tuple[float, float]:
    """change <- step * direction + correction, where `correction` stops at 0 whatever would cross it.

    A group crosses 0 when its component along its current value does. Return the smallest step at which anything
    crosses, and the change in the penalty. That is computed from differences, so that a small one stays accurate.
    """
    starts, columns, group_weights, scale, l1, l2, _, tasks = groups
    first_breakpoint = math.inf
    penalty_change = 0.0
    for g in range(len(group_weights)):
        squared_norm = compute_group_dot(groups, g, coef, coef)
        is_penalised = alpha * group_weights[g] > 0.0
        if squared_norm == 0.0 and is_penalised:
            continue
        inward_rate = -compute_group_dot(groups, g, coef, direction)
        group_breakpoint = squared_norm / inward_rate if inward_rate > 0.0 and is_penalised else math.inf
        squared_norm_change = 0.0
        for j in columns[starts[g] : starts[g + 1]]:
            for t in tasks:
                w = coef[t, j]
                rate = direction[t, j]
                breakpoint_step = group_breakpoint
                if alpha * l1[j] > 0.0 and w * rate < 0.0:
                    breakpoint_step = min(group_breakpoint, -w / rate)
                first_breakpoint = min(first_breakpoint, breakpoint_step)
                is_stopped = step >= (1.0 - BREAKPOINT_TOLERANCE) * breakpoint_step
                delta = -w if is_stopped else step * rate
                change[t, j] = delta
                correction[t, j] = -w - step * rate if is_stopped else 0.0
                penalty_change += l1[j] * (delta * math.copysign(1.0, w) if w != 0.0 else abs(delta))
                penalty_change += l2[j] * delta * (w + 0.5 * delta)
                squared_norm_change += scale[j] * scale[j] * delta * (2.0 * w + delta)
        if squared_norm_change != 0.0:
            norm_sum = math.sqrt(max(squared_norm + squared_norm_change, 0.0)) + math.sqrt(squared_norm)
            penalty_change += group_weights[g] * squared_norm_change / norm_sum
    return first_breakpoint, alpha * penalty_change


@inner
def run_group_line_search(
    gram: Matrix,
    sparse: SparseGramProduct | None,
    groups: GroupParameters,
    alpha: float,
    iterate: GroupIterate,
    descent_rate: float,
    workspace: LineSearchWorkspace,
) -> tuple[float, bool]:
    """Move `iterate`, in place, along `workspace.direction`, on which the objective's slope is -descent_rate.

    The steps 1, 1/2, ... are tried, and among them the first breakpoint. Return the step taken, or 0 if none lowers the
    objective, and whether a coefficient was stopped at 0. `gram` and `sparse` are as in `subtract_gram_product`.
    """
    coef, correlation, _ = iterate
    direction, correlation_change, trial_change, correction, trial_correlation_change, row_indices = workspace
    copy_scaled(trial_change, 0.0, coef)
    copy_scaled(correction, 0.0, coef)
    step = 1.0
    for trial_count in range(1, _MAX_TRIALS + 1):
        first_breakpoint, objective_change = _project_step(
            groups, alpha, coef, direction, step, trial_change, correction
        )
        has_dropped = step >= (1.0 - BREAKPOINT_TOLERANCE) * first_breakpoint
        copy_scaled(trial_correlation_change, step, correlation_change)
        if has_dropped:
            subtract_gram_product(gram, sparse, correction, trial_correlation_change, row_indices)
        for t in groups.tasks:
            for j in range(coef.shape[1]):
                objective_change -= trial_change[t, j] * (correlation[t, j] + 0.5 * trial_correlation_change[t, j])
        if objective_change < -_SUFFICIENT_DECREASE * min(step, first_breakpoint) * descent_rate:
            for t in groups.tasks:
                add_scaled(coef[t], 1.0, trial_change[t])
                add_scaled(correlation[t], 1.0, trial_correlation_change[t])
            return step, has_dropped
        is_breakpoint_next = first_breakpoint > 0.5 * step or trial_count >= _MAX_TRIALS_PAST_BREAKPOINT
        step = first_breakpoint if first_breakpoint < step and is_breakpoint_next else 0.5 * step
    return 0.0, False
