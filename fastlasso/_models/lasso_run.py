"""One run of a lasso problem on a grid of alphas, and its models: as plain arrays for scoring, or as a result."""

from functools import cached_property
from typing import Any

import numpy as np

from fastlasso._data.rows import RowDesign
from fastlasso._data.validation.validation_set import LinearModels
from fastlasso._models import assemble
from fastlasso._models.lasso_problem import LassoProblem
from fastlasso._numerics.memory import allocate_array
from fastlasso._results.coefficients import SparseRows
from fastlasso._results.degrees import ActiveGram
from fastlasso._results.dependencies import MAX_GRAM_COLUMNS, LazyColumnBasis
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path
from fastlasso._solvers.driver import run_engines
from fastlasso._solvers.path.null_model import compute_intercept_only_loss
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.progress_bar import Progress
from fastlasso._solvers.refinement.path import RefinementTask, refine_records
from fastlasso._types import Indices, Matrix, Vector

_SMALL_DF_GRAM_COLUMNS = 1500  # a Path may store a Gram of this size for `df`, however small the data


class LassoRun:
    """The engines of `problem` on `alphas`. Every member but `engines` needs them to have finished."""

    def __init__(self, problem: LassoProblem, alphas: Vector, warm_start: Matrix | None = None) -> None:
        self.problem = problem
        self.alphas = alphas
        self.engines = problem.create_engines(alphas, warm_start)

    @property
    def is_empty(self) -> bool:
        """Whether the first model of some engine already exceeded `max_features`."""
        return not all(engine.records.count for engine in self.engines)

    @cached_property
    def buffers(self) -> list[PathBuffer]:
        """The models of each engine, after those that rounding error made inaccurate have been solved again."""
        return [self._refine_models(index) for index in range(len(self.engines))]

    def _refine_models(self, engine_index: int) -> PathBuffer:
        problem = self.problem
        settings = problem.options.settings
        buffer = self.engines[engine_index].records
        if not buffer.count:
            raise ValueError(
                f"The first model already has more than max_features={settings.max_features} features. "
                "Start at a larger alpha."
            )
        target = problem.targets[engine_index]
        null_loss = problem.null_models[engine_index].loss
        task = RefinementTask(problem.design, target, problem.penalty, null_loss, settings.tol, settings.max_iter)
        return refine_records(task, self.alphas, buffer)

    @cached_property
    def model_count(self) -> int:
        """The number of alphas that every engine solved. `max_features` may end them early."""
        return min([buffer.count for buffer in self.buffers])

    @property
    def gaps(self) -> Vector:
        """The relative gap of each model: the largest over the targets."""
        return self._compute_maximum("gaps")

    def _stack_statistics(self, name: str) -> Matrix:
        """Return the statistic `name` with shape (models, targets)."""
        return assemble.stack_statistics(self.buffers, name, self.model_count)

    def _get_statistic(self, name: str) -> Matrix:
        """Return the statistic `name` as results have it: with shape (models, targets), or (models,) for one target."""
        if self.problem.design.n_targets == 1:
            return self.buffers[0][name].ravel()
        return self._stack_statistics(name)

    def _compute_maximum(self, name: str) -> Any:
        """Return the largest value of the statistic `name` over the engines, for each model."""
        if len(self.buffers) == 1:
            return self.buffers[0][name]
        return self._stack_statistics(name).max(axis=1)

    def _join_rows(self) -> SparseRows:
        width = self.problem.penalty.task_count * self.problem.design.column_count
        return assemble.join_coefficient_rows(self.buffers, self.model_count, width)

    def create_linear_models(self) -> LinearModels:
        """Return the models as dense coefficients on the columns that any of them uses."""
        design = self.problem.design
        if design.n_targets == 1:
            columns, coefs = _expand_buffer(self.buffers[0], design.column_count)
        else:
            columns, coefs = self._join_rows().compact_columns(design.column_count)
        coefs = coefs.reshape(self.model_count, design.n_targets, len(columns))
        return LinearModels(columns, coefs, self._stack_statistics("intercepts"))

    def create_path(self) -> Path:
        design = self.problem.design
        options = self.problem.options
        rows = self._join_rows()
        gaps = self.gaps
        return Path(
            rows=rows,
            alphas=self.alphas[: self.model_count],
            gaps=gaps,
            converged=gaps <= options.settings.tol,
            intercepts=self._get_statistic("intercepts"),
            deviances=2 * design.total_weight * self._get_statistic("losses"),
            null_deviance=assemble.squeeze_target_axis(self._compute_null_deviances()),
            n_iter=self._compute_maximum("n_iter"),
            histories=assemble.sum_histories(self.buffers, self.model_count),
            degrees_of_freedom=self._get_degrees_of_freedom(rows),
            noise_variance=assemble.estimate_noise_variance(design, self.problem.penalty.is_usable),
            l1_ratio=options.l1_ratio,
            n_samples=design.n_samples,
            fit_intercept=design.fit_intercept,
            **assemble.get_model_fields(design, options.method),
        )

    def create_fit(self) -> Fit:
        """Return the model of a run on one alpha. It equals `create_path()[0]`, at a fraction of the cost."""
        design = self.problem.design
        options = self.problem.options
        coef = np.zeros((design.n_targets, design.column_count))
        for engine_coef, buffer in zip(coef.reshape(len(self.buffers), -1), self.buffers, strict=True):
            engine_coef[buffer["columns"]] = buffer["values"]
        gap = float(self.gaps[0])
        null_deviances = self._compute_null_deviances()
        explained_deviances = null_deviances - 2 * design.total_weight * self._stack_statistics("losses")[0]
        histories = assemble.sum_histories(self.buffers, 1)
        return Fit(
            coef=coef[0] if design.n_targets == 1 else coef,
            intercept=assemble.squeeze_target_axis(self._stack_statistics("intercepts")[0]),
            alpha=float(self.alphas[0]),
            gap=gap,
            converged=gap <= options.settings.tol,
            n_iter=int(self._compute_maximum("n_iter")[0]),
            history=None if histories is None else histories[0],
            r2=assemble.squeeze_target_axis(explained_deviances / np.where(null_deviances > 0, null_deviances, np.inf)),
            l1_ratio=options.l1_ratio,
            **assemble.get_model_fields(design, options.method),
        )

    def _compute_null_deviances(self) -> Vector:
        """Return the deviance of each target's model with no column, not even an unpenalised one."""
        design = self.problem.design
        if design.response.family.is_least_squares:
            return design.total_weight * design.summary.y_variance
        penalty = self.problem.penalty
        losses = [compute_intercept_only_loss(design, target, penalty) for target in range(design.n_targets)]
        return 2 * design.total_weight * np.array(losses)

    def _get_degrees_of_freedom(self, rows: SparseRows) -> Vector | ActiveGram | None:
        """Return df without the intercept, or what `Path.df` computes it from, or None if there is no formula."""
        design = self.problem.design
        options = self.problem.options
        if not options.penalty_spec.is_separable:
            return None  # a group shrinks along its own direction, so df is not a count of columns
        known_df = self._stack_statistics("df" if "df" in self.buffers[0] else "counts").astype(float)
        is_unknown = np.isnan(known_df)
        if not np.count_nonzero(is_unknown):
            return assemble.squeeze_target_axis(known_df)
        if not design.response.family.is_least_squares and options.l1_ratio < 1:
            return None  # the hat matrix changes with the Hessian weights of each model
        is_used = np.zeros(design.column_count, bool)
        is_used[rows.columns[np.repeat(is_unknown.any(axis=1), rows.counts)] % design.column_count] = True
        return self._create_active_gram(np.flatnonzero(is_used), known_df)

    def _create_active_gram(self, columns: Indices, known_df: Matrix) -> ActiveGram | None:
        design = self.problem.design
        penalty = self.problem.penalty.select_columns(columns)
        max_entries = min(max(design.max_gram_entries, _SMALL_DF_GRAM_COLUMNS**2), MAX_GRAM_COLUMNS**2)
        gram: Matrix | LazyColumnBasis
        if len(columns) and isinstance(design, RowDesign) and design.storage.is_sparse and not penalty.has_ridge:
            gram = LazyColumnBasis(design, columns)
        elif len(columns) ** 2 <= max_entries:
            gram = design.compute_gram(columns)
        else:
            return None  # the Gram would be much larger than the data
        return ActiveGram(columns, gram, penalty.l2_weights, penalty.lower, penalty.upper, known_df)


def solve_problem(
    problem: LassoProblem, alphas: Vector, progress: Progress, warm_start: Matrix | None = None
) -> LassoRun:
    """Return the finished run of `problem` on `alphas`. `warm_start` is that of `create_engines`."""
    run = LassoRun(problem, alphas, warm_start)
    run_engines(problem.design, run.engines, progress)
    return run


def _expand_buffer(buffer: PathBuffer, column_count: int) -> tuple[Indices, Matrix]:
    """Return the columns that the models of one target use, and their coefficients with a row per model."""
    entry_columns = buffer["columns"]
    is_used = np.zeros(column_count, bool)
    is_used[entry_columns] = True
    columns = is_used.nonzero()[0]
    positions = np.empty(column_count, np.int64)
    positions[columns] = np.arange(len(columns))
    flat_indices = (np.arange(buffer.count) * len(columns)).repeat(buffer["counts"])
    flat_indices += positions.take(entry_columns)
    coefs = allocate_array((buffer.count, len(columns)), "The coefficients", "Ask for fewer alphas.", zeroed=True)
    coefs.ravel()[flat_indices] = buffer["values"]
    return columns, coefs
