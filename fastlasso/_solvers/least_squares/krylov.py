"""What the two Krylov solvers share. They need only products with X, so they serve a sparse X too large to decompose.

Their df is an estimate: for probe vectors z of random signs, z'Hz has the trace of the hat matrix H as its mean
(Hutchinson 1989).
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from fastlasso._kernels.simd import PANEL
from fastlasso._numerics.cost_model import MAX_DECOMPOSED_SPARSE_RANK
from fastlasso._solvers.least_squares.column_scales import ColumnScales
from fastlasso._solvers.least_squares.linalg import compute_squared_norms
from fastlasso._solvers.least_squares.path_solver import DegreesOfFreedom, IterationSettings, RidgePathSolver
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.standard_form import StandardForm
from fastlasso._tolerances import KRYLOV_ATTAINABLE_REDUCTION, MAX_RIDGE_GRAM_CONDITION
from fastlasso._types import Matrix, Vector

_PROBE_COUNT = PANEL - 1  # with one target, they fill a pass over X


class Systems(NamedTuple):
    """The problems |b - Av|^2 + shift |v|^2, with a row of `targets` and an entry of `shifts` for each."""

    targets: Matrix
    shifts: Vector


class Certificate(NamedTuple):
    """For each system, from the true residual."""

    losses: Vector
    gradients: Matrix
    excess: Vector
    """An upper bound on the excess objective."""


def compute_gradient_tolerances(required: Vector, tol: float, initial: Vector) -> Vector:
    """Return the squared gradient to stop at, given the `initial` one and that `required` for a gap of `tol`.

    A gap is the square of the error in the fitted values, so the solvers continue to tol^2 if rounding error allows.
    """
    return np.minimum(required, np.maximum(required * tol, KRYLOV_ATTAINABLE_REDUCTION * initial))


class KrylovSolver(RidgePathSolver):
    iteration_count = 0
    """Of the longest solve so far."""

    def __init__(
        self, problem: RidgeProblem, scales: ColumnScales, settings: IterationSettings, seed: int | None
    ) -> None:
        """With `seed` None there are no probe vectors, and `compute_df` must not be called."""
        form = StandardForm(problem)
        self.problem = problem
        self.unpenalised_rank = form.unpenalised_rank
        self.null_losses = form.null_losses
        self.min_shift = scales.min_certifiable_shift
        """Below this shift, the gap is an estimate and not a bound."""
        self._form = form
        self._scales = scales
        self._settings = settings
        self._target_count = problem.design.n_targets
        row_count = len(form.row_indices)
        self._probes = np.empty((0, row_count))
        if seed is not None:
            self._probes = form.project(np.random.default_rng(seed).choice((-1.0, 1.0), (_PROBE_COUNT, row_count)))

    @abstractmethod
    def _estimate_explained_fractions(self, shifts: Vector) -> Matrix:
        """Return z'Hz / z'z for each shift and probe vector z."""

    def is_accurate_at(self, shift: float, max_condition: float = MAX_RIDGE_GRAM_CONDITION) -> bool:
        """A shift below `min_shift` is accepted only if X is too large to decompose."""
        return shift >= self.min_shift or self.problem.design.max_rank > MAX_DECOMPOSED_SPARSE_RANK

    def compute_df(self, shifts: Vector) -> DegreesOfFreedom:
        """Return the mean of z'Hz / z'z, times the dimension of the space of the probe vectors."""
        dimension = len(self._form.row_indices) - len(self._form.removed_basis)
        estimates = dimension * np.minimum(self._estimate_explained_fractions(shifts), 1.0)
        penalised_df = estimates.mean(axis=1)
        standard_errors = estimates.std(axis=1, ddof=1) / np.sqrt(_PROBE_COUNT)
        return DegreesOfFreedom(self.unpenalised_rank + penalised_df, dimension - penalised_df, standard_errors)

    def _split_batches(self, shift_count: int) -> list[slice]:
        """Return ranges of shifts whose systems fill one pass over X."""
        batch_size = max(PANEL // self._target_count, 1)
        return [slice(start, start + batch_size) for start in range(0, shift_count, batch_size)]

    def _create_systems(self, shifts: Matrix) -> Systems:
        """Return the L * k systems, with the target varying fastest."""
        system_shifts = np.broadcast_to(shifts, (len(shifts), self._target_count)).flatten()
        return Systems(np.tile(self._form.targets, (len(shifts), 1)), system_shifts)

    def _certify_solutions(self, systems: Systems, solutions: Matrix) -> Certificate:
        """The excess is at most |gradient|^2 / shift, and at most the objective."""
        form = self._form
        residuals = form.project(systems.targets - form.apply(solutions))  # one projection leaves rounding error
        gradients = form.apply_transpose(residuals) - systems.shifts[:, None] * solutions
        losses = compute_squared_norms(residuals)
        excess = np.vecdot(gradients, gradients / self._scales.compute_curvatures(systems.shifts))
        objectives = losses + systems.shifts * compute_squared_norms(solutions)
        return Certificate(losses, gradients, np.minimum(excess, objectives))
