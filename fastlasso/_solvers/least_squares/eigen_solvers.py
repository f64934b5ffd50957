"""The ridge spectrum from the eigenvalues of A'A or AA'.

This is faster than an SVD, but it squares the condition number, so it is accurate only above some shift.
"""

from collections.abc import Iterator

import numpy as np

from fastlasso._solvers.least_squares.eigenbasis import Eigenbasis
from fastlasso._solvers.least_squares.linalg import compute_squared_norms
from fastlasso._solvers.least_squares.path_solver import allocate_coefs
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.solution import Solution, compute_direct_gaps
from fastlasso._solvers.least_squares.spectrum import RowChunk, SpectralSolver, iterate_whitened_chunks
from fastlasso._solvers.least_squares.standard_form import StandardForm
from fastlasso._tolerances import EPSILON, MAX_RIDGE_GRAM_CONDITION
from fastlasso._types import Matrix


class _DecomposedGram:
    """A'A or AA' with its eigenbasis. Each eigenvalue has an error of EPSILON * error_scale."""

    def __init__(self, matrix: Matrix, skip_count: int = 0, min_error_scale: float = 0.0) -> None:
        self._matrix = matrix
        self.basis = Eigenbasis(matrix, skip_count)
        self.error_scale = float(self.basis.eigenvalues.max(initial=min_error_scale)) or 1.0
        self.eigenvalues = np.maximum(self.basis.eigenvalues, EPSILON * self.error_scale)
        self.min_eigenvalue = float(self.eigenvalues[0]) if len(self.eigenvalues) else 1.0

    def compute_condition[Shifts: (float, Matrix)](self, shifts: Shifts) -> Shifts:
        return self.error_scale / (self.min_eigenvalue + shifts)

    def expand_solutions(self, coordinates: Matrix, shifts: Matrix, right_sides: Matrix) -> tuple[Matrix, Matrix]:
        """Return x from its (L, k, rank) coordinates, and the squared residuals of (matrix + shift) x = right_sides."""
        shift_count, target_count, rank = coordinates.shape
        shape = (shift_count, target_count, len(self._matrix))
        flat_solutions = self.basis.combine_eigenvectors(coordinates.reshape(shift_count * target_count, rank))
        solutions = flat_solutions.reshape(shape)
        residuals = right_sides - (flat_solutions @ self._matrix).reshape(shape) - shifts[..., None] * solutions
        return solutions, compute_squared_norms(residuals)


class PrimalEigenSolver(SpectralSolver):
    """From A'A, for a problem in Gram form with no unpenalised column."""

    def __init__(self, problem: RidgeProblem) -> None:
        summary = problem.design.summary
        self._scale = problem.inverse_penalty_scale[problem.penalised]
        self._gram = _DecomposedGram(problem.get_gram(problem.penalised) * self._scale * self._scale[:, None])
        self._correlations = summary.correlations[:, problem.penalised] * self._scale
        eigenvalues = self._gram.eigenvalues
        projections = self._gram.basis.compute_coordinates(self._correlations) / np.sqrt(eigenvalues)
        min_losses = summary.y_variance - compute_squared_norms(projections)
        super().__init__(problem, eigenvalues, projections, min_losses, unpenalised_rank=0)
        self.null_losses = summary.y_variance

    def is_accurate_at(self, shift: float, max_condition: float = MAX_RIDGE_GRAM_CONDITION) -> bool:
        """The loss is a difference here, so its cancellation is limited too."""
        if self._gram.compute_condition(shift) > max_condition:
            return False
        shifts = np.array([[shift]])
        term_sizes = self.null_losses + self._gram.error_scale * self.compute_norms(shifts) ** 2
        return bool((term_sizes <= max_condition * self.compute_losses(shifts)).all())

    def solve(self, shifts: Matrix) -> Solution:
        gram = self._gram
        coefs = allocate_coefs(self.problem.design, len(shifts))
        coordinates = self.compute_coordinates(shifts)
        standard_coefs, squared_gradients = gram.expand_solutions(coordinates, shifts, self._correlations)
        coefs[..., self.problem.penalised] = standard_coefs * self._scale
        excess = squared_gradients / (gram.min_eigenvalue + shifts)
        gaps = compute_direct_gaps(excess, self.null_losses, gram.compute_condition(shifts))
        return Solution(coefs, self.compute_losses(shifts), gaps)

    def iterate_row_chunks(self) -> Iterator[RowChunk]:
        eigenvectors = self._gram.basis.compute_eigenvectors()
        whitening = np.zeros((self.problem.design.column_count, len(self.eigenvalues)))
        whitening[self.problem.penalised] = eigenvectors * self._scale[:, None] / np.sqrt(self.eigenvalues)
        return iterate_whitened_chunks(self.problem, whitening, self.projections)

    def estimate_leverage_error(self, shift: float) -> float:
        return EPSILON * self._gram.compute_condition(shift)


class DualEigenSolver(SpectralSolver):
    """From AA'. Then v = A'a with (AA' + shift) a = b, and the duality gap is the squared residual of that system."""

    def __init__(self, problem: RidgeProblem) -> None:
        form = StandardForm(problem)
        row_gram, removed_trace = form.compute_row_gram(-1.0)  # the removed directions then sort first
        self._form = form
        self._gram = _DecomposedGram(row_gram, len(form.removed_basis), removed_trace)
        projections = self._gram.basis.compute_coordinates(form.targets)
        min_losses = np.zeros(len(projections))
        super().__init__(problem, self._gram.eigenvalues, projections, min_losses, form.unpenalised_rank)
        self.null_losses = form.null_losses

    def is_accurate_at(self, shift: float, max_condition: float = MAX_RIDGE_GRAM_CONDITION) -> bool:
        return self._gram.compute_condition(shift) <= max_condition

    def solve(self, shifts: Matrix) -> Solution:
        form = self._form
        shape = allocate_coefs(self.problem.design, len(shifts), zeroed=False).shape  # raises if it is too large
        coordinates = self.projections / (self.eigenvalues + shifts[..., None])
        duals, excess = self._gram.expand_solutions(coordinates, shifts, form.targets)
        standard_coefs = form.apply_transpose(form.project(duals.reshape(shape[0] * shape[1], -1))).reshape(shape)
        gaps = compute_direct_gaps(excess, self.null_losses, self._gram.compute_condition(shifts))
        return Solution(form.convert_to_coefs(standard_coefs), self.compute_losses(shifts), gaps)

    def iterate_row_chunks(self) -> Iterator[RowChunk]:
        row_indices = self._form.row_indices
        eigenvectors = self._gram.basis.compute_eigenvectors()
        yield RowChunk(row_indices, eigenvectors, np.zeros(len(row_indices)), np.zeros(self._form.targets.shape))
