"""The matrix A and the targets b of |b - Av|^2 + shift |v|^2, for a problem in row form."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dgemm

from fastlasso._kernels.matrix.scatter import finish_covariance
from fastlasso._numerics.memory import allocate_array
from fastlasso._solvers.least_squares.linalg import compute_squared_norms
from fastlasso._solvers.least_squares.problem import RidgeProblem, UnpenalisedSpan
from fastlasso._types import Indices, Matrix


class StandardForm:
    """A is applied to vectors and never stored. Rows of weight 0 are omitted."""

    def __init__(self, problem: RidgeProblem) -> None:
        design = problem.rows
        assert design is not None and problem.is_row_form
        self.problem = problem
        self.design = design
        self.row_indices = design.sample_weight.nonzero()[0]
        self.sqrt_weights = np.sqrt(design.normalised_weights[self.row_indices])
        self._has_all_rows = len(self.row_indices) == len(design.y)
        self._has_unit_scale = bool((problem.inverse_penalty_scale == 1).all())
        self.removed_basis = self.sqrt_weights[None] if design.fit_intercept else np.empty((0, len(self.row_indices)))
        """An orthonormal basis of what is projected out: the intercept and the unpenalised columns."""
        self.targets = design.centred_y[1][:, self.row_indices] * self.sqrt_weights
        """b, with a row for each target."""
        self.unpenalised_rank = 0
        if len(problem.unpenalised):
            self._remove_unpenalised_columns()
        self.null_losses = compute_squared_norms(self.targets)

    def _remove_unpenalised_columns(self) -> None:
        problem = self.problem
        span = UnpenalisedSpan(self.copy_columns(problem.unpenalised), problem.column_sizes[problem.unpenalised])
        self._unpenalised_span = span
        self._unpenalised_targets = self.targets @ span.basis.T
        self._unpenalised_coupling = self.apply_transpose(span.basis)
        self.unpenalised_rank = span.rank
        self.removed_basis = np.vstack((self.removed_basis, span.basis))
        self.targets = self.project(self.project(self.targets))  # the second removes the rounding error of the first
        rounding_losses = problem.rank_tolerance**2 * self.design.summary.y_variance
        self.targets[compute_squared_norms(self.targets) < rounding_losses] = 0.0

    def copy_columns(self, columns: Indices) -> Matrix:
        """Return sqrt(S) (X - mean)[:, columns], with one column per row."""
        design = self.design
        hint = 'Leave fewer columns unpenalised, or use ridge with solver="auto".'
        allocate_array((len(design.y), len(columns)), "Dense copies of columns of X", hint)
        tile = design.storage.copy_tile(slice(None), columns)[self.row_indices] - design.summary.x_mean[columns]
        if design.fit_intercept:  # x_mean has a rounding error of its own
            tile -= self.sqrt_weights**2 @ tile
        return tile.T * self.sqrt_weights

    def project(self, vectors: Matrix) -> Matrix:
        """Return each row less its component in `removed_basis`."""
        return vectors - np.dot(vectors @ self.removed_basis.T, self.removed_basis)

    def apply(self, vectors: Matrix) -> Matrix:
        """Return Av for each row v."""
        coefs = vectors if self._has_unit_scale else vectors * self.problem.inverse_penalty_scale
        fitted = self.design.storage.multiply(coefs).T
        if not self._has_all_rows:
            fitted = fitted[:, self.row_indices]
        return self.project(fitted * self.sqrt_weights)

    def apply_transpose(self, vectors: Matrix) -> Matrix:
        """Return A'u for each row u, which must be projected already."""
        if self._has_all_rows:
            weighted = vectors * self.sqrt_weights
        else:
            weighted = np.zeros((len(vectors), len(self.design.y)))
            weighted[:, self.row_indices] = vectors * self.sqrt_weights
        products = self.design.storage.combine_rows(weighted)
        if not self._has_unit_scale:
            products *= self.problem.inverse_penalty_scale
        return products

    def apply_normal(self, vectors: Matrix) -> Matrix:
        """Return A'Av for each row v."""
        return self.apply_transpose(self.apply(vectors))

    def create_single_normal_operator(self) -> Callable[[Matrix], Matrix]:
        """Return `apply_normal` for one row v. If the storage allows, it takes one pass and centres the result."""
        if self.unpenalised_rank:
            return self.apply_normal
        apply_uncentred = self.design.storage.create_normal_operator(self.design.normalised_weights)
        if apply_uncentred is None:
            return self.apply_normal
        scale = self.problem.inverse_penalty_scale
        column_means = self.apply_transpose(self.sqrt_weights[None])[0] * self.design.fit_intercept

        def apply_fused(vectors: Matrix) -> Matrix:
            vector = vectors[0]
            return (scale * apply_uncentred(scale * vector) - (column_means @ vector) * column_means)[None]

        return apply_fused

    def convert_to_coefs(self, vectors: Matrix) -> Matrix:
        """Convert standard coefficients v of shape (L, k, p) to w in place, and return them."""
        unpenalised_coefs = None
        if self.unpenalised_rank:
            coordinates = self._unpenalised_targets - vectors @ self._unpenalised_coupling.T
            unpenalised_coefs = coordinates @ self._unpenalised_span.coef_map
        if not self._has_unit_scale:
            vectors *= self.problem.inverse_penalty_scale
        if unpenalised_coefs is not None:
            vectors[..., self.problem.unpenalised] = unpenalised_coefs
        return vectors

    def compute_row_gram(self, marker_sign: float) -> tuple[Matrix, float]:
        """Return AA', and the trace that the projection removed, to which its rounding error is proportional.

        The removed directions get the eigenvalue marker = marker_sign * (mean eigenvalue) in place of 0, so that they
        cannot mix with small eigenvalues.
        """
        row_count = len(self.row_indices)
        summary = self.design.summary
        hint = "Use a sparse X, or fewer rows."
        gram = allocate_array((row_count, row_count), "The products of all rows", hint, zeroed=True)
        self.design.storage.add_row_products(
            self.row_indices, self.problem.inverse_penalty_scale, summary.x_mean, summary.x_variance, gram
        )
        finish_covariance(gram, 0, np.zeros(row_count), 0.0)
        gram *= self.sqrt_weights
        gram *= self.sqrt_weights[:, None]
        basis = self.removed_basis
        if not len(basis):
            return gram, 0.0
        # With F = basis: (I - F'F) K (I - F'F) + marker F'F = K - F'C - C'F, where C = FK - (FKF' + marker I) F / 2.
        products = basis @ gram
        removed_gram = products @ basis.T
        marker = marker_sign * (gram.trace() / row_count or 1.0)
        cross_terms = products - 0.5 * (removed_gram @ basis + marker * basis)
        left = np.vstack((basis, cross_terms)).T
        right = np.vstack((cross_terms, basis))
        return dgemm(-1.0, left, right, 1.0, gram.T, overwrite_c=True).T, float(removed_gram.trace())
