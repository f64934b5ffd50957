"""Incremental forward stagewise regression."""

from typing import Any

from fastlasso._data.factory import create_design
from fastlasso._inputs import options
from fastlasso._models import stepping
from fastlasso._penalties.column_options import check_column_options
from fastlasso._resampling.path_traits import declare_path_traits
from fastlasso._results.path import Path
from fastlasso._solvers.path.null_model import fit_null_model
from fastlasso._solvers.progress_bar import Progress
from fastlasso._solvers.stepwise.increment_engine import IncrementEngine
from fastlasso._solvers.stepwise.increment_path import IncrementPath

_DEFAULT_MAX_STEPS = 10_000_000


@declare_path_traits(accepts_moments=True)
def stagewise_path(
    X: Any,
    y: Any = None,
    step: float | None = None,
    max_steps: int | None = None,
    *,
    keep: int = 1000,
    fit_intercept: bool = True,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    progress: bool | None = None,
) -> Path:
    """Move the coefficient with the largest |x_j'Sr| / f_j by a small step, until that would not lower the RSS.

    As the step shrinks, the path tends to that of `lars_path(method="stagewise")`.

    Parameters
    ----------
    X : array, sparse matrix, frame or Moments, of shape (n, p)
    y : array of shape (n,) or (n, k)
        Targets are fitted independently. One that ends early keeps its last model.
    step : float
        The change in f_j w_j, with w_j in standard units if its column is standardised. By default, the
        largest that changes no column's |x_j'Sr| / f_j by more than 1/500 of the largest at the start.
        If std(x_j) / f_j varies by more than a factor of 5, each column has its own default step instead,
        and the path continues until no column explains the residual.
    max_steps : int
        The most steps: ten million by default.
    keep : int
        The most models to store. They are the first, the last, and every 2^m-th between them.
    fit_intercept, standardize, sample_weight, progress
        As in `lars_path`.
    penalty_factor : array of shape (p,), or callable (X, y, sample_weight) -> array
        A column with factor 0 is refitted by least squares at every step, and inf excludes it.

    Returns
    -------
    Path
        `steps` holds each model's step count. It has no `df`.
    """
    step_size = None if step is None else options.check_real("step", step, exclude_low=True)
    max_steps = stepping.check_optional_count("max_steps", max_steps)
    max_model_count = options.check_integer("keep", keep, 2)
    design = create_design(X, y, sample_weight, fit_intercept)
    column_options = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    design = stepping.choose_design_for_steps(design, max_steps)
    penalty = stepping.create_l1_penalty(design, column_options)
    step_limit = _DEFAULT_MAX_STEPS if max_steps is None else max_steps

    def create_engine(target: int) -> IncrementEngine:
        path = IncrementPath(design, target, penalty, max_model_count)
        return IncrementEngine(path, fit_null_model(design, target, penalty), step_size, step_limit)

    with Progress(progress, None if max_steps is None else max_steps * design.n_targets, "step") as bar:
        paths = stepping.run_targets(design, create_engine, bar)
    steps = max(paths, key=lambda path: path.step_count).compute_output_steps()
    buffers = [path.select_steps(steps) for path in paths]
    return stepping.create_path_from_buffers(design, "incremental stagewise", penalty, buffers, steps=steps)
