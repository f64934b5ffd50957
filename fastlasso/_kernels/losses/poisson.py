"""The Poisson loss exp(eta) - y eta."""

from fastlasso._kernels.jit import inlined, kernel
from fastlasso._kernels.losses.elementary import compute_exp
from fastlasso._kernels.losses.rows import (
    CHUNK_SIZE,
    ResponseRows,
    add_lane_sums,
    create_lane_sums,
    load_rows,
    store_rows,
)
from fastlasso._kernels.simd import WIDTH, Lanes, minimum, splat
from fastlasso._types import Matrix, Vector

MAX_LOG_MEAN = 300.0
"""eta is clipped here to avoid overflow. The line search rejects such a trial step all the same."""


@inlined
def _compute_derivatives(y: Lanes, linear_predictor: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the loss, residual and variance."""
    log_mean = minimum(splat(MAX_LOG_MEAN), linear_predictor)
    mean = compute_exp(log_mean)
    return mean - y * log_mean, y - mean, mean


@kernel
def evaluate_poisson_loss(
    rows: ResponseRows, intercepts: Vector, predictors: Matrix, hessian_weights: Matrix, sums: Matrix
) -> None:
    """Evaluate a batch of models in place, as `fastlasso._kernels.losses.rows` specifies."""
    row_count = len(rows.y)
    for model in range(len(intercepts)):
        predictor = predictors[model]
        model_weights = hessian_weights[model]
        for chunk_start in range(0, row_count, CHUNK_SIZE):
            lane_sums = create_lane_sums()
            for start in range(chunk_start, min(chunk_start + CHUNK_SIZE, row_count), WIDTH):
                y, linear_predictor = load_rows(rows, intercepts[model], predictor, start)
                derivatives = _compute_derivatives(y, linear_predictor)
                lane_sums = store_rows(rows, derivatives, predictor, model_weights, start, lane_sums)
            add_lane_sums(lane_sums, sums, model)
