"""The ridge spectrum from the SVD of a triangular factor of X, which is accurate at every shift."""

from abc import abstractmethod
from collections.abc import Iterator
from math import isqrt

import numpy as np
from scipy.linalg import qr

from fastlasso._solvers.least_squares.linalg import compute_relative_sizes, compute_squared_norms
from fastlasso._solvers.least_squares.path_solver import allocate_coefs
from fastlasso._solvers.least_squares.problem import RidgeProblem, UnpenalisedSpan
from fastlasso._solvers.least_squares.solution import Solution, compute_direct_gaps
from fastlasso._solvers.least_squares.spectrum import RowChunk, SpectralSolver, iterate_whitened_chunks
from fastlasso._solvers.least_squares.standard_form import StandardForm
from fastlasso._solvers.least_squares.svd import compute_graded_svd, compute_svd_by_gram
from fastlasso._solvers.least_squares.triangular_factor import (
    TriangularFactor,
    compute_row_losses,
    factor_dense_matrix,
    find_unresolved_targets,
)
from fastlasso._tolerances import EPSILON, MAX_LEVERAGE_RELATIVE_ERROR, MIN_GRAM_LOSS_FRACTION
from fastlasso._types import Indices, Matrix, Vector

_MAX_DENSE_ENTRIES = 1 << 20  # of a wide X, held at a time
_MAX_RECOMPUTED_ONE_MINUS_LEVERAGE = 0.1  # above this, recomputing gains less than a digit


