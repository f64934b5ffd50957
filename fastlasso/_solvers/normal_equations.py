"""Least squares on a Gram, with a check that the Gram has enough digits for it."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from fastlasso._numerics.pivoted_factor import UnitFactor, create_pivoted_factor, factor_unit_gram
from fastlasso._tolerances import (
    MAX_CANCELLATION_RATIO,
    NORMAL_PIVOT_TOLERANCE,
    NULL_VECTOR_TOLERANCE,
    RELATIVE_ROUNDING_ERROR,
)
from fastlasso._types import Matrix, Vector


class NormalSolution(NamedTuple):
    factor: UnitFactor
    unit_coefs: Matrix
    """Of the independent columns at unit norm, in the factor's order, with a column per target."""
    explained_variances: Vector
    is_accurate: bool

    @property
    def rank(self) -> int:
        return self.factor.rank


def solve_normal_equations(gram: Matrix, correlations: Matrix, y_variances: Vector) -> NormalSolution:
    """Solve gram w = c for each row c of `correlations`.

    The solution is inaccurate if its coefficients cancel, or if a dependent column correlates with its residual.
    """
    factor = factor_unit_gram(gram, NORMAL_PIVOT_TOLERANCE)
    rank = factor.rank
    scaled = (correlations / factor.norms).T[factor.order]
    upper = factor.packed[:rank, :rank]
    rotated = dtrsm(1.0, upper, scaled[:rank], trans_a=True)
    unit_coefs = dtrsm(1.0, upper, rotated)
    is_accurate = (np.vecdot(unit_coefs.T, unit_coefs.T) <= MAX_CANCELLATION_RATIO**2 * y_variances).all()
    if rank < len(gram):
        errors = RELATIVE_ROUNDING_ERROR * (np.sqrt(y_variances) + np.abs(unit_coefs).sum(axis=0))
        is_accurate &= (np.abs(scaled[rank:] - factor.packed[:rank, rank:].T @ rotated) <= errors).all()
    return NormalSolution(factor, unit_coefs, np.vecdot(rotated.T, rotated.T), bool(is_accurate))


def solve_minimum_norm(gram: Matrix, correlations: Vector, y_variance: float) -> Vector | None:
    """Return the least-squares coefficients of minimum norm for one target, or None if they would be inaccurate."""
    if not len(correlations):
        return correlations
    factor, unit_coefs, _, is_accurate = solve_normal_equations(gram, correlations[None], np.array([y_variance]))
    if not is_accurate:
        return None
    coef = np.zeros(len(gram))
    coef[factor.order[: factor.rank]] = unit_coefs[:, 0]
    coef /= factor.norms
    if factor.rank == len(coef):
        return coef
    null_vectors = create_pivoted_factor(factor, factor.rank).compute_null_vectors(factor.norms, NULL_VECTOR_TOLERANCE)
    return coef - null_vectors @ np.linalg.lstsq(null_vectors, coef, rcond=1e-17)[0]
