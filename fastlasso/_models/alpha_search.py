"""Cross-validation of one lasso problem over its grid of alphas."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlasso._data.validation.metrics import Metric
from fastlasso._models.grid_depth import adapt_grid
from fastlasso._models.grids import Grid
from fastlasso._models.lasso_problem import LassoProblem
from fastlasso._models.lasso_run import LassoRun, solve_problem
from fastlasso._models.relaxation import relax_models, relax_path
from fastlasso._resampling.runner import Job, ResamplingRunner
from fastlasso._resampling.selection import average_folds, create_selection, is_improving_at_edge, pad_with_last
from fastlasso._results.path import Selection
from fastlasso._solvers.progress_bar import Progress
from fastlasso._tolerances import GRID_COUNT_ROUNDING
from fastlasso._types import Indices, Matrix, Vector

_EXTENSION_DECADES = (0.25, 0.5, 1.0, 2.0)  # a default grid grows in stages, as its smallest alphas cost the most
_MIN_EXTENSION_RATIO = 0.1  # between consecutive alphas of an extension


class _FoldResult(NamedTuple):
    """What is kept of one fold's run."""

    errors: list[Vector]
    """For each gamma, the test error at each alpha."""
    gaps: Vector
    columns: Indices
    last_coef: Matrix | None
    """The last model on `columns`, with a row per target, or None if the path ended early."""


class AlphaSearch:
    """Fits `problem` on the folds of `runner` and then on all rows.

    `fold_factors` has the penalty factors of each fold. With `relax`, every gamma is evaluated too.
    """

    def __init__(
        self,
        problem: LassoProblem,
        runner: ResamplingRunner,
        fold_factors: Sequence[Vector | None],
        metric: Metric,
        relax: bool,
        progress: Progress,
    ) -> None:
        self._problem = problem
        self._runner = runner
        self._fold_factors = fold_factors
        self._metric = metric
        self._relax = relax
        self._progress = progress
        self._fold_problems: dict[int, LassoProblem] = {}
        self._last_results: list[_FoldResult] = []
        self.gaps: list[Vector] = []
        """The gaps of every run so far, for one convergence warning."""

    def select_models(self, grid: Grid) -> list[Selection]:
        """Return a selection for each gamma, or only one without `relax`."""
        problem = self._problem
        grid, run = adapt_grid(problem, grid, self._progress)
        alphas = grid.create_alphas(problem.alpha_max)
        fold_errors = self._evaluate_folds(alphas)
        if grid.is_default and grid.size > 1:
            alphas, fold_errors = self._extend_grid(grid, alphas, fold_errors)
        if run is None or len(alphas) > grid.size:
            run = solve_problem(problem, alphas, self._progress)
        self.gaps.append(run.gaps)
        path = run.create_path()
        paths = relax_path(problem, path, run.create_linear_models()) if self._relax else [path]
        return [
            create_selection(gamma_path, self._metric.name, errors, self._runner.test_weights)
            for gamma_path, errors in zip(paths, fold_errors, strict=True)
        ]

    def _extend_grid(self, grid: Grid, alphas: Vector, fold_errors: Matrix) -> tuple[Vector, Matrix]:
        """Append smaller alphas and their errors, with the spacing of `grid`, while the error still decreases."""
        ratio = max(grid.depth ** (1 / (grid.size - 1)), _MIN_EXTENSION_RATIO)
        for decades in _EXTENSION_DECADES:
            if not self._should_extend(alphas, fold_errors):
                break
            count = grid.size + int(decades / -math.log10(ratio) + GRID_COUNT_ROUNDING) - len(alphas)
            if count == 0:
                continue
            extension = alphas[-1] * ratio ** np.arange(1, count + 1)
            path_count = (len(self._runner) + 1) * self._problem.design.n_targets
            self._progress.total = (self._progress.total or 0) + path_count * count
            fold_errors = np.concatenate((fold_errors, self._evaluate_folds(extension)), axis=2)
            alphas = np.concatenate((alphas, extension))
        return alphas, fold_errors

    def _should_extend(self, alphas: Vector, fold_errors: Matrix) -> bool:
        """Return whether every fold reached the last alpha, and the error of the best gamma still decreases there."""
        if any(result.last_coef is None for result in self._last_results):
            return False
        fold_weights = self._runner.test_weights
        best_gamma = (fold_weights @ fold_errors).min(axis=1).argmin() if self._relax else 0
        errors, standard_errors = average_folds(fold_errors[best_gamma], fold_weights)
        return is_improving_at_edge(alphas, errors, standard_errors, len(alphas) - 1)

    def _evaluate_folds(self, alphas: Vector) -> Matrix:
        """Continue every fold's path on `alphas`. Return the test errors, with shape (gammas, folds, alphas)."""
        self._last_results = self._runner.run_jobs(partial(self._start_fold, alphas), self._progress)
        self.gaps += [result.gaps for result in self._last_results]
        return np.array([result.errors for result in self._last_results]).swapaxes(0, 1).copy()

    def _start_fold(self, alphas: Vector, index: int) -> Job[_FoldResult]:
        problem = self._get_fold_problem(index)
        warm_start = _create_warm_start(problem, self._last_results[index]) if self._last_results else None
        run = LassoRun(problem, alphas, warm_start)
        return Job(run.engines, partial(self._finish_fold, run, index))

    def _get_fold_problem(self, index: int) -> LassoProblem:
        """Return the problem of fold `index`. It is kept for an extension of the grid if memory allows."""
        problem = self._fold_problems.get(index)
        if problem is None:
            design = self._runner.get_training_design(index)
            problem = self._problem.create_training_problem(design, self._fold_factors[index])
            if self._runner.is_single_batch:
                self._fold_problems[index] = problem
        return problem

    def _finish_fold(self, run: LassoRun, index: int) -> _FoldResult:
        if run.is_empty:
            return self._keep_earlier_model(run, index)
        return self._score_models(run, index)

    def _score_models(self, run: LassoRun, index: int) -> _FoldResult:
        models = run.create_linear_models()
        candidates = relax_models(run.problem, models) if self._relax else [models]
        validation_set = self._runner.validation_sets[index]
        errors = [
            pad_with_last(validation_set.compute_errors(candidate, self._metric), len(run.alphas))
            for candidate in candidates
        ]
        last_coef = models.coefs[-1].copy() if run.model_count == len(run.alphas) else None
        return _FoldResult(errors, run.gaps, models.columns, last_coef)

    def _keep_earlier_model(self, run: LassoRun, index: int) -> _FoldResult:
        """Return the result of a fold that `max_features` ends at once: its previous model, or else its null model."""
        if self._last_results:
            earlier = self._last_results[index]
        else:
            null_run = solve_problem(run.problem, np.array([run.problem.alpha_max]), self._progress)
            earlier = self._score_models(null_run, index)
        errors = [np.full(len(run.alphas), gamma_errors[-1]) for gamma_errors in earlier.errors]
        return earlier._replace(errors=errors, last_coef=None)


def _create_warm_start(problem: LassoProblem, result: _FoldResult) -> Matrix:
    """Return the last model of `result` on all columns."""
    coef = np.zeros((problem.design.n_targets, problem.design.column_count))
    coef[:, result.columns] = result.last_coef
    # A model that was interpolated between knots may exceed a bound by a rounding error.
    return coef if problem.options.bounds is None else problem.clip_coefficients(coef)
