"""How columns enter the active-set method's factor, linearly dependent ones included."""

import math

from fastlasso._kernels.jit import inner, optimise_for_size
from fastlasso._kernels.linalg.cholesky import REMOVED, append_columns, remove_marked, solve_with_factor
from fastlasso._kernels.linalg.vectors import add_scaled
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters, apply_elastic_net_prox
from fastlasso._kernels.quadratic.active_set_state import ActiveSetState, compute_kkt_residual, find_next_breakpoint
from fastlasso._tolerances import COLLINEAR_SQUARED_CORRELATION, PIVOT_COMPONENT_TOLERANCE, PIVOT_SLOPE_TOLERANCE
from fastlasso._types import Indices, Matrix, Vector

_SHIFT_DRIFT_PER_COLUMN = 1 / 2000
"""The relative change in alpha * l2, per active column, up to which conjugate gradients cost less than a new factor."""
_MIN_ACTIVATION_LIMIT = 16
"""One call activates at most this many columns plus half the active count."""


@inner
def synchronise_factor(
    penalty: PenaltyParameters, alpha: float, state: ActiveSetState, queue: Indices, may_differ: bool
) -> int:
    """Mark the factor's inactive columns REMOVED, write the missing active ones to `queue`, and return their count.

    `may_differ` is False if the factor is known to hold exactly the active columns. In either case, a factor whose
    diagonal shifts are far from alpha * l2 is emptied.
    """
    optimise_for_size()
    factor, in_factor, coef, _ = state
    _, active_indices, shifts, counts = factor
    max_ratio = 1.0 + _SHIFT_DRIFT_PER_COLUMN * counts[0]
    is_stale = False
    for i in range(counts[0]):
        j = active_indices[i]
        ridge = alpha * penalty.l2[j]
        is_stale |= shifts[j] > max_ratio * ridge or ridge > max_ratio * shifts[j]
    if is_stale:
        counts[0] = 0
    elif not may_differ:
        return 0
    for j in range(len(coef)):
        in_factor[j] = False
    for i in range(counts[0]):
        j = active_indices[i]
        if coef[j] != 0.0 and penalty.lower[j] < coef[j] < penalty.upper[j]:
            in_factor[j] = True
        else:
            active_indices[i] = REMOVED
    queued_count = 0
    for j in range(len(coef)):
        if coef[j] != 0.0 and penalty.lower[j] < coef[j] < penalty.upper[j] and not in_factor[j]:
            queue[queued_count] = j
            queued_count += 1
    return queued_count


@inner
def _pivot_dependent_column(
    gram: Matrix, penalty: PenaltyParameters, alpha: float, state: ActiveSetState, j: int, combination: Vector
) -> int:
    """Move coefficients, with the fit unchanged, until one is at a breakpoint, and return its column.

    Column j is X_A d for the factor's columns A, so the fit is constant along (-d, 1). The move has the sign that
    lowers the penalty. If the stopped column is in A, it is marked REMOVED. `combination` is overwritten with d.
    """
    optimise_for_size()
    l1, l2, lower, upper, _ = penalty
    factor, _, coef, correlation = state
    active_indices = factor.active_indices
    active_count = factor.counts[0]
    for i in range(active_count):
        combination[i] = gram[j, active_indices[i]]
    solve_with_factor(factor, combination)

    descent_rate = compute_kkt_residual(correlation[j], coef[j], alpha * l1[j], alpha * l2[j])
    rate_scale = alpha * l1[j]
    for i in range(active_count):
        k = active_indices[i]
        descent_rate -= combination[i] * compute_kkt_residual(correlation[k], coef[k], alpha * l1[k], alpha * l2[k])
        rate_scale += abs(combination[i]) * alpha * l1[k]
    is_significant = abs(descent_rate) > PIVOT_SLOPE_TOLERANCE * rate_scale > 0.0
    direction_sign = math.copysign(1.0, descent_rate if is_significant else -coef[j])

    final_value = 0.0
    if direction_sign * coef[j] >= 0.0:
        final_value = upper[j] if direction_sign > 0.0 else lower[j]
    step = abs(final_value - coef[j])
    leaving_index = -1
    for i in range(active_count):
        k = active_indices[i]
        direction = -direction_sign * combination[i]
        limit = find_next_breakpoint(coef[k], direction, alpha * l1[k], lower[k], upper[k])
        distance = abs(limit - coef[k])
        if distance < step * abs(direction) and direction**2 * gram[k, k] > PIVOT_COMPONENT_TOLERANCE * gram[j, j]:
            step = distance / abs(direction)
            leaving_index = i
            final_value = limit
    if step == math.inf:  # the penalty is bounded below, so descent_rate was rounding error
        direction_sign = -direction_sign
        step = abs(coef[j])
        final_value = 0.0

    for i in range(active_count):
        k = active_indices[i]
        coef[k] = min(max(coef[k] - direction_sign * step * combination[i], lower[k]), upper[k])
    coef[j] += direction_sign * step
    stopped_column = j
    if leaving_index >= 0:
        stopped_column = active_indices[leaving_index]
        active_indices[leaving_index] = REMOVED
    coef[stopped_column] = final_value
    return stopped_column