class SvdSolver(SpectralSolver):
    """Ridge on the rows of a triangular factor, which replace the n rows of X."""

    def __init__(
        self,
        problem: RidgeProblem,
        factor: TriangularFactor,
        penalised_matrix: Matrix,
        unpenalised_matrix: Matrix,
        unpenalised_columns: Indices,
    ) -> None:
        """The matrices hold the factor's column for each entry of v, and for each of `unpenalised_columns`."""
        span = UnpenalisedSpan(unpenalised_matrix.T, problem.column_sizes[unpenalised_columns], with_complement=True)
        projected = span.complement @ penalised_matrix if span.rank else penalised_matrix
        condition = factor.condition
        svd = compute_svd_by_gram(projected) if factor.is_from_gram else None
        if svd is None:
            svd = compute_graded_svd(projected, condition)
        else:
            condition = max(condition, (svd.singular_values.max() / svd.singular_values.min()) ** 2)
        eigenvalues = svd.singular_values**2
        is_positive = eigenvalues > 0
        self._factor = factor
        self._penalised_matrix = penalised_matrix
        self._unpenalised_columns = unpenalised_columns
        self._unpenalised_span = span
        self._left = (span.complement.T @ svd.left if span.rank else svd.left)[:, is_positive]
        self._right = svd.right[is_positive]
        self._condition = condition if factor.pivoted.rank else 0.0
        self._leverage_error = problem.rank_tolerance + 4 * EPSILON * condition
        self._unresolved_eigenvalues: Vector | None = None
        """For each target, a bound on the eigenvalues that matter to it and that a Gram cannot distinguish from 0."""
        can_interpolate = span.rank + len(self._right) >= problem.design.n_samples - problem.design.fit_intercept
        min_losses = np.zeros(len(factor.min_losses)) if can_interpolate else factor.min_losses
        super().__init__(problem, eigenvalues[is_positive], factor.rotated_targets @ self._left, min_losses, span.rank)
        self.null_losses[self.null_losses < problem.rank_tolerance**2 * problem.design.summary.y_variance] = 0.0

    @abstractmethod
    def _write_penalised_coefs(self, standard_coefs: Matrix, coefs: Matrix) -> None:
        """Convert each row v of `standard_coefs` to the penalised entries of that row of `coefs`."""

    @abstractmethod
    def _iterate_full_chunks(self) -> Iterator[RowChunk]:
        """Yield chunks whose `left_vectors` start with a basis of the unpenalised columns."""

    def solve(self, shifts: Matrix) -> Solution:
        span = self._unpenalised_span
        coefs = allocate_coefs(self.problem.design, len(shifts))
        model_count = coefs.shape[0] * coefs.shape[1]
        coordinates = self.compute_coordinates(shifts)
        standard_coefs = coordinates.reshape(model_count, -1) @ self._right
        residuals = np.tile(self._factor.rotated_targets, (len(shifts), 1)) - standard_coefs @ self._penalised_matrix.T
        flat_coefs = coefs.reshape(model_count, -1)
        self._write_penalised_coefs(standard_coefs, flat_coefs)
        flat_coefs[:, self._unpenalised_columns] = residuals @ span.basis.T @ span.coef_map
        gradients = np.sqrt(self.eigenvalues) * (residuals @ self._left).reshape(coordinates.shape)
        gradients -= shifts[..., None] * coordinates
        excess = compute_squared_norms(gradients / np.sqrt(self.eigenvalues + shifts[..., None]))
        losses = self.compute_losses(shifts)
        if self._unresolved_eigenvalues is not None:
            # A direction with eigenvalue e explains at most the fraction e / shift of the objective.
            bounds = self._unresolved_eigenvalues
            fractions = compute_relative_sizes(bounds, np.maximum(shifts, bounds))
            excess += fractions * (losses + shifts * compute_squared_norms(coordinates))
        return Solution(coefs, losses, compute_direct_gaps(excess, self.null_losses, self._compute_condition(shifts)))

    def _compute_condition(self, shifts: Matrix) -> Matrix | float:
        """For a QR factor with all columns penalised, the shift limits the condition number of [A; sqrt(shift) I]."""
        if self._factor.is_from_gram or self.unpenalised_rank:
            return self._condition
        min_eigenvalue, max_eigenvalue = self.get_eigenvalue_range()
        return np.minimum(self._condition, np.sqrt(max_eigenvalue) / np.sqrt(min_eigenvalue + shifts))

    def compute_whitening(self) -> tuple[Matrix, Matrix]:
        """Return B of shape (p, rank) such that sqrt(S) X B is orthonormal and ends with U, and y in that basis."""
        span = self._unpenalised_span
        standard_coefs = self._right / np.sqrt(self.eigenvalues)[:, None]
        transposed = np.zeros((span.rank + len(standard_coefs), self.problem.design.column_count))
        self._write_penalised_coefs(standard_coefs, transposed[span.rank :])
        span_coordinates = np.vstack((np.eye(span.rank), -standard_coefs @ (span.basis @ self._penalised_matrix).T))
        transposed[:, self._unpenalised_columns] = span_coordinates @ span.coef_map
        return transposed.T, np.hstack((self._factor.rotated_targets @ span.basis.T, self.projections))

    def iterate_row_chunks(self) -> Iterator[RowChunk]:
        """A leverage within rounding error of 1 becomes exactly 1, with residual 0."""
        threshold = self._leverage_error**2 if self.min_residual_df else np.inf
        for chunk in self._iterate_accurate_chunks():
            has_residual = chunk.one_minus_leverage > threshold
            yield RowChunk(
                chunk.row_indices,
                chunk.left_vectors[:, self.unpenalised_rank :],
                np.where(has_residual, chunk.one_minus_leverage, 0.0),
                np.where(has_residual, chunk.residuals, 0.0),
            )

    def _iterate_accurate_chunks(self) -> Iterator[RowChunk]:
        """Yield the full chunks, with the rows of leverage near 1 recomputed in a last one."""
        threshold = -np.inf
        if self.min_residual_df:
            threshold = min(self._leverage_error / MAX_LEVERAGE_RELATIVE_ERROR, _MAX_RECOMPUTED_ONE_MINUS_LEVERAGE)
        deferred = []
        for chunk in self._iterate_full_chunks():
            is_high_leverage = chunk.one_minus_leverage < threshold
            deferred.append(chunk.select_rows(is_high_leverage))
            yield chunk.select_rows(~is_high_leverage)
        row_indices = np.concatenate([chunk.row_indices for chunk in deferred])
        if len(row_indices):
            yield self._recompute_rows(row_indices, np.vstack([chunk.left_vectors for chunk in deferred]))

    def _recompute_rows(self, row_indices: Indices, left_vectors: Matrix) -> RowChunk:
        """Near leverage 1, 1 - h_ii and r_i cancel. With q = (I - H) e_i they are q'q and q'r, which do not."""
        rows = self.problem.rows
        assert rows is not None
        intercept_vector = np.sqrt(rows.normalised_weights) if rows.fit_intercept else np.zeros(len(rows.y))
        one_minus_leverage = np.zeros(len(row_indices))
        residuals = np.zeros((rows.n_targets, len(row_indices)))
        for chunk in self._iterate_full_chunks():
            projector = np.equal.outer(row_indices, chunk.row_indices) - left_vectors @ chunk.left_vectors.T
            projector -= np.outer(intercept_vector[row_indices], intercept_vector[chunk.row_indices])
            one_minus_leverage += compute_squared_norms(projector)
            residuals += chunk.residuals @ projector.T
        return RowChunk(row_indices, left_vectors, one_minus_leverage, residuals)

    def _compute_rotation(self) -> Matrix:
        """Return a basis of the unpenalised columns and then U, in the coordinates of the factor's rows."""
        return np.hstack((self._unpenalised_span.basis.T, self._left))


