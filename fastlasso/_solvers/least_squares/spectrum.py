"""Ridge for every shift and target from one decomposition A = U diag(sigma) V'.

With beta = U'b, the solution is v = V (sigma beta / (sigma^2 + shift)), and the fraction of each beta that remains in
the residual is shift / (sigma^2 + shift).
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlasso._solvers.least_squares.linalg import compute_squared_norms
from fastlasso._solvers.least_squares.path_solver import DegreesOfFreedom, RidgePathSolver, RidgeStatistics
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._tolerances import MAX_LEVERAGE_MEAN_VARIANCE_RATIO, ZERO_SHIFT_RATIO
from fastlasso._types import Indices, Mask, Matrix, Vector

_CHUNK_ENTRIES = 1 << 16
_MIN_CHUNK_ROWS = 256


class Spectrum(RidgeStatistics):
    """The statistics that follow from sigma and beta alone."""

    def __init__(
        self,
        problem: RidgeProblem,
        eigenvalues: Vector,
        projections: Matrix,
        min_losses: Vector,
        unpenalised_rank: int,
    ) -> None:
        self.problem = problem
        self.eigenvalues = eigenvalues
        """sigma^2, all positive."""
        self.projections = projections
        """beta, with a row for each target."""
        self.unpenalised_rank = unpenalised_rank
        design = problem.design
        self.min_residual_df = design.n_samples - design.fit_intercept - unpenalised_rank - len(eigenvalues)
        """n - df at shift 0."""
        self.min_losses = min_losses
        """r'Sr at shift 0."""
        self.null_losses = min_losses + compute_squared_norms(projections)

    def select_target(self, target: int) -> Spectrum:
        targets = slice(target, target + 1)
        selected = Spectrum(
            self.problem, self.eigenvalues, self.projections[targets], self.min_losses[targets], self.unpenalised_rank
        )
        selected.min_residual_df = self.min_residual_df
        return selected

    def truncate(self, min_eigenvalue: float) -> Spectrum:
        """Return the directions from `min_eigenvalue` up, as if b had not been observed in any other."""
        is_kept = self.eigenvalues >= min_eigenvalue
        min_losses = np.zeros(len(self.projections))
        truncated = Spectrum(
            self.problem, self.eigenvalues[is_kept], self.projections[:, is_kept], min_losses, self.unpenalised_rank
        )
        truncated.min_residual_df = 0
        return truncated

    def get_eigenvalue_range(self) -> tuple[float, float]:
        if not len(self.eigenvalues):
            return 1.0, 1.0
        return float(self.eigenvalues.min()), float(self.eigenvalues.max())

    def compute_residual_fractions(self, shifts: Matrix) -> Matrix:
        """Return shift / (sigma^2 + shift) on a new last axis. A shift of 0 is a limit, so that ratios are defined."""
        shifts = np.maximum(shifts, ZERO_SHIFT_RATIO * self.get_eigenvalue_range()[0])[..., None]
        return shifts / (self.eigenvalues + shifts)

    def compute_coordinates(self, shifts: Matrix) -> Matrix:
        """Return V'v, of shape (L, k, rank)."""
        return np.sqrt(self.eigenvalues) * self.projections / (self.eigenvalues + shifts[..., None])

    def compute_losses(self, shifts: Matrix) -> Matrix:
        shrinkage_losses = np.vecdot(self.compute_residual_fractions(shifts) ** 2, self.projections**2)
        return np.maximum(self.min_losses + shrinkage_losses, 0.0)

    def compute_norms(self, shifts: Matrix) -> Matrix:
        return np.sqrt(compute_squared_norms(self.compute_coordinates(shifts)))

    def compute_target_norm(self, shift: float, target: int) -> float:
        coordinates = np.sqrt(self.eigenvalues) * self.projections[target] / (self.eigenvalues + shift)
        return float(np.sqrt(coordinates @ coordinates))

    def compute_df(self, shifts: Vector) -> DegreesOfFreedom:
        model_df = self.unpenalised_rank + (self.eigenvalues / (self.eigenvalues + shifts[:, None])).sum(axis=1)
        return DegreesOfFreedom(model_df, self.min_residual_df + self.compute_residual_fractions(shifts).sum(axis=1))


class RowChunk(NamedTuple):
    """Some rows of U, with their least-squares leverages and residuals."""

    row_indices: Indices
    left_vectors: Matrix
    one_minus_leverage: Vector
    """1 - h_ii at shift 0."""
    residuals: Matrix
    """sqrt(S) r at shift 0, with a row for each target."""

    def select_rows(self, is_selected: Mask) -> RowChunk:
        return RowChunk(
            self.row_indices[is_selected],
            self.left_vectors[is_selected],
            self.one_minus_leverage[is_selected],
            self.residuals[:, is_selected],
        )


class SpectralSolver(Spectrum, RidgePathSolver):
    """A spectrum with its singular vectors, which give the coefficients and the leverages."""

    left_vector_error = 0.0
    """The error in an entry of U, if U is computed by a product with X."""

    @abstractmethod
    def iterate_row_chunks(self) -> Iterator[RowChunk]:
        """Yield every row of positive weight once."""

    def estimate_leverage_error(self, shift: float) -> float:
        """Return the error in 1 - h_ii that results from squaring the condition number."""
        return 0.0


def iterate_whitened_chunks(problem: RidgeProblem, whitening: Matrix, projections: Matrix) -> Iterator[RowChunk]:
    """Yield the rows of the orthonormal matrix sqrt(S) X whitening, in which y has the coordinates `projections`."""
    rows = problem.rows
    assert rows is not None
    summary = problem.design.summary
    chunk_size = max(_MIN_CHUNK_ROWS, _CHUNK_ENTRIES // rows.column_count)
    mean_correction = None
    if (summary.x_mean**2 > MAX_LEVERAGE_MEAN_VARIANCE_RATIO * summary.x_variance)[problem.usable].any():
        mean_correction = sum(
            rows.normalised_weights[row_range] @ (tile - summary.x_mean)
            for row_range, tile in rows.storage.iterate_bands(chunk_size)
        )
    for row_range, tile in rows.storage.iterate_bands(chunk_size):
        tile -= summary.x_mean
        if mean_correction is not None:
            tile -= mean_correction
        weights = rows.normalised_weights[row_range]
        sqrt_weights = np.sqrt(weights)
        left_vectors = tile @ whitening
        left_vectors *= sqrt_weights[:, None]
        intercept_leverages = weights if rows.fit_intercept else 0.0
        chunk = RowChunk(
            row_indices=np.arange(row_range.start, row_range.start + len(tile)),
            left_vectors=left_vectors,
            one_minus_leverage=1 - intercept_leverages - compute_squared_norms(left_vectors),
            residuals=rows.centred_y[1][:, row_range] * sqrt_weights - projections @ left_vectors.T,
        )
        yield chunk if weights.all() else chunk.select_rows(weights > 0)
