"""The logistic loss log(1 + exp(eta)) - y eta."""

from fastlasso._kernels.jit import inlined, kernel
from fastlasso._kernels.losses.elementary import compute_exp, compute_log1p
from fastlasso._kernels.losses.rows import (
    CHUNK_SIZE,
    ResponseRows,
    add_lane_sums,
    create_lane_sums,
    load_rows,
    store_rows,
)
from fastlasso._kernels.simd import WIDTH, Lanes, minimum, splat, where_positive
from fastlasso._types import Matrix, Vector


@inlined
def _compute_derivatives(y: Lanes, linear_predictor: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the loss, residual and variance, from the odds of the less likely class so that none cancels."""
    zero = splat(0.0)
    one = splat(1.0)
    odds = compute_exp(minimum(linear_predictor, zero - linear_predictor))
    tail_probability = odds / (one + odds)
    class_residual = where_positive(linear_predictor, y - one, y)  # y less the more likely class
    loss = compute_log1p(odds) - class_residual * linear_predictor
    residual = class_residual + where_positive(linear_predictor, tail_probability, zero - tail_probability)
    return loss, residual, tail_probability * (one - tail_probability)


@kernel
def evaluate_binomial_loss(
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
