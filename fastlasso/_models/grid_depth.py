"""The depth of a default grid, for columns of unequal scale.

The largest columns set alpha_max, so a fixed depth can end before the others enter. The last model's gradient shows
whether it did: z_j = sqrt(n) * corr(x_j, residual) is the score statistic of column j, whatever its units.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import Design, GradientRequest
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._models.grids import Grid
from fastlasso._models.lasso_problem import LassoProblem
from fastlasso._models.lasso_run import LassoRun, solve_problem
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.progress_bar import Progress
from fastlasso._tolerances import MAX_INFORMATIVE_GAP, MIN_RELATIVE_LOSS
from fastlasso._types import Indices, Mask, Matrix, Vector

_MAX_EQUAL_SCALE_RATIO = 5.0  # standard deviations within this ratio count as equal
_MAX_EQUAL_FACTOR_RATIO = 100.0  # beyond this ratio, penalty factors have the effect of unequal scales
_MAX_SMALL_MODEL_SIZE = 64
_MIN_EXPLAINED_FRACTION = 0.05  # of the residual variance
_DISTANT_ALPHA_RATIO = 30.0  # a column is distant if it enters this far below the last alpha
_SIGNIFICANCE_MARGIN = 2.0  # added to sqrt(2 log p), the expected maximum of p null statistics
_MAX_STAGES = 12


class _LastModel(NamedTuple):
    """The model of one engine at the smallest alpha."""

    alpha: float
    coef: Matrix
    """Shape (tasks, p)."""
    correlations: Vector
    """See `_standardize_gradient`."""
    residual_variance: float


def adapt_grid(problem: LassoProblem, grid: Grid, progress: Progress) -> tuple[Grid, LassoRun | None]:
    """Lower the depth of a default `grid` until no column explains the last residual. The count of alphas is kept.

    Return the grid, and the finished run of `problem` on it if the search has computed that.
    """
    if not grid.is_default or grid.size < 2 or problem.alpha_max == 0:
        return grid, None
    has_equal_scales, has_equal_penalties = _compare_scales(problem)
    if has_equal_penalties:
        return grid, None
    default_depth = grid.depth
    for _ in range(_MAX_STAGES):
        run = solve_problem(problem, grid.create_alphas(problem.alpha_max), progress)
        if any(engine.records.count < grid.size for engine in run.engines):
            return grid, run  # max_features ended the path
        alpha_min = min(
            _estimate_alpha_min(run, engine_index, default_depth, has_equal_scales)
            for engine_index in range(len(run.engines))
        )
        if alpha_min == math.inf:
            return grid, run
        # Multiples of half a decade, so that rounding error and the storage format do not change the grid.
        half_decades = round(2 * math.log10(run.alphas[-1] / alpha_min))
        grid = grid._replace(depth=grid.depth * 10 ** (-half_decades / 2))
        progress.total = (progress.total or 0) + grid.size * len(run.engines)
    return grid, None


def _compare_scales(problem: LassoProblem) -> tuple[bool, bool]:
    """Return whether the penalised columns have equal scales after any standardising, and after their factors too."""
    parameters = problem.parameters
    columns = problem.options.columns
    column_std = parameters.column_std
    if columns.standardized is not None:
        column_std = column_std / columns.compute_scale(problem.design)
    is_penalised = parameters.lower < parameters.upper
    if columns.factors is None:
        has_equal_scales = _is_within_ratio(column_std[is_penalised], _MAX_EQUAL_SCALE_RATIO)
        return has_equal_scales, has_equal_scales
    is_penalised &= parameters.l1 + parameters.l2 > 0
    column_std = column_std[is_penalised]
    has_equal_scales = _is_within_ratio(column_std, _MAX_EQUAL_SCALE_RATIO)
    max_ratio = _MAX_EQUAL_FACTOR_RATIO if has_equal_scales else _MAX_EQUAL_SCALE_RATIO
    return has_equal_scales, _is_within_ratio(column_std / columns.factors[is_penalised], max_ratio)


def _is_within_ratio(values: Vector, max_ratio: float) -> bool:
    return bool(values[values.argmax()] <= max_ratio * values[values.argmin()])


def _estimate_alpha_min(run: LassoRun, engine_index: int, default_depth: float, has_equal_scales: bool) -> float:
    """Return the alpha that fits the columns which explain the last model's residual, or inf if there are none."""
    model = _read_last_model(run, engine_index)
    if model is None:
        return math.inf
    parameters = run.problem.parameters
    columns = np.flatnonzero(_find_explanatory_columns(model, run.problem.design, parameters, has_equal_scales))
    if not len(columns):
        return math.inf
    # The correlation at which a grid on standardised columns would end, or a fraction of the present one if lower.
    null_model = run.problem.null_models[engine_index]
    standardized_end = default_depth * _standardize_gradient(null_model.gradient.T, null_model.coef, parameters).max()
    reduced_correlations = math.sqrt(default_depth) * model.correlations[columns]
    final_correlations = np.minimum(standardized_end or math.inf, reduced_correlations)
    alphas = _estimate_alphas(model, columns, final_correlations, parameters)
    alphas = alphas[alphas < model.alpha / 2]
    return float(np.median(alphas)) if len(alphas) else math.inf


