"""Problems with a constraint in place of alpha: the lasso within a radius, and basis pursuit."""

import math
from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._models import assemble, stepping
from fastlasso._models.lars import compute_knot_paths, warn_if_inaccurate
from fastlasso._models.lasso_options import LassoOptions, check_bounds
from fastlasso._numerics.plan import get_plan
from fastlasso._penalties.column_options import check_column_options
from fastlasso._results.fit import Fit
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.stepwise.interpolation import KnotInterpolator
from fastlasso._solvers.stepwise.knot_path import KnotPath, KnotSettings
from fastlasso._solvers.stepwise.long_grid import check_knot_options
from fastlasso._tolerances import BASIS_PURSUIT_RESIDUAL_TOLERANCE
from fastlasso._types import Vector


def basis_pursuit(
    X: Any,
    y: Any = None,
    *,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    progress: bool | None = None,
) -> Fit:
    """Minimise sum f_j |w_j| subject to Xw = y, with no intercept. This is the end of the lasso path.

    Parameters
    ----------
    X : array, sparse matrix, frame or Moments, of shape (n, p)
    y : array of shape (n,) or (n, k)
        Targets are solved independently.
    standardize, penalty_factor, bounds, progress
        As in `lars_path`. A column's scale is its root mean square.
    sample_weight : array of shape (n,)
        Rows of weight 0 need not be fitted.

    Returns
    -------
    Fit
        `n_iter` counts the segments of the path, and `gap` is the lasso's on the last of them.

    Raises
    ------
    ValueError
        If there is no solution: the best fit leaves a residual above 1e-7 of the norm of y.
    """
    design = create_design(X, y, sample_weight, False)
    column_options = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    checked_bounds = check_bounds(bounds, design)
    if get_plan().use_gram:  # never by cost: the rows give a more accurate residual
        design = design.compute_gram_design()
    penalty = stepping.create_l1_penalty(design, column_options, checked_bounds)
    paths = compute_knot_paths(design, penalty, KnotSettings(), progress)
    for path in paths:
        _check_feasibility(path)
    return _create_fit(paths, np.zeros(len(paths)), "basis pursuit", stacklevel=3)


def _check_feasibility(path: KnotPath) -> None:
    """Raise ValueError unless the last knot of `path` solves Xw = y."""
    residual_norm = math.sqrt(2 * path.models["losses"][-1])
    y_norm = math.sqrt(path.y_variance)
    scale = y_norm
    if path.design.create_working_set().is_complete:  # a loss from a Gram has lost half the digits of Xw's terms
        scale += float(np.abs(path.coef) @ path.penalty.column_std)
    if residual_norm > BASIS_PURSUIT_RESIDUAL_TOLERANCE * scale:
        target_name = "y" if path.design.n_targets == 1 else f"column {path.target} of y"
        raise ValueError(
            f"Xw = y has no solution: the best fit leaves a residual of {residual_norm / y_norm:.3g} times the norm of "
            f"{target_name}. For noisy data, use lasso."
        )


def fit_lasso_within_radius(design: Design, options: LassoOptions, radius: float, progress: bool | None) -> Fit:
    """Return the result of `lasso(radius=)`, given its checked arguments."""
    if options.solver not in ("auto", "lars"):
        raise ValueError(f"radius computes the exact path, and does not support solver={options.solver!r}.")
    if design.response.family.is_least_squares:
        design = stepping.choose_design_for_steps(design, design.max_rank // 4)
    penalty = options.create_penalty(design)
    check_knot_options("radius", design, penalty, options.settings)
    settings = KnotSettings(radius=radius, gap_tolerance=options.settings.tol)
    paths = compute_knot_paths(design, penalty, settings, progress)
    alphas = np.array([_find_alpha_at_radius(path, radius) for path in paths])
    return _create_fit(paths, alphas, "lasso", stacklevel=4)


def _find_alpha_at_radius(path: KnotPath, radius: float) -> float:
    """Return the alpha at which the weighted L1 norm is `radius`. That norm is linear in alpha between knots."""
    knots = path.models
    terms = np.abs(knots["values"]) * path.penalty.l1_weights[knots["columns"]]
    norms = np.bincount(np.repeat(np.arange(knots.count), knots["counts"]), terms, knots.count)
    return float(np.interp(radius, np.maximum.accumulate(norms), knots["alphas"]))


def _create_fit(paths: list[KnotPath], alphas: Vector, method: str, stacklevel: int) -> Fit:
    """Return the Fit with each target's model at its entry of `alphas`. `stacklevel` is that of a gap's warning."""
    design = paths[0].design
    gap_tolerance = paths[0].settings.gap_tolerance
    buffers = []
    segment_count = 0
    for path in paths:
        buffer = PathBuffer(design.column_count)
        interpolator = KnotInterpolator(path.models["alphas"], alphas[path.target, None])
        interpolator.append_models(path.models, buffer)
        buffers.append(buffer)
        segment_count = max(segment_count, interpolator.end_knots[0])
    gaps = assemble.stack_statistics(buffers, "gaps", 1).max(axis=1)
    warn_if_inaccurate(gaps, gap_tolerance, stacklevel + 1)
    return stepping.create_path_from_buffers(
        design,
        method,
        paths[0].penalty,
        buffers,
        alphas=alphas[:1] if (alphas == alphas[0]).all() else None,
        gaps=gaps,
        converged=gaps <= gap_tolerance,
        n_iter=np.array([segment_count]),
        l1_ratio=1.0,
    )[0]
