"""Products with a selection of sparse columns X: these choose the kernel, and divide the work among threads."""

import numpy as np

from fastlasso._kernels.matrix import sparse as kernels
from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._numerics.cost_model import estimate_sparse_cross_product_seconds
from fastlasso._numerics.memory import allocate_lanes, copy_to_lanes
from fastlasso._numerics.threads import map_ranges
from fastlasso._types import Indices, Matrix, Vector


def select_csc_columns(matrix: CscView, columns: Indices | slice) -> CscView:
    """Return X[:, columns]. No entry is copied."""
    return CscView(matrix.values, matrix.rows, matrix.starts[columns], matrix.stops[columns])


def count_csc_entries(matrix: CscView) -> int:
    return int(np.add.reduce(matrix.stops - matrix.starts))


def multiply_csc(matrix: CscView, row_count: int, coefs: Matrix, out: Matrix | None = None) -> Matrix:
    """Return X coefs' as a padded block: `out` if it is given."""
    if out is None:
        out = allocate_lanes(row_count, len(coefs))
    else:
        out.fill(0.0)
    if len(coefs) == 1:
        kernels.add_vector_product(matrix, np.array(coefs[0]), out.ravel())
    else:
        kernels.add_panel_products(matrix, copy_to_lanes(coefs.T), out)
    return out


def correlate_csc(matrix: CscView, block: Matrix, out: Matrix) -> None:
    """Set out = X' block, for padded blocks."""
    if block.shape[1] == 1:
        kernels.correlate_vector(matrix, block.ravel(), out.ravel())
    else:
        kernels.correlate_panels(matrix, block, out)


def compute_csc_cross_products(matrix: CscView, first: int, weights: Vector, gram: Matrix) -> None:
    """Set gram[i, j] = x_i'S x_j for j >= first and i <= j."""
    row_starts, columns, values = kernels.transpose_entries(matrix, first, weights)
    seconds = estimate_sparse_cross_product_seconds(len(weights), count_csc_entries(matrix), len(values))
    size = len(matrix.starts)
    map_ranges(kernels.compute_cross_products, 0, size, seconds, matrix, first, row_starts, columns, values, gram)
