"""The contract of a family's kernel, and the steps that all row-separable losses share.

A family's kernel is `evaluate(rows, intercepts, predictors, hessian_weights, sums)`. Each array has a row per model.
With weights s, and per row of X the loss l, its residual r = -dl/deta and its curvature v = d2l/deta2 at the linear
predictor eta = predictors + intercepts + offset, the kernel sets

    predictors <- s r
    hessian_weights <- s max(v, min_variance)

and adds to `sums`, whose columns are named below.
"""

from typing import NamedTuple

from fastlasso._kernels.jit import inlined
from fastlasso._kernels.simd import Lanes, load_first, max_lanes, maximum, splat, store_first, sum_lanes, where_positive
from fastlasso._types import Matrix, Vector

# The columns of `sums`: sum s l, sum s r, sum s v, and the largest v in a row of positive weight.
LOSS, RESIDUAL_SUM, HESSIAN_WEIGHT_SUM, MAX_VARIANCE = range(4)
SUM_COUNT = 4

CHUNK_SIZE = 1024
"""Rows that are summed separately: over many equal terms, the rounding errors of one sum would all have one sign."""

LaneSums = tuple[Lanes, Lanes, Lanes, Lanes]
"""Partial results for the columns of `sums`."""


class ResponseRows(NamedTuple):
    """The rows of one target. `weights` sum to 1 over all rows of the data."""

    y: Vector
    offset: Vector
    weights: Vector
    min_variance: float


@inlined
def create_lane_sums() -> LaneSums:
    zero = splat(0.0)
    return zero, zero, zero, zero


@inlined
def load_rows(rows: ResponseRows, intercept: float, predictor: Vector, start: int) -> tuple[Lanes, Lanes]:
    """Return y and the linear predictor for the rows from `start` on."""
    count = len(rows.y) - start
    linear_predictor = load_first(predictor, start, count) + splat(intercept) + load_first(rows.offset, start, count)
    return load_first(rows.y, start, count), linear_predictor


@inlined
def store_rows(
    rows: ResponseRows,
    derivatives: tuple[Lanes, Lanes, Lanes],
    residuals: Vector,
    hessian_weights: Vector,
    start: int,
    lane_sums: LaneSums,
) -> LaneSums:
    """Weight and store `derivatives`, which are (l, r, v) for the rows from `start` on. Return the updated sums."""
    loss, residual, variance = derivatives
    loss_sum, residual_sum, hessian_weight_sum, max_variance = lane_sums
    count = len(rows.y) - start
    weight = load_first(rows.weights, start, count)
    variance = maximum(variance, splat(rows.min_variance))
    weighted_residual = weight * residual
    hessian_weight = weight * variance
    store_first(residuals, start, weighted_residual, count)
    store_first(hessian_weights, start, hessian_weight, count)
    return (
        loss_sum + weight * loss,
        residual_sum + weighted_residual,
        hessian_weight_sum + hessian_weight,
        maximum(max_variance, where_positive(weight, variance, splat(rows.min_variance))),
    )


@inlined
def add_lane_sums(lane_sums: LaneSums, sums: Matrix, model: int) -> None:
    loss_sum, residual_sum, hessian_weight_sum, max_variance = lane_sums
    sums[model, LOSS] += sum_lanes(loss_sum)
    sums[model, RESIDUAL_SUM] += sum_lanes(residual_sum)
    sums[model, HESSIAN_WEIGHT_SUM] += sum_lanes(hessian_weight_sum)
    sums[model, MAX_VARIANCE] = max(sums[model, MAX_VARIANCE], max_lanes(max_variance))
