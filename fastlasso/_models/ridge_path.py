"""The ridge trace: ridge regression on a grid of alphas."""

from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._models.ridge_options import check_alphas, check_settings
from fastlasso._models.ridge_results import create_path, should_accept_path, warn_if_unconverged
from fastlasso._models.ridge_units import get_max_alpha, normalise_units
from fastlasso._penalties.column_options import ColumnOptions, check_column_options
from fastlasso._resampling.path_traits import declare_path_traits
from fastlasso._results.path import Path
from fastlasso._solvers.least_squares.dispatch import iterate_path_solvers, prepare_design
from fastlasso._solvers.least_squares.path_solver import RidgeSettings, RidgeStatistics, allocate_coefs
from fastlasso._types import Vector

GRID_MARGIN = 100.0
"""The factor by which a default grid extends beyond the eigenvalues, so that its ends are within 1% of their limits."""


@declare_path_traits(accepts_moments=True)
def ridge_path(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    *,
    fit_intercept: bool = True,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    solver: str = "auto",
    tol: float = 1e-8,
    max_iter: int = 10_000,
    seed: int = 0,
    progress: bool | None = None,
) -> Path:
    """The ridge trace: a model for each alpha, all from one decomposition or one Krylov run.

    Parameters
    ----------
    X, y
        As in `ridge`.
    alphas : int or array
        Values in any order, or a count. The log-spaced grid runs from 100 times the largest eigenvalue of X'SX
        to a hundredth of the smallest positive one (of an estimate from the columns, for the Krylov solver).
    fit_intercept, standardize, sample_weight, penalty_factor, tol, max_iter, progress
        As in `ridge`.
    solver : {"auto", "direct", "krylov"}
        "auto" decomposes, unless X is sparse with over 4,000 rows and columns.
    seed : int
        For the Krylov solver, whose `df` is a randomised estimate.

    Returns
    -------
    Path
        Largest alpha first. Its `df` is the trace of the hat matrix.
    """
    alphas = check_alphas(alphas)
    settings = check_settings(solver, tol, max_iter, progress, seed)
    design = create_design(X, y, sample_weight, fit_intercept)
    columns = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    design, columns, units = normalise_units(prepare_design(design, solver), columns, get_max_alpha(alphas))
    path = units.restore_path(_fit_path(design, columns, units.convert_alphas(alphas), settings), alphas)
    warn_if_unconverged(path, design, tol)
    return path


def _fit_path(design: Design, columns: ColumnOptions, alphas: int | Vector, settings: RidgeSettings) -> Path:
    """Return the path from the first solver that is accurate and converges, or else from the last."""
    for solver in iterate_path_solvers(design, columns, settings):
        grid = create_alpha_grid(solver, alphas)
        if solver.is_accurate_at(grid[-1] / design.total_weight):
            path = create_path(solver, grid, settings.iteration.tol)
            if should_accept_path(path):
                break
    return path


def create_alpha_grid(statistics: RidgeStatistics, alphas: int | Vector) -> Vector:
    """Return descending alphas for a count, and explicit ones unchanged. Raise if their models cannot fit in memory."""
    design = statistics.problem.design
    allocate_coefs(design, alphas if isinstance(alphas, int) else len(alphas), zeroed=False)
    if not isinstance(alphas, int):
        return alphas
    min_eigenvalue, max_eigenvalue = statistics.get_eigenvalue_range()
    log_shifts = np.linspace(np.log(max_eigenvalue * GRID_MARGIN), np.log(min_eigenvalue / GRID_MARGIN), alphas)
    return design.total_weight * np.exp(log_shifts)
