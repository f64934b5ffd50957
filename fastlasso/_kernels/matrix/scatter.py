"""Accumulating the scatter matrix Z'Z tile by tile, and centring it."""

import numpy as np

from fastlasso._kernels.blas import LOWER, PLAIN, TRANSPOSED, dsyrk, get_address
from fastlasso._kernels.jit import kernel, optimise_for_size
from fastlasso._kernels.simd import WIDTH, load_first, splat, store_first
from fastlasso._tolerances import MAX_SQUARED_SHIFT_FRACTION
from fastlasso._types import Matrix, Vector


@kernel
def add_scatter(tile: Matrix, row_count: int, is_transposed: bool, out: Matrix) -> None:
    """Add Z'Z to the upper triangle of `out`. Z is the first `row_count` rows of `tile`, or of its transpose."""
    size = len(out)
    form = TRANSPOSED if is_transposed else PLAIN
    tile_address = get_address(tile, (0, 0))
    out_address = get_address(out, (0, 0))
    dsyrk((LOWER, form, size, row_count, 1.0, tile_address, tile.shape[1], 1.0, out_address, size))


@kernel
def finish_covariance(sums: Matrix, first: int, mean: Vector, weight_sum: float) -> None:
    """Subtract weight_sum * mean mean' from the upper triangle of `sums` and mirror it below, in place.

    Only the columns from `first` to len(mean) change, and the rows that mirror them.
    """
    optimise_for_size()
    size = len(mean)
    for row_start in range(0, size, 16):  # a band of rows stays in the cache until it is mirrored
        row_stop = min(row_start + 16, size)
        for i in range(row_start, row_stop):
            if mean[i] != 0.0:
                factor = splat(weight_sum * mean[i])
                for j in range(max(i, first), size, WIDTH):
                    centred = load_first(sums, (i, j), size - j) - factor * load_first(mean, j, size - j)
                    store_first(sums, (i, j), centred, size - j)
        for j in range(max(row_start, first), size):
            for i in range(row_start, min(row_stop, j)):  # unsigned indices need no check for wraparound
                sums[np.uint64(j), np.uint64(i)] = sums[np.uint64(i), np.uint64(j)]


@kernel
def split_scatter(
    sums: Matrix,
    target_products: Matrix,
    target_squares: Vector,
    correction: Vector,
    x_products: Matrix,
    cross_covariance: Matrix,
) -> bool:
    """Split Z'Z, for Z = sqrt(s) [[X | y] - shift | 1], into the moments of X and of y.

    `sums` is the upper triangle of Z'Z. A target that Z omits has its products with Z in its row of `target_products`,
    and its sum of squares in `target_squares`, which becomes the variances of all targets.
    `correction` receives mean - shift, and `cross_covariance` the covariances of y with X. `x_products` receives the
    upper triangle of X's block of `sums`, not yet centred, and may be the start of the same memory.
    Return whether some shift is so far from its mean that the variance has lost too many digits.
    """
    optimise_for_size()
    target_count, column_count = cross_covariance.shape
    ones = len(sums) - 1
    is_inaccurate = False
    for j in range(column_count):
        correction[j] = sums[j, ones]
        is_inaccurate |= correction[j] * correction[j] > MAX_SQUARED_SHIFT_FRACTION * sums[j, j]
    for target in range(target_count):
        index = column_count + target
        is_packed = index < ones
        offset = sums[index, ones] if is_packed else target_products[target, ones]
        squares = sums[index, index] if is_packed else target_squares[target]
        is_inaccurate |= offset * offset > MAX_SQUARED_SHIFT_FRACTION * squares
        correction[index] = offset
        target_squares[target] = squares - offset * offset
        for j in range(column_count):
            product = sums[j, index] if is_packed else target_products[target, j]
            cross_covariance[target, j] = product - offset * correction[j]
    for i in range(column_count):
        for j in range(i, column_count, WIDTH):
            store_first(x_products, (i, j), load_first(sums, (i, j), column_count - j), column_count - j)
    return is_inaccurate
