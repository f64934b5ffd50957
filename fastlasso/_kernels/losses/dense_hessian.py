"""The weighted cross products of some dense working columns."""

import math

import numpy as np

from fastlasso._kernels.blas import LOWER, TRANSPOSED, dsyrk, get_address
from fastlasso._kernels.jit import kernel, optimise_for_size
from fastlasso._kernels.simd import WIDTH, load, load_first, splat, store, sum_lanes
from fastlasso._types import Indices, Matrix, Vector

_BAND_HEIGHT = 512


@kernel
def add_weighted_products(
    columns: Matrix, indices: Indices, row_start: int, weights: Vector, products: Matrix, sums: Vector
) -> None:
    """Add A V A' to the upper triangle of `products`, and the row sums of A V to `sums`.

    A is columns[indices, row_start : row_start + len(weights)], and V is diag(weights).
    """
    optimise_for_size()
    size = len(indices)
    width = min(len(weights), _BAND_HEIGHT) + WIDTH
    band = np.empty((size, width))
    root_weights = np.zeros(width)
    for band_start in range(0, len(weights), _BAND_HEIGHT):
        height = min(len(weights) - band_start, _BAND_HEIGHT)
        for i in range(height):
            root_weights[i] = math.sqrt(weights[band_start + i])
        for k in range(size):
            total = splat(0.0)
            for i in range(0, height, WIDTH):
                root_weight = load(root_weights, i)
                scaled = root_weight * load_first(columns, (indices[k], row_start + band_start + i), height - i)
                store(band, (k, i), scaled)
                total += root_weight * scaled
            sums[k] += sum_lanes(total)
        if size:
            band_address = get_address(band, (0, 0))
            products_address = get_address(products, (0, 0))
            dsyrk((LOWER, TRANSPOSED, size, height, 1.0, band_address, width, 1.0, products_address, products.shape[1]))
