"""Verifying a batch of models by a pass with fewer lanes than models.

The residuals along a path are nearly of low rank. Write each as r = q + d, with q in the span of a few combinations
of them. By the Cauchy-Schwarz inequality |x'Sr| <= |x'Sq| + std(x) sqrt(d'Sd). This bound proves that nearly every
column is below its threshold, and the gradients of the other columns are computed exactly.

The arrays are described in _kernels/matrix/sketch.py.
"""

import numpy as np
from scipy.linalg.lapack import dsyevd

from fastlasso._data.design import ScreeningThresholds
from fastlasso._kernels.matrix.sketch import (
    combine_residuals,
    compute_residual_gram,
    expand_gradient,
    store_exact_gradient,
)
from fastlasso._numerics.memory import ThreadLaneBuffer
from fastlasso._storage.base import GatheredMatrix, Storage
from fastlasso._types import Indices, Mask, Matrix, Vector

_MAX_GATHERED_ENTRIES = 1 << 20
_scratch_buffer = ThreadLaneBuffer()


def sketch_residuals(
    residuals: Matrix, weights: Vector, alphas: Vector, mixing: Matrix, block: Matrix, first_lane: int
) -> bool:
    """Write the combinations of `residuals` to `block` from `first_lane` on, and fill `mixing`.

    Return False if there is no error bound, because the eigendecomposition failed or is not finite.
    """
    count = len(alphas)
    gram = np.empty((count, count))
    compute_residual_gram(residuals, weights, alphas, _scratch_buffer.reserve_block(len(residuals), count), gram)
    eigenvalues, eigenvectors, info = dsyevd(gram)
    return info == 0 and combine_residuals(residuals, alphas, eigenvalues, eigenvectors.T, mixing, block, first_lane)


def expand_sketch(
    products: Matrix,
    first_lane: int,
    mixing: Matrix,
    thresholds: ScreeningThresholds,
    residuals: Matrix,
    gathered: GatheredMatrix,
    gradient: Matrix,
) -> Indices | None:
    """Fill `gradient` from products = X' block: exactly on the columns of `gathered`, and approximately elsewhere.

    Return the other columns that may reach their thresholds, and so need their exact gradient, or None for none.
    """
    parameters = thresholds.parameters
    needs_exact_gradient: Mask = np.empty(len(gradient), bool)
    expand_gradient(
        products,
        first_lane,
        mixing,
        parameters.l1,
        parameters.lower,
        parameters.upper,
        parameters.column_std,
        gradient,
        needs_exact_gradient,
    )
    exact = gathered.correlate(residuals, _scratch_buffer.reserve_block(len(gathered.columns), residuals.shape[1]))
    if store_exact_gradient(exact, gathered.columns, gradient, needs_exact_gradient):
        return needs_exact_gradient.nonzero()[0]
    return None


def correlate_columns(storage: Storage, mean: Vector, columns: Indices, residuals: Matrix, gradient: Matrix) -> None:
    """Set gradient[columns] = (X - mean)[:, columns]' residuals, gathering a limited number of columns at a time."""
    step = _MAX_GATHERED_ENTRIES // storage.shape[0] + 1
    for start in range(0, len(columns), step):
        gathered = storage.create_gathered_matrix(mean)
        gathered.update_columns(None, columns[start : start + step])
        gradient[gathered.columns] = gathered.correlate(residuals)