@inner
def append_to_factor(
    gram: Matrix,
    penalty: PenaltyParameters,
    alpha: float,
    state: ActiveSetState,
    queue: Indices,
    should_zero_dependent: bool,
    scratch: Vector,
) -> None:
    """Append the columns in `queue` to the factor. A dependent one pivots until it is independent or inactive.

    A starting point may have hundreds of dependent columns. With `should_zero_dependent` they are set to 0 instead,
    and the next Newton step restores the fit.
    """
    optimise_for_size()
    factor, in_factor, coef, correlation = state
    _, active_indices, shifts, counts = factor
    for j in queue:
        shifts[j] = alpha * penalty.l2[j]
    tried_count = 0
    for index in range(len(queue)):
        j = queue[index]
        while not in_factor[j]:
            previous_count = counts[0]
            is_first_attempt = index == tried_count
            if is_first_attempt or not should_zero_dependent:
                # A first attempt appends a batch. A column that has failed is retried alone, after each pivot.
                end = len(queue) if is_first_attempt else index + 1
                tried_count = max(tried_count, index + append_columns(factor, gram, queue[index:end]))
                remove_marked(factor)
            for i in range(previous_count, counts[0]):
                in_factor[active_indices[i]] = True
            if in_factor[j]:
                break
            if should_zero_dependent:
                add_scaled(correlation, coef[j], gram[j])
                coef[j] = 0.0
                break
            stopped_column = _pivot_dependent_column(gram, penalty, alpha, state, j, scratch)
            if stopped_column == j:
                break
            in_factor[stopped_column] = False
            remove_marked(factor)


@inner
def find_violators(
    penalty: PenaltyParameters,
    alpha: float,
    state: ActiveSetState,
    active_tolerance: float,
    inactive_tolerance: float,
    rounding_error: float,
    queue: Indices,
) -> tuple[int, float]:
    """Write to `queue` the columns outside the factor that violate the KKT conditions.

    Return their count, and the largest violation of a column in the factor, over its column_std. The two tolerances
    are fractions of alpha * l1, and `rounding_error` is per unit of column_std.
    """
    optimise_for_size()
    l1, l2, lower, upper, column_std = penalty
    _, in_factor, coef, correlation = state
    violator_count = 0
    max_active_violation = 0.0
    for j in range(len(coef)):
        threshold = alpha * l1[j]
        residual = correlation[j]
        tolerance = active_tolerance if in_factor[j] else inactive_tolerance
        if coef[j] != 0.0:
            residual = compute_kkt_residual(residual, coef[j], threshold, alpha * l2[j])
        elif abs(residual) <= threshold:
            continue
        elif not in_factor[j]:
            tolerance += 1.0  # at 0, the subgradient absorbs a whole threshold
        bound = upper[j] if residual > 0.0 else lower[j]
        if abs(residual) > tolerance * threshold + rounding_error * column_std[j] and coef[j] != bound:
            if in_factor[j]:
                max_active_violation = max(max_active_violation, abs(residual) / column_std[j])
            else:
                queue[violator_count] = j
                violator_count += 1
    return violator_count, max_active_violation


@inner
def activate_violators(
    gram: Matrix,
    penalty: PenaltyParameters,
    alpha: float,
    state: ActiveSetState,
    queue: Indices,
    min_violation: float,
) -> int:
    """Take one coordinate step on each of the worst violators in `queue`, in greedy order.

    Move those that become active to the front of `queue`, and return their count. Defer a column whose violation,
    over its column_std, is below `min_violation`, or that is collinear with the last one moved: the next Newton step
    may remove its violation.
    """
    optimise_for_size()
    l1, l2, lower, upper, column_std = penalty
    factor, _, coef, correlation = state
    activation_limit = _MIN_ACTIVATION_LIMIT + factor.counts[0] // 2
    activated_count = 0
    end = len(queue)  # the remaining candidates are queue[activated_count:end]
    last = -1
    while activated_count < activation_limit:
        best_index = -1
        best_violation = min_violation
        best_value = 0.0
        kept_end = activated_count
        for index in range(activated_count, end):
            j = queue[index]
            curvature = gram[j, j] + alpha * l2[j]
            target = correlation[j] + gram[j, j] * coef[j]
            value = apply_elastic_net_prox(target, alpha * l1[j], curvature, lower[j], upper[j])
            violation = abs(value - coef[j]) * curvature / column_std[j]
            is_collinear = last >= 0 and (
                gram[last, j] ** 2 > COLLINEAR_SQUARED_CORRELATION * curvature * (gram[last, last] + alpha * l2[last])
            )
            if violation > 0.0 and not is_collinear:
                if violation > best_violation:
                    best_index = kept_end
                    best_violation = violation
                    best_value = value
                queue[kept_end] = j
                kept_end += 1
        if best_index < 0:
            break
        end = kept_end
        last = queue[best_index]
        add_scaled(correlation, coef[last] - best_value, gram[last])
        coef[last] = best_value
        queue[best_index] = queue[activated_count]
        if best_value != 0.0 and lower[last] < best_value < upper[last]:
            queue[activated_count] = last
            activated_count += 1
        else:
            end -= 1
            queue[activated_count] = queue[end]
    return activated_count
