"""A loss on some columns as a small least-squares problem, from the QR factor of their rows."""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.rank_tolerance import compute_rank_tolerance
from fastlasso._data.row_factor import FactorRequest
from fastlasso._families.likelihood import LossSummary
from fastlasso._numerics.pivoted_factor import factor_matrix
from fastlasso._solvers.certificates.correction import CorrectionBasis
from fastlasso._tolerances import EPSILON
from fastlasso._types import Indices, Matrix, Vector

_MAX_FACTOR_ENTRIES = 25_000_000


class FactoredLoss(NamedTuple):
    """|responses - coef matrix'|^2 / 2 + min_losses for each task, with the intercept at its optimum.

    For a GLM this is the quadratic model about one point, up to a constant.
    """

    matrix: Matrix
    """Shape (rank, columns)."""
    responses: Matrix
    """Shape (tasks, rank)."""
    min_losses: Vector
    sizes: Vector
    """The scale of each column's rounding error."""
    rank_tolerance: float
    max_rank: int
    x_mean: Vector
    y_mean: Vector
    """0 for a GLM."""
    x_offsets: Vector
    y_offsets: Vector
    """The optimal intercept for the centred columns is y_offsets - coef @ x_offsets."""
    terms: LossSummary | None

    def compute_residuals(self, coef: Matrix) -> Matrix:
        return self.responses - coef @ self.matrix.T

    def compute_losses(self, coef: Matrix) -> Vector:
        residuals = self.compute_residuals(coef)
        return self.min_losses + np.vecdot(residuals, residuals) / 2

    def compute_intercepts(self, coef: Matrix) -> Vector:
        """Return the intercepts for the uncentred columns. Their terms cancel, so the sum is in extended precision."""
        factors = [1.0, 1.0, *(-self.x_mean).tolist()]
        rows = np.column_stack((self.y_mean, self.y_offsets - coef @ self.x_offsets, coef)).tolist()
        return np.array([math.sumprod(factors, row) for row in rows])

    def select_task(self, task: int) -> FactoredLoss:
        rows = slice(task, task + 1)
        return self._replace(
            responses=self.responses[rows],
            min_losses=self.min_losses[rows],
            y_mean=self.y_mean[rows],
            y_offsets=self.y_offsets[rows],
        )

    def compute_predictor_error(self, coef: Matrix) -> float:
        """Return a bound on the norm of the rounding error in the residuals."""
        return 2 * EPSILON * float(np.linalg.norm(self.responses) + np.abs(coef).sum(axis=0) @ self.sizes)

    def compute_gradient_error(self, residuals: Matrix) -> float:
        """Return the error in X'r for given `residuals`, per unit of a column's size. It does not grow with `coef`."""
        return 2 * EPSILON * math.sqrt(2 * self.min_losses.sum() + np.vdot(residuals, residuals))

    def compute_correction_basis(self, model_index: int, positions: Indices) -> CorrectionBasis:
        sizes = self.sizes[positions]
        factor, _ = factor_matrix(self.matrix[:, positions], sizes, self.rank_tolerance, self.max_rank)
        return CorrectionBasis(factor, factor.compute_dependence(sizes, self.rank_tolerance))


def can_factor(design: Design, column_count: int) -> bool:
    return design.has_rows and min(design.n_samples, column_count) * column_count <= _MAX_FACTOR_ENTRIES


def factor_loss(
    design: Design, columns: Indices, targets: Indices, coef: Vector | None = None, intercept: float = 0.0
) -> FactoredLoss:
    """Factor the Gaussian loss, or a GLM's about `coef` and `intercept`, which refers to the centred columns."""
    summary = design.summary
    x_mean = summary.x_mean[columns]
    row_factor = design.factor_rows(FactorRequest(columns, x_mean, targets, summary.y_mean[targets], coef, intercept))
    assert row_factor is not None
    ones, features, responses = np.hsplit(row_factor.upper, [1, 1 + len(columns)])
    tolerance = compute_rank_tolerance(design)
    sizes = np.linalg.norm(features, axis=0) + np.abs(ones[0] * x_mean) * (EPSILON / tolerance)
    x_offsets = design.fit_intercept * features[0] / ones[0]
    y_offsets = design.fit_intercept * responses[0] / ones[0]
    y_mean = summary.y_mean[targets] * (coef is None)
    first_row = int(design.fit_intercept)
    factor, basis = factor_matrix(features[first_row:], sizes, tolerance, design.max_rank)
    matrix = factor.upper[:, np.argsort(factor.order)]
    rotated = responses[first_row:].T @ basis
    unexplained = responses[first_row:].T - rotated @ basis.T
    min_losses = np.vecdot(unexplained, unexplained) / 2
    if coef is not None:  # the responses were residuals of this model
        rotated += matrix @ coef
        y_offsets += intercept + x_offsets @ coef
        assert row_factor.loss_summary is not None
        min_losses = np.minimum(min_losses, row_factor.loss_summary.hessian_weight_sum + row_factor.loss_summary.loss)
    return FactoredLoss(
        matrix,
        rotated,
        min_losses,
        sizes,
        tolerance,
        design.max_rank,
        x_mean,
        y_mean,
        x_offsets,
        y_offsets,
        row_factor.loss_summary,
    )
