"""The group penalty's checks of all columns."""

from fastlasso._kernels.jit import kernel
from fastlasso._kernels.penalties.group import GroupParameters, compute_dual_norm
from fastlasso._kernels.simd import WIDTH, load_first, maximum, splat, splat_at, store_first
from fastlasso._types import Matrix, Vector


@kernel
def compute_dual_norms(groups: GroupParameters, margin: float, gradient: Matrix, out: Vector) -> None:
    """out[j] <- the dual norm of column j's group, for a `gradient` with a row per task."""
    for g in range(len(groups.group_weights)):
        norm = compute_dual_norm(groups, g, 0.0, margin, gradient)
        for j in groups.columns[groups.starts[g] : groups.starts[g + 1]]:
            out[j] = norm


@kernel
def compute_excess_squares(
    groups: GroupParameters, gradient: Matrix, alphas: Vector, allowances: Vector, out: Matrix
) -> None:
    """out[g, lane] <- sum over group g of (max(|gradient| - alpha l1 - allowance std, 0) / scale)^2.

    `gradient` has a row per column, and a lane for each task of each model. So have `alphas` and `allowances`.
    """
    for g in range(len(out)):
        for lane in range(0, len(alphas), WIDTH):
            count = len(alphas) - lane
            alpha = load_first(alphas, lane, count)
            allowance = load_first(allowances, lane, count)
            squares = splat(0.0)
            for j in groups.columns[groups.starts[g] : groups.starts[g + 1]]:
                value = load_first(gradient, (j, lane), count)
                threshold = alpha * splat_at(groups.l1, j) + allowance * splat_at(groups.column_std, j)
                magnitude = maximum(value, splat(0.0) - value)
                excess = (maximum(magnitude, threshold) - threshold) * splat(1 / groups.scale[j])
                squares += excess * excess
            store_first(out, (g, lane), squares, count)
