"""Cross-validation of any path function."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlasso._data.factory import create_design
from fastlasso._families.registry import get_family
from fastlasso._models.training_data import create_path_runner, create_statistics, create_training_data
from fastlasso._resampling.arguments import compute_training_factors, fix_row_order
from fastlasso._resampling.cv_folds import create_cv_resamples
from fastlasso._resampling.metrics import check_metric
from fastlasso._resampling.path_errors import compute_path_errors
from fastlasso._resampling.path_traits import get_path_traits
from fastlasso._resampling.runner import ResamplingRunner
from fastlasso._resampling.selection import create_selection, warn_at_edge
from fastlasso._results.path import Path, Selection
from fastlasso._types import Vector


def cross_validate(
    path_function: Callable[..., Path],
    X: Any,
    y: Any = None,
    cv: Any = 10,
    *,
    seed: int = 0,
    loss: Any = "deviance",
    cv_groups: Any = None,
    **options: Any,
) -> Selection:
    """Choose a model from any path by cross-validation.

    Folds share the full data's grid, or its knots; paths indexed by step are compared by step, and a fold that
    ends early keeps its last model. Ridge's alpha is scaled by each fold's fraction of the weights.

    Parameters
    ----------
    path_function : callable
        `lasso_path`, `lars_path`, `stagewise_path`, `forward_path`, `ridge_path`, or a function that
        passes `sample_weight` (and `alphas`, for a grid) on to one of them.
    X, y, cv, seed, loss, cv_groups
        As in `lasso_cv`.
    **options
        Passed to `path_function`.

    Returns
    -------
    Selection
    """
    if isinstance(path_function, functools.partial) and not path_function.args:
        options = path_function.keywords | options
        path_function = path_function.func
    if not callable(path_function):
        raise TypeError(
            f"path_function must be a function such as fastlasso.lars_path, not {type(path_function).__name__}."
        )
    traits = get_path_traits(path_function)
    if traits.cross_validator is not None:
        return traits.cross_validator(X, y, cv, seed, loss=loss, cv_groups=cv_groups, **options)
    X, y, cv, cv_groups, options = fix_row_order(X, y, cv, cv_groups, options)
    family = get_family(options.get("family", "gaussian"))
    # Gaussian moments keep their means, and so serve a path function with or without an intercept.
    fit_intercept = family.is_least_squares or options.get("fit_intercept", True)
    design = create_design(X, y, options.get("sample_weight"), fit_intercept, family.name, options.get("offset"))
    metric = check_metric(loss, family)
    resamples = create_cv_resamples(design, (X, y), cv, seed, cv_groups, metric)
    runner = create_path_runner(resamples, path_function, options.get("penalty_factor"))
    if runner.use_grams:
        statistics = create_statistics(runner.design, X, y, lambda: options.get("sample_weight"))
        path = path_function(statistics, None, **options | {"sample_weight": None})
    else:
        path = path_function(X, y, **options)
    if not isinstance(path, Path):
        raise TypeError(f"path_function must return a Path, not {type(path).__name__}.")
    if path.family != family.name or path.needs_offset != design.response.has_offset:
        raise ValueError("Pass family= and offset= to cross_validate itself, which needs them to score the test rows.")

    def compute_fold_errors(index: int) -> Vector:
        fold_path = _fit_fold_path(path_function, X, y, options, path, runner, index)
        return compute_path_errors(path, fold_path, runner.validation_sets[index], metric)

    fold_errors = np.array(runner.run_fits(compute_fold_errors))
    selection = create_selection(path, metric.name, fold_errors, runner.test_weights)
    warn_at_edge(selection, stacklevel=2)
    return selection


def _fit_fold_path(
    path_function: Callable[..., Path],
    X: Any,
    y: Any,
    options: dict[str, Any],
    path: Path,
    runner: ResamplingRunner,
    index: int,
) -> Path:
    """Call `path_function` on the training rows of fold `index`, on the grid of the full data's `path` if any."""
    training = create_training_data(runner, index, X, y)
    fold_options = options | {"sample_weight": training.sample_weight}
    fold_options.pop("eps", None)
    if callable(options.get("penalty_factor")):
        fold_options["penalty_factor"] = compute_training_factors({"X": X, "y": y} | options, runner.resamples, index)
    if path.alphas is not None and path.moves is None:
        # Ridge's loss is a sum over the rows and not a mean, so its alpha is proportional to their weight.
        scale = training.total_weight / runner.resamples.design.total_weight if path.method == "ridge" else 1.0
        fold_options["alphas"] = path.alphas * scale
    return path_function(training.X, training.y, **fold_options)
