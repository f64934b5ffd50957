"""The exact solver on a Gram, for active sets small enough to factor."""

import math

import numpy as np

from fastlasso._kernels.quadratic.active_set import PathHistory, solve_models
from fastlasso._numerics import cholesky
from fastlasso._numerics.cost_model import estimate_active_set_step_seconds
from fastlasso._solvers.quadratic.problem import BatchSolution, QuadraticProblem, WorkingSetSolver
from fastlasso._types import Indices, Matrix, Vector

_NO_HISTORY = PathHistory(np.empty(0), np.empty(0))
_MIN_BATCH_SIZE = 3
_MAX_EXPECTED_STEPS = 10  # a model that took more Newton steps started far away, and does not predict the next


class ActiveSetSolver(WorkingSetSolver):
    """Its Cholesky factor carries over between calls, so they must all have the same working set."""

    def __init__(self) -> None:
        self._factor = cholesky.create_empty_factor()
        self._history_alphas = np.empty(2)
        self._last_step_count = 0
        self._last_column_count = 0

    @property
    def factor_size(self) -> int:
        """The number of columns in the factor."""
        return self._factor.counts.item(0)

    def solve(self, problem: QuadraticProblem, start: Matrix, alphas: Vector) -> BatchSolution:
        history_alphas = self._history_alphas
        if problem.previous_solution is None:
            previous_coef = start
            history_alphas.fill(math.inf)
        else:
            previous_coef, history_alphas[0], history_alphas[1] = problem.previous_solution
        coefs = np.empty((len(alphas), start.shape[1]))
        coefs[0] = start
        return self._run_kernel(problem, problem.linear, PathHistory(previous_coef[0], history_alphas), alphas, coefs)

    def solve_batch(self, problem: QuadraticProblem, starts: Matrix, alphas: Vector) -> BatchSolution:
        return self._run_kernel(problem, problem.linear[:, 0], _NO_HISTORY, alphas, starts[:, 0])

    def _run_kernel(
        self, problem: QuadraticProblem, linear: Matrix, history: PathHistory, alphas: Vector, coefs: Matrix
    ) -> BatchSolution:
        """Call `solve_models`, which describes the arguments, until it has finished."""
        working_set, _, penalty, criteria, _ = problem
        model_count, size = coefs.shape
        has_ridge = penalty.has_ridge and alphas.item(0) > 0
        max_rank = working_set.design.column_count if has_ridge else working_set.design.max_rank
        factor = self._factor = cholesky.resize_factor(self._factor, size, max_rank)
        gram = working_set.gram
        n_iter = np.zeros(model_count, np.int64)
        solved_count = 0
        while solved_count < model_count:
            solved_count = solve_models(
                gram, linear, penalty.parameters, criteria, factor, history, alphas, solved_count, coefs, n_iter
            )
        self._last_step_count = n_iter.item(-1)
        self._last_column_count = size
        return BatchSolution(coefs[:, None], n_iter, has_independent_columns=not has_ridge)

    def estimate_batch_size(self, seconds: float) -> int:
        step_count = min(self._last_step_count, _MAX_EXPECTED_STEPS) + 1
        step_seconds = estimate_active_set_step_seconds(self.factor_size, self._last_column_count)
        return max(int(seconds / (step_count * step_seconds)), _MIN_BATCH_SIZE)

    def keep_columns(self, positions: Indices) -> None:
        self._factor = cholesky.restrict_factor(self._factor, positions)
