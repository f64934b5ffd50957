"""The lasso and elastic net, with alpha chosen by cross-validation."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._inputs.options import check_bool, check_real
from fastlasso._models.alpha_search import AlphaSearch
from fastlasso._models.assemble import warn_unconverged
from fastlasso._models.column_filter import ColumnFilter
from fastlasso._models.grids import check_grid, should_use_gram
from fastlasso._models.lasso import lasso_path
from fastlasso._models.lasso_options import check_arguments
from fastlasso._models.lasso_problem import LassoProblem
from fastlasso._penalties.column_options import check_penalty_factors
from fastlasso._resampling.arguments import compute_training_factors, fix_row_order
from fastlasso._resampling.cv_folds import create_cv_resamples
from fastlasso._resampling.metrics import check_metric
from fastlasso._resampling.path_traits import declare_path_traits
from fastlasso._resampling.resamples import Resamples
from fastlasso._resampling.runner import ResamplingRunner
from fastlasso._resampling.selection import warn_at_edge
from fastlasso._results.path import Selection
from fastlasso._solvers.progress_bar import Progress
from fastlasso._types import Vector

_PATH_DEFAULTS = {name: parameter.default for name, parameter in inspect.signature(lasso_path).parameters.items()}


def lasso_cv(
    X: Any,
    y: Any = None,
    cv: Any = 10,
    seed: int = 0,
    *,
    l1_ratio: Any = 1.0,
    relax: bool = False,
    loss: Any = "deviance",
    cv_groups: Any = None,
    **options: Any,
) -> Selection:
    """Choose the lasso's or elastic net's alpha by cross-validation.

    Standardisation and a callable `penalty_factor` are redone inside each training fold. All folds share
    the full data's grid. If the error still falls at the end of a default grid, by over a tenth of its standard error
    in half a decade, the grid grows by up to two decades. Folds that cannot be fitted or scored are left out.

    Parameters
    ----------
    X, y
        As in `lasso_path`.
    cv : int, array, splitter or iterable, default 10
        A number of folds (shuffled by `seed`, and stratified by class or by zero counts), a fold label per row,
        an object with `split(X, y, groups)`, or (train, test) pairs of rows.
    seed : int, default 0
    l1_ratio : float or list of float, default 1
        With a list, each value gets a grid of its own, and the best pair is chosen.
    relax : bool, default False
        Also choose `gamma` among 1, 3/4, 1/2, 1/4 and 0: the model is gamma times the penalised fit plus
        1 - gamma times the unpenalised refit on the same columns.
    loss : {"deviance", "mse", "mae", "class", "auc"} or callable, default "deviance"
        A callable takes `(y, mean, weights)` for a test fold and returns a number; lower is better.
    cv_groups : array, optional
        A label per row. With a number of folds, each group stays in one fold. A splitter receives it as `groups`.
    **options
        Any option of `lasso_path` but `warm_start`.

    Returns
    -------
    Selection
        With several targets they share one alpha, chosen by their mean loss.
    """
    l1_ratios = _check_l1_ratios(l1_ratio)
    relax = check_bool("relax", relax)
    X, y, cv, cv_groups, options = fix_row_order(X, y, cv, cv_groups, options)
    arguments = _add_path_defaults(options)
    arguments.update(X=X, y=y, l1_ratio=min(l1_ratios), seed=seed)
    design, lasso_options = check_arguments(arguments)
    metric = check_metric(loss, design.response.family)
    column_filter = ColumnFilter(design, lasso_options)
    resamples = create_cv_resamples(column_filter.design, (X, y), cv, seed, cv_groups, metric)
    if column_filter.design is design:
        design = resamples.design  # for Dask it knows the row count without another pass
    grid = check_grid(arguments["alphas"], arguments["eps"], design)
    fold_factors = _compute_fold_factors(arguments, design, column_filter, resamples)
    use_grams = should_use_gram(resamples.design, grid, len(resamples) * design.n_targets)
    runner = ResamplingRunner(resamples, use_grams)

    candidates: list[Selection] = []
    run_gaps: list[Vector] = []
    model_count = len(l1_ratios) * (len(resamples) + 1) * grid.size * design.n_targets
    with Progress(arguments["progress"], model_count, "model") as progress:
        for ratio in l1_ratios:
            problem = LassoProblem(runner.design, column_filter.options._replace(l1_ratio=ratio))
            search = AlphaSearch(problem, runner, fold_factors, metric, relax, progress)
            for selection in search.select_models(grid):
                candidates.append(dataclasses.replace(selection, path=column_filter.restore_path(selection.path)))
            run_gaps += search.gaps
    gaps = np.concatenate(run_gaps)
    warn_unconverged(gaps, gaps <= lasso_options.settings.tol, lasso_options.settings.tol)
    best = min(candidates, key=lambda selection: selection.errors[selection.best_index])
    warn_at_edge(best, stacklevel=2)
    return best if len(candidates) == 1 else dataclasses.replace(best, candidates=tuple(candidates))


declare_path_traits(cross_validator=lasso_cv)(lasso_path)


def _check_l1_ratios(l1_ratio: Any) -> list[float]:
    values = l1_ratio if np.ndim(l1_ratio) else [l1_ratio]
    if not len(values):
        raise ValueError("l1_ratio is an empty list. Give at least one value from 0 to 1.")
    return [check_real("l1_ratio", value, 0, 1) for value in values]


def _add_path_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Return every argument of `lasso_path`: its value in `options`, or its default."""
    for name in options:
        if name not in _PATH_DEFAULTS:
            raise TypeError(f"lasso_cv() got an unexpected keyword argument {name!r}")
    if options.get("warm_start") is not None:
        raise ValueError("warm_start cannot be cross-validated: it may depend on the test rows. Leave it out.")
    return _PATH_DEFAULTS | options


def _compute_fold_factors(
    arguments: Mapping[str, Any], design: Design, column_filter: ColumnFilter, resamples: Resamples
) -> list[Vector | None]:
    """Return each fold's penalty factors on the filtered columns. `design` has all columns."""
    if not callable(arguments["penalty_factor"]):
        return [column_filter.options.columns.factors] * len(resamples)
    fold_factors = []
    for index in range(len(resamples)):
        factors = check_penalty_factors(compute_training_factors(arguments, resamples, index), design)
        fold_factors.append(column_filter.select_values(factors))
    return fold_factors
