"""The engine for incremental stagewise: step on the working set while no other column can have the highest score.

If the fitted values move a distance d, the gradient of column j changes by at most d * std_j. So one pass over X
certifies a whole batch of steps in advance, and no step is ever rejected.
"""

import math

import numpy as np

from fastlasso._data.design import GradientRequest, GradientResult
from fastlasso._kernels.jit import WORK_PER_CALL
from fastlasso._kernels.stepwise.increments import (
    ScreeningBound,
    StagewiseStatus,
    StepRange,
    StepRule,
    StoredSteps,
    take_increments,
)
from fastlasso._solvers.path.problem import NullModel
from fastlasso._solvers.stepwise.base import StepwiseEngine
from fastlasso._solvers.stepwise.increment_path import IncrementPath
from fastlasso._solvers.stepwise.partial_gram import PartialGram, compute_partial_gram
from fastlasso._tolerances import CANCELLED_INCREMENT_FRACTION
from fastlasso._types import Indices, Matrix, Vector

_DEFAULT_STEP_DIVISOR = 500
"""A default step lowers no column's score by more than the initial highest score over this."""
_MAX_EQUAL_SENSITIVITY_RATIO = 5.0
"""Up to this ratio between the columns' std_j / l1_j, they share one default step."""
_STEP_REDUCTION = 10.0
_MODELS_PER_CALL = 256