def _find_explanatory_columns(
    model: _LastModel, design: Design, parameters: PenaltyParameters, has_equal_scales: bool
) -> Mask:
    """Return the columns whose score statistic shows that they explain the residual of `model`."""
    explained_fractions = model.correlations**2 / model.residual_variance
    statistics = np.sqrt(design.n_samples * explained_fractions)
    model_size = np.count_nonzero(model.coef.any(axis=0))
    if not has_equal_scales and model_size <= min(design.n_samples / 2, _MAX_SMALL_MODEL_SIZE):
        # Score tests have little power with few rows, and a small model is cheap to continue, so z > 1 suffices.
        return statistics > 1.0
    is_significant = statistics > math.sqrt(2 * math.log(design.column_count)) + _SIGNIFICANCE_MARGIN
    # A weak column that is about to enter is normal at the end of any grid, as with word counts.
    thresholds = model.alpha * (parameters.l1 + parameters.l2)
    is_distant = _DISTANT_ALPHA_RATIO * model.correlations * parameters.column_std < thresholds
    return is_significant & (is_distant | (explained_fractions > _MIN_EXPLAINED_FRACTION))


def _estimate_alphas(
    model: _LastModel, columns: Indices, final_correlations: Vector, parameters: PenaltyParameters
) -> Vector:
    """Return the alpha at which each of `columns` would have its entry of `final_correlations`.

    At an optimum |gradient_j| = alpha * (l1_j + l2_j * |w_j|). Here w_j is taken at its unpenalised value.
    """
    column_std = parameters.column_std[columns]
    coef_norms = np.linalg.norm(model.coef[:, columns], axis=0) + model.correlations[columns] / column_std
    return final_correlations * column_std / (parameters.l1[columns] + parameters.l2[columns] * coef_norms)


def _read_last_model(run: LassoRun, engine_index: int) -> _LastModel | None:
    """Return None if the residual is only rounding error, or the model is too far from its optimum."""
    problem = run.problem
    design = problem.design
    target = problem.targets[engine_index]
    null_model = problem.null_models[engine_index]
    buffer = run.engines[engine_index].records
    loss = float(buffer["losses"][-1].sum())
    if null_model.loss == 0 or loss <= MIN_RELATIVE_LOSS * null_model.loss or buffer["gaps"][-1] > MAX_INFORMATIVE_GAP:
        return None
    coef = _get_last_coef(buffer, null_model.coef.shape)
    gradient = _compute_gradient(design, target, coef, float(buffer["intercepts"][-1].flat[0]))
    if design.response.family.is_least_squares:
        residual_variance = 2 * loss
    else:  # approximated from the fraction of the deviance that remains
        residual_variance = float(design.summary.y_variance[target].sum()) * loss / null_model.loss or math.inf
    correlations = _standardize_gradient(gradient, coef, problem.parameters)
    return _LastModel(run.alphas[-1], coef, correlations, residual_variance)


def _get_last_coef(buffer: PathBuffer, shape: tuple[int, ...]) -> Matrix:
    start = len(buffer["values"]) - buffer["counts"][-1]
    coef = np.zeros(shape)
    coef.flat[buffer["columns"][start:]] = buffer["values"][start:]
    return coef


def _compute_gradient(design: Design, target: int | slice, coef: Matrix, intercept: float) -> Matrix:
    """Return X'Sr, shaped like `coef`. The engine's own last gradient may be approximate outside its working set."""
    working_set = design.create_working_set()
    if not working_set.is_complete:
        working_set.update_columns(None, np.flatnonzero(coef.any(axis=0)))
    local_coef = coef.take(working_set.columns, axis=1)
    intercepts = None if design.response.family.is_least_squares else intercept + local_coef @ working_set.shift
    (result,) = design.compute_gradients([GradientRequest(working_set, local_coef, target, intercepts)])
    return result.gradient[:, : len(coef)].T


def _standardize_gradient(gradient: Matrix, coef: Matrix, parameters: PenaltyParameters) -> Vector:
    """Return each column's gradient norm over its standard deviation; 0 if it is unpenalised or blocked by a bound."""
    can_move = np.where(gradient > 0, coef < parameters.upper, coef > parameters.lower)
    can_move &= parameters.l1 + parameters.l2 > 0
    standardized = np.divide(gradient, parameters.column_std, out=np.zeros(coef.shape), where=can_move)
    return np.linalg.norm(standardized, axis=0)