class TallSvdSolver(SvdSolver):
    """For a problem in Gram form, from a factor of its usable columns."""

    def __init__(self, problem: RidgeProblem, factor: TriangularFactor) -> None:
        factor = _refine_min_losses(problem, factor)
        columns = factor.pivoted_columns
        upper = factor.pivoted.upper
        is_penalised = problem.penalty_weights[columns] > 0
        self._penalised_columns = columns[is_penalised]
        self._scale = problem.inverse_penalty_scale[self._penalised_columns]
        super().__init__(
            problem, factor, upper[:, is_penalised] * self._scale, upper[:, ~is_penalised], columns[~is_penalised]
        )
        self.left_vector_error = EPSILON * (np.sqrt(factor.condition) if factor.is_from_gram else factor.condition)
        if factor.pivoted.rank == len(columns):
            return
        null_vectors = factor.compute_null_vectors(problem)
        is_unresolved = find_unresolved_targets(problem, factor)
        if is_unresolved.any():
            self._unresolved_eigenvalues = np.where(is_unresolved, self._bound_lost_eigenvalues(null_vectors), 0.0)
        if len(self.eigenvalues):
            self._remove_null_components(null_vectors[is_penalised])

    def _bound_lost_eigenvalues(self, null_vectors: Matrix) -> float:
        """Return a bound on the eigenvalues of A'A along `null_vectors`. Unpenalised columns allow none."""
        problem = self.problem
        columns = self._factor.pivoted_columns[null_vectors.any(axis=1)]
        if not problem.penalty_weights[columns].all():
            return float(np.finfo(float).max)
        sizes = problem.column_sizes[columns] * problem.inverse_penalty_scale[columns]
        return problem.rank_tolerance * float(compute_squared_norms(sizes))

    def _remove_null_components(self, null_vectors: Matrix) -> None:
        """Make V orthogonal to the null space of A: rounding error there is large for a column of large scale.

        `null_vectors` holds the penalised rows of the factor's null vectors.
        """
        sizes = self.problem.column_sizes
        nullity = len(self._penalised_columns) - len(self.eigenvalues)
        if nullity < null_vectors.shape[1]:  # a vector on unpenalised columns alone has only rounding error here
            unit_scaled = null_vectors * sizes[self._penalised_columns, None] / sizes[self._factor.dependent_columns]
            pivots = qr(unit_scaled, mode="r", pivoting=True, check_finite=False)[1]
            null_vectors = null_vectors[:, pivots[:nullity]]
        null_vectors = null_vectors[:, null_vectors.any(axis=0)] / self._scale[:, None]
        null_vectors /= np.sqrt(compute_squared_norms(null_vectors.T))
        self._right -= (null_vectors @ np.linalg.lstsq(null_vectors, self._right.T)[0]).T

    def _write_penalised_coefs(self, standard_coefs: Matrix, coefs: Matrix) -> None:
        coefs[:, self._penalised_columns] = standard_coefs * self._scale

    def _iterate_full_chunks(self) -> Iterator[RowChunk]:
        """U comes from the independent columns alone: through V, its error would grow with the range of d."""
        factor = self._factor
        rotation = self._compute_rotation()
        whitening = np.zeros((self.problem.design.column_count, rotation.shape[1]))
        whitening[factor.independent_columns] = factor.pivoted.inverse @ rotation
        return iterate_whitened_chunks(self.problem, whitening, factor.rotated_targets @ rotation)