class IncrementEngine(StepwiseEngine[IncrementPath]):
    """A step changes l1_j * w_j by `step_size` for the largest |gradient_j| / l1_j, and refits the unpenalised columns.

    If `step_size` is None and the columns' scales are unequal, the steps are adaptive: each column has its own, a
    column whose step is too long is skipped, and all steps shrink if the path would end while a column explains the
    residual.
    """

    def __init__(self, path: IncrementPath, null_model: NullModel, step_size: float | None, max_steps: int) -> None:
        super().__init__(path)
        l1_weights = self.penalty.l1_weights
        is_penalised = (l1_weights > 0) & self.penalty.is_usable
        self._penalised = is_penalised.nonzero()[0]
        self._score_scales = np.divide(1.0, l1_weights, out=np.zeros(len(l1_weights)), where=is_penalised)
        self._gradient = null_model.gradient[:, 0].copy()
        self._loss = null_model.loss
        self._rounding_error = null_model.rounding_error
        self._max_steps = max_steps
        self._partial_gram: PartialGram | None = None
        self._bound = ScreeningBound(0.0, 0.0, math.inf)
        self._initialise_increments(step_size, null_model.alpha_max)
        path.coef[:] = null_model.coef[0]
        if not self.working_set.is_complete:
            self._add_unpenalised_columns()
            self._screen_columns()
        columns = self.working_set.columns
        path.append_models(columns, path.coef[None, columns], np.array([self._loss]), steps=np.zeros(1, np.int64))
        self.completed_count = 1
        self.is_finished = null_model.alpha_max == 0 or max_steps == 0

    def propose_models(self) -> GradientRequest:
        path = self.path
        steps, coefs, losses, status = self._take_steps()
        last_step = int(steps[-1])
        self.is_finished = status == StagewiseStatus.FINISHED or last_step == self._max_steps
        if not self.working_set.is_complete:
            self._selector.growth_factor = 2 * self._selector.growth_factor if last_step == path.step_count else 1.0
        self._record_steps(steps, coefs, losses)
        return GradientRequest(self.working_set, coefs[-1:], path.target)

    def accept_models(self, result: GradientResult) -> None:
        self._gradient = result.gradient[:, 0]
        self._loss = float(result.losses[0])
        self._refine_gradient()
        self.completed_count = self.path.step_count
        if self.is_finished and self._should_reduce_increments():
            self._increments /= _STEP_REDUCTION
            self.is_finished = False
        if not (self.is_finished or self.working_set.is_complete):
            self._screen_columns()

    def _initialise_increments(self, step_size: float | None, alpha_max: float) -> None:
        self._increments = (step_size or 0.0) * self._score_scales
        self._is_adaptive = False
        if step_size is None:
            penalised = self._penalised
            self._increments[penalised], self._is_adaptive = _compute_default_increments(
                alpha_max, self._gradient[penalised], self._score_scales[penalised], self.penalty.column_std[penalised]
            )

    def _take_steps(self) -> tuple[Indices, Matrix, Vector, StagewiseStatus]:
        """Return the step numbers, working-set coefficients and losses of a batch of models, and why it ended."""
        path = self.path
        columns = self.working_set.columns
        partial_gram = self._update_partial_gram()
        self._refine_gradient()
        rule = self._create_step_rule(columns)
        stop = min(self._max_steps, path.step_count + int(WORK_PER_CALL / (len(columns) + 100)))
        out = StoredSteps(
            np.empty(_MODELS_PER_CALL, np.int64), np.empty((_MODELS_PER_CALL, len(columns))), np.empty(_MODELS_PER_CALL)
        )
        count, status = take_increments(
            partial_gram.gram,
            self._gradient[columns],
            self._rounding_error * self._working_penalty.column_std,
            rule,
            self._bound,
            StepRange(path.step_count, stop, path.stride),
            out,
        )
        coefs = out.coef_changes[:count]
        if len(partial_gram.unpenalised):
            coefs[:, partial_gram.unpenalised] = -coefs @ partial_gram.regression.T
        coefs += path.coef[columns]
        coefs[np.abs(coefs) < CANCELLED_INCREMENT_FRACTION * rule.increments] = 0.0
        return (
            out.steps[:count],
            coefs,
            np.maximum(self._loss - out.loss_decreases[:count], 0.0),
            StagewiseStatus(status),
        )

    def _record_steps(self, steps: Indices, coefs: Matrix, losses: Vector) -> None:
        """Advance the path to the last model. Store the new ones at multiples of the stride, and the path's last."""
        path = self.path
        columns = self.working_set.columns
        path.coef[columns] = coefs[-1]
        path.step_count = int(steps[-1])
        should_store = steps % path.stride == 0
        should_store[-1] |= self.is_finished
        should_store &= steps > path.models["steps"][-1]
        if should_store.any():
            path.append_models(columns, coefs[should_store], losses[should_store], steps=steps[should_store])
        path.update_stride()
        if not self.is_finished:
            path.discard_excess_models()

    def _update_partial_gram(self) -> PartialGram:
        """Regress the unpenalised columns out of the working set, unless its columns are unchanged."""
        if self._partial_gram is None or not np.array_equal(self._partial_gram.columns, self.working_set.columns):
            self._partial_gram = compute_partial_gram(self.working_set, self._working_penalty, self.path.target)
        return self._partial_gram

    def _refine_gradient(self) -> None:
        """Take the loss and the working columns' gradient from the QR factor, if the Gram is too inaccurate."""
        if self._partial_gram is None or self._partial_gram.loss is None:
            return
        columns = self._partial_gram.columns
        loss = self._partial_gram.loss
        coef = self.path.coef[None, columns]
        self._gradient[columns] = loss.compute_residuals(coef)[0] @ loss.matrix
        self._loss = float(loss.compute_losses(coef)[0])

    def _create_step_rule(self, columns: Indices) -> StepRule:
        increments = self._increments[columns]
        min_gradients = np.zeros(len(columns))
        if self._is_adaptive:
            # A step lowers the loss if |gradient| > increment * std^2 / 2. The margin exceeds the Gram's rounding.
            column_std = self.penalty.column_std[columns]
            min_gradients = (0.51 * increments * column_std + self._rounding_error) * column_std
        return StepRule(self._score_scales[columns], increments, min_gradients)

    def _should_reduce_increments(self) -> bool:
        """Whether steps are adaptive, and some sqrt(n) * corr(x_j, residual) exceeds its expected maximum for noise."""
        path = self.path
        if not self._is_adaptive or path.step_count == self._max_steps:
            return False
        penalised = self._penalised
        max_gradient = np.abs(self._gradient[penalised] / self.penalty.column_std[penalised]).max()
        standard_error = math.sqrt(2 * max(self._loss, 0.0) / self.design.n_samples)
        critical_value = math.sqrt(2 * math.log(len(penalised)))
        rounding_error = self._rounding_error + path.compute_rounding_errors(path.coef, self.penalty.column_std)
        return bool(max_gradient > critical_value * standard_error + 10 * rounding_error)

    def _screen_columns(self) -> None:
        """Choose the columns that could reach the highest score in the shortest distance, and bound the others."""
        penalised = self._penalised
        rule = self._create_step_rule(penalised)
        magnitudes = np.abs(self._gradient[penalised])
        scores = magnitudes * rule.score_scales
        min_scores = rule.min_gradients * rule.score_scales
        max_score = scores[magnitudes > rule.min_gradients].max(initial=0.0)
        sensitivities = self.penalty.column_std[penalised] * rule.score_scales
        distances = (np.maximum(max_score, min_scores) - scores) / sensitivities
        screening_scores = np.zeros(self.design.column_count)
        screening_scores[penalised] = 1 + 1 / (1 + distances / (math.sqrt(self.path.y_variance) or 1.0))
        self._update_working_set(screening_scores, self.path.coef[self.working_set.columns] != 0)

        is_outside = ~self._selector.in_working_set[penalised]
        max_distance = float(distances[is_outside].min(initial=np.inf))
        # Within max_distance, a column with min_scores >= max_score is skipped, so its score needs no bound.
        max_outside_score = float(scores[is_outside & (min_scores < max_score)].max(initial=0.0))
        # The highest bound is convex in the distance, so it stays under its chord from 0 to max_distance.
        slope = float(max_score - max_outside_score) / max_distance if max_distance > 0 else 0.0
        self._bound = ScreeningBound(max_outside_score, slope, max_distance)


def _compute_default_increments(
    alpha_max: float, gradient: Vector, score_scales: Vector, column_std: Vector
) -> tuple[Vector, bool]:
    """Return each penalised column's default change in w_j, and whether the sensitivities std_j / l1_j are unequal.

    Under one shared step, sensitivities in ratio R need up to _DEFAULT_STEP_DIVISOR * R^2 steps. So each column changes
    the fitted values by at least min(1, R / 25)^2 times the default for standardised columns. That minimum has no
    effect up to R = 5 and is continuous in R, so the steps of cross-validation folds remain comparable.
    """
    sensitivities = column_std * score_scales
    max_sensitivity = sensitivities.max(initial=0.0)
    increments = alpha_max / (_DEFAULT_STEP_DIVISOR * max_sensitivity**2 or 1.0) * score_scales
    ratio = max_sensitivity / sensitivities.min(initial=np.inf)
    if ratio <= _MAX_EQUAL_SENSITIVITY_RATIO:
        return increments, False
    standardised_step = np.abs(gradient / column_std).max() / _DEFAULT_STEP_DIVISOR
    min_fitted_change = standardised_step * min(1.0, ratio / _MAX_EQUAL_SENSITIVITY_RATIO**2) ** 2
    return np.maximum(increments, min_fitted_change / column_std), True
