"""Ordinary and weighted least squares."""

from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._data.row_access import get_row_design
from fastlasso._inputs import options
from fastlasso._models.assemble import squeeze_target_axis
from fastlasso._models.ridge_options import check_dense_factor_size
from fastlasso._models.ridge_results import create_fit, select_gap_limit, warn_if_unconverged
from fastlasso._models.ridge_units import Units, normalise_units
from fastlasso._results.fit import Fit
from fastlasso._serialization import State, add_format_version, migrate_state
from fastlasso._solvers.least_squares.dispatch import prepare_design, require_rows
from fastlasso._solvers.least_squares.ols import LeastSquaresSolution, solve_least_squares
from fastlasso._solvers.least_squares.path_solver import IterationSettings
from fastlasso._solvers.least_squares.problem import DEFAULT_COLUMN_OPTIONS
from fastlasso._solvers.least_squares.solution import Solution
from fastlasso._types import Vector

_TOL = IterationSettings().tol  # so that `converged` is that of ridge at alpha = 0
_STORED_ATTRIBUTES = ("_whitening", "_row_system", "_weight", "_count", "_values")


def ols(X: Any, y: Any = None, solver: str = "auto", *, fit_intercept: bool = True, sample_weight: Any = None) -> Fit:
    """Least squares, with standard errors. If X is singular, the solution of minimum norm.

    Parameters
    ----------
    X : array, sparse matrix, frame or Moments, of shape (n, p)
    y : array of shape (n,) or (n, k)
    solver : {"auto", "normal", "qr", "svd"}
        "auto" solves the normal equations if they are well conditioned, and uses QR otherwise. Every solver
        refines its answer against X in twice the working precision where that gains digits.
    fit_intercept : bool
    sample_weight : array of shape (n,)

    Returns
    -------
    Fit
        `rank` counts the independent columns of X, centred if there is an intercept; their scale does not affect it.
        `standard_errors` and `intercept_standard_error` assume independent noise of variance sigma^2 / weight, and
        are None if the fit leaves no residual degrees of freedom. `converged` is False, with a warning, if rounding
        error leaves a `gap` above 1e-6, or above 1e-8 from Moments.
    """
    options.check_choice("solver", solver, ("auto", "normal", "qr", "svd"))
    design = create_design(X, y, sample_weight, fit_intercept)
    if solver in ("qr", "svd"):
        require_rows(design, f'solver="{solver}"', 'Use solver="auto".')
    if solver == "auto":
        hint = 'Pass solver="normal" to skip this check, or call ridge(X, y, alpha=0) for coefficients only.'
        check_dense_factor_size(design, "ols", hint)
    solution, units = _solve_in_normal_units(design, solver)
    fit = units.restore_fit(_create_ols_fit(solution))
    warn_if_unconverged(fit, design)
    return fit


def fit_ols_with_singular_values(X: Any, y: Any, fit_intercept: bool, sample_weight: Any) -> tuple[Fit, SingularValues]:
    design = create_design(X, y, sample_weight, fit_intercept)
    solution, units = _solve_in_normal_units(design, "auto")
    fit = units.restore_fit(_create_ols_fit(solution))
    warn_if_unconverged(fit, design)
    return fit, SingularValues(solution, units.x)


class SingularValues:
    """Those of the weighted and centred X. They cost more than the fit, so they are computed on first use."""

    def __init__(self, solution: LeastSquaresSolution, x_unit: float) -> None:
        design = solution.design
        self._x_unit = x_unit
        self._whitening = solution.whitening
        self._row_system = solution.row_system
        self._weight = design.total_weight
        self._count = min(design.n_samples, design.column_count)
        self._values = np.empty(0)
        self._intercept_vector: Vector | None = None
        """The eigenvector of `_row_system` that was projected out."""
        rows = get_row_design(design)
        if solution.row_system is not None and rows is not None and design.fit_intercept:
            self._intercept_vector = np.sqrt(rows.normalised_weights[rows.normalised_weights > 0])

    def get_values(self) -> Vector:
        """Return all min(n, p) values, largest first."""
        self._decompose_matrix()
        return np.pad(np.sqrt(self._weight) * self._values, (0, self._count - len(self._values)))

    def _decompose_matrix(self) -> None:
        """Replace whichever matrix is held by the positive singular values."""
        if self._whitening is not None:
            self._values = self._x_unit / np.linalg.svdvals(self._whitening)[::-1]
        elif self._row_system is not None:
            if self._intercept_vector is None:
                eigenvalues = np.linalg.eigvalsh(self._row_system)
            else:
                intercept_part = np.outer(self._row_system @ self._intercept_vector, self._intercept_vector)
                eigenvalues = np.linalg.eigvalsh(self._row_system - intercept_part)[1:]
            self._values = self._x_unit * np.sqrt(eigenvalues[::-1])
        self._whitening = None
        self._row_system = None

    def __getstate__(self) -> State:
        self._decompose_matrix()  # a pickle holds the values, and not the matrix
        return add_format_version({name: getattr(self, name) for name in _STORED_ATTRIBUTES})

    def __setstate__(self, state: State) -> None:
        vars(self).update(migrate_state(type(self), state, _STORED_ATTRIBUTES))


def _solve_in_normal_units(design: Design, solver: str) -> tuple[LeastSquaresSolution, Units]:
    design, _, units = normalise_units(prepare_design(design, solver), DEFAULT_COLUMN_OPTIONS)
    return solve_least_squares(design, solver), units


def _create_ols_fit(solution: LeastSquaresSolution) -> Fit:
    models = Solution(solution.coefs[None], solution.losses[None], solution.gaps[None])
    return create_fit(
        solution.design,
        models,
        select_gap_limit(solution.design, models, _TOL),
        "least squares",
        intercept=squeeze_target_axis(solution.intercepts),
        n_iter=solution.iteration_count,
        rank=solution.rank,
        **_compute_standard_errors(solution),
    )


def _compute_standard_errors(solution: LeastSquaresSolution) -> dict[str, Any]:
    """Return fields of Fit. The covariance of w is loss / (n - df) times the pseudo-inverse of the Gram."""
    design = solution.design
    residual_df = design.n_samples - design.fit_intercept - solution.rank
    if solution.coef_variances is None or residual_df < 1:
        return {}
    noise_scales = np.sqrt(solution.losses / residual_df)
    errors = np.outer(noise_scales, np.sqrt(solution.coef_variances))
    fields: dict[str, Any] = {"standard_errors": errors if len(errors) > 1 else errors[0]}
    if design.fit_intercept:
        fields["intercept_standard_error"] = squeeze_target_axis(noise_scales * np.sqrt(solution.intercept_variance))
    return fields
