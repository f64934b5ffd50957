"""Approximate Newton steps on sparse columns, by coordinate descent that forms no Gram."""

import math
from functools import cached_property

import numpy as np

from fastlasso._data.loss.gathered import GatheredLoss
from fastlasso._kernels.jit import WORK_PER_CALL
from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._kernels.newton.iteration import MAX_BACKTRACKS
from fastlasso._kernels.newton.sparse_batch_step import LaneProblem, descend_quadratic_models
from fastlasso._kernels.newton.sparse_step import descend_quadratic_model
from fastlasso._kernels.newton.state import Iterates
from fastlasso._kernels.simd import WIDTH
from fastlasso._numerics import cost_model
from fastlasso._numerics.memory import allocate_aligned
from fastlasso._solvers.newton.objective import Objective
from fastlasso._solvers.newton.step_solver import StepSolver
from fastlasso._solvers.quadratic.iterative_budget import IterativeBudget, is_worth_iterating
from fastlasso._tolerances import MIN_SWEEP_REDUCTION, SWEEP_REDUCTION
from fastlasso._types import Indices, Matrix, Vector

_MIN_SCREENING_SCORE = 0.95  # sweeps include a column at 0 if its gradient exceeds this fraction of its threshold
_MAX_SWEEPS_PER_STEP = 200
_SETUP_SWEEPS = 1  # the cost of the Hessian's diagonal


