"""Ridge for many shifts from one Lanczos run on A'A, whose Krylov space is the same for every shift.

Each right-hand side b, a target or a probe vector, has its own recurrence A'A Q = QT + remainder, with T tridiagonal.
Then v = Qx with (T + shift) x = |A'b| e_1, and b'Hb = |A'b| x_1 (Golub and Meurant 2010).
"""

from collections.abc import Iterator
from itertools import batched, islice
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dptsv, dpttrf

from fastlasso._solvers.least_squares.column_scales import ColumnScales
from fastlasso._solvers.least_squares.krylov import KrylovSolver, compute_gradient_tolerances
from fastlasso._solvers.least_squares.linalg import check_lapack_info, compute_relative_sizes, compute_squared_norms
from fastlasso._solvers.least_squares.path_solver import IterationSettings, allocate_coefs
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.solution import Solution
from fastlasso._solvers.progress_bar import Progress
from fastlasso._tolerances import KRYLOV_PROBE_GAP, LANCZOS_EIGENVALUE_TOLERANCE
from fastlasso._types import Matrix, Vector

_MAX_STORED_BASIS_ENTRIES = 1 << 24  # a longer basis is recomputed when it is needed
_STEPS_PER_CHECK = 4
_STEPS_PER_PRODUCT = 64  # basis vectors that one matrix product combines


class _Step(NamedTuple):
    """The next column of Q for each target, and the next entries of T for each right-hand side."""

    basis_vectors: Matrix
    diagonal: Vector
    off_diagonal: Vector


