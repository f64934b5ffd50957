"""Ridge by preconditioned conjugate gradients: for one shift, and for many if Lanczos is not accurate."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._kernels.linalg.conjugate_gradient import advance_shifted_systems
from fastlasso._numerics.cost_model import count_negligible_ridge_iterations
from fastlasso._solvers.least_squares.column_scales import ColumnScales
from fastlasso._solvers.least_squares.krylov import Certificate, KrylovSolver, Systems, compute_gradient_tolerances
from fastlasso._solvers.least_squares.linalg import compute_relative_sizes, compute_squared_norms
from fastlasso._solvers.least_squares.path_solver import IterationSettings, allocate_coefs
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.solution import Solution
from fastlasso._solvers.progress_bar import Progress
from fastlasso._tolerances import KRYLOV_ATTAINABLE_REDUCTION, KRYLOV_FULL_PRECISION_REDUCTION, KRYLOV_PROBE_GAP
from fastlasso._types import Matrix, Vector

_KNOT_SPACING = np.log(10) / 2  # in log(shift); the interpolation error is then far below the sampling error of df
_MAX_RESTARTS = 3


class BudgetExceededError(Exception):
    """Conjugate gradients would cost more than the direct solver."""


class _Iterates(NamedTuple):
    """x and the recurrence's residual c - (A'A + shift) x, with a row for each system."""

    solutions: Matrix
    residuals: Matrix
    iteration_count: int


class _Statistics(NamedTuple):
    losses: Vector
    squared_norms: Vector


class _Knot(NamedTuple):
    """log q and its derivative in log(shift) for each probe vector z, where q = z'(I - H)z / z'z."""

    values: Vector
    slopes: Vector


class ConjugateGradientSolver(KrylovSolver):
    """One solve of (A'A + shift) v = A'b for each shift and target. Several share each pass over X."""

    has_result = False
    """Whether `solve` has returned."""

    def __init__(
        self,
        problem: RidgeProblem,
        scales: ColumnScales,
        settings: IterationSettings,
        seed: int | None,
        iteration_budget: float = np.inf,
    ) -> None:
        """A solve raises BudgetExceededError at `iteration_budget` with under half its digits, or at twice that."""
        super().__init__(problem, scales, settings, seed)
        self._iteration_budget = iteration_budget
        self._knots: dict[int, _Knot] = {}
        self._statistics: dict[bytes, _Statistics] = {}

    def get_eigenvalue_range(self) -> tuple[float, float]:
        return min(self._scales.estimate_quantile(0.1), 100 * self._scales.smallest), self._scales.trace

    def compute_losses(self, shifts: Matrix) -> Matrix:
        return np.array([statistics.losses for statistics in self._get_statistics(shifts)])

    def compute_norms(self, shifts: Matrix) -> Matrix:
        return np.sqrt([statistics.squared_norms for statistics in self._get_statistics(shifts)])

    def compute_target_norm(self, shift: float, target: int) -> float:
        system = Systems(self._form.targets[target : target + 1], np.array([shift]))
        return float(np.linalg.norm(self._solve_systems(system).solutions))

    def solve(self, shifts: Matrix) -> Solution:
        standard_coefs = allocate_coefs(self.problem.design, len(shifts))
        losses = np.empty(standard_coefs.shape[:2])
        excess = np.empty(losses.shape)
        max_iteration_count = 0
        for batch in self._split_batches(len(shifts)):
            systems = self._create_systems(shifts[batch])
            solutions, _, iteration_count = self._solve_systems(systems)
            certificate, iteration_count = self._refine_solutions(systems, solutions, iteration_count)
            standard_coefs[batch] = solutions.reshape(standard_coefs[batch].shape)
            losses[batch].flat = certificate.losses
            excess[batch].flat = certificate.excess
            max_iteration_count = max(max_iteration_count, iteration_count)
        self.has_result = True
        gaps = compute_relative_sizes(excess, self.null_losses)
        return Solution(self._form.convert_to_coefs(standard_coefs), losses, gaps, max_iteration_count)

    def _get_statistics(self, shifts: Matrix) -> list[_Statistics]:
        """Return the statistics of all targets for each row of `shifts`, which is solved only once."""
        new_shifts = shifts[[row.tobytes() not in self._statistics for row in shifts]]
        for batch in self._split_batches(len(new_shifts)):
            statistics = self._compute_statistics(self._create_systems(new_shifts[batch]))
            for index, row in enumerate(new_shifts[batch]):
                targets = slice(index * self._target_count, (index + 1) * self._target_count)
                self._statistics[row.tobytes()] = _Statistics(
                    statistics.losses[targets], statistics.squared_norms[targets]
                )
        return [self._statistics[row.tobytes()] for row in shifts]

    def _compute_statistics(self, systems: Systems, is_probe: bool = False) -> _Statistics:
        solutions = self._solve_systems(systems, is_probe).solutions
        losses = compute_squared_norms(systems.targets - self._form.apply(solutions))
        return _Statistics(losses, compute_squared_norms(solutions))

    def _estimate_explained_fractions(self, shifts: Vector) -> Matrix:
        """Interpolate between knots by cubic Hermite polynomials in log(shift)."""
        log_shifts = np.log(np.maximum(shifts, self._scales.min_certifiable_shift))
        lower_indices = np.floor(log_shifts / _KNOT_SPACING).astype(int)
        indices = np.union1d(lower_indices, lower_indices + 1)
        values, slopes = zip(*(self._get_knot(int(index)) for index in indices), strict=True)
        spline = scipy.interpolate.CubicHermiteSpline(indices * _KNOT_SPACING, values, slopes)
        return np.maximum(-np.expm1(spline(log_shifts)), 0.0)

    def _get_knot(self, index: int) -> _Knot:
        """z'(I - H)z is the minimal objective for the target z, and its derivative in the shift is |v|^2."""
        if index not in self._knots:
            shifts = np.full(len(self._probes), np.exp(index * _KNOT_SPACING))
            statistics = self._compute_statistics(Systems(self._probes, shifts), is_probe=True)
            penalties = shifts * statistics.squared_norms
            objectives = statistics.losses + penalties
            fractions = compute_relative_sizes(objectives, compute_squared_norms(self._probes))
            log_fractions = np.log(np.where(objectives > 0, fractions, 1.0))
            self._knots[index] = _Knot(log_fractions, compute_relative_sizes(penalties, objectives))
        return self._knots[index]

    def _solve_systems(self, systems: Systems, is_probe: bool = False) -> _Iterates:
        tol = self._settings.tol
        gradients = self._form.apply_transpose(systems.targets)
        preconditioners = self._scales.compute_preconditioners(systems.shifts)
        initial_dots = np.vecdot(gradients, gradients * preconditioners)
        # The value of g'Dg that corresponds to a gap of 1, for the preconditioner D.
        unit_gap_dots = np.maximum(systems.shifts, self._scales.min_certifiable_shift) * preconditioners.max(axis=1)
        unit_gap_dots *= compute_squared_norms(systems.targets)
        if is_probe:
            tolerances = np.maximum(KRYLOV_PROBE_GAP * unit_gap_dots, KRYLOV_ATTAINABLE_REDUCTION * initial_dots)
        else:
            tolerances = compute_gradient_tolerances(0.9 * tol * unit_gap_dots, tol, initial_dots)
        return self._run_iterations(gradients, systems.shifts, preconditioners, tolerances, 0)

    def _refine_solutions(self, systems: Systems, solutions: Matrix, iteration_count: int) -> tuple[Certificate, int]:
        """Restart from the true gradient g while the gap exceeds `tol`, and update `solutions` in place.

        In a large column, rounding error in g makes |g|^2 / shift a loose bound. A correction d that leaves the
        gradient h gives the sharp one: excess = d'(g + h) + h' inv(A'A + shift) h.
        Returns the certificate, and `iteration_count` plus the iterations of the restarts.
        """
        shifts = systems.shifts
        max_excess = self._settings.tol * compute_squared_norms(systems.targets)
        for restart_count in range(_MAX_RESTARTS + 1):
            certificate = self._certify_solutions(systems, solutions)
            is_inaccurate = certificate.excess > max_excess
            if not is_inaccurate.any() or restart_count == _MAX_RESTARTS or iteration_count >= self._settings.max_iter:
                break
            preconditioners = self._scales.compute_preconditioners(shifts)
            curvatures = self._scales.compute_curvatures(shifts)
            tolerances = np.where(is_inaccurate, 0.1 * max_excess * (curvatures * preconditioners).min(axis=1), np.inf)
            corrections, next_gradients, iteration_count = self._run_iterations(
                certificate.gradients, shifts, preconditioners, tolerances, iteration_count
            )
            decreases = np.abs(np.vecdot(corrections, certificate.gradients + next_gradients))
            bounds = 2 * (decreases + np.vecdot(next_gradients, next_gradients / curvatures))
            bounds += 0.1 * max_excess  # a margin for the rounding error in g
            certificate = certificate._replace(excess=np.fmin(certificate.excess, bounds))
            objectives = certificate.losses + shifts * compute_squared_norms(solutions)
            is_improvable = (certificate.excess > max_excess) & (decreases <= objectives)
            if not is_improvable.any():
                break
            solutions[is_improvable] += corrections[is_improvable]
        return certificate, iteration_count

    def _run_iterations(
        self, right_sides: Matrix, shifts: Vector, preconditioners: Matrix, tolerances: Vector, iteration_count: int
    ) -> _Iterates:
        """Solve (A'A + shift) x = right_sides from x = 0 until r'Dr <= tolerances, counting from `iteration_count`.

        A first solve continues to full precision while its time is negligible.
        """
        storage = self._form.design.storage
        state = np.stack((np.zeros(right_sides.shape), right_sides, right_sides * preconditioners), axis=1)
        solutions, residuals, directions = state.swapaxes(0, 1)
        apply_normal = self._single_normal_operator if len(shifts) == 1 else self._form.apply_normal
        initial_dots = np.vecdot(right_sides, directions)
        early_tolerances = tolerances
        if not iteration_count:
            early_tolerances = np.minimum(tolerances, KRYLOV_FULL_PRECISION_REDUCTION * initial_dots)
        early_count = count_negligible_ridge_iterations(storage.shape, storage.entry_count, self._target_count)
        is_unfinished = True
        with Progress(self._settings.progress, None, "pass") as progress:
            while is_unfinished and iteration_count < self._settings.max_iter:
                if iteration_count == self._iteration_budget:
                    residual_dots = np.vecdot(residuals, residuals * preconditioners)
                    if (residual_dots > np.sqrt(tolerances) * np.sqrt(initial_dots)).any():
                        raise BudgetExceededError
                if iteration_count == 2 * self._iteration_budget:
                    raise BudgetExceededError
                iteration_count += 1
                step_tolerances = early_tolerances if iteration_count < early_count else tolerances
                is_unfinished = advance_shifted_systems(
                    apply_normal(directions), shifts, preconditioners, step_tolerances, state
                )
                progress.update(iteration_count)
        self.iteration_count = max(self.iteration_count, iteration_count)
        return _Iterates(solutions.copy(), residuals, iteration_count)

    @cached_property
    def _single_normal_operator(self) -> Callable[[Matrix], Matrix]:
        return self._form.create_single_normal_operator()
