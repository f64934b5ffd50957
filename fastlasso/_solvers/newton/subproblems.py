"""One Hessian, and the Newton steps of a batch of models on it. See `_kernels/newton/cached_hessian.py`."""

from functools import cached_property

import numpy as np

from fastlasso._kernels.newton.cached_hessian import HISTORY_ROW_COUNT, SharedHessian, create_subproblems, store_trials
from fastlasso._kernels.newton.state import MAX_BATCH_SIZE, Iterates
from fastlasso._kernels.penalties.elastic_net import StoppingCriteria
from fastlasso._numerics import cost_model
from fastlasso._solvers.newton.objective import Objective
from fastlasso._solvers.quadratic.problem import QuadraticProblem, WorkingSetSolver
from fastlasso._types import Indices

_MAX_DESCENT_STEPS = 3000  # of a descent method on one subproblem, which is only an approximation of the objective
_MAX_GAP_RATIO = 1e3  # a gap that exceeds its tolerance by more than this does not loosen the subproblem further
_NO_GRAM = np.empty((0, 0))


class HessianSubproblems:
    """The Hessian at the iterate of `model`, on the working columns at `indices`, for a batch of `model_count`.

    `solver` must be new, as it may keep a factor of the Hessian.
    """

    def __init__(
        self,
        objective: Objective,
        iterates: Iterates,
        model: int,
        model_count: int,
        indices: Indices,
        solver: WorkingSetSolver,
    ) -> None:
        size = len(indices)
        self.indices = indices
        self._objective = objective
        self._iterates = iterates
        self._model_count = model_count
        self._solver = solver
        self._max_iter = solver.default_max_iter if solver.is_exact else _MAX_DESCENT_STEPS
        penalty = objective.penalty
        self._penalty = penalty if size == iterates.coefs.shape[1] else penalty.select_columns(indices)
        intercept = iterates.states[model]["intercept"]
        self._hessian = objective.loss.create_hessian(iterates.coefs[model], intercept, indices, penalty.has_ridge)
        working_set, means, weight_sum = self._hessian
        # A solver may do without a large Gram, so that is formed only if the solver asks for it.
        needs_gram = size <= cost_model.MAX_CHEAP_COLUMN_COUNT or working_set.get_weighted_columns() is None
        self._gram = working_set.gram if needs_gram else _NO_GRAM
        histories = np.empty((MAX_BATCH_SIZE, HISTORY_ROW_COUNT, size + 1))
        self._kernel_hessian = SharedHessian(
            indices, means, self._penalty.column_std, weight_sum, objective.fit_intercept, histories
        )
        self._linear = np.empty((MAX_BATCH_SIZE, 1, size))
        self._starts = np.empty((MAX_BATCH_SIZE, 1, size))
        self._alphas = np.empty(MAX_BATCH_SIZE)
        self._shared_alpha = 0.0

    @cached_property
    def _loss_seconds(self) -> float:
        return self._objective.loss.estimate_evaluation_seconds(self._model_count)

    @cached_property
    def step_seconds(self) -> float:
        return cost_model.estimate_newton_step_seconds(self._loss_seconds, len(self.indices), self._model_count)

    @cached_property
    def refactor_steps(self) -> float:
        """The cost of a new Hessian, in steps."""
        gram_seconds = self._objective.loss.estimate_hessian_seconds(self._hessian)
        return cost_model.estimate_refactor_seconds(gram_seconds, len(self.indices)) / self.step_seconds

    def share_ridge_factor(self, model: int) -> None:
        """Scale the subproblems so that all have the alpha of that of `model`, if it costs less.

        A ridge term is part of the solver's factor, which must otherwise be recomputed for each model.
        """
        if cost_model.should_share_ridge_factor(self._loss_seconds, len(self.indices), self._model_count):
            state = self._iterates.states[model]
            self._shared_alpha = float(state.alpha * self._hessian.weight_sum / state.hessian_weight_sum)

    def solve(self, count: int, hessian_model_index: int, criteria: StoppingCriteria, gap_fraction: float) -> None:
        """Set the first `count` trials to the minimisers for their models.

        An inexact solver stops at `gap_fraction` of the models' gaps. `criteria` are those of the outer problem.
        See `create_subproblems` for `hessian_model_index`.
        """
        hessian = self._kernel_hessian
        working_set = self._hessian.working_set
        trials = self._objective.trials
        linear = self._linear[:count]
        coefs = self._starts[:count]
        alphas = self._alphas[:count]
        if self._gram is _NO_GRAM:
            for trial in range(count):
                linear[trial] = working_set.apply_gram(self._iterates.coefs[trials.models[trial], self.indices])
        min_gap, null_loss = create_subproblems(
            hessian,
            self._gram,
            self._iterates,
            trials.models,
            hessian_model_index,
            self._shared_alpha,
            linear,
            coefs,
            alphas,
        )
        if len(self.indices):
            gap_tolerance = gap_fraction * min(min_gap, _MAX_GAP_RATIO * criteria.gap_tolerance)
            inner_criteria = StoppingCriteria(gap_tolerance, criteria.violation_tolerance, self._max_iter, null_loss)
            problem = QuadraticProblem(working_set, linear, self._penalty, inner_criteria)
            coefs = self._solver.solve_batch(problem, coefs, alphas).coefs
        store_trials(hessian, trials.models, coefs, trials.coefs, trials.intercepts)
