"""The kernels of a sketch: a few combinations of residuals that approximate all of them. See _data/sketch.py.

`residuals` is a padded block of weighted residuals s r_k, with a lane for each alpha_k. `mixing` has the same lanes.
Its first `rank` rows express each residual in the combinations. The next row holds alpha_k, and the last one holds
the error bound e_k. Its padding lanes are 0.
"""

import math

from fastlasso._kernels.blas import LOWER, PLAIN, dsyrk, get_address
from fastlasso._kernels.jit import kernel, optimise_for_size
from fastlasso._kernels.simd import WIDTH, load, load_first, maximum, splat, splat_at, store, sum_lanes
from fastlasso._tolerances import SKETCH_EIGENVALUE_ERROR
from fastlasso._types import Indices, Mask, Matrix, Vector


@kernel
def compute_residual_gram(residuals: Matrix, weights: Vector, alphas: Vector, scaled: Matrix, out: Matrix) -> None:
    """out[k, l] = sum s r_k r_l / (alpha_k alpha_l) for k <= l. `scaled` is scratch, shaped like `residuals`."""
    row_count, width = residuals.shape
    count = len(alphas)
    for i in range(row_count):
        factor = splat(1.0 / math.sqrt(weights[i]) if weights[i] > 0.0 else 1.0)
        for k in range(0, count, WIDTH):
            store(scaled, (i, k), factor * (load(residuals, (i, k)) / load_first(alphas, k, count - k)))
    dsyrk(
        (LOWER, PLAIN, count, row_count, 1.0, get_address(scaled, (0, 0)), width, 0.0, get_address(out, (0, 0)), count)
    )


@kernel
def combine_residuals(
    residuals: Matrix,
    alphas: Vector,
    eigenvalues: Vector,
    eigenvectors: Matrix,
    mixing: Matrix,
    block: Matrix,
    first_lane: int,
) -> bool:
    """Fill `mixing`, and write the combinations to `block` from `first_lane` on. Return whether the bounds are finite.

    The ascending `eigenvalues` and the rows of `eigenvectors` decompose the matrix of `compute_residual_gram`.
    `eigenvectors` is overwritten. The last `rank` of them give the combinations, and the others give the errors:
    e_k^2 = alpha_k^2 sum_m eigenvalues[m] eigenvectors[m, k]^2.
    """
    optimise_for_size()
    count = len(alphas)
    rank = len(mixing) - 2
    first_kept = count - rank
    for row in range(rank + 2):
        store(mixing, (row, mixing.shape[1] - WIDTH), splat(0.0))
    error_sum = 0.0
    for k in range(count):
        squared_error = SKETCH_EIGENVALUE_ERROR * eigenvalues[count - 1]
        for m in range(first_kept):
            squared_error += abs(eigenvalues[m]) * eigenvectors[m, k] * eigenvectors[m, k]
        error_sum += squared_error
        for row in range(rank):
            mixing[row, k] = eigenvectors[first_kept + row, k] * alphas[k]
            eigenvectors[first_kept + row, k] /= alphas[k]
        mixing[rank, k] = alphas[k]
        mixing[rank + 1, k] = math.sqrt(squared_error) * alphas[k]
    for i in range(len(residuals)):
        for row in range(rank):
            terms = splat(0.0)
            for k in range(0, count, WIDTH):
                terms += load(residuals, (i, k)) * load_first(eigenvectors, (first_kept + row, k), count - k)
            block[i, first_lane + row] = sum_lanes(terms)
    return 0.0 <= error_sum < math.inf


@kernel
def expand_gradient(
    products: Matrix,
    first_lane: int,
    mixing: Matrix,
    l1: Vector,
    lower: Vector,
    upper: Vector,
    column_std: Vector,
    out: Matrix,
    needs_exact_gradient: Mask,
) -> None:
    """out = products[:, first_lane:][:, :rank] @ mixing[:rank], where `products` is X' block and the rank is even.

    needs_exact_gradient[j] is set to whether |out[j, k]| + column_std[j] e_k > l1[j] alpha_k in some lane k. A sign
    counts only if the bounds `lower` and `upper` let the coefficient leave 0 in that direction.
    """
    rank = len(mixing) - 2
    zero = splat(0.0)
    for j in range(len(out)):
        positive_sign = splat(1.0 if upper[j] > 0.0 else 0.0)
        negative_sign = splat(-1.0 if lower[j] < 0.0 else 0.0)
        excess = zero
        for k in range(0, out.shape[1], WIDTH):
            even_terms = zero
            odd_terms = zero
            for row in range(0, rank, 2):
                even_terms += splat_at(products, (j, first_lane + row)) * load(mixing, (row, k))
                odd_terms += splat_at(products, (j, first_lane + row + 1)) * load(mixing, (row + 1, k))
            gradient = even_terms + odd_terms
            store(out, (j, k), gradient)
            magnitude = maximum(gradient * positive_sign, gradient * negative_sign)
            upper_bound = magnitude + splat_at(column_std, j) * load(mixing, (rank + 1, k))
            excess = maximum(excess, upper_bound - splat_at(l1, j) * load(mixing, (rank, k)))
        needs_exact_gradient[j] = sum_lanes(excess) > 0.0


@kernel
def store_exact_gradient(exact: Matrix, columns: Indices, out: Matrix, needs_exact_gradient: Mask) -> int:
    """Set out[columns] = exact and clear needs_exact_gradient[columns]. Return how many columns still need it."""
    for position in range(len(columns)):
        needs_exact_gradient[columns[position]] = False
        for k in range(0, out.shape[1], WIDTH):
            store(out, (columns[position], k), load(exact, (position, k)))
    remaining_count = 0
    for j in range(len(needs_exact_gradient)):
        if needs_exact_gradient[j]:
            remaining_count += 1
    return remaining_count
