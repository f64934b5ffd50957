"""The leave-one-out residuals of ridge, for a caller that scores them itself."""

from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._data.row_access import get_row_design
from fastlasso._models.ridge_options import check_leave_one_out, check_settings
from fastlasso._models.ridge_results import create_path, warn_if_unconverged
from fastlasso._models.ridge_selection import DistinctSelection, SelectionRequest, select_on_distinct_rows
from fastlasso._models.ridge_units import get_max_alpha, normalise_units
from fastlasso._numerics.memory import allocate_array
from fastlasso._penalties.column_options import check_column_options
from fastlasso._results.path import Path
from fastlasso._solvers.least_squares.criteria import compute_leave_one_out
from fastlasso._solvers.least_squares.dispatch import iterate_path_solvers, prepare_design
from fastlasso._solvers.least_squares.interpolation_guard import InterpolationGuard
from fastlasso._solvers.least_squares.path_solver import IterationSettings, RidgePathSolver
from fastlasso._types import Matrix, Vector


class LeaveOneOut(NamedTuple):
    """Residuals have shape (L, k, n), and are multiplied by the square root of the normalised weight of their row."""

    path: Path
    residuals: Matrix
    """Of each row, from the fit without it."""
    grouped_residuals: Matrix | None
    """Of each row, from the fit without it and its copies, if there are copies. Alpha must then be chosen on these."""
    guard: InterpolationGuard
    shifts: Vector

    def count_credible_alphas(self, best_index: int, target: int | None) -> int:
        """Return how many of the path's first alphas may be chosen, given the best score of one target or of all."""
        return self.guard.count_credible_shifts(self.shifts, best_index, target)


def fit_leave_one_out(
    X: Any,
    y: Any,
    alphas: Vector,
    *,
    fit_intercept: bool,
    standardize: Any,
    sample_weight: Any,
    penalty_factor: Any,
    progress: bool | None,
) -> LeaveOneOut:
    """`alphas` must descend. The other arguments are those of `ridge_path`."""
    defaults = IterationSettings()
    settings = check_settings("direct", defaults.tol, defaults.max_iter, progress)
    design = create_design(X, y, sample_weight, fit_intercept)
    check_leave_one_out(design, "auto")
    columns = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    design, columns, units = normalise_units(prepare_design(design, "direct"), columns, get_max_alpha(alphas))
    grid = units.convert_alphas(alphas)
    shifts = grid / design.total_weight
    residuals = _allocate_residuals(design, len(shifts))
    for solver in iterate_path_solvers(design, columns, settings):
        if solver.is_accurate_at(shifts[-1]) and compute_leave_one_out(solver, shifts, residuals) is not None:
            break
    residuals *= units.y
    path = units.restore_path(create_path(solver, grid, defaults.tol), alphas)
    warn_if_unconverged(path, design)
    distinct = select_on_distinct_rows(design, SelectionRequest(columns, grid, "loo", settings))
    if distinct is None or distinct.rows.design is design:
        return LeaveOneOut(path, residuals, None, _create_guard(solver), shifts)
    grouped_residuals = _compute_grouped_residuals(design, distinct, shifts)
    grouped_residuals *= units.y
    return LeaveOneOut(path, residuals, grouped_residuals, _create_guard(distinct.solver), shifts)


def _create_guard(solver: RidgePathSolver) -> InterpolationGuard:
    return InterpolationGuard(solver, is_leave_one_out=True)


def _allocate_residuals(design: Design, shift_count: int) -> Matrix:
    rows = get_row_design(design)
    assert rows is not None
    shape = (shift_count, design.n_targets, len(rows.y))
    return allocate_array(shape, "The leave-one-out residuals", "Ask for fewer alphas.", zeroed=True)


def _compute_grouped_residuals(design: Design, distinct: DistinctSelection, shifts: Vector) -> Matrix:
    """Give each row the leave-one-out prediction of the merged row that represents it."""
    rows = get_row_design(design)
    merged = get_row_design(distinct.rows.design)
    assert rows is not None and merged is not None
    representatives = distinct.rows.representatives
    merged_residuals = _allocate_residuals(design, len(shifts))
    compute_leave_one_out(distinct.solver, shifts, merged_residuals)
    merged_residuals /= np.sqrt(np.where(merged.normalised_weights > 0, merged.normalised_weights, 1.0))
    residuals = merged_residuals[..., representatives]
    residuals += (rows.y - merged.y[representatives]).T
    residuals *= np.sqrt(rows.normalised_weights)
    return residuals
