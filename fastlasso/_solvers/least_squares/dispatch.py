"""The choice between the Krylov and the direct ridge solvers, and of the form of the design that they read."""

from collections.abc import Iterator

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.row_access import get_row_design, get_sparse_rows
from fastlasso._data.rows import RowDesign
from fastlasso._numerics.cost_model import (
    MAX_DECOMPOSED_SPARSE_RANK,
    MAX_FACTORED_SPARSE_RANK,
    compute_ridge_iteration_budget,
)
from fastlasso._numerics.plan import choose_route, get_plan
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._solvers.least_squares.column_scales import ColumnScales
from fastlasso._solvers.least_squares.conjugate_gradient import BudgetExceededError, ConjugateGradientSolver
from fastlasso._solvers.least_squares.direct import iterate_spectral_solvers, solve_directly
from fastlasso._solvers.least_squares.krylov import KrylovSolver
from fastlasso._solvers.least_squares.lanczos import LanczosSolver
from fastlasso._solvers.least_squares.path_solver import RidgePathSolver, RidgeSettings
from fastlasso._solvers.least_squares.problem import RidgeProblem, create_direct_problem
from fastlasso._solvers.least_squares.solution import Solution


def require_rows(design: Design, purpose: str, hint: str) -> RowDesign:
    rows = get_row_design(design)
    if rows is None:
        raise ValueError(f"{purpose} needs the rows of X, which Moments and Dask arrays do not offer. {hint}")
    return rows


def prepare_design(design: Design, solver: str) -> Design:
    """Return the Gram if the solver is sure to need it, so that reading `summary` costs no additional pass over X."""
    if solver == "krylov":
        return require_rows(design, 'solver="krylov"', 'Use solver="auto".')
    is_tall = design.n_samples - design.fit_intercept > design.column_count
    rows = get_sparse_rows(design) if is_tall else get_row_design(design)
    return design.compute_gram_design() if rows is None else design


def should_use_krylov(design: Design, solver: str) -> bool:
    """Return whether to iterate in place of a decomposition for many shifts."""
    if solver != "auto" or get_sparse_rows(design) is None:
        return solver == "krylov"
    return choose_route(get_plan().use_iterative, design.max_rank > MAX_DECOMPOSED_SPARSE_RANK)


def iterate_path_solvers(
    design: Design, columns: ColumnOptions, settings: RidgeSettings, needs_df: bool = True
) -> Iterator[RidgePathSolver]:
    """Yield solvers of increasing cost and accuracy, until the caller accepts one.

    The last is accurate at every shift, but may not converge.
    """
    if should_use_krylov(design, settings.solver):
        problem = RidgeProblem(design, columns)
        scales = ColumnScales(problem)
        seed = settings.seed if needs_df else None
        if not scales.is_graded:
            yield LanczosSolver(problem, scales, settings.iteration, seed)
        solver = ConjugateGradientSolver(problem, scales, settings.iteration, seed)
        yield solver
        if solver.has_result and not _can_fall_back(solver, settings):
            return
    yield from iterate_spectral_solvers(create_direct_problem(design, columns))


def solve_at_shift(
    design: Design, columns: ColumnOptions, shift: float, settings: RidgeSettings
) -> tuple[Design, Solution]:
    """Return the form of the design that was read, and one model for each target."""
    iteration_budget = _compute_iteration_budget(design, columns, settings.solver)
    if iteration_budget:
        solution = _solve_iteratively(RidgeProblem(design, columns), shift, settings, iteration_budget)
        if solution is not None:
            return design, solution
    problem = create_direct_problem(design, columns)
    return problem.design, solve_directly(problem, shift)


def _compute_iteration_budget(design: Design, columns: ColumnOptions, solver: str) -> float:
    """Return the conjugate-gradient iterations to allow before the direct solver: 0 for none, inf for no limit."""
    if solver == "krylov":
        return np.inf
    rows = get_sparse_rows(design)
    if solver == "direct" or rows is None:
        return 0
    use_iterative = get_plan().use_iterative
    if use_iterative is not None:
        return np.inf if use_iterative else 0
    if design.max_rank > MAX_FACTORED_SPARSE_RANK:
        return np.inf
    unpenalised_count = 0 if columns.factors is None else int(np.count_nonzero(columns.factors == 0))
    return compute_ridge_iteration_budget(
        rows.storage.shape, rows.storage.entry_count, design.n_targets, design.max_rank, unpenalised_count
    )


def _solve_iteratively(
    problem: RidgeProblem, shift: float, settings: RidgeSettings, iteration_budget: float
) -> Solution | None:
    """Return None if a direct solver should be used instead."""
    solver = ConjugateGradientSolver(problem, ColumnScales(problem), settings.iteration, None, iteration_budget)
    if not solver.is_accurate_at(shift):
        return None
    try:
        solution = solver.solve(np.array([[shift]]))
    except BudgetExceededError:
        return None
    is_converged = solution.gaps.max() <= settings.iteration.tol
    return solution if is_converged or not _can_fall_back(solver, settings) else None


def _can_fall_back(solver: KrylovSolver, settings: RidgeSettings) -> bool:
    """Return whether a direct solver may replace a failed iteration. With solver="krylov", `max_iter` is final."""
    is_iteration_limited = settings.solver == "krylov" and solver.iteration_count >= settings.iteration.max_iter
    return solver.problem.design.max_rank <= MAX_FACTORED_SPARSE_RANK and not is_iteration_limited
