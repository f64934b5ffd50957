"""Ridge regression at one alpha or one radius."""

from dataclasses import replace
from typing import Any

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._data.row_access import get_row_design
from fastlasso._inputs import options
from fastlasso._models.ridge_options import check_settings
from fastlasso._models.ridge_results import create_fit, select_gap_limit, warn_if_unconverged
from fastlasso._models.ridge_units import normalise_units
from fastlasso._penalties.column_options import ColumnOptions, check_column_options
from fastlasso._results.fit import Fit
from fastlasso._solvers.least_squares.dispatch import prepare_design, should_use_krylov, solve_at_shift
from fastlasso._solvers.least_squares.ols import solve_least_squares
from fastlasso._solvers.least_squares.path_solver import RidgeSettings
from fastlasso._solvers.least_squares.radius import solve_within_radius
from fastlasso._solvers.least_squares.solution import Solution


def ridge(
    X: Any,
    y: Any = None,
    alpha: float | None = None,
    *,
    radius: float | None = None,
    fit_intercept: bool = True,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    solver: str = "auto",
    tol: float = 1e-8,
    max_iter: int = 10_000,
    progress: bool | None = None,
) -> Fit:
    """Minimise sum s r^2 + alpha * sum f_j w_j^2, or the first sum within a ball.

    Parameters
    ----------
    X : array, sparse matrix, frame or Moments, of shape (n, p)
    y : array of shape (n,) or (n, k)
        Targets are fitted independently, and share the work on X.
    alpha : float
        The penalty. 0 gives least squares, of the smallest penalty if that is not unique.
    radius : float
        In place of `alpha`: the bound on sqrt(sum f_j w_j^2). The result's `alpha` is the equivalent penalty,
        or None with several targets, as each has its own.
    fit_intercept : bool
    standardize : bool or mask of shape (p,)
        Penalise these columns as if scaled to unit variance. Coefficients stay in X's units.
    sample_weight : array of shape (n,)
    penalty_factor : array of shape (p,), or callable (X, y, sample_weight) -> array
        0 leaves a column unpenalised, and inf excludes it.
    solver : {"auto", "direct", "krylov"}
        "auto" factors a matrix, unless X is sparse and iterating is cheaper.
    tol, max_iter
        The Krylov solver's tolerance for the error in the fitted values, over the standard deviation of y, and its
        limit on iterations. That is a gap of tol^2. A gap above `tol` counts as not converged, or for a direct solver
        with the rows of X, a gap above both `tol` and 1e-6.
    progress : bool or None
        A bar for the Krylov solver. By default it appears after two seconds, in a terminal or notebook.

    Returns
    -------
    Fit
    """
    if (alpha is None) == (radius is None):
        raise TypeError("Pass exactly one of alpha and radius, as in ridge(X, y, alpha=1.0).")
    alpha = options.check_real("alpha", alpha) if radius is None else 0.0
    radius = None if radius is None else options.check_real("radius", radius)
    settings = check_settings(solver, tol, max_iter, progress)
    design = create_design(X, y, sample_weight, fit_intercept)
    columns = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    design, columns, units = normalise_units(prepare_design(design, solver), columns, alpha)
    if radius is None:
        fit = units.restore_fit(_fit_at_alpha(design, columns, alpha / units.alpha, settings))
        if fit.alpha != alpha:  # it underflowed in the solver's units
            fit = replace(fit, alpha=alpha)
    else:
        fit = units.restore_fit(_fit_within_radius(design, columns, radius * (units.alpha**0.5 / units.y), settings))
    warn_if_unconverged(fit, design, tol)
    return fit


def _fit_at_alpha(design: Design, columns: ColumnOptions, alpha: float, settings: RidgeSettings) -> Fit:
    is_least_squares = alpha == 0 and columns.standardized is None and columns.factors is None
    if is_least_squares and get_row_design(design) is not None and not should_use_krylov(design, settings.solver):
        least_squares = solve_least_squares(design, "auto")
        design = least_squares.design
        solution = Solution(least_squares.coefs[None], least_squares.losses[None], least_squares.gaps[None])
    else:
        design, solution = solve_at_shift(design, columns, alpha / design.total_weight, settings)
    gap_limit = select_gap_limit(design, solution, settings.iteration.tol)
    return create_fit(design, solution, gap_limit, "ridge", alpha=alpha)


def _fit_within_radius(design: Design, columns: ColumnOptions, radius: float, settings: RidgeSettings) -> Fit:
    design, solution, shifts, radius_error = solve_within_radius(design, columns, radius, settings)
    alpha = float(shifts[0] * design.total_weight) if len(shifts) == 1 or radius == 0 else None
    gap_limit = select_gap_limit(design, solution, settings.iteration.tol)
    fit = create_fit(design, solution, gap_limit, "ridge", alpha=alpha)
    return replace(fit, converged=False, gap=max(fit.gap or 0.0, radius_error)) if radius_error else fit