class MatrixFreeSolver(StepSolver):
    """Each of up to WIDTH models has its exact Hessian. `budget` compares the sweeps with a factored Hessian."""

    def __init__(self, objective: Objective, iterates: Iterates, matrix: CscView, budget: IterativeBudget) -> None:
        assert isinstance(objective.loss, GatheredLoss)
        self._objective = objective
        self._loss = objective.loss
        self._iterates = iterates
        self._matrix = matrix
        self._budget = budget
        self._entry_counts = (matrix.stops - matrix.starts).astype(float)
        sweeps_per_call = WORK_PER_CALL / (WIDTH * self._entry_counts.sum() + 1)
        self._max_step_sweeps = int(min(sweeps_per_call, _MAX_SWEEPS_PER_STEP)) + 1
        self._random_state = np.ones(1, np.int64)

    def begin_batch(self, first: int, stop: int) -> bool:
        """Return whether to try sweeps for the models in range(first, stop), judging by the solution before them."""
        is_active = self._iterates.coefs[first - 1] != 0
        active_count = int(np.count_nonzero(is_active))
        if not is_worth_iterating(active_count):
            return False
        model_count = stop - first
        entry_count = float(self._entry_counts @ is_active)
        row_count = self._objective.working_set.design.n_samples
        rank = active_count if self._objective.penalty.has_ridge else min(active_count, row_count)
        if model_count == 1:  # its alpha is far from the last, so many of the other working columns will enter
            rank = (rank + len(is_active)) // 2
        model_seconds = cost_model.estimate_factored_newton_seconds(
            row_count, entry_count, max(active_count, rank), rank
        )
        self._sweep_seconds = cost_model.estimate_newton_sweep_seconds(entry_count, active_count, model_count)
        self._max_sweeps = self._budget.compute_iteration_limit(
            active_count, self._sweep_seconds, model_count * model_seconds, 2 * model_seconds
        )
        self._sweep_count = 0
        self._reduction = SWEEP_REDUCTION
        self._last_models: Indices = np.arange(first, stop)
        self.is_exhausted = False
        return self._max_sweeps > 0

    def end_batch(self, is_solved: bool) -> float:
        """Record the outcome in the budget, and return the estimated time of the batch's sweeps."""
        self._budget.record_solve(self._sweep_count if is_solved else None)
        return self._sweep_count * self._sweep_seconds

    def propose_steps(self, count: int, step_index: int, remaining_steps: float) -> None:
        models = self._objective.trials.models[:count].copy()
        states = self._iterates.states
        if remaining_steps == math.inf and step_index > 1:
            self._reduction = max(0.1 * self._reduction, MIN_SWEEP_REDUCTION)
        # The gap falls in proportion to the length of a sweep, so a small gap needs less than the usual reduction.
        gap_ratios = states["gap_tolerance"][models] / np.maximum(states["gap"][models], 1e-300)
        reductions = np.maximum(np.minimum(0.4 * gap_ratios, 0.7) ** 2, self._reduction)
        max_sweeps = int(min(self._max_step_sweeps, max(self._max_sweeps - self._sweep_count, 1)))
        descend = self._descend_model if count == 1 else self._descend_models
        sweep_count = descend(models, self._get_hessian_weights(models), reductions, max_sweeps)
        states["has_exact_hessian"][models] = 1
        states["backtrack_limit"][models] = MAX_BACKTRACKS
        self._last_models = models
        self._sweep_count += sweep_count + _SETUP_SWEEPS
        self.is_exhausted = self._sweep_count > self._max_sweeps

    def _get_hessian_weights(self, models: Indices) -> Matrix:
        """Return a row for each of `models`: from the last evaluation, unless backtracking has left some out of it."""
        if len(self._loss.hessian_weights) == len(self._last_models):
            return self._loss.hessian_weights[self._last_models.searchsorted(models)]
        coefs, _, states = self._iterates
        trials = self._objective.trials
        sums = trials.sums[: len(models)]
        self._loss.evaluate_models(coefs[models], states["intercept"][models], trials.gradients, sums)
        return self._loss.hessian_weights

    def _select_columns(self, models: Indices) -> Indices:
        """Return the columns that are non-zero in one of `models`, or close to it."""
        penalty = self._objective.penalty
        coefs, gradients, states = self._iterates
        thresholds = np.outer(_MIN_SCREENING_SCORE * states["alpha"][models], penalty.l1_weights)
        is_selected = ((coefs[models] != 0) | (np.abs(gradients[models]) >= thresholds)).any(axis=0)
        return (is_selected & penalty.is_usable).nonzero()[0].astype(np.uint32)

    def _descend_model(self, models: Indices, hessian_weights: Matrix, reductions: Vector, max_sweeps: int) -> int:
        """Set the first trial to the step of the only one of `models`, and return the count of sweeps."""
        objective = self._objective
        coefs, gradients, states = self._iterates
        (model,) = models
        state = states[model]
        coef = objective.trials.coefs[0]
        coef[:] = coefs[model]
        sweep_count, intercept_change = descend_quadratic_model(
            self._matrix,
            self._select_columns(models),
            hessian_weights[0],
            state.hessian_weight_sum if objective.fit_intercept else math.inf,
            gradients[model],
            state.residual_sum,
            objective.penalty.parameters,
            state.alpha,
            reductions[0],
            max_sweeps,
            self._random_state,
            coef,
        )
        objective.trials.intercepts[0] = state.intercept + intercept_change
        return sweep_count

    @cached_property
    def _row_lanes(self) -> Matrix:
        """Three matrices with a lane per model and a row per row of X."""
        row_count = self._loss.hessian_weights.shape[1]
        return allocate_aligned(3 * row_count, WIDTH, zeroed=False).reshape(3, row_count, WIDTH)

    def _descend_models(self, models: Indices, hessian_weights: Matrix, reductions: Vector, max_sweeps: int) -> int:
        """Set the first trials to the steps of `models`, and return the count of sweeps."""
        objective = self._objective
        coefs, gradients, states = self._iterates
        count = len(models)
        lane_trials = np.minimum(np.arange(WIDTH), count - 1)  # any spare lanes repeat the last model
        lane_models = models[lane_trials]
        weight_lanes, residual_changes, last_residual_changes = self._row_lanes
        weight_lanes[:] = (hessian_weights if count == WIDTH else hessian_weights[lane_trials]).T
        problem = LaneProblem(
            weight_lanes,
            states["hessian_weight_sum"][lane_models] if objective.fit_intercept else np.full(WIDTH, math.inf),
            gradients[lane_models].T.copy(),
            states["residual_sum"][lane_models],
            states["alpha"][lane_models],
            reductions[lane_trials],
        )
        coef_lanes = coefs[lane_models].T.copy()
        intercept_changes = np.empty(WIDTH)
        sweep_count = descend_quadratic_models(
            self._matrix,
            self._select_columns(models),
            problem,
            objective.penalty.parameters,
            max_sweeps,
            self._random_state,
            residual_changes,
            last_residual_changes,
            coef_lanes,
            intercept_changes,
        )
        objective.trials.coefs[:count] = coef_lanes.T[:count]
        objective.trials.intercepts[:count] = states["intercept"][models] + intercept_changes[:count]
        return sweep_count


def create_matrix_free_solver(
    objective: Objective, iterates: Iterates, budget: IterativeBudget
) -> MatrixFreeSolver | None:
    """Return the model, or None unless the problem is an elastic net on many sparse columns."""
    matrix = objective.working_set.csc_view
    if matrix is None or objective.penalty.group_parameters is not None:
        return None
    return MatrixFreeSolver(objective, iterates, matrix, budget) if is_worth_iterating(len(matrix.starts)) else None
