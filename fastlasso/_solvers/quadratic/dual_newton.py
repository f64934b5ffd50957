"""The elastic net by Newton's method on its n x n dual, for when far more columns are active than there are rows.

With Gram A'A and linear term c, the dual problem is to minimise |u|^2 / 2 + sum h*(c_j - A_j'u), where h* is the
conjugate of a column's penalty. It is smooth, as each column has a ridge term b_j. Its gradient is u - A w(u), where
w(u) attains the conjugates, and its Hessian is I + sum A_j A_j' / b_j over the active columns.
Li, Sun and Toh (2018), A highly efficient semismooth Newton augmented Lagrangian method for solving lasso problems.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from fastlasso._data.gram_operator import WeightedColumns
from fastlasso._kernels.penalties.elastic_net import StoppingCriteria
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.quadratic.problem import BatchSolution
from fastlasso._tolerances import DUAL_GAP_FRACTION, DUAL_OBJECTIVE_ROUNDING, MIN_DUAL_STEP
from fastlasso._types import Mask, Matrix, Vector

_MAX_STEPS = 60
_SUFFICIENT_DECREASE = 1e-4  # Armijo's constant
_PROXIMAL_WEIGHT = 1e-3  # of an unpenalised column's ridge term, relative to the curvature that the others give it
_COLUMNS_PER_UPDATE = 1024  # limits the memory of their dense copy


class _DualSolution(NamedTuple):
    coef: Vector
    dual: Vector
    factor: Matrix
    """The Cholesky factor of the dual Hessian."""
    step_count: int


class DualNewtonSolver:
    """Solves one batch of positive alphas, for a `penalty` with a ridge term.

    Both methods return None if rounding error prevents convergence, as when the ridge term is tiny.
    """

    def __init__(self, columns: WeightedColumns, penalty: Penalty, criteria: StoppingCriteria) -> None:
        self._columns = columns
        self._penalty = penalty
        self._criteria = criteria
        # A column with no ridge term gets a weak one, centred at its last value: a proximal point step.
        l2 = penalty.l2_weights
        variances = penalty.column_std**2
        self._is_proximal = l2 == 0
        trace = np.sum(variances[~self._is_proximal] / l2[~self._is_proximal])
        self._l2 = np.where(self._is_proximal, _PROXIMAL_WEIGHT * variances / trace, l2)
        self._is_active = np.zeros(len(l2), bool)
        self._row_gram = np.zeros((columns.row_count, columns.row_count))
        """sum A_j A_j' / l2_j over the columns in `_is_active`."""

    def solve(self, linear: Vector, start: Vector, alphas: Vector) -> BatchSolution | None:
        """Solve a path: each alpha starts from the solution of the one before."""
        coefs = np.empty((len(alphas), 1, len(start)))
        n_iter = np.empty(len(alphas), np.int64)
        degrees_of_freedom = np.empty(len(alphas))
        coef = start
        dual = self._columns.multiply(start)
        for index, alpha in enumerate(alphas):
            solution = self._minimise(linear, coef, dual, alpha)
            if solution is None:
                return None
            coef, dual, factor, n_iter[index] = solution
            coefs[index, 0] = coef
            inverse_factor, info = dtrtri(factor)
            if info:
                return None
            degrees_of_freedom[index] = len(dual) - np.sum(inverse_factor**2)  # n - trace of the inverse Hessian
        return BatchSolution(coefs, n_iter, degrees_of_freedom=degrees_of_freedom)

    def solve_batch(self, linear: Matrix, starts: Matrix, alphas: Vector) -> BatchSolution | None:
        """Solve models that each have a row of `linear` and of `starts`."""
        coefs = np.empty((len(alphas), 1, starts.shape[1]))
        n_iter = np.empty(len(alphas), np.int64)
        for index, alpha in enumerate(alphas):
            solution = self._minimise(linear[index], starts[index], self._columns.multiply(starts[index]), alpha)
            if solution is None:
                return None
            coefs[index, 0] = solution.coef
            n_iter[index] = solution.step_count
        return BatchSolution(coefs, n_iter)

    def _minimise(self, linear: Vector, coef: Vector, dual: Vector, alpha: float) -> _DualSolution | None:
        """Take Newton steps from `dual`. `coef` is used only for the first proximal centre."""
        ridge = alpha * self._l2
        max_iter = self._criteria.max_iter
        correlation = linear - self._columns.multiply_transposed(dual)
        factor = None
        for step_count in range(min(_MAX_STEPS, max_iter) + 1):
            proximal_centre = coef * self._is_proximal
            target = correlation + ridge * proximal_centre
            coef, conjugate = self._compute_conjugate(target, alpha)
            gradient = dual - self._columns.multiply(coef)
            has_changed = self._update_row_gram(self._penalty.find_active(coef))
            if has_changed or factor is None:
                factor, info = dpotrf((self._row_gram / alpha + np.eye(len(dual))).T, overwrite_a=True)
                if info:
                    return None
            gap = gradient @ gradient * (1 + self._row_gram.trace() / alpha)
            gap += ridge @ (coef * self._is_proximal - proximal_centre) ** 2
            if gap <= DUAL_GAP_FRACTION * self._criteria.gap_tolerance or step_count == max_iter:
                return _DualSolution(coef, dual, factor, step_count)

            direction, info = dpotrs(factor, -gradient)
            if info:
                return None
            target_change = -self._columns.multiply_transposed(direction)
            slope = gradient @ direction
            rounding_error = DUAL_OBJECTIVE_ROUNDING * (conjugate + dual @ dual)
            step = 1.0
            while step > MIN_DUAL_STEP:
                _, trial_conjugate = self._compute_conjugate(target + step * target_change, alpha)
                change = trial_conjugate - conjugate + step * direction @ (dual + step * direction / 2)
                if change <= _SUFFICIENT_DECREASE * step * slope + rounding_error:
                    break
                step /= 2
            dual = dual + step * direction
            correlation = correlation + step * target_change
        return None

    def _compute_conjugate(self, target: Vector, alpha: float) -> tuple[Vector, float]:
        """Return the w that maximises target'w - h(w), and that maximum, h*(target)."""
        threshold = alpha * self._penalty.l1_weights
        ridge = alpha * self._l2
        excess = target - target.clip(-threshold, threshold)
        coef = (excess / ridge).clip(self._penalty.lower, self._penalty.upper)
        return coef, float(coef @ (excess - 0.5 * ridge * coef))

    def _update_row_gram(self, is_active: Mask) -> bool:
        """Add and subtract the columns in which `is_active` differs from the last call. Return whether any does."""
        entering = np.flatnonzero(is_active & ~self._is_active)
        leaving = np.flatnonzero(self._is_active & ~is_active)
        for sign, positions in ((1.0, entering), (-1.0, leaving)):
            for first in range(0, len(positions), _COLUMNS_PER_UPDATE):
                chunk = positions[first : first + _COLUMNS_PER_UPDATE]
                scaled = self._columns.copy_dense_columns(chunk) / np.sqrt(self._l2[chunk, None])
                self._row_gram += sign * (scaled.T @ scaled)
        self._is_active = is_active
        return len(entering) + len(leaving) > 0
