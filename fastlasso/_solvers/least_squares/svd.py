"""The thin singular value decomposition of a matrix of full row rank, by three methods."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dgejsv

from fastlasso._numerics.cost_model import MIN_SVD_BY_GRAM_SIZE
from fastlasso._solvers.least_squares.eigenbasis import Eigenbasis
from fastlasso._solvers.least_squares.linalg import check_lapack_info, compute_squared_norms
from fastlasso._tolerances import MAX_BIDIAGONAL_SVD_CONDITION, MAX_RIDGE_GRAM_CONDITION
from fastlasso._types import Matrix, Vector


class Svd(NamedTuple):
    """matrix = left @ diag(singular_values) @ right."""

    left: Matrix
    singular_values: Vector
    right: Matrix


def compute_svd_by_gram(matrix: Matrix) -> Svd | None:
    """Return the SVD from the eigenvectors of matrix @ matrix.T, or None if that is inaccurate or no faster."""
    if len(matrix) < MIN_SVD_BY_GRAM_SIZE:
        return None
    squared_norms = compute_squared_norms(matrix)
    if squared_norms.max() > MAX_RIDGE_GRAM_CONDITION * squared_norms.min():
        return None
    basis = Eigenbasis(matrix @ matrix.T)
    if basis.eigenvalues[-1] > MAX_RIDGE_GRAM_CONDITION * basis.eigenvalues[0]:
        return None
    left = basis.compute_eigenvectors()
    singular_values = np.sqrt(basis.eigenvalues)
    return Svd(left, singular_values, (left / singular_values).T @ matrix)


def compute_graded_svd(matrix: Matrix, scaled_condition: float) -> Svd:
    """Return the SVD of a matrix whose condition number at unit column scale is `scaled_condition`.

    If the column scales cause a larger one, Jacobi's method finds the small singular values to high relative accuracy.
    """
    left, singular_values, right = np.linalg.svd(matrix, full_matrices=False)
    max_condition = max(MAX_BIDIAGONAL_SVD_CONDITION, 10 * scaled_condition)
    if not len(singular_values) or singular_values[0] <= max_condition * singular_values[-1]:
        return Svd(left, singular_values, right)
    # With the longest columns first, matrix[row_order] = R'Q' is accurate in each column, and R' is graded by columns.
    column_order = np.argsort(-compute_squared_norms(matrix.T))
    rotation, upper, row_order = qr(matrix.T[column_order], mode="economic", pivoting=True, check_finite=False)
    scaled_values, inner_left, inner_right, scale_terms, _, info = dgejsv(upper.T, joba=0, jobr=0, jobp=0)
    check_lapack_info("dgejsv", info)
    left[row_order] = inner_left
    right[:, column_order] = (rotation @ inner_right).T
    return Svd(left, scaled_values * (scale_terms[0] / scale_terms[1]), right)
