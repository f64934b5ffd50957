"""The default solver for the elastic net: for each batch of alphas, the method with the lowest estimated cost."""

import numpy as np

from fastlasso._kernels.simd import PANEL, WIDTH
from fastlasso._numerics import cost_model
from fastlasso._numerics.plan import choose_route, get_plan
from fastlasso._solvers.quadratic.active_set import ActiveSetSolver
from fastlasso._solvers.quadratic.dual_newton import DualNewtonSolver
from fastlasso._solvers.quadratic.iterative_budget import IterativeBudget, is_large_and_sparse, is_worth_iterating
from fastlasso._solvers.quadratic.problem import BatchSolution, QuadraticProblem, WorkingSetSolver
from fastlasso._solvers.quadratic.sparse_descent import SparseDescent, count_entries
from fastlasso._types import Matrix, Vector


class AutoSolver(ActiveSetSolver):
    """The active-set method, unless its factor costs more than the dual Newton method or sparse coordinate descent.

    Either of those may fail to converge, and the active-set method then solves the same batch.
    """

    def __init__(self) -> None:
        super().__init__()
        self._budget = IterativeBudget()
        self._fixed_batch_size: int | None = None

    def solve(self, problem: QuadraticProblem, start: Matrix, alphas: Vector) -> BatchSolution:
        solution = None
        self._fixed_batch_size = None
        if dual_solver := _create_dual_solver_if_cheaper(problem, start, alphas):
            solution = dual_solver.solve(problem.linear[0], start[0], alphas)
            self._fixed_batch_size = PANEL
        elif is_large_and_sparse(problem.working_set):
            solution = self._descend_if_cheaper(problem, start, alphas)
        return solution or super().solve(problem, start, alphas)

    def solve_batch(self, problem: QuadraticProblem, starts: Matrix, alphas: Vector) -> BatchSolution:
        """Sparse coordinate descent is tried only at alpha = 0. Above it, proximal Newton has already tried its own."""
        if alphas.item(-1) == 0 and is_large_and_sparse(problem.working_set):
            return WorkingSetSolver.solve_batch(self, problem, starts, alphas)
        solution = None
        if dual_solver := _create_dual_solver_if_cheaper(problem, starts[-1], alphas):
            solution = dual_solver.solve_batch(problem.linear[:, 0], starts[:, 0], alphas)
        return solution or super().solve_batch(problem, starts, alphas)

    def estimate_batch_size(self, seconds: float) -> int:
        return self._fixed_batch_size or super().estimate_batch_size(seconds)

    def _descend_if_cheaper(self, problem: QuadraticProblem, start: Matrix, alphas: Vector) -> BatchSolution | None:
        active_count = _count_active(problem, start, alphas[-1])
        if not is_worth_iterating(active_count):
            return None
        working_set = problem.working_set
        size = len(working_set)
        has_ridge = problem.penalty.has_ridge and alphas[-1] > 0
        rank = (3 * active_count + size) // 4  # the active count expected at the last alpha
        if not has_ridge:
            rank = min(rank, working_set.design.max_rank)
        factored_count = 0 if self._budget.is_iterating else self.factor_size
        max_sweeps = self._budget.compute_iteration_limit(
            size,
            cost_model.estimate_lane_sweep_seconds(count_entries(working_set), size),
            min(len(alphas), WIDTH) * cost_model.estimate_active_set_solve_seconds(rank, size, has_ridge),
            cost_model.estimate_active_set_factor_seconds(rank, factored_count, size),
        )
        if not max_sweeps:
            return None
        solution = SparseDescent(problem, start[0], alphas).solve(max_sweeps)
        if solution is None:
            self._budget.record_solve(None)
        else:
            self._budget.record_solve(int(solution.n_iter[0]))
            self._fixed_batch_size = WIDTH
        return solution


def _count_active(problem: QuadraticProblem, coef: Matrix, alpha: float) -> int:
    """Return the number of columns that are non-zero in `coef`, or have no L1 term at `alpha`."""
    return int(np.count_nonzero((coef[0] != 0) | (alpha * problem.penalty.l1_weights == 0)))


def _create_dual_solver_if_cheaper(problem: QuadraticProblem, start: Matrix, alphas: Vector) -> DualNewtonSolver | None:
    if not problem.penalty.has_ridge or alphas[-1] == 0:
        return None
    working_set = problem.working_set
    use_dual = get_plan().use_dual
    if not choose_route(use_dual, len(working_set) > cost_model.MAX_CHEAP_COLUMN_COUNT):
        return None
    columns = working_set.get_weighted_columns()
    if columns is None:
        return None
    active_count = _count_active(problem, start, alphas[-1])
    is_cheaper = cost_model.should_solve_dual(active_count, columns.row_count, working_set.csc_view is not None)
    return DualNewtonSolver(columns, problem.penalty, problem.criteria) if choose_route(use_dual, is_cheaper) else None
