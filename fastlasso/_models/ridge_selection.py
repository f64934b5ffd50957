"""The choice of the ridge penalty by a criterion: on the distinct rows, and away from a spurious interpolation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._models.ridge_path import GRID_MARGIN, create_alpha_grid
from fastlasso._models.ridge_results import create_path, should_accept_path
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._results.path import Path, Selection
from fastlasso._solvers.least_squares.criteria import Criterion, Scores, compute_gcv, compute_leave_one_out
from fastlasso._solvers.least_squares.dispatch import iterate_path_solvers
from fastlasso._solvers.least_squares.duplicate_rows import DistinctRows, iterate_distinct_rows
from fastlasso._solvers.least_squares.interpolation_guard import (
    InterpolationGuard,
    drop_dependent_rows,
    is_interpolation_plausible,
)
from fastlasso._solvers.least_squares.path_solver import RidgePathSolver, RidgeSettings, RidgeStatistics
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.shift_search import find_search_range, minimise_criterion
from fastlasso._tolerances import MAX_CRITERION_SEARCH_CONDITION
from fastlasso._types import Vector

CRITERIA: dict[str, Criterion] = {"gcv": compute_gcv, "loo": compute_leave_one_out}
_NEGLIGIBLE_COPY_FRACTION = 0.05  # of the residual df
_SEARCH_GRID_SIZE = 100  # alphas that a search reports beside the best
_MIN_ALPHA_SPACING = 1e-6  # relative, between the best alpha and another


class SelectionRequest(NamedTuple):
    columns: ColumnOptions
    alphas: int | Vector | None
    """A count, descending values, or None to search over all."""
    criterion: str
    settings: RidgeSettings


class DistinctSelection(NamedTuple):
    rows: DistinctRows
    selection: Selection
    """On `rows.design`."""
    solver: RidgePathSolver


def select_alpha(design: Design, request: SelectionRequest) -> Selection:
    """Return the criterion and the models on all rows, with the index that is best on the distinct rows."""
    distinct = select_on_distinct_rows(design, request)
    if distinct is None:
        return _select_on_design(design, request)[0]
    selection = distinct.selection
    if distinct.rows.design is design:
        return selection
    assert selection.path.alphas is not None
    grid, best_index = _create_reported_grid(selection.path.alphas, selection.best_index, request)
    if not (distinct.rows.is_exact and request.criterion == "gcv"):
        all_row_selection, _ = _select_on_design(design, request._replace(alphas=grid))
        return replace(all_row_selection, best_index=best_index)
    # Exact copies change neither the models nor the RSS, so the decomposition of the distinct rows serves.
    copy_count = design.n_samples - distinct.rows.design.n_samples
    scores = compute_gcv(distinct.solver, grid / design.total_weight, copy_count)
    path = replace(create_path(distinct.solver, grid, request.settings.iteration.tol), n_samples=design.n_samples)
    return _create_selection(path, scores, best_index, request)


def select_on_distinct_rows(design: Design, request: SelectionRequest) -> DistinctSelection | None:
    """Select with the least merging that leaves negligibly few copies. Return None if no copies should be merged."""
    problem = RidgeProblem(design, request.columns)
    distinct = None
    for rows in iterate_distinct_rows(problem):
        selection, solver = _select_on_design(rows.design, request)
        distinct = DistinctSelection(rows, selection, solver)
        residual_df = solver.compute_df(np.array([selection.best.alpha]) / design.total_weight).residual_df[0]
        if rows.unmerged_count <= _NEGLIGIBLE_COPY_FRACTION * residual_df:
            break
    if distinct is None:
        return None
    # A replicated design with a parameter for each distinct row, such as one factor, repeats its rows by construction.
    column_count = len(problem.usable)
    is_saturated = 0 <= distinct.rows.design.n_samples - column_count <= 1
    if is_saturated and design.n_samples >= 2 * column_count and is_interpolation_plausible(distinct.solver):
        return None
    return distinct


def _select_on_design(design: Design, request: SelectionRequest) -> tuple[Selection, RidgePathSolver]:
    """Return the selection from the first solver that is accurate and converges, or else from the last."""
    for solver in iterate_path_solvers(design, request.columns, request.settings):
        selection = _select_with_solver(solver, request)
        if selection is not None:
            result = (selection, solver)
            if should_accept_path(selection.path):
                break
    return result


def _select_with_solver(solver: RidgePathSolver, request: SelectionRequest) -> Selection | None:
    """Return None if the solver is not accurate at the alphas that are needed."""
    criterion = CRITERIA[request.criterion]
    statistics = drop_dependent_rows(solver) if request.criterion == "gcv" else solver
    guard = InterpolationGuard(statistics, is_leave_one_out=request.criterion == "loo")
    total_weight = solver.problem.design.total_weight
    if request.alphas is None:
        grid = _search_alphas(solver, statistics, criterion, guard)
    else:
        grid = create_alpha_grid(solver, request.alphas)
    if grid is None or not solver.is_accurate_at(grid[-1] / total_weight):
        return None
    scores = criterion(statistics, grid / total_weight)
    if scores is None:
        return None
    best_index = int(scores.errors.argmin())
    if request.alphas is not None:
        credible_count = guard.count_credible_shifts(grid / total_weight, best_index)
        best_index = int(scores.errors[:credible_count].argmin())
    if statistics is not solver:
        grid, best_index = _create_reported_grid(grid, best_index, request)
        scores = compute_gcv(solver, grid / total_weight)
    return _create_selection(create_path(solver, grid, request.settings.iteration.tol), scores, best_index, request)


def _search_alphas(
    solver: RidgePathSolver, statistics: RidgeStatistics, criterion: Criterion, guard: InterpolationGuard
) -> Vector | None:
    """Return a descending grid that includes the best alpha, or None if the solver is not accurate enough."""
    low, high = find_search_range(statistics)
    if not solver.is_accurate_at(low, MAX_CRITERION_SEARCH_CONDITION):
        return None
    best_shift = minimise_criterion(statistics, criterion, low, high)
    min_credible_shift = 0.0 if best_shift is None else guard.find_min_shift(best_shift)
    if min_credible_shift:
        low = min_credible_shift
        best_shift = minimise_criterion(statistics, criterion, low, high)
    if best_shift is None:
        return None
    min_eigenvalue, max_eigenvalue = statistics.get_eigenvalue_range()
    min_shift = max(low, min(min_eigenvalue, best_shift) / GRID_MARGIN)
    while min_shift < best_shift and not solver.is_accurate_at(min_shift):
        min_shift *= 2
    max_shift = max(max_eigenvalue * GRID_MARGIN, best_shift, min_shift)
    shifts = np.exp(np.linspace(np.log(min_shift), np.log(max_shift), _SEARCH_GRID_SIZE))
    shifts = np.append(shifts[np.abs(shifts - best_shift) > _MIN_ALPHA_SPACING * best_shift], best_shift)
    return np.unique(shifts)[::-1] * solver.problem.design.total_weight


def _create_reported_grid(grid: Vector, best_index: int, request: SelectionRequest) -> tuple[Vector, int]:
    """Return the alphas to score on all rows, and the index of the best. A search omits the spurious lower scores."""
    if request.alphas is not None:
        return grid, best_index
    best_alpha = grid[best_index]
    return np.geomspace(max(grid[0], GRID_MARGIN * best_alpha), best_alpha, _SEARCH_GRID_SIZE + 1), _SEARCH_GRID_SIZE


def _create_selection(path: Path, scores: Scores, best_index: int, request: SelectionRequest) -> Selection:
    return Selection(
        path=path,
        criterion=request.criterion,
        errors=scores.errors,
        best_index=best_index,
        estimate_errors=scores.estimate_errors,
    )
