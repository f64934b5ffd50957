"""The ratio test of a least-angle path: which column leaves or enters first along a segment.

A point on the segment is given by its step ratio, the distance travelled over the distance that remains. Unlike the
fraction travelled, it is accurate at both ends. Among ties, the column with the lowest index in X comes first.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from fastlasso._kernels.jit import inner
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._kernels.stepwise.active_set import MAX_ENTRY_COUNT, ActiveSet
from fastlasso._tolerances import KNOT_TIE_TOLERANCE
from fastlasso._types import Indices, Vector

NO_COLUMN = -1


class LarsMethod(IntEnum):
    """When a column leaves. Pass kernels the `value`: Numba takes microseconds to type an enum argument."""

    LAR = 0
    """Never."""
    LASSO = 1
    """When its coefficient reaches 0 or a bound."""
    STAGEWISE = 2
    """When it would move against its gradient."""


class Segment(NamedTuple):
    """The line from the current model to the least-squares fit of the active columns, at which alpha would be 0."""

    coef: Vector
    gradient: Vector
    """X'Sr at `coef`."""
    change: Vector
    """The least-squares fit minus `coef`."""
    end_gradient: Vector
    """X'Sr at the least-squares fit. It is 0 for the active columns, and for those that depend on them."""


@inner
def get_breakpoint(
    method: int, parameters: PenaltyParameters, j: int, coef: float, sign: float, change: float
) -> float:
    """Return the coefficient at which active column `j` must leave, if it moves from `coef` in direction `change`."""
    if method != LarsMethod.LAR and parameters.l1[j] > 0.0 and sign * change < 0.0:
        return 0.0 if method == LarsMethod.LASSO else coef
    return parameters.upper[j] if change > 0.0 else parameters.lower[j]


@inner
def get_entry_sign(method: int, coef: float, end_gradient: float) -> float:
    """Return the sign of the threshold at which an inactive column enters. A lasso column at a bound keeps its own."""
    return math.copysign(1.0, coef if method == LarsMethod.LASSO and coef != 0.0 else end_gradient)


@inner
def find_first_exit(
    method: int,
    parameters: PenaltyParameters,
    active: ActiveSet,
    active_indices: Indices,
    segment: Segment,
    rounding_error: float,
) -> tuple[float, int]:
    """Return the step ratio at which an active column first reaches its breakpoint, and that column.

    The result is (inf, NO_COLUMN) if none would pass its breakpoint by more than `rounding_error` / std.
    """
    first_ratio = math.inf
    first = NO_COLUMN
    for j in active_indices:
        coef = segment.coef[j]
        change = segment.change[j]
        distance = abs(get_breakpoint(method, parameters, j, coef, active.signs[j], change) - coef)
        overshoot = abs(change) - distance
        if overshoot > KNOT_TIE_TOLERANCE * distance and overshoot * parameters.column_std[j] > rounding_error:
            ratio = distance / overshoot
            if ratio < first_ratio or (
                ratio == first_ratio and active.column_indices[j] < active.column_indices[first]
            ):
                first_ratio = ratio
                first = j
    return first_ratio, first


@inner
def find_first_entry(
    method: int,
    parameters: PenaltyParameters,
    active: ActiveSet,
    segment: Segment,
    alpha: float,
    start_error: float,
    end_error: float,
    first_exit: tuple[float, int],
) -> tuple[float, int]:
    """Return the step ratio and column of the first inactive gradient to reach its threshold, or else `first_exit`.

    `start_error` and `end_error` are the errors of `segment.gradient` and `segment.end_gradient`, per unit of std.
    """
    l1, _, lower, upper, column_std = parameters
    column_indices, signs, entry_counts = active
    coef, gradient, _, end_gradient = segment
    first_ratio, first = first_exit
    for j in range(len(coef)):
        direction_sign = math.copysign(1.0, end_gradient[j])
        overshoot = abs(end_gradient[j])
        threshold = alpha * l1[j]
        distance = direction_sign * (get_entry_sign(method, coef[j], direction_sign) * threshold - gradient[j])
        distance = distance if distance > KNOT_TIE_TOLERANCE * threshold + start_error * column_std[j] else 0.0
        # With `&`, the common case takes one predictable branch.
        if (distance <= first_ratio * overshoot) & (signs[j] == 0.0) & (overshoot > end_error * column_std[j]):
            if entry_counts[j] >= MAX_ENTRY_COUNT or coef[j] == (upper[j] if direction_sign > 0.0 else lower[j]):
                continue
            if distance / overshoot < first_ratio or column_indices[j] < column_indices[first]:
                first_ratio = distance / overshoot
                first = j
    return first_ratio, first