def _refine_min_losses(problem: RidgeProblem, factor: TriangularFactor) -> TriangularFactor:
    """Return `factor` with `min_losses` recomputed from the rows, if they are small enough to have cancelled."""
    summary = problem.design.summary
    if problem.rows is None or not (factor.min_losses < MIN_GRAM_LOSS_FRACTION * summary.y_variance).any():
        return factor
    coefs = np.zeros(summary.correlations.shape)
    coefs[:, factor.independent_columns] = factor.compute_basic_coefs()
    return factor._replace(min_losses=compute_row_losses(problem, coefs, problem.rows.centred_y[1]))


class WideSvdSolver(SvdSolver):
    """For a problem in row form. Each group of penalised columns, longest first, is rotated into at most n columns.

    The rotations are as large as X, so they are recomputed when they are needed.
    """

    def __init__(self, problem: RidgeProblem) -> None:
        form = StandardForm(problem)
        self._form = form
        row_count = len(form.row_indices)
        scaled_sizes = problem.column_sizes * problem.inverse_penalty_scale
        order = problem.penalised[np.argsort(-scaled_sizes[problem.penalised])]
        group_size = max(4 * row_count, isqrt(row_count * len(order)), _MAX_DENSE_ENTRIES // len(form.design.y))
        self._groups = [order[start : start + group_size] for start in range(0, len(order), group_size)]
        parts = [form.copy_columns(problem.unpenalised)]
        sizes = [problem.column_sizes[problem.unpenalised]]
        for group in self._groups:
            _, compressed = self._compress_group(group)
            parts.append(compressed)
            sizes.append(scaled_sizes[group[: len(compressed)]])
        targets = form.design.centred_y[1][:, form.row_indices] * form.sqrt_weights
        factor, self._row_basis = factor_dense_matrix(problem, np.vstack(parts).T, np.concatenate(sizes), targets)
        self._residuals = targets - factor.rotated_targets @ self._row_basis.T
        unpivoted = factor.pivoted.upper[:, np.argsort(factor.pivoted.order)]
        unpenalised_matrix, penalised_matrix = np.hsplit(unpivoted, [len(problem.unpenalised)])
        super().__init__(problem, factor, penalised_matrix, unpenalised_matrix, problem.unpenalised)

    def _compress_group(self, group: Indices) -> tuple[Matrix | None, Matrix]:
        """Return Q and C with A[:, group]' = QC. If there is only one group, Q is None for the identity."""
        columns = self._form.copy_columns(group) * self._form.problem.inverse_penalty_scale[group, None]
        if len(self._groups) == 1:
            return None, columns
        rotation, upper, order = qr(columns, mode="economic", pivoting=True, overwrite_a=True, check_finite=False)
        return rotation, upper[:, np.argsort(order)]

    def _write_penalised_coefs(self, standard_coefs: Matrix, coefs: Matrix) -> None:
        start = 0
        for group in self._groups:
            rotation, compressed = self._compress_group(group)
            group_coefs = standard_coefs[:, start : start + len(compressed)]
            start += len(compressed)
            if rotation is not None:
                group_coefs = group_coefs @ rotation.T
            coefs[:, group] = group_coefs * self.problem.inverse_penalty_scale[group]

    def _iterate_full_chunks(self) -> Iterator[RowChunk]:
        form = self._form
        intercept_leverages = form.sqrt_weights**2 if form.design.fit_intercept else 0.0
        one_minus_leverage = 1 - intercept_leverages - compute_squared_norms(self._row_basis)
        left_vectors = self._row_basis @ self._compute_rotation()
        yield RowChunk(form.row_indices, left_vectors, one_minus_leverage, self._residuals)
