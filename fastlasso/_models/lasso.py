"""The lasso and elastic net: one model, or a path."""

from typing import Any

import numpy as np

from fastlasso._data.column_values import align_coefficients, order_by_column
from fastlasso._data.design import Design
from fastlasso._inputs import options
from fastlasso._inputs.arrays import read_real_array
from fastlasso._models.assemble import has_small_gram, warn_unconverged
from fastlasso._models.column_filter import ColumnFilter
from fastlasso._models.constrained import fit_lasso_within_radius
from fastlasso._models.grid_depth import adapt_grid
from fastlasso._models.grids import Grid, check_grid, create_explicit_grid, should_use_gram
from fastlasso._models.lasso_options import check_arguments
from fastlasso._models.lasso_problem import LassoProblem
from fastlasso._models.lasso_run import LassoRun, solve_problem
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path
from fastlasso._solvers.progress_bar import Progress
from fastlasso._types import Matrix


def lasso_path(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    eps: float | None = None,
    *,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    groups: Any = None,
    sparse_group: float = 0.0,
    multitask: bool = False,
    family: str = "gaussian",
    offset: Any = None,
    max_features: int | None = None,
    warm_start: Any = None,
    solver: str = "auto",
    selection: str | None = None,
    seed: int = 0,
    tol: float = 1e-6,
    max_iter: int | None = None,
    progress: bool | None = None,
) -> Path:
    """The lasso or elastic net on a grid of alphas, each model with a certificate of optimality.

    With residual r = y - Xw - b, sample weights s and penalty factors f, each model minimises

        sum s r^2 / (2 sum s) + alpha * sum f_j (l1_ratio |w_j| + (1 - l1_ratio) w_j^2 / 2).

    The intercept b is never penalised. For the binomial and Poisson families, the first term is the weighted mean
    negative log-likelihood.

    Parameters
    ----------
    X : array, sparse matrix, frame, memory map, Dask collection or Moments, of shape (n, p)
        It is never changed, and a sparse X is never made dense.
    y : array of shape (n,) or (n, k)
        Targets are fitted independently on one grid, unless `multitask`. One column counts as a vector.
        Leave it out with Moments.
    alphas : int or array, default 100
        Values in any order, or a count. The log-spaced grid starts at the smallest alpha with no penalised
        feature, taking `l1_ratio` as at least 0.001.
    eps : float, optional
        The grid's last alpha over its first: by default 1e-2 if p >= n, and otherwise 1e-4. If the columns differ in
        scale, the default decreases until no column clearly explains the last model's residual.
    l1_ratio : float, default 1
        From 0, a ridge penalty, to 1, the lasso.
    fit_intercept : bool, default True
        With an intercept, a constant column gets coefficient 0.
    standardize : bool or mask of shape (p,), default False
        Penalise these columns as if scaled to unit weighted variance, or to unit root mean square if there is no
        intercept. Coefficients stay in X's units.
    sample_weight : array of shape (n,), optional
        A weight of k equals k copies of the row, and 0 leaves it out.
    penalty_factor : array of shape (p,), or callable (X, y, sample_weight) -> array, optional
        0 leaves a column unpenalised, and inf excludes it. Factors are not rescaled.
    bounds : (lower, upper), optional
        Limits on the coefficients, in X's units, containing 0. Each is a number, one per column, or None.
    groups : sequence of shape (p,), optional
        A label for each column. A group enters as a whole: its sum of |w_j| becomes sqrt(size) times its 2-norm.
    sparse_group : float, default 0
        The fraction of the group penalty that is left on single coefficients.
    multitask : bool, default False
        Make the targets share their features: |w_j| becomes the feature's 2-norm across them.
    family : {"gaussian", "binomial", "poisson"}, default "gaussian"
        "binomial" takes any two labels, or proportions. "poisson" takes counts or rates.
    offset : array of shape (n,), optional
        A known term of the linear predictor. `predict` then needs one too.
    max_features : int, optional
        End the path before the first model with more features than this.
    warm_start : Fit, Path or array, optional
        Where to start the first model. From a Path, its model nearest in alpha.
    solver : {"auto", "cd", "lars", "fista", "ista"}, default "auto"
        "auto" chooses by cost. "cd" is plain coordinate descent, "lars" interpolates the exact knots of the Gaussian
        lasso, and "fista" and "ista" take proximal gradient steps. They agree in objective within `tol`.
    selection : {"cyclic", "random", "greedy"}, optional
        The order of coordinates for "cd": cyclic by default.
    seed : int, default 0
        For the random order.
    tol : float, default 1e-6
        The largest acceptable gap: a bound on the excess objective over all columns, divided by the objective of
        the model with no penalised feature.
    max_iter : int, optional
        The most iterations for each alpha.
    progress : bool, optional
        By default a bar appears after two seconds, in a terminal or notebook.

    Returns
    -------
    Path
        Largest alpha first. With several targets, `gaps` holds the worst of them.

    Raises
    ------
    ValueError, TypeError
        For bad input, or options that cannot be combined.

    Warns
    -----
    ConvergenceWarning
        If a model's gap is above `tol`. That model has `converged=False`.

    See Also
    --------
    lasso : One alpha.
    lasso_cv : Choose alpha by cross-validation.
    lars_path : The exact knots.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [4, 2, -2, -4]
    >>> lasso_path(X, y, alphas=[3, 2, 0.5]).coefs
    array([[0. , 0. ],
           [1. , 0. ],
           [2.5, 0.5]])
    """
    design, lasso_options = check_arguments(locals())
    grid = check_grid(alphas, eps, design)
    column_filter = ColumnFilter(design, lasso_options)
    start = column_filter.select_values(_check_warm_start(warm_start, design, grid))
    run = _solve_grid(column_filter, grid, start, progress, is_gram_needed=has_small_gram(column_filter.design))
    return column_filter.restore_path(run.create_path())


