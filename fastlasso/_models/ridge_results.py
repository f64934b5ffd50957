"""Turning a ridge solution into a Fit or a Path, with its reported gap and its convergence status."""

import warnings
from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._models import assemble
from fastlasso._results.coefficients import DenseRows
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path
from fastlasso._solvers.least_squares.linalg import compute_relative_sizes
from fastlasso._solvers.least_squares.path_solver import RidgePathSolver
from fastlasso._solvers.least_squares.solution import Solution, widen_gaps
from fastlasso._solvers.least_squares.spectrum import Spectrum
from fastlasso._tolerances import EPSILON, MAX_DIRECT_GAP
from fastlasso._types import Mask, Vector

_ROUNDING_HINT = (
    "The coefficients of nearly dependent columns cancel. Subtract a typical value from each variable before forming "
    "its powers, replace such columns by their differences, or use a ridge penalty with a larger alpha."
)
_MOMENTS_HINT = (
    "Moments has no rows, and its Gram cannot resolve nearly dependent columns. Pass X and y, or replace such columns "
    "by their differences before building the Moments."
)


def select_gap_limit(design: Design, solution: Solution, tol: float) -> float:
    """Return the largest converged gap. A direct solution from rows is the best attainable, so its limit is looser."""
    return tol if solution.iteration_count or not design.has_rows else max(tol, MAX_DIRECT_GAP)


def create_fit(design: Design, solution: Solution, gap_limit: float, method: str, **fields: Any) -> Fit:
    """Return the first model of `solution`. `fields` add to those of Fit, or replace them."""
    summary = design.summary
    coefs = solution.coefs[0]
    gaps, is_converged = _assess_models(design, solution, gap_limit)
    computed_fields = {
        "coef": coefs if len(coefs) > 1 else coefs[0],
        "intercept": assemble.squeeze_target_axis(summary.y_mean - coefs @ summary.x_mean),
        "gap": float(gaps[0]),
        "converged": bool(is_converged[0]),
        "n_iter": solution.iteration_count,
        "r2": assemble.squeeze_target_axis(
            compute_relative_sizes(summary.y_variance - solution.losses[0], summary.y_variance)
        ),
    }
    return Fit(**(assemble.get_model_fields(design, method) | computed_fields | fields))


def create_path(solver: RidgePathSolver, alphas: Vector, tol: float) -> Path:
    """Solve at the descending `alphas`."""
    design = solver.problem.design
    summary = design.summary
    shifts = alphas / design.total_weight
    solution = solver.solve(shifts[:, None])
    gaps, is_converged = _assess_models(design, solution, select_gap_limit(design, solution, tol))
    model_df = solver.compute_df(shifts).model_df
    mean_predictions = (solution.coefs.reshape(-1, design.column_count) @ summary.x_mean).reshape(len(alphas), -1)
    return Path(
        rows=DenseRows(solution.coefs.reshape(len(alphas), -1)),
        intercepts=assemble.squeeze_target_axis(summary.y_mean - mean_predictions),
        deviances=assemble.squeeze_target_axis(design.total_weight * solution.losses),
        alphas=alphas.copy(),
        gaps=gaps,
        converged=is_converged,
        n_iter=np.full(len(alphas), solution.iteration_count),
        noise_variance=_estimate_noise_variance(solver),
        degrees_of_freedom=assemble.squeeze_target_axis(np.repeat(model_df[:, None], design.n_targets, axis=1)),
        **assemble.get_path_fields(design, "ridge"),
    )


def should_accept_path(path: Path) -> bool:
    """Return whether no other solver need be tried: all models converged, or the path is from a direct solver."""
    assert path.converged is not None and path.n_iter is not None
    return bool(path.converged.all() or not path.n_iter.any())


def warn_if_unconverged(result: Fit | Path, design: Design, tol: float | None = None) -> None:
    """Warn the caller of the public function. `tol` is None if that function never iterates."""
    if result.converged is True:
        return
    is_converged = np.atleast_1d(np.asarray(result.converged))
    if is_converged.all():
        return
    gaps = np.atleast_1d(np.asarray(result.gap if isinstance(result, Fit) else result.gaps))
    if tol is not None and np.asarray(result.n_iter).any():
        assemble.warn_unconverged(gaps, is_converged, tol, stacklevel=4)
        return
    subject = "the fit" if len(gaps) == 1 else f"{np.count_nonzero(~is_converged)} of {len(gaps)} models"
    hint = _ROUNDING_HINT if design.has_rows else _MOMENTS_HINT
    message = f"Rounding error limits {subject} to a gap of {gaps[~is_converged].max():.3g}. {hint}"
    warnings.warn(message, assemble.unconverged_category.get(), stacklevel=3)


def _assess_models(design: Design, solution: Solution, gap_limit: float) -> tuple[Vector, Mask]:
    """Return each model's largest gap over the targets, and whether it converged.

    The gap includes the rounding of the coefficients and intercept, about EPSILON |X| |w| in the fitted values.
    No solver can reduce that error, so it prevents convergence only above MAX_DIRECT_GAP.
    """
    summary = design.summary
    column_errors = EPSILON * (4 * np.sqrt(summary.x_variance) + np.abs(summary.x_mean))
    errors = np.array([np.abs(coefs) @ column_errors for coefs in solution.coefs])
    gaps = widen_gaps(solution.gaps, compute_relative_sizes(errors, np.sqrt(summary.y_variance))).max(axis=1)
    return gaps, (solution.gaps.max(axis=1) <= gap_limit) & (gaps <= max(gap_limit, MAX_DIRECT_GAP))


def _estimate_noise_variance(solver: RidgePathSolver) -> float | Vector | None:
    """Return RSS / (n - rank) of least squares, from the spectrum if that is accurate at alpha = 0."""
    design = solver.problem.design
    if not (isinstance(solver, Spectrum) and solver.is_accurate_at(0.0)):
        return assemble.estimate_noise_variance(design, solver.problem.columns.find_usable(design))
    if solver.min_residual_df <= 0:
        return None
    return assemble.squeeze_target_axis(design.total_weight * solver.min_losses / solver.min_residual_df)
