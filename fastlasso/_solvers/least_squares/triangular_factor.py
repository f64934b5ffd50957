"""A rank-revealing triangular factor of the centred, weighted X: from its Gram if that is accurate, else by QR."""

from typing import NamedTuple

import numpy as np

from fastlasso._data.row_factor import FactorRequest
from fastlasso._numerics.pivoted_factor import PivotedFactor, factor_gram, factor_matrix
from fastlasso._solvers.least_squares.linalg import compute_squared_norms
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._tolerances import DEPENDENT_GRADIENT_FACTOR, EPSILON, MAX_RIDGE_GRAM_CONDITION
from fastlasso._types import Indices, Mask, Matrix, Vector

_MAX_RESIDUAL_ENTRIES = 1 << 22  # held at a time while dependences are verified
_MAX_DEPENDENCES_PER_PASS = 64


class TriangularFactor(NamedTuple):
    """The pivoted factor of sqrt(S) X[:, columns], with the least-squares fit of y."""

    pivoted: PivotedFactor
    columns: Indices
    rotated_targets: Matrix
    """Q' sqrt(S) y, with a row for each target."""
    min_losses: Vector
    """r'Sr of least squares."""
    is_from_gram: bool
    condition: float
    """The relative error over EPSILON: the condition number of X at unit column scale, squared if `is_from_gram`."""

    @property
    def pivoted_columns(self) -> Indices:
        """The column of X for each column of `pivoted.upper`."""
        return self.columns[self.pivoted.order]

    @property
    def independent_columns(self) -> Indices:
        return self.columns[self.pivoted.independent]

    @property
    def dependent_columns(self) -> Indices:
        return self.columns[self.pivoted.dependent]

    def compute_null_vectors(self, problem: RidgeProblem) -> Matrix:
        """Return N with X[:, pivoted_columns] N = 0, with a column for each dependent column."""
        null_vectors = self.pivoted.compute_null_vectors(problem.column_sizes[self.columns], problem.rank_tolerance)
        return null_vectors[self.pivoted.order]

    def compute_basic_coefs(self) -> Matrix:
        """Return the least-squares coefficients of `independent_columns`, with a row for each target."""
        return self.rotated_targets @ self.pivoted.inverse.T


def compute_triangular_factor(problem: RidgeProblem) -> TriangularFactor:
    """Return the cheapest factor that is accurate. Moments allow only the Cholesky factor."""
    factor = factor_by_cholesky(problem)
    if not problem.design.has_rows or is_cholesky_accurate(problem, factor, MAX_RIDGE_GRAM_CONDITION):
        return factor
    return factor_by_qr(problem)


def factor_by_cholesky(problem: RidgeProblem) -> TriangularFactor:
    summary = problem.design.summary
    usable = problem.usable
    pivoted = factor_gram(problem.get_gram(usable), problem.rank_tolerance, problem.design.max_rank)
    rotated_targets = summary.correlations[:, usable[pivoted.independent]] @ pivoted.inverse
    min_losses = np.maximum(summary.y_variance - compute_squared_norms(rotated_targets), 0.0)
    condition = _estimate_condition(pivoted) ** 2
    return TriangularFactor(pivoted, usable, rotated_targets, min_losses, is_from_gram=True, condition=condition)


def factor_by_qr(problem: RidgeProblem) -> TriangularFactor:
    """Take the Householder QR of [1 | X | y] in one pass over the rows, then pivot the columns of its small factor."""
    design = problem.design
    summary = design.summary
    usable = problem.usable
    request = FactorRequest(usable, summary.x_mean[usable], np.arange(design.n_targets), summary.y_mean)
    row_factor = design.factor_rows(request)
    assert row_factor is not None
    features, responses = np.hsplit(row_factor.upper[int(design.fit_intercept) :, 1:], [len(usable)])
    factor, _ = factor_dense_matrix(problem, features, problem.column_sizes[usable], responses.T)
    return factor._replace(columns=usable)


