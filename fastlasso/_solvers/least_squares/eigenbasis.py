"""The eigendecomposition of a symmetric matrix, with the eigenvectors in factored form."""

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.linalg.lapack import dormqr, dsytrd

from fastlasso._numerics.cost_model import MIN_FACTORED_EIGENBASIS_SIZE
from fastlasso._solvers.least_squares.linalg import check_lapack_info
from fastlasso._types import Matrix

_LAPACK_BLOCK_SIZE = 64


class Eigenbasis:
    """matrix = V diag(eigenvalues) V' with V = QW: Q reduces it to a tridiagonal matrix, whose eigenvectors are W.

    Forming QW is a third of the work, and is not needed to transform a few vectors.
    The eigenvalues ascend, and the first `skip_count` are omitted.
    """

    def __init__(self, matrix: Matrix, skip_count: int = 0) -> None:
        self._householder: tuple[Matrix, Matrix] | None = None
        """Q as LAPACK's reflectors and their scalar factors. None means Q = I."""
        if len(matrix) < MIN_FACTORED_EIGENBASIS_SIZE:
            eigenvalues, vectors = np.linalg.eigh(matrix)
        else:
            workspace_size = _LAPACK_BLOCK_SIZE * len(matrix)
            packed, diagonal, off_diagonal, factors, info = dsytrd(matrix.T, lower=1, lwork=workspace_size)
            check_lapack_info("dsytrd", info)
            self._householder = (np.asfortranarray(packed[1:, :-1]), factors)
            del packed
            scale = float(np.abs(diagonal).max()) or 1.0
            eigenvalues, vectors = eigh_tridiagonal(diagonal / scale, off_diagonal / scale, check_finite=False)
            eigenvalues *= scale
        self.eigenvalues = eigenvalues[skip_count:]
        self._vectors = vectors[:, skip_count:]

    def compute_coordinates(self, vectors: Matrix) -> Matrix:
        """Return vectors @ V."""
        return self._apply_reflectors(vectors.T, transpose=True).T @ self._vectors

    def combine_eigenvectors(self, coordinates: Matrix) -> Matrix:
        """Return coordinates @ V'."""
        return self._apply_reflectors((coordinates @ self._vectors.T).T, transpose=False).T

    def compute_eigenvectors(self) -> Matrix:
        """Return V, which replaces the factored form from then on."""
        self._vectors = self._apply_reflectors(self._vectors, transpose=False)
        self._householder = None
        return self._vectors

    def _apply_reflectors(self, columns: Matrix, transpose: bool) -> Matrix:
        """Return Q @ columns, or Q' @ columns. Q does not change the first row."""
        if self._householder is None:
            return columns
        reflectors, factors = self._householder
        workspace_size = _LAPACK_BLOCK_SIZE * (columns.shape[1] + _LAPACK_BLOCK_SIZE + 1)
        reflected, _, info = dormqr("L", "T" if transpose else "N", reflectors, factors, columns[1:], workspace_size)
        check_lapack_info("dormqr", info)
        return np.concatenate((columns[:1], reflected))
