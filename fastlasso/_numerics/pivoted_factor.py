"""Rank-revealing triangular factors, from a Gram or from a matrix. Columns are compared at unit scale."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dpstrf, dtrtri

from fastlasso._tolerances import EPSILON
from fastlasso._types import Indices, Matrix, Vector


class PivotedFactor(NamedTuple):
    """A[:, order] = Q upper with orthonormal Q, up to rounding. The first `rank` of those columns are independent."""

    order: Indices
    upper: Matrix
    inverse: Matrix
    """Of the leading square block of `upper`."""
    inverse_norm: float
    """The Frobenius norm of that inverse with columns of unit length: about the condition number of A."""

    @property
    def rank(self) -> int:
        return len(self.upper)

    @property
    def independent(self) -> Indices:
        return self.order[: self.rank]

    @property
    def dependent(self) -> Indices:
        return self.order[self.rank :]

    def compute_dependence(self, sizes: Vector, tolerance: float) -> Matrix:
        """Return T with A[:, dependent] = A[:, independent] T.

        Entries below `tolerance` at the columns' `sizes` become 0: on a column of tiny scale they would be large.
        """
        dependence = self.inverse @ self.upper[:, self.rank :]
        errors = np.maximum(tolerance / sizes[self.independent], 8 * EPSILON * np.linalg.norm(self.inverse, axis=1))
        return dependence * (np.abs(dependence) > np.outer(errors, sizes[self.dependent]))

    def compute_null_vectors(self, sizes: Vector, tolerance: float) -> Matrix:
        """Return N with AN = 0, with a column for each dependent column of A."""
        null_vectors = np.empty((len(self.order), len(self.dependent)))
        null_vectors[self.independent] = -self.compute_dependence(sizes, tolerance)
        null_vectors[self.dependent] = np.eye(len(self.dependent))
        return null_vectors


class UnitFactor(NamedTuple):
    """LAPACK's pivoted Cholesky factor of a Gram whose columns were divided by `norms`."""

    packed: Matrix
    """The factor is the upper triangle of its first `rank` rows."""
    order: Indices
    rank: int
    norms: Vector


def factor_unit_gram(gram: Matrix, tolerance: float) -> UnitFactor:
    """Factor `gram` at a unit diagonal. A column with under `tolerance` of its squared norm left is dependent."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    unit_gram = gram / norms
    unit_gram /= norms[:, None]
    packed, pivots, rank, _ = dpstrf(unit_gram.T, tol=tolerance, overwrite_a=True)  # `info` only repeats the rank
    return UnitFactor(packed, pivots - 1, rank, norms)


def create_pivoted_factor(factor: UnitFactor, max_rank: int) -> PivotedFactor:
    rank = min(factor.rank, max_rank)
    return _create_factor(factor.order, np.triu(factor.packed[:rank]) * factor.norms[factor.order])


def factor_gram(gram: Matrix, tolerance: float, max_rank: int) -> PivotedFactor:
    """Return the factor of A from its Gram A'A, by `factor_unit_gram`."""
    return create_pivoted_factor(factor_unit_gram(gram, tolerance), max_rank)


def factor_matrix(matrix: Matrix, sizes: Vector, tolerance: float, max_rank: int) -> tuple[PivotedFactor, Matrix]:
    """Return the pivoted QR factor, and Q. A column with under `tolerance` of its size left is dependent."""
    basis, upper, order = qr(matrix / sizes, mode="economic", pivoting=True, overwrite_a=True, check_finite=False)
    rank = min(int(np.count_nonzero(np.abs(upper.diagonal()) > tolerance)), max_rank)
    return _create_factor(order, upper[:rank] * sizes[order]), basis[:, :rank]


def _create_factor(order: Indices, upper: Matrix) -> PivotedFactor:
    if not len(upper):
        return PivotedFactor(order, upper, np.empty((0, 0)), 1.0)
    leading = upper[:, : len(upper)]
    inverse = dtrtri(leading)[0]
    unit_inverse = inverse * np.sqrt(np.vecdot(leading.T, leading.T))[:, None]
    return PivotedFactor(order, upper, inverse, math.sqrt(np.vdot(unit_inverse, unit_inverse)))
