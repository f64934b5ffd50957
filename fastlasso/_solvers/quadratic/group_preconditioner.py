"""The group solver's preconditioner: a factorised Hessian, kept until `RefactorBudget` calls for a new one."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg.lapack import dpotrf, dpotri

from fastlasso._kernels.quadratic.group_hessian import BlockDiagonal, GroupSystem
from fastlasso._kernels.quadratic.group_preconditioner import HessianFactor, Woodbury, fill_capacitance, fill_hessian
from fastlasso._numerics import cost_model
from fastlasso._numerics.refactor_budget import RefactorBudget
from fastlasso._tolerances import PRECONDITIONER_DIAGONAL_SHIFTS
from fastlasso._types import Indices, Matrix, Vector

_FIXED_COLUMN_SHIFT = 0.1  # the fraction of its variance added to a column that is fixed at 0 in every task
_MIN_ITERATION_LIMIT = 20


class GroupPreconditioner:
    """Call `prepare_step`, solve with `factor` and `woodbury`, then call `record_step`. At first it has no factor."""

    factor: HessianFactor
    woodbury: Woodbury | None

    def __init__(self, task_count: int) -> None:
        self._task_count = task_count
        self._budget = RefactorBudget()
        self._costs = cost_model.estimate_group_newton_costs(0, 0, task_count)
        self._unfactored_iteration_count = 0.0
        """A moving average of the iterations in a Newton step with no factor."""
        self._factored_step_fraction = 0.0
        """What a step cost with the last factor that was discarded, as a fraction of a factorisation."""
        self._discard_factor()

    @property
    def has_factor(self) -> bool:
        return len(self.factor.positions) > 0

    def prepare_step(self, gram: Matrix, system: GroupSystem, active_count: int) -> int:
        """Replace the factor if that is due, and return the iteration limit for conjugate gradients on `system`."""
        size = system.is_free.shape[1]
        self._costs = costs = cost_model.estimate_group_newton_costs(active_count, size, self._task_count)
        if self._budget.should_refactor(costs.factor_seconds):
            self._replace_factor(gram, system)
        allowed_seconds = costs.factor_seconds * (1 + self._factored_step_fraction)
        allowed_count = self._budget.compute_remaining_cost(allowed_seconds) / costs.factored_iteration_seconds
        count_per_call = cost_model.estimate_iterations_per_call(costs.factored_iteration_seconds)
        return int(min(_MIN_ITERATION_LIMIT + allowed_count, count_per_call))

    def record_step(self, iteration_count: int, max_iterations: int) -> None:
        """Add the cost of the iterations after the first, which a current factor would have saved."""
        self._step_count += 1
        extra_count = max(iteration_count - 1, 0)
        if self.has_factor:
            self._budget.add_extra_cost(extra_count * self._costs.factored_iteration_seconds)
            return
        if iteration_count == max_iterations:  # it had not converged, so the count is an underestimate
            self._unfactored_iteration_count = max(self._unfactored_iteration_count, 3 * max_iterations)
            self._factored_step_fraction = 0.0
        self._unfactored_iteration_count += 0.5 * (iteration_count - self._unfactored_iteration_count)
        factored_step_seconds = self._factored_step_fraction * self._costs.factor_seconds
        self._budget.add_extra_cost(extra_count * self._costs.unfactored_iteration_seconds - factored_step_seconds)

    def keep_columns(self, positions: Indices) -> bool:
        """Renumber the factor's columns for a working set that shrank to `positions`. Return whether all remain."""
        covered = self.factor.positions
        renumbered = positions.searchsorted(covered)
        self.factor = self.factor._replace(positions=renumbered)
        return bool((np.append(positions, -1)[renumbered] == covered).all())

    def _discard_factor(self) -> None:
        no_indices = np.empty(0, np.int64)
        no_matrix = np.empty((0, 0))
        self.factor = HessianFactor(no_indices, no_matrix, BlockDiagonal(np.empty(0), no_matrix, no_indices))
        self.woodbury = None if self._task_count == 1 else Woodbury(no_matrix, no_matrix, no_matrix)
        self._budget.reset()
        self._step_count = 0

    def _replace_factor(self, gram: Matrix, system: GroupSystem) -> None:
        """Compute a new factor, or use none if factors become stale so fast that steps cost less without one."""
        factored_step_seconds = (self._costs.factor_seconds + self._budget.extra_cost) / self._step_count
        unfactored_step_seconds = self._unfactored_iteration_count * self._costs.unfactored_iteration_seconds
        if self.has_factor and factored_step_seconds > 1.5 * unfactored_step_seconds:
            self._factored_step_fraction = factored_step_seconds / self._costs.factor_seconds
            self._discard_factor()
            return
        try:
            self._compute_factor(gram, system)
        except LinAlgError:  # conjugate gradients also converge without a factor
            self._discard_factor()

    def _compute_factor(self, gram: Matrix, system: GroupSystem) -> None:
        positions = np.flatnonzero(system.is_free.any(axis=0))
        if not len(positions):
            return
        diagonal, radial, labels = system.penalty_hessian
        positions = positions[labels[positions].argsort(kind="stable")]
        diagonal = diagonal[positions]
        radial = radial.take(positions, axis=1)
        labels = np.cumsum(np.diff(labels[positions], prepend=-1) > 0) - 1
        penalty_hessian = BlockDiagonal(diagonal, radial, labels)
        if self._task_count == 1:
            upper, shifts = _factor_with_shift(partial(fill_hessian, gram, positions, penalty_hessian), len(positions))
            diagonal += shifts
        else:
            # The tasks share one matrix, so a column that only some of them fix at 0 gets a larger diagonal instead.
            fixed_fractions = 1 - system.is_free.take(positions, axis=1).mean(axis=0)
            diagonal += _FIXED_COLUMN_SHIFT * fixed_fractions * gram.diagonal()[positions]
            self.woodbury, upper = _factor_woodbury(gram, positions, penalty_hessian)
        self.factor = HessianFactor(positions, upper, penalty_hessian)
        self._budget.reset()
        self._step_count = 0


def _factor_woodbury(gram: Matrix, positions: Indices, penalty_hessian: BlockDiagonal) -> tuple[Woodbury, Matrix]:
    """Return the inverse that the tasks share, and the Cholesky factor of the capacitance matrix."""
    _, radial, labels = penalty_hessian
    diagonal_part = penalty_hessian._replace(radial=np.zeros((1, len(positions))))
    upper, _ = _factor_with_shift(partial(fill_hessian, gram, positions, diagonal_part), len(positions))
    inverse, info = dpotri(upper.T, lower=True, overwrite_c=True)
    if info:
        raise LinAlgError(f"dpotri failed with info={info}")
    upper, _ = _factor_with_shift(partial(fill_capacitance, inverse.T, radial.T @ radial, labels), labels[-1] + 1)
    return Woodbury(inverse.T, np.empty(radial.shape), np.empty(radial.shape)), upper


def _factor_with_shift(fill_matrix: Callable[[Matrix], None], size: int) -> tuple[Matrix, Vector]:
    """Return U and the shifts with U'U = A + diag(shifts), where `fill_matrix` writes the upper triangle of A."""
    matrix = np.empty((size, size))
    diagonal = matrix.ravel()[:: size + 1]
    for relative_shift in PRECONDITIONER_DIAGONAL_SHIFTS:
        fill_matrix(matrix)
        shifts = np.abs(diagonal) * (1 + relative_shift) - diagonal
        diagonal += shifts
        _, info = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if not info:
            return matrix, shifts
    raise LinAlgError(f"dpotrf failed with info={info} for every diagonal shift")