def factor_dense_matrix(
    problem: RidgeProblem, matrix: Matrix, sizes: Vector, targets: Matrix
) -> tuple[TriangularFactor, Matrix]:
    """Return the pivoted QR factor of `matrix`, and Q. The rank is that of the columns divided by `sizes`."""
    pivoted, basis = factor_matrix(matrix, sizes, problem.rank_tolerance, problem.design.max_rank)
    rotated_targets = targets @ basis
    min_losses = compute_squared_norms(targets - rotated_targets @ basis.T)
    factor = TriangularFactor(
        pivoted,
        np.arange(len(sizes)),
        rotated_targets,
        min_losses,
        is_from_gram=False,
        condition=_estimate_condition(pivoted),
    )
    return factor, basis


def is_cholesky_accurate(problem: RidgeProblem, factor: TriangularFactor, max_condition: float) -> bool:
    """Return whether the factor is well conditioned, and the rows confirm each dependence that it found."""
    if factor.condition > max_condition:
        return False
    design = problem.design
    pivoted = factor.pivoted
    if problem.rows is None:  # on row blocks, the QR factor takes one pass, as a verification would
        return pivoted.rank == min(len(factor.columns), design.max_rank)
    relative_error = problem.rank_tolerance + EPSILON * np.sqrt(factor.condition)
    batch_size = min(_MAX_DEPENDENCES_PER_PASS, 1 + _MAX_RESIDUAL_ENTRIES // design.n_samples)
    for start in range(pivoted.rank, len(factor.columns), batch_size):
        batch = slice(start, start + batch_size)
        dependent = factor.pivoted_columns[batch]
        null_vectors = np.zeros((len(dependent), design.column_count))
        null_vectors[:, factor.independent_columns] = -(pivoted.inverse @ pivoted.upper[:, batch]).T
        null_vectors[np.arange(len(dependent)), dependent] = 1.0
        rounding_errors = relative_error * (np.abs(null_vectors) @ problem.column_sizes)
        if (compute_row_losses(problem, null_vectors, 0.0) > rounding_errors**2).any():
            return False
    return True


def find_unresolved_targets(problem: RidgeProblem, factor: TriangularFactor) -> Mask:
    """Return whether each target may depend on a difference between columns that an unverified Gram has lost.

    A Gram resolves columns to about 7 digits, but X'Sy resolves them to 13. If a column is exactly dependent, its
    gradient at the least-squares solution is rounding error too.
    """
    design = problem.design
    pivoted = factor.pivoted
    is_verified = problem.rows is not None or not factor.is_from_gram
    if is_verified or pivoted.rank == min(len(factor.columns), design.max_rank):
        return np.zeros(design.n_targets, bool)
    summary = design.summary
    sizes = problem.column_sizes
    explained_correlations = factor.rotated_targets @ pivoted.upper[:, pivoted.rank :]
    gradients = summary.correlations[:, factor.dependent_columns] - explained_correlations
    combination_sizes = sizes[factor.pivoted_columns] @ np.abs(factor.compute_null_vectors(problem))
    rounding_errors = EPSILON * (np.abs(factor.compute_basic_coefs()) @ sizes[factor.independent_columns])
    max_gradients = (np.abs(gradients) / combination_sizes).max(axis=1) + rounding_errors
    return max_gradients > DEPENDENT_GRADIENT_FACTOR * problem.rank_tolerance * np.sqrt(summary.y_variance)


def compute_row_losses(problem: RidgeProblem, coefs: Matrix, targets: Matrix | float) -> Vector:
    """Return r'Sr for r = targets - Xw and each row w of `coefs`. Unlike the formula on a Gram, it does not cancel."""
    rows = problem.rows
    assert rows is not None
    rows.summary  # noqa: B018 (it sets the shift of the storage)
    residuals = rows.storage.multiply(coefs).T - targets
    if rows.fit_intercept:
        residuals -= (residuals @ rows.normalised_weights)[:, None]
    return residuals**2 @ rows.normalised_weights


def _estimate_condition(pivoted: PivotedFactor) -> float:
    """Return the condition number of the independent columns at unit length, with the longest row for their norm."""
    leading = pivoted.upper[:, : pivoted.rank]
    unit_columns = leading / np.sqrt(compute_squared_norms(leading.T))
    return pivoted.inverse_norm * float(np.sqrt(compute_squared_norms(unit_columns).max(initial=1.0)))
