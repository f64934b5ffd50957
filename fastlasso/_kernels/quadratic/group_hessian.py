"""The Newton system of the group penalty on its non-zero groups.

The penalty is smooth there. With d = alpha * group_weight / norm for each group, the Hessian H is G + diag(D) for each
task, less q q' for each group, where D = ridge + d scale^2 and q = sqrt(d) scale^2 w / norm. The radial vector q
appears because a norm has no curvature along its own argument.
"""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.penalties.group import GroupParameters, compute_group_dot
from fastlasso._tolerances import MIN_GROUP_DAMPING
from fastlasso._types import Indices, Matrix, Vector


class BlockDiagonal(NamedTuple):
    """diag(diagonal) in each task, plus or minus q q' in each group."""

    diagonal: Vector
    radial: Matrix
    """The vectors q, with a row per task."""
    labels: Indices
    """The group of each column."""


class GroupSystem(NamedTuple):
    """H direction = kkt_residual, over the free coefficients. Both matrices have a row per task."""

    kkt_residual: Matrix
    is_free: Matrix
    """1.0 where the objective is smooth in the coefficient, and else 0.0."""
    penalty_hessian: BlockDiagonal
    """H - G, in which q q' is subtracted."""


class GroupScratch(NamedTuple):
    """Scratch space, with an entry per column."""

    column_values: Vector
    group_sums: Vector
    row_indices: Indices


@kernel
def build_group_system(
    groups: GroupParameters, alpha: float, coef: Matrix, correlation: Matrix, damping: float, system: GroupSystem
) -> int:
    """Fill in `system` at `coef`, with damping * diag(G) added to H. Return the number of columns in smooth groups."""
    starts, columns, group_weights, scale, l1, l2, column_std, tasks = groups
    kkt_residual, is_free, (diagonal, radial, labels) = system
    active_count = 0
    for g in range(len(group_weights)):
        norm = math.sqrt(compute_group_dot(groups, g, coef, coef))
        is_smooth = norm > 0.0 or alpha * group_weights[g] == 0.0
        if is_smooth:
            active_count += starts[g + 1] - starts[g]
        norm_curvature = 0.0
        radial_factor = 0.0
        if norm > 0.0:
            norm_curvature = alpha * group_weights[g] / norm
            radial_factor = math.sqrt(norm_curvature) / norm
        for j in columns[starts[g] : starts[g + 1]]:
            curvature = alpha * l2[j] + norm_curvature * scale[j] * scale[j]
            variance = column_std[j] * column_std[j]
            diagonal[j] = curvature * (1.0 + MIN_GROUP_DAMPING) + (MIN_GROUP_DAMPING + damping) * variance
            labels[j] = g
            for t in tasks:
                w = coef[t, j]
                is_free[t, j] = w != 0.0 or (is_smooth and alpha * l1[j] == 0.0)
                residual = correlation[t, j] - curvature * w - math.copysign(alpha * l1[j], w)
                kkt_residual[t, j] = is_free[t, j] * residual
                radial[t, j] = radial_factor * scale[j] * scale[j] * w
    return active_count


@inner
def compute_group_sums(labels: Indices, a: Matrix, b: Matrix, scratch: GroupScratch) -> None:
    """scratch.group_sums[g] <- the sum of a * b over all tasks, and the columns with label g."""
    column_sums, group_sums, _ = scratch
    for j in range(len(labels)):
        column_sums[j] = 0.0
        group_sums[j] = 0.0
    for t in range(len(a)):
        for j in range(len(labels)):
            column_sums[j] += a[t, j] * b[t, j]
    for j in range(len(labels)):
        group_sums[labels[j]] += column_sums[j]


@inner
def apply_block_diagonal(matrix: BlockDiagonal, sign: float, x: Matrix, out: Matrix, scratch: GroupScratch) -> None:
    """out <- (diag(diagonal) + sign q q') x."""
    diagonal, radial, labels = matrix
    projections, group_sums, _ = scratch
    compute_group_sums(labels, radial, x, scratch)
    for j in range(len(labels)):
        projections[j] = sign * group_sums[labels[j]]
    for t in range(len(x)):
        for j in range(len(labels)):
            out[t, j] = diagonal[j] * x[t, j] + projections[j] * radial[t, j]