class LanczosSolver(KrylovSolver):
    """The right-hand sides are the targets, then the probe vectors. T grows until the least shift so far converges."""

    def __init__(
        self, problem: RidgeProblem, scales: ColumnScales, settings: IterationSettings, seed: int | None
    ) -> None:
        super().__init__(problem, scales, settings, seed)
        self.min_shift = LANCZOS_EIGENVALUE_TOLERANCE * scales.trace
        right_sides = np.vstack((self._form.targets, self._probes))
        self._initial_gradients = self._form.apply_transpose(right_sides)
        self._gradient_norms = np.sqrt(compute_squared_norms(self._initial_gradients))
        self._squared_norms = compute_squared_norms(right_sides)
        gap_tolerances = np.repeat((0.25 * settings.tol, KRYLOV_PROBE_GAP), (self._target_count, len(self._probes)))
        self._max_excess = self._squared_norms * gap_tolerances
        self._steps = self._iterate_steps()
        self._converged_shift = np.inf
        self._step_counts: list[int] = []
        """For each right-hand side, the size of T at which `_converged_shift` converged."""
        self._stored_basis: list[Matrix] = []
        self._diagonal = np.empty((len(right_sides), 0))
        self._off_diagonal = np.empty((len(right_sides), 0))
        self._extend_tridiagonal()

    def get_eigenvalue_range(self) -> tuple[float, float]:
        """Return the mean eigenvalue, as the least is unknown, and a Gershgorin bound from the first steps."""
        mean = min(self._scales.mean, 4 * self._scales.median)
        row_sums = self._diagonal[:, :_STEPS_PER_CHECK] + self._off_diagonal[:, :_STEPS_PER_CHECK]
        return mean, max(mean, float(row_sums.max()))

    def compute_losses(self, shifts: Matrix) -> Matrix:
        coordinates = self._compute_coordinates(shifts, range(self._target_count))
        explained = self._gradient_norms[: self._target_count] * coordinates[..., 0]
        explained += shifts * compute_squared_norms(coordinates)
        return np.maximum(self.null_losses - explained, 0.0)

    def compute_norms(self, shifts: Matrix) -> Matrix:
        return np.sqrt(compute_squared_norms(self._compute_coordinates(shifts, range(self._target_count))))

    def compute_target_norm(self, shift: float, target: int) -> float:
        self._converge_at(shift)
        return float(np.linalg.norm(self._solve_tridiagonal(target, shift)))

    def solve(self, shifts: Matrix) -> Solution:
        standard_coefs = allocate_coefs(self.problem.design, len(shifts))
        coordinates = self._compute_coordinates(shifts, range(self._target_count))
        for index, vectors in enumerate(batched(self._iterate_basis(), _STEPS_PER_PRODUCT, strict=False)):
            steps = slice(index * _STEPS_PER_PRODUCT, (index + 1) * _STEPS_PER_PRODUCT)
            basis = np.array(vectors)
            for target in range(self._target_count):
                standard_coefs[:, target] += coordinates[:, target, steps] @ basis[:, target]
        losses = np.empty(standard_coefs.shape[:2])
        excess = np.empty(losses.shape)
        for batch in self._split_batches(len(shifts)):
            solutions = standard_coefs[batch].reshape(-1, standard_coefs.shape[2])
            certificate = self._certify_solutions(self._create_systems(shifts[batch]), solutions)
            losses[batch].flat = certificate.losses
            excess[batch].flat = certificate.excess
        gaps = compute_relative_sizes(excess, self.null_losses)
        return Solution(self._form.convert_to_coefs(standard_coefs), losses, gaps, self.iteration_count)

    def _estimate_explained_fractions(self, shifts: Vector) -> Matrix:
        start = self._target_count
        coordinates = self._compute_coordinates(shifts[:, None], range(start, len(self._squared_norms)))
        return compute_relative_sizes(self._gradient_norms[start:] * coordinates[..., 0], self._squared_norms[start:])

    def _iterate_steps(self) -> Iterator[_Step]:
        """Run the three-term recurrence from its start, without end."""
        vectors = self._initial_gradients
        previous_vectors = np.zeros(vectors.shape)
        norms = self._gradient_norms
        while True:
            vectors = vectors / np.where(norms > 0, norms, np.inf)[:, None]
            fitted = self._form.apply(vectors)
            diagonal = compute_squared_norms(fitted)
            next_vectors = self._form.apply_transpose(fitted)
            next_vectors -= diagonal[:, None] * vectors
            next_vectors -= norms[:, None] * previous_vectors
            norms = np.sqrt(compute_squared_norms(next_vectors))
            norms[norms < self.min_shift] = 0.0  # the Krylov space is exhausted
            yield _Step(vectors[: self._target_count], diagonal, norms)
            previous_vectors = vectors
            vectors = next_vectors

    def _iterate_basis(self) -> Iterator[Matrix]:
        """Yield the targets' basis vectors for each step so far."""
        if len(self._stored_basis) == self.iteration_count:
            return iter(self._stored_basis)
        return (step.basis_vectors.copy() for step in islice(self._iterate_steps(), self.iteration_count))

    def _extend_tridiagonal(self) -> None:
        step_count = max(min(_STEPS_PER_CHECK, self._settings.max_iter - self.iteration_count), 2)
        for step in islice(self._steps, step_count):
            self._diagonal = np.column_stack((self._diagonal, step.diagonal))
            self._off_diagonal = np.column_stack((self._off_diagonal, step.off_diagonal))
            if len(self._stored_basis) * step.basis_vectors.size < _MAX_STORED_BASIS_ENTRIES:
                self._stored_basis.append(step.basis_vectors.copy())
        self.iteration_count += step_count

    def _converge_at(self, shift: float) -> None:
        """Extend T until every right-hand side has converged at `shift`, and so at every larger one."""
        shift = max(shift, self.min_shift)
        with Progress(self._settings.progress, None, "pass") as progress:
            while shift < self._converged_shift:
                step_counts = [self._find_converged_step(side, shift) for side in range(len(self._max_excess))]
                if all(step_counts):
                    self._converged_shift = shift
                    self._step_counts = step_counts
                else:
                    self._extend_tridiagonal()
                    progress.update(self.iteration_count)

    def _find_converged_step(self, side: int, shift: float) -> int:
        """Return the first step count that meets the tolerance, or 0. Later steps would only add rounding error.

        At `max_iter`, or once rounding error has made T + shift indefinite, it is the step of least gradient.
        """
        pivots, _, failed_pivot = dpttrf(self._diagonal[side] + shift, self._off_diagonal[side, :-1])
        gradient_norm = self._gradient_norms[side]
        with np.errstate(all="ignore"):
            squared_gradients = (gradient_norm * np.cumprod(self._off_diagonal[side] / pivots)) ** 2
        if failed_pivot:
            squared_gradients = squared_gradients[: max(failed_pivot - 1, 1)]
        tolerance = shift * self._max_excess[side]
        if side < self._target_count:
            tolerance = compute_gradient_tolerances(tolerance, self._settings.tol, gradient_norm**2)
        if failed_pivot or self.iteration_count >= self._settings.max_iter:
            tolerance = max(tolerance, np.nanmin(squared_gradients))
        is_converged = squared_gradients <= tolerance
        return int(is_converged.argmax()) + 1 if is_converged.any() else 0

    def _compute_coordinates(self, shifts: Matrix, sides: range) -> Matrix:
        """Return x for each shift and right-hand side, of shape (L, len(sides), iteration_count)."""
        self._converge_at(float(shifts.min()))
        coordinates = np.empty((len(shifts), len(sides), self.iteration_count))
        for (row, column), shift in np.ndenumerate(np.broadcast_to(shifts, coordinates.shape[:2])):
            coordinates[row, column] = self._solve_tridiagonal(sides[column], shift)
        return coordinates

    def _solve_tridiagonal(self, side: int, shift: float) -> Vector:
        """Return x with (T + shift) x = |A'b| e_1, padded with zeros to `iteration_count`."""
        size = self._step_counts[side]
        coordinates = np.zeros(self.iteration_count)
        coordinates[0] = self._gradient_norms[side]
        diagonal = self._diagonal[side, :size] + max(shift, self.min_shift)
        if size == 1:  # dptsv rejects an empty off-diagonal
            return coordinates / diagonal
        _, _, coordinates[:size], info = dptsv(diagonal, self._off_diagonal[side, : size - 1], coordinates[:size])
        check_lapack_info("dptsv", info)
        return coordinates
