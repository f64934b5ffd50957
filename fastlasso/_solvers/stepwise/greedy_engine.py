"""The engine for forward selection: take a batch of steps on the working set, and verify each choice in one pass."""

import math

import numpy as np

from fastlasso._data.design import GradientRequest, GradientResult
from fastlasso._kernels.simd import PANEL
from fastlasso._kernels.stepwise.greedy import GreedySteps, take_greedy_steps, verify_greedy_steps
from fastlasso._kernels.stepwise.greedy_scores import ColumnState, GreedyMethod
from fastlasso._kernels.stepwise.selection_order import predict_selection_order
from fastlasso._solvers.stepwise.base import StepwiseEngine
from fastlasso._solvers.stepwise.greedy_path import GreedyPath, GreedyProblem
from fastlasso._tolerances import RELATIVE_ROUNDING_ERROR
from fastlasso._types import Matrix, Vector

_BASE_GROWTH_FACTOR = 0.6
"""Scores become stale within a few steps, so more candidate columns would barely lengthen a batch."""
_MAX_BATCH_SIZE = 4 * PANEL
_SCORE_OFFSET = 0.5
"""A step changes the residual so much that a fifth of the best score should still pass the selector's threshold."""


class GreedyEngine(StepwiseEngine[GreedyPath]):
    """The factor holds the refitted columns: the forced ones, and except in matching pursuit the selected ones."""

    def __init__(self, problem: GreedyProblem, target: int) -> None:
        super().__init__(GreedyPath(problem, target))
        self._problem = problem
        self._state = problem.create_column_state(target)
        self._loss = self.path.y_variance / 2
        self._predicted_count = 0
        """The number of further steps whose columns were predicted, and are in the working set."""
        if not self.working_set.is_complete:
            self._initialise_working_set()

    def propose_models(self) -> GradientRequest:
        working_set = self.working_set
        columns = working_set.columns
        self._resize_factor(self._problem.max_rank)
        self._refitted_count = int(self._factor.counts[0])
        self._steps = _allocate_steps(self._choose_batch_size(), self.path.coef[columns], self._loss)
        self._proposed_count = take_greedy_steps(
            working_set.gram,
            self._working_penalty.column_std,
            columns,
            self._factor,
            self._problem.method.value,
            self.path.y_variance / 2,
            self._state if working_set.is_complete else ColumnState._make(field[columns] for field in self._state),
            self._steps,
        )
        # With y = 0, the gradient of a direction v is -Gv.
        request_count = 0 if working_set.is_complete else max(self._proposed_count, 1)
        return GradientRequest(working_set, self._steps.directions[:request_count], None)

    def accept_models(self, result: GradientResult) -> None:
        path = self.path
        if self.working_set.is_complete:
            self._record_steps(self._proposed_count)
            self.is_finished |= self._proposed_count < len(self._steps.lengths)
        else:
            count = self._proposed_count
            accepted_count = self._verify_steps(
                result.gradient, self._steps.scores[:count], self._steps.lengths[:count]
            )
            self._record_steps(accepted_count)
            if not self.is_finished:
                self._prepare_next_batch(accepted_count)
        if self.is_finished:
            path.has_false_dependence = self._has_false_dependence()
            if not path.models.count:
                columns = self.working_set.columns
                path.append_models(columns, path.coef[None, columns], np.array([self._loss]))
        self.completed_count = path.models.count

    def _initialise_working_set(self) -> None:
        self._scores = np.empty(self.design.column_count)
        self._selector.growth_factor = _BASE_GROWTH_FACTOR
        self._add_unpenalised_columns()
        self._predicted_count = self._add_predicted_columns()
        if not self._predicted_count:
            self._verify_steps(np.empty((0, 1)), np.empty(0), np.empty(0))  # with no steps, it only sets the scores
            self._screen_columns()

    def _add_predicted_columns(self) -> int:
        """Run the selection on the rows of X if that is cheap, add the columns it selects, and return their count."""
        problem = self._problem
        if problem.prediction_data is None:
            return 0
        columns, normalised_weights = problem.prediction_data
        order = np.empty(problem.max_rank, np.int64)
        state = problem.create_column_state(self.path.target)
        rounding_error = RELATIVE_ROUNDING_ERROR * math.sqrt(self.path.y_variance)
        count = predict_selection_order(columns, normalised_weights, problem.method.value, rounding_error, state, order)
        order = order[:count]
        self._add_columns(order[~self._selector.in_working_set[order]])
        return count

    def _choose_batch_size(self) -> int:
        remaining_count = self._problem.max_steps - self.path.step_count
        if not self.path.models.count:
            remaining_count += self._problem.unpenalised_count
        if self.working_set.is_complete:
            return min(remaining_count, self._estimate_steps_per_call())
        return min(remaining_count, max(PANEL, self._predicted_count), _MAX_BATCH_SIZE)

    def _verify_steps(self, gradient_slopes: Matrix, step_scores: Vector, step_lengths: Vector) -> int:
        """Return how many leading steps no outside column would have won. Update the state and scores past them."""
        columns = self.working_set.columns
        rounding_error = self.path.compute_rounding_errors(self.path.coef[columns], self.penalty.column_std[columns])
        return verify_greedy_steps(
            gradient_slopes,
            step_scores,
            step_lengths,
            self._problem.method.value,
            self._selector.in_working_set,
            float(rounding_error),
            self._state,
            self._scores,
        )

    def _record_steps(self, accepted_count: int) -> None:
        """Store the models after the first `accepted_count` steps, and truncate the factor to them.

        Steps along forced columns come first, and only the model after the last of them is stored.
        """
        path = self.path
        problem = self._problem
        steps = self._steps
        columns = self.working_set.columns
        selected_indices = steps.selected_indices[:accepted_count]
        forced_count = 0
        if problem.unpenalised_count:
            forced_count = int(np.count_nonzero(problem.divisors[selected_indices] == 0))
        self._factor.counts[0] = self._refitted_count + (
            forced_count if problem.method == GreedyMethod.MATCHING else accepted_count
        )
        path.forced_count += forced_count
        count = forced_count + path.record_steps(selected_indices[forced_count:].tolist())
        path.coef[columns] = steps.coefs[count]
        self._loss = float(steps.losses[count])
        if count > forced_count:
            new_models = slice(1 if path.models.count else forced_count, count + 1)
            path.append_models(columns, steps.coefs[new_models], steps.losses[new_models])
        if problem.max_steps:
            self.is_finished = count < accepted_count or path.step_count == problem.max_steps
        else:  # more forced columns may follow, until a batch has none
            self.is_finished = count < accepted_count or accepted_count == 0

    def _prepare_next_batch(self, accepted_count: int) -> None:
        """Exclude the columns that were refitted or proved dependent, then finish or update the working set."""
        steps = self._steps
        factor_size = int(self._factor.counts[0])
        refitted = steps.selected_indices[: factor_size - self._refitted_count]
        is_rejected = (steps.rejection_steps > 0) & (steps.rejection_steps <= accepted_count + 1)
        excluded = np.concatenate((refitted, self.working_set.columns[is_rejected]))
        self._state.unexplained_variances[excluded] = 0.0
        self._scores[excluded] = 0.0
        self.is_finished = factor_size == self.design.max_rank or not self._scores.any()
        self._selector.growth_factor = _BASE_GROWTH_FACTOR if accepted_count else 2 * self._selector.growth_factor
        was_prediction_correct = 0 < accepted_count == self._proposed_count
        self._predicted_count = max(self._predicted_count - accepted_count, 0) if was_prediction_correct else 0
        if not self.is_finished and not self._predicted_count:
            self._screen_columns()

    def _screen_columns(self) -> None:
        columns = self.working_set.columns
        scores = self._scores
        is_required = (self.path.coef[columns] != 0) | (self._problem.divisors[columns] == 0)
        is_required[self._factor.active_indices[: self._factor.counts[0]]] = True
        scores[columns[is_required]] = 0.0
        self._update_working_set(_SCORE_OFFSET + scores / (scores.max() or 1.0), is_required)

    def _has_false_dependence(self) -> bool:
        """Whether a column with no unexplained variance left has a gradient of over ten times its rounding error."""
        column_std = self.penalty.column_std
        dependent = (self._state.unexplained_variances <= self._problem.dependence_thresholds).nonzero()[0]
        max_error = 10 * self.path.compute_rounding_errors(self.path.coef, column_std)
        return bool(np.count_nonzero(np.abs(self._state.gradient[dependent]) > max_error * column_std[dependent]))


def _allocate_steps(step_count: int, coef: Vector, loss: float) -> GreedySteps:
    """Return an empty batch of `step_count` steps from the model `coef` on the working set, whose loss is `loss`."""
    column_count = len(coef)
    coefs = np.empty((step_count + 1, column_count))
    coefs[0] = coef
    losses = np.empty(step_count + 1)
    losses[0] = loss
    selected_indices = np.empty(step_count, np.int64)
    scores = np.empty(step_count)
    directions = np.zeros((step_count, column_count))
    lengths = np.empty(step_count)
    rejection_steps = np.zeros(column_count, np.int64)
    return GreedySteps(selected_indices, scores, directions, lengths, coefs, losses, rejection_steps)
