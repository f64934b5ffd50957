"""Least-angle paths on a Gram, from knot to knot.

Efron, Hastie, Johnstone and Tibshirani (2004), Least angle regression. Each segment points to the least-squares fit
of the active columns, so their gradients shrink in proportion to alpha.

Events at step ratio 0 are taken one at a time, lowest column first. That is Murty's rule for a linear
complementarity problem, so ties and the stagewise sign constraints are resolved in finitely many steps.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._kernels.jit import WORK_PER_CALL, inner, kernel, optimise_for_size
from fastlasso._kernels.linalg.cholesky import CholeskyFactor, solve_with_factor
from fastlasso._kernels.linalg.vectors import add_scaled, compute_correlations
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters, compute_rounding_error
from fastlasso._kernels.stepwise.active_set import (
    DEPENDENT,
    ActiveSet,
    compute_resolution,
    synchronise_factor,
    toggle_column,
)
from fastlasso._kernels.stepwise.step_ratios import (
    NO_COLUMN,
    Segment,
    find_first_entry,
    find_first_exit,
    get_breakpoint,
    get_entry_sign,
)
from fastlasso._tolerances import KNOT_TIE_TOLERANCE, MIN_KNOT_STEP_RATIO
from fastlasso._types import Indices, Matrix, Vector


class HomotopySettings(NamedTuple):
    method: int
    """The value of a LarsMethod."""
    alpha_min: float
    """The alpha at which the path ends."""
    null_loss: float
    """The loss at coef = 0, which sets the scale of rounding errors."""
    max_rank: int


class Knots(NamedTuple):
    """A row per knot, and a column per column of the working set."""

    alphas: Vector
    coefs: Matrix
    signs: Matrix
    """Of the active gradients on the segment that leads to the knot, and 0 elsewhere."""
    gradients: Matrix


@inner
def _compute_direction(
    gram: Matrix, factor: CholeskyFactor, column_std: Vector, rounding_error: float, segment: Segment, solution: Vector
) -> None:
    """Set segment.change = G_AA^-1 gradient_A on the columns A of `factor`, and segment.end_gradient to match.

    A zero coefficient does not move by less than `rounding_error` / std. `solution` is scratch space.
    """
    optimise_for_size()
    coef, gradient, change, end_gradient = segment
    active_count = factor.counts[0]
    for j in range(len(change)):
        change[j] = 0.0
    for i in range(active_count):
        solution[i] = gradient[factor.active_indices[i]]
    if active_count:
        solve_with_factor(factor, solution)
    for i in range(active_count):
        j = factor.active_indices[i]
        if coef[j] != 0.0 or abs(solution[i]) * column_std[j] > rounding_error:
            change[j] = solution[i]
    compute_correlations(gram, gradient, change, end_gradient)


@inner
def _advance_segment(
    gram: Matrix,
    method: int,
    parameters: PenaltyParameters,
    active: ActiveSet,
    active_indices: Indices,
    segment: Segment,
    fraction: float,
    remaining_fraction: float,
    rounding_error: float,
) -> None:
    """Move the start of `segment` by `fraction` of its length, to a new knot at which the entry counts restart.

    `remaining_fraction` is 1 - `fraction`, computed without cancellation. A coefficient that ends within rounding
    error of its breakpoint is set to it, and the gradient is corrected for that.
    """
    coef, gradient, change, end_gradient = segment
    entry_counts = active.entry_counts
    for j in range(len(gradient)):
        gradient[j] = end_gradient[j] + remaining_fraction * (gradient[j] - end_gradient[j])
        entry_counts[j] = DEPENDENT if entry_counts[j] == DEPENDENT else 0
    for j in active_indices:
        breakpoint_value = get_breakpoint(method, parameters, j, coef[j], active.signs[j], change[j])
        direction_sign = 1.0 if change[j] > 0.0 else -1.0
        distance = abs(breakpoint_value - coef[j])
        tolerance = KNOT_TIE_TOLERANCE * distance + rounding_error / parameters.column_std[j]
        coef[j] += fraction * change[j]
        change[j] *= remaining_fraction
        if distance < math.inf and direction_sign * (breakpoint_value - coef[j]) <= tolerance:
            add_scaled(gradient, coef[j] - breakpoint_value, gram[j])
            coef[j] = breakpoint_value


@inner
def _copy_vector(source: Vector, out: Vector) -> None:
    for j in range(len(out)):
        out[j] = source[j]


@inner
def _are_different(first: Vector, second: Vector) -> bool:
    is_different = False
    for j in range(len(first)):
        is_different |= first[j] != second[j]
    return is_different


@kernel
def extend_knots(
    gram: Matrix,
    correlations: Vector,
    parameters: PenaltyParameters,
    factor: CholeskyFactor,
    settings: HomotopySettings,
    active: ActiveSet,
    knots: Knots,
    knot_count: int,
) -> tuple[int, bool, float]:
    """Continue the path from row `knot_count` - 1 of `knots`, updating `knots`, `active` and `factor` in place.

    `correlations` is X'Sy. `factor` is a cache: it need not match `active.signs` on entry.
    Returns the new knot count; whether `knots` is full or the path has ended, and if not, call again; and the largest
    result of `compute_resolution`.
    """
    optimise_for_size()
    method, alpha_min, null_loss, max_rank = settings
    column_std = parameters.column_std
    signs = active.signs
    column_count = len(correlations)
    coef = np.empty(column_count)
    gradient = np.empty(column_count)
    segment = Segment(coef, gradient, np.empty(column_count), np.empty(column_count))
    solution = np.empty(column_count)
    pending = np.empty(column_count, np.int64)

    alpha = knots.alphas[knot_count - 1]
    _copy_vector(knots.coefs[knot_count - 1], coef)
    compute_correlations(gram, correlations, coef, gradient)
    _copy_vector(gradient, knots.gradients[knot_count - 1])
    needs_direction = True
    is_first_segment = True
    flop_count = 0.0
    start_error = 0.0
    end_error = 0.0
    resolution = 0.0
    max_resolution = 0.0
    while alpha > alpha_min:
        if needs_direction:
            synchronise_factor(gram, factor, active, pending)
            start_error = compute_rounding_error(column_std, coef, null_loss)
            _compute_direction(gram, factor, column_std, start_error, segment, solution)
            end_error = start_error + compute_rounding_error(column_std, segment.change, 0.0)
            resolution = compute_resolution(active.entry_counts, segment.end_gradient, column_std)
            max_resolution = max(max_resolution, resolution)
            flop_count += (factor.counts[0] + 50.0) * (column_count + factor.counts[0])

        active_indices = factor.active_indices[: factor.counts[0]]
        event = find_first_exit(method, parameters, active, active_indices, segment, end_error)
        if len(active_indices) < max_rank:
            entry_error = max(end_error, resolution)
            event = find_first_entry(method, parameters, active, segment, alpha, start_error, entry_error, event)
        step_ratio, j = event
        needs_direction = step_ratio == 0.0
        if needs_direction:
            toggle_column(signs, active.entry_counts, j, get_entry_sign(method, coef[j], segment.end_gradient[j]))
            if flop_count > WORK_PER_CALL:
                return knot_count, False, max_resolution
            continue

        # If a column failed to enter, the signs are unchanged: the last segment continues, and its knot is replaced.
        if is_first_segment or _are_different(signs, knots.signs[knot_count - 1]):
            if knot_count == len(knots.alphas):
                break
            knot_count += 1
            is_first_segment = False
        next_alpha = alpha / (1.0 + max(step_ratio, MIN_KNOT_STEP_RATIO))
        fraction = step_ratio / (1.0 + step_ratio)
        remaining = 1.0 / (1.0 + step_ratio)
        if next_alpha <= alpha_min * (1.0 + KNOT_TIE_TOLERANCE):
            next_alpha = alpha_min
            fraction = (alpha - alpha_min) / alpha
            remaining = alpha_min / alpha
            j = NO_COLUMN
        alpha = next_alpha
        _advance_segment(gram, method, parameters, active, active_indices, segment, fraction, remaining, start_error)
        if j != NO_COLUMN and signs[j] == 0.0:  # exactly at its threshold, it enters in the next iteration
            gradient[j] = get_entry_sign(method, coef[j], segment.end_gradient[j]) * alpha * parameters.l1[j]
        knots.alphas[knot_count - 1] = alpha
        _copy_vector(coef, knots.coefs[knot_count - 1])
        _copy_vector(signs, knots.signs[knot_count - 1])
        _copy_vector(gradient, knots.gradients[knot_count - 1])
    return knot_count, True, max_resolution
