"""Forward selection: stepwise regression, orthogonal matching pursuit and matching pursuit."""

from functools import partial
from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._inputs import options
from fastlasso._kernels.stepwise.greedy_scores import GreedyMethod
from fastlasso._models import assemble, stepping
from fastlasso._penalties.column_options import ColumnOptions, check_column_options
from fastlasso._resampling.path_traits import declare_path_traits
from fastlasso._results.degrees import ActiveGram
from fastlasso._results.path import Path
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.progress_bar import Progress
from fastlasso._solvers.stepwise.factored_paths import recompute_greedy_path
from fastlasso._solvers.stepwise.greedy_engine import GreedyEngine
from fastlasso._solvers.stepwise.greedy_path import GreedyPath, GreedyProblem
from fastlasso._solvers.stepwise.interpolation import select_models
from fastlasso._types import Indices, Matrix

_METHODS = {"stepwise": GreedyMethod.STEPWISE, "omp": GreedyMethod.OMP, "matching": GreedyMethod.MATCHING}
_DISPLAY_NAMES = {
    GreedyMethod.STEPWISE: "forward stepwise",
    GreedyMethod.OMP: "orthogonal matching pursuit",
    GreedyMethod.MATCHING: "matching pursuit",
}
_MATCHING_STEPS_PER_RANK = 10
_INITIAL_FEATURE_LIMIT = 32
_FEATURE_LIMIT_GROWTH = 3


@declare_path_traits(accepts_moments=True)
def forward_path(
    X: Any,
    y: Any = None,
    method: str = "stepwise",
    max_features: int | None = None,
    *,
    max_steps: int | None = None,
    fit_intercept: bool = True,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    progress: bool | None = None,
) -> Path:
    """Add one column at a time, from the empty model, until no column lowers the residual sum of squares.

    Parameters
    ----------
    X : array, sparse matrix, frame or Moments, of shape (n, p)
    y : array of shape (n,) or (n, k)
        Targets are fitted independently. One that ends early keeps its last model.
    method : {"stepwise", "omp", "matching"}
        "stepwise" takes the column whose least-squares refit lowers the RSS most. "omp" takes the one most
        correlated with the residual, and refits. "matching" takes that one too, but changes its coefficient
        alone, so it may take a column again.
    max_features : int
        The most columns to choose, not counting those with a factor of 0.
    max_steps : int
        The most steps. "matching" only approaches least squares, so its default is 10 min(n, p).
    fit_intercept : bool
    standardize : bool or mask of shape (p,)
        The path is the same either way, as a column's scale never affects the choice.
    sample_weight : array of shape (n,)
    penalty_factor : array of shape (p,), or callable (X, y, sample_weight) -> array
        Divides a column's correlation (its partial correlation, for "stepwise"). 0 keeps a column in every
        model, always refitted, and inf excludes it.
    progress : bool or None
        By default a bar appears after two seconds, in a terminal or notebook.

    Returns
    -------
    Path
        Model i is the one after i steps. `moves` lists (column, +1) as columns first enter, with one such
        list per target if there are several.
    """
    options.check_choice("method", method, tuple(_METHODS))
    max_features = stepping.check_optional_count("max_features", max_features)
    max_steps = stepping.check_optional_count("max_steps", max_steps)
    design = create_design(X, y, sample_weight, fit_intercept)
    column_options = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    column_options = column_options._replace(standardized=np.ones(design.column_count, bool))
    return _compute_path(design, column_options, _METHODS[method], max_features, max_steps, progress)


def compute_unscaled_omp_path(
    X: Any,
    y: Any,
    max_features: int | None,
    max_rss: float | None,
    *,
    fit_intercept: bool,
    standardize: Any,
    sample_weight: Any,
    penalty_factor: Any,
    progress: bool | None,
) -> Path:
    """Return the OMP path that selects by inner products, as scikit-learn does: only `standardize` rescales columns.

    With `max_rss` in place of `max_features`, the path continues at least until every target's RSS is that small.
    """
    design = create_design(X, y, sample_weight, fit_intercept)
    column_options = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    feature_limit = max_features or _INITIAL_FEATURE_LIMIT
    while True:
        path = _compute_path(design, column_options, GreedyMethod.OMP, feature_limit, None, progress)
        if max_rss is None or len(path) <= feature_limit or path.deviances[-1].max() <= max_rss:
            return path
        feature_limit *= _FEATURE_LIMIT_GROWTH


def _compute_path(
    design: Design,
    column_options: ColumnOptions,
    method: GreedyMethod,
    max_features: int | None,
    max_steps: int | None,
    progress: bool | None,
) -> Path:
    if max_features is None:
        max_features = design.column_count
    if max_steps is None:
        max_steps = design.max_rank * _MATCHING_STEPS_PER_RANK
    if method != GreedyMethod.MATCHING:
        max_steps = min(max_steps, max_features, design.max_rank)
    design = stepping.choose_design_for_steps(design, 2 * min(max_steps, max_features))
    penalty = stepping.create_l1_penalty(design, column_options)
    problem = GreedyProblem(design, penalty, method, max_features, max_steps)
    with Progress(progress, (max_steps + 1) * design.n_targets, "step") as bar:
        paths = stepping.run_targets(design, partial(GreedyEngine, problem), bar)
    stepping.refine_paths(paths, recompute_greedy_path)
    steps = np.arange(max(path.step_count for path in paths) + 1)
    is_refitted = method != GreedyMethod.MATCHING
    return stepping.create_path_from_buffers(
        design,
        _DISPLAY_NAMES[method],
        penalty,
        [_pad_with_last_model(path, steps) for path in paths],
        steps=steps,
        moves=stepping.unwrap_moves([path.moves for path in paths]),
        degrees_of_freedom=_count_refitted(paths, steps) if is_refitted else _create_active_gram(design, paths),
    )


def _pad_with_last_model(path: GreedyPath, steps: Indices) -> PathBuffer:
    """Return a model for each of `steps`. A path that ended earlier repeats its last."""
    if path.models.count == len(steps):
        return path.models
    return select_models(path.models, np.minimum(steps, path.step_count))


def _count_refitted(paths: list[GreedyPath], steps: Indices) -> Matrix:
    """Return the number of refitted columns at each of `steps`, with a column per target if there are several."""
    forced_counts = np.array([path.forced_count for path in paths], np.float64)
    step_counts = [path.step_count for path in paths]
    return assemble.squeeze_target_axis(forced_counts + np.minimum(steps[:, None], step_counts))


def _create_active_gram(design: Design, paths: list[GreedyPath]) -> ActiveGram:
    """Return the Gram from which df is computed on first use, as the columns of matching pursuit may be dependent."""
    support = np.flatnonzero(np.any([path.coef for path in paths], axis=0))
    upper = np.full(len(support), np.inf)
    return ActiveGram(support, design.compute_gram(support), np.zeros(len(support)), -upper, upper)
