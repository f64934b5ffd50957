"""The default solver for groups and tasks: proximal steps activate and drop groups, and Newton steps converge."""

import math

import numpy as np

from fastlasso._kernels.linalg.extrapolation import extrapolate_models
from fastlasso._numerics import cost_model
from fastlasso._solvers.quadratic.group_iteration import GramIteration, LevenbergDamping, SparseIteration
from fastlasso._solvers.quadratic.group_preconditioner import GroupPreconditioner
from fastlasso._solvers.quadratic.iterative_budget import IterativeBudget, is_large_and_sparse
from fastlasso._solvers.quadratic.problem import BatchSolution, QuadraticProblem, WorkingSetSolver
from fastlasso._types import Indices, Matrix, Vector

_BATCH_SIZE = 12  # smaller than the lasso's, since a KKT violation discards more expensive solves
_MAX_EXTRAPOLATION_FACTOR = 2.0


class GroupNewtonSolver(WorkingSetSolver):
    """An iteration is one sweep of proximal steps and one Newton step."""

    def __init__(self) -> None:
        self._preconditioner: GroupPreconditioner | None = None
        self._damping = LevenbergDamping()
        self._budget = IterativeBudget()

    def solve(self, problem: QuadraticProblem, start: Matrix, alphas: Vector) -> BatchSolution:
        coef = start
        coefs = np.empty((len(alphas), *coef.shape))
        n_iter = np.empty(len(alphas), np.int64)
        sparse_iteration = SparseIteration(problem, coef) if is_large_and_sparse(problem.working_set) else None
        gram_iteration = None
        previous_coef, previous_alpha, current_alpha = problem.previous_solution or (coef, math.inf, math.inf)
        for index, alpha in enumerate(alphas.tolist()):
            if alpha < current_alpha:
                current_coef = coef.copy()
                _extrapolate_nonzero(previous_coef, current_coef, previous_alpha, current_alpha, alpha, coef)
                previous_coef = current_coef
                previous_alpha = current_alpha
            current_alpha = alpha
            iteration_count = None
            if sparse_iteration is not None and alpha > 0:
                iteration_count = self._iterate_if_cheaper(sparse_iteration, coef, alpha)
            if iteration_count is None:
                gram_iteration = gram_iteration or self._create_gram_iteration(problem, coef)
                iteration_count = gram_iteration.minimise(alpha)
            assert iteration_count is not None  # only a SparseIteration has a budget
            n_iter[index] = iteration_count
            coefs[index] = coef
        return BatchSolution(coefs, n_iter)

    def estimate_batch_size(self, seconds: float) -> int:
        return _BATCH_SIZE

    def keep_columns(self, positions: Indices) -> None:
        if self._preconditioner is not None and not self._preconditioner.keep_columns(positions):
            self._preconditioner = None
            self._damping = LevenbergDamping()

    def _create_gram_iteration(self, problem: QuadraticProblem, coef: Matrix) -> GramIteration:
        self._preconditioner = self._preconditioner or GroupPreconditioner(len(coef))
        return GramIteration(problem, coef, self._preconditioner, self._damping)

    def _iterate_if_cheaper(self, iteration: SparseIteration, coef: Matrix, alpha: float) -> int | None:
        """Return the iteration count, or None if the Gram is needed to finish."""
        task_count, size = coef.shape
        active_count = int(np.count_nonzero(coef.any(axis=0)))
        solve_seconds, factor_seconds = cost_model.estimate_group_gram_seconds(active_count, size, task_count)
        max_products = self._budget.compute_iteration_limit(
            size, iteration.product_seconds, solve_seconds, factor_seconds
        )
        if not max_products:
            return None
        iteration.start_budget(max_products)
        iteration_count = iteration.minimise(alpha)
        self._budget.record_solve(None if iteration_count is None else iteration.product_count)
        return iteration_count


def _extrapolate_nonzero(
    previous: Matrix, current: Matrix, previous_alpha: float, current_alpha: float, alpha: float, out: Matrix
) -> None:
    """out <- the line through the last two solutions at `alpha`, except that the zeros of `current` stay 0."""
    extrapolate_models(
        previous.ravel(),
        current.ravel(),
        previous_alpha,
        current_alpha,
        np.array([alpha]),
        _MAX_EXTRAPOLATION_FACTOR,
        out.reshape(1, -1, copy=False),
    )
    np.putmask(out, current == 0, 0.0)