def lasso(
    X: Any,
    y: Any = None,
    alpha: float | None = None,
    *,
    radius: float | None = None,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    groups: Any = None,
    sparse_group: float = 0.0,
    multitask: bool = False,
    family: str = "gaussian",
    offset: Any = None,
    warm_start: Any = None,
    solver: str = "auto",
    selection: str | None = None,
    seed: int = 0,
    tol: float = 1e-6,
    max_iter: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """The lasso or elastic net at one alpha, or the lasso within a radius, with a certificate of optimality.

    With residual r = y - Xw - b, sample weights s and penalty factors f, it minimises

        sum s r^2 / (2 sum s) + alpha * sum f_j (l1_ratio |w_j| + (1 - l1_ratio) w_j^2 / 2).

    Parameters
    ----------
    X : array, sparse matrix, frame, memory map, Dask collection or Moments, of shape (n, p)
        It is never changed, and a sparse X is never made dense.
    y : array of shape (n,) or (n, k)
        Targets are fitted independently, unless `multitask`. One column counts as a vector. Leave it out with Moments.
    alpha : float
        The penalty. 0 gives the unpenalised fit.
    radius : float
        In place of `alpha`: minimise sum s r^2 subject to sum f_j |w_j| <= radius. The result's `alpha` is the
        equivalent penalty, or None with several targets. It is for the Gaussian lasso without groups, and takes
        neither `warm_start` nor `max_iter`.
    l1_ratio : float, default 1
        From 0, a ridge penalty, to 1, the lasso.
    fit_intercept, standardize, sample_weight, penalty_factor, bounds
        As in `lasso_path`. By default there is an unpenalised intercept, and columns are not standardised.
    groups, sparse_group, multitask, family, offset
        As in `lasso_path`: the group and multi-task penalties, and the binomial and Poisson losses.
    warm_start : Fit, Path or array, optional
        Where to start. From a Path, its model nearest in alpha.
    solver, selection, seed, max_iter, progress
        As in `lasso_path`. "cd", "fista" and "ista" record the objective per iteration in `history`.
    tol : float, default 1e-6
        The largest acceptable gap: a bound on the excess objective over all columns, divided by the objective of
        the model with no penalised feature.

    Returns
    -------
    Fit
        `coef` has shape (p,), or (k, p), in X's units. With several targets, `gap` is the worst of them.

    Raises
    ------
    ValueError, TypeError
        For bad input, for options that cannot be combined, or unless exactly one of `alpha` and `radius` is given.

    Warns
    -----
    ConvergenceWarning
        If the gap is above `tol`. The fit then has `converged=False`.

    See Also
    --------
    lasso_path : Many alphas, for much less than the cost of fitting each.
    lasso_cv : Choose alpha by cross-validation.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [4, 2, -2, -4]
    >>> lasso(X, y, alpha=2).coef
    array([1., 0.])
    >>> lasso(X, y, radius=3).alpha
    0.5
    """
    design, lasso_options = check_arguments(locals())
    if (alpha is None) == (radius is None):
        raise TypeError("Pass exactly one of alpha and radius, as in lasso(X, y, alpha=0.1).")
    if radius is not None:
        return fit_lasso_within_radius(design, lasso_options, options.check_real("radius", radius), progress)
    grid = create_explicit_grid(np.array([options.check_real("alpha", alpha)]))
    column_filter = ColumnFilter(design, lasso_options)
    start = column_filter.select_values(_check_warm_start(warm_start, design, grid))
    run = _solve_grid(column_filter, grid, start, progress, is_gram_needed=False)
    return column_filter.restore_fit(run.create_fit())


def _solve_grid(
    column_filter: ColumnFilter, grid: Grid, warm_start: Matrix | None, show_progress: Any, is_gram_needed: bool
) -> LassoRun:
    """Solve `grid` on the filtered columns, and warn the caller of the public function if a model misses `tol`."""
    design = column_filter.design
    lasso_options = column_filter.options
    model_count = grid.size * design.n_targets // lasso_options.penalty_spec.task_count
    with Progress(show_progress, model_count, "model") as progress:
        if should_use_gram(design, grid, design.n_targets, is_gram_needed):
            design = design.compute_gram_design()
        problem = LassoProblem(design, lasso_options)
        grid, run = adapt_grid(problem, grid, progress)
        if run is None:
            start = None if warm_start is None else problem.clip_coefficients(warm_start)
            run = solve_problem(problem, grid.create_alphas(problem.alpha_max), progress, start)
    gaps = run.gaps
    warn_unconverged(gaps, gaps <= lasso_options.settings.tol, lasso_options.settings.tol, stacklevel=4)
    return run


def _check_warm_start(warm_start: Any, design: Design, grid: Grid) -> Matrix | None:
    """Return the starting coefficients, with a row per target."""
    if warm_start is None:
        return None
    if isinstance(warm_start, Path):
        warm_start = _get_nearest_model(warm_start, grid)
    if isinstance(warm_start, Fit):
        warm_start = align_coefficients(warm_start.coef, warm_start.column_names, design)
    warm_start = order_by_column("warm_start", warm_start, design, default=0.0)
    coef = np.atleast_2d(np.asarray(read_real_array(warm_start, "warm_start"), np.float64))
    expected = (design.n_targets, design.column_count)
    if coef.shape != expected:
        raise ValueError(f"warm_start must have a coefficient per target and column, {expected}, not {coef.shape}.")
    if not np.isfinite(coef).all():
        raise ValueError(f"warm_start is not finite at column {np.argwhere(~np.isfinite(coef))[0, 1]}.")
    return coef


def _get_nearest_model(path: Path, grid: Grid) -> Fit:
    """Return the model of `path` nearest to the first alpha of `grid`, or its last model if it is indexed by step."""
    if path.alphas is None:
        return path[-1]
    if grid.values is None:
        return path[0]
    return path[int(np.abs(path.alphas - grid.values[0]).argmin())]
