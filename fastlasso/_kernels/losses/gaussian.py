"""The squared-error loss r'Sr / 2 of a batch of models, from their fitted values or from a Gram."""

from fastlasso._kernels.jit import kernel, optimise_for_size
from fastlasso._kernels.simd import WIDTH, load_first, splat, splat_at, store_first
from fastlasso._types import Matrix, Vector


@kernel
def compute_weighted_residuals(block: Matrix, y: Vector, weights: Vector, centred: bool, losses: Vector) -> None:
    """Replace the fitted values in each lane of `block` by s r, and set losses[lane] = sum s r^2 / 2.

    r = y - fitted, less its weighted mean if `centred`. A block of one lane has no padding.
    """
    for lane in range(0, len(losses), WIDTH):
        count = block.shape[1] - lane
        mean = splat(0.0)
        if centred:
            for i in range(len(y)):
                mean += splat_at(weights, i) * (splat_at(y, i) - load_first(block, (i, lane), count))
        squares = splat(0.0)
        for i in range(len(y)):
            residual = splat_at(y, i) - load_first(block, (i, lane), count) - mean
            weighted = splat_at(weights, i) * residual
            squares += weighted * residual
            store_first(block, (i, lane), weighted, count)
        store_first(losses, lane, splat(0.5) * squares, len(losses) - lane)


@kernel
def finish_gram_gradient(
    products: Matrix, coefs: Matrix, correlations: Matrix, y_variances: Vector, losses: Vector
) -> None:
    """Replace Gw in each column of `products` by the gradient g = c - Gw, and set its loss (y'Sy - w'(c + g)) / 2.

    Each row of `coefs` is a model w. The models cycle through the rows c = X'Sy of `correlations`, and through
    `y_variances`. A loss that rounding has made negative becomes 0.
    """
    optimise_for_size()
    for model in range(len(coefs)):
        target = model % len(y_variances)
        explained = 0.0
        for j in range(len(products)):
            gradient = correlations[target, j] - products[j, model]
            products[j, model] = gradient
            explained += coefs[model, j] * (correlations[target, j] + gradient)
        loss = 0.5 * (y_variances[target] - explained)
        losses[model] = 0.0 if loss < 0.0 else loss
