"""Gradient descent for least squares and ridge."""

from dataclasses import replace
from typing import Any

from fastlasso._data.factory import create_design
from fastlasso._inputs import options
from fastlasso._models.ridge_options import check_iteration_settings
from fastlasso._models.ridge_results import create_fit, warn_if_unconverged
from fastlasso._models.ridge_units import normalise_units
from fastlasso._penalties.column_options import check_column_options
from fastlasso._results.fit import Fit
from fastlasso._solvers.least_squares.gradient_descent import (
    STEP_RULES,
    StepRule,
    prepare_descent,
    run_gradient_descent,
)


def gradient_descent(
    X: Any,
    y: Any = None,
    alpha: float = 0.0,
    step: str | float = "exact",
    tol: float = 1e-6,
    max_iter: int = 10_000,
    *,
    fit_intercept: bool = True,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    progress: bool | None = None,
) -> Fit:
    """Minimise (sum s r^2 + alpha * sum f_j w_j^2) / (2 sum s) by steepest descent from zero.

    It shows how step rules and feature scaling affect convergence. `ridge` and `ols` reach the same model sooner.

    Parameters
    ----------
    X, y
        As in `ridge`. Each target takes its own steps.
    alpha : float
        The weight decay, in the units of `ridge`.
    step : float or {"exact", "fibonacci", "golden", "quadratic", "wolfe"}
        A fixed learning rate, the exact minimiser along the gradient, or a line search.
    tol : float
        The gap at which to stop.
    max_iter : int
    standardize : bool or mask of shape (p,)
        Feature normalisation: these columns are scaled to unit variance, for the descent and for the penalty.
    fit_intercept, sample_weight, penalty_factor, progress
        As in `ridge`. The intercept is kept at its optimum by centring.

    Returns
    -------
    Fit
        `history` holds the objective after each iteration, summed over the targets.

    Raises
    ------
    ValueError
        If a learning rate diverges. The message gives the largest stable one.
    """
    alpha = options.check_real("alpha", alpha)
    settings = check_iteration_settings(tol, max_iter, progress)
    if isinstance(step, str):
        step = options.check_choice("step", step, STEP_RULES)
    else:
        step = options.check_real("step", step, exclude_low=True)
    design = create_design(X, y, sample_weight, fit_intercept)
    columns = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    design, columns, units = normalise_units(prepare_descent(design), columns, alpha)
    if not isinstance(step, str) and units.alpha not in (1.0, units.x**2):
        raise ValueError(
            f"No fixed step suits both standardised columns and columns of scale {units.x:.0e}. Set standardize=True."
        )
    shift = alpha / units.alpha / design.total_weight
    solution, history = run_gradient_descent(design, columns, shift, StepRule(step, units.alpha), settings)
    fit = units.restore_fit(create_fit(design, solution, tol, "gradient descent", history=history))
    fit = replace(fit, alpha=alpha)  # as given, since it may underflow in the solver's units
    warn_if_unconverged(fit, design, tol)
    return fit
