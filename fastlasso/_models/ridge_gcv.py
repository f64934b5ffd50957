"""Choosing the ridge penalty by generalised cross-validation or exact leave-one-out."""

from dataclasses import replace
from typing import Any

from fastlasso._data.factory import create_design
from fastlasso._inputs import options
from fastlasso._models.ridge_options import check_alphas, check_leave_one_out, check_settings
from fastlasso._models.ridge_results import warn_if_unconverged
from fastlasso._models.ridge_selection import CRITERIA, SelectionRequest, select_alpha
from fastlasso._models.ridge_units import get_max_alpha, normalise_units, restore_values
from fastlasso._penalties.column_options import check_column_options
from fastlasso._results.path import Selection
from fastlasso._solvers.least_squares.dispatch import prepare_design
from fastlasso._solvers.least_squares.duplicate_rows import load_rows_with_copies


def ridge_gcv(
    X: Any,
    y: Any = None,
    alphas: Any = None,
    criterion: str = "gcv",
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
) -> Selection:
    """Choose the ridge penalty without refitting, for about the cost of one path.

    Parameters
    ----------
    X, y
        As in `ridge`. Several targets share one alpha, and their errors are averaged.
    alphas : int, array or None
        The candidates, as in `ridge_path`. By default the minimum is found over every alpha that leaves
        n - df >= 1, and the path holds it among 100 others.
    criterion : {"gcv", "loo"}
        "gcv" is n RSS / (n - df)^2, with n the rows of positive weight. "loo" is the weighted mean squared error
        of predicting each row from the others, with the intercept refitted and the penalty (alpha, the factors and
        the columns' scales) held fixed.
    fit_intercept, standardize, sample_weight, penalty_factor, solver, tol, max_iter, seed, progress
        As in `ridge_path`.

    Returns
    -------
    Selection
        `best` is chosen on the distinct rows, and excludes a minimum near interpolation that the data do not
        support. `errors` is the criterion on all rows, so among given `alphas`, `best` may not be its minimum.
        With the Krylov solver df is a randomised estimate, and `estimate_errors` holds the standard error that this
        leaves in `errors`.
    """
    criterion = options.check_choice("criterion", criterion, CRITERIA)
    alphas = None if alphas is None else check_alphas(alphas)
    settings = check_settings(solver, tol, max_iter, progress, seed)
    design = create_design(X, y, sample_weight, fit_intercept)
    if criterion == "loo":
        check_leave_one_out(design, solver)
        settings = settings._replace(solver="direct")
    columns = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    design = load_rows_with_copies(prepare_design(design, solver), columns)
    design, columns, units = normalise_units(prepare_design(design, solver), columns, get_max_alpha(alphas))
    selection = select_alpha(design, SelectionRequest(columns, units.convert_alphas(alphas), criterion, settings))
    warn_if_unconverged(selection.path, design, tol)
    return replace(
        selection,
        path=units.restore_path(selection.path, alphas),
        errors=restore_values("errors", selection.errors, units.y**2),
        estimate_errors=restore_values("estimate_errors", selection.estimate_errors, units.y**2),
    )
