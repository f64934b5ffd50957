"""Newton steps from one Hessian for a batch of models, computed by a least-squares solver.

The Hessian covers only the columns that are active or close to it, and may be that of an earlier batch. It is
recomputed when the extra steps that it causes cost as much as a new one.
"""

import math
from collections.abc import Callable

import numpy as np

from fastlasso._kernels.newton.cached_hessian import select_hessian_columns
from fastlasso._kernels.newton.state import Iterates
from fastlasso._kernels.penalties.elastic_net import StoppingCriteria
from fastlasso._numerics.cost_model import EXACT_NEWTON_STEP_COUNT, MIN_EXPENSIVE_STEP_SECONDS, should_screen_hessian
from fastlasso._penalties.base import GradientExtrapolation
from fastlasso._solvers.newton.objective import Objective
from fastlasso._solvers.newton.step_solver import StepSolver
from fastlasso._solvers.newton.subproblems import HessianSubproblems
from fastlasso._solvers.quadratic.problem import WorkingSetSolver
from fastlasso._tolerances import MIN_SUBPROBLEM_GAP_FRACTION, RELATIVE_ROUNDING_ERROR, SUBPROBLEM_GAP_FRACTION
from fastlasso._types import Indices

_MIN_SCREENING_SCORE = 0.8  # a column is in the Hessian if its gradient exceeds this fraction of its threshold
_MIN_SHARED_AGE = 4  # steps before a batch's own Hessian is replaced: until then mixing has had little effect


class CachedHessianSolver(StepSolver):
    """`create_solver` returns a solver for the subproblems of one Hessian. `criteria` are the outer problem's."""

    def __init__(
        self,
        objective: Objective,
        iterates: Iterates,
        alphas: list[float],
        criteria: StoppingCriteria,
        create_solver: Callable[[], WorkingSetSolver],
    ) -> None:
        self._objective = objective
        self._iterates = iterates
        self._alphas = alphas
        self._criteria = criteria
        self._create_solver = create_solver
        self._gap_fraction = SUBPROBLEM_GAP_FRACTION
        self._subproblems: HessianSubproblems | None = None
        self._age = 0
        """The steps taken on this Hessian."""
        self._extra_steps = 0.0
        """Those of them that a new Hessian for each batch would have saved."""

    def discard_hessian(self) -> None:
        self._subproblems = None
        self._age = 0

    def propose_steps(self, count: int, step_index: int, remaining_steps: float) -> None:
        models = self._objective.trials.models
        if self._age == 1 and remaining_steps == math.inf:  # an inexact solver may be stopping too early
            self._gap_fraction = max(0.1 * self._gap_fraction, MIN_SUBPROBLEM_GAP_FRACTION)
        subproblems = self._subproblems
        hessian_model_index = -1
        if subproblems is None or self._is_stale(subproblems, count, step_index, remaining_steps):
            hessian_model_index = models.item(count // 2)
            indices = self._select_columns(models.item(0), models.item(count - 1))
            subproblems = HessianSubproblems(
                self._objective, self._iterates, hessian_model_index, count, indices, self._create_solver()
            )
            self._subproblems = subproblems
            self._age = 0
            self._extra_steps = 0.0
        if (step_index == 0 or self._age == 0) and self._objective.penalty.has_ridge:
            subproblems.share_ridge_factor(models.item(count // 2))
        subproblems.solve(count, hessian_model_index, self._criteria, self._gap_fraction)
        self._age += 1
        if step_index >= EXACT_NEWTON_STEP_COUNT:
            self._extra_steps += 0.5  # the other half is due to sharing the Hessian

    def _is_stale(self, subproblems: HessianSubproblems, count: int, step_index: int, remaining_steps: float) -> bool:
        last_model = self._objective.trials.models.item(count - 1)
        if self._alphas[last_model] == 0:
            return True
        if step_index == 0:
            return self._extra_steps >= subproblems.refactor_steps or self._has_violator(subproblems, last_model)
        saved_steps = remaining_steps - EXACT_NEWTON_STEP_COUNT - 1
        if saved_steps <= 0:
            return False
        # The models of a batch converge slowly at first if their Hessians differ, which a new one does not change.
        is_replaceable = count == 1 or self._age > step_index or self._age >= _MIN_SHARED_AGE
        if is_replaceable and saved_steps > subproblems.refactor_steps:
            return True
        # A violator also shows as slow convergence, but a step or two later.
        return subproblems.step_seconds > MIN_EXPENSIVE_STEP_SECONDS and self._has_violator(subproblems, last_model)

    def _has_violator(self, subproblems: HessianSubproblems, model: int) -> bool:
        """Whether a column outside the Hessian violates the KKT conditions of `model`."""
        objective = self._objective
        gradient = self._iterates.gradients[model, :, None]
        if len(subproblems.indices) == len(gradient):
            return False
        in_hessian = np.zeros(len(gradient), bool)
        in_hessian[subproblems.indices] = True
        alphas = np.array([self._alphas[model]])
        rounding_errors = np.array([RELATIVE_ROUNDING_ERROR * objective.y_scale])
        return bool(objective.penalty.find_kkt_violations(gradient, in_hessian, alphas, rounding_errors)[0])

    def _select_columns(self, first_model: int, last_model: int) -> Indices:
        """Return the working columns that the models in this range use, or that the last is close to using."""
        objective = self._objective
        coefs, gradients, _ = self._iterates
        if not should_screen_hessian(objective.working_set.design.n_samples, coefs.shape[1]):
            return objective.penalty.is_usable.nonzero()[0]
        scores = np.zeros(coefs.shape[1])
        objective.penalty.update_screening_scores(
            scores,
            gradients[last_model, :, None],
            GradientExtrapolation(0, 0, 0.0, self._alphas[last_model]),
            RELATIVE_ROUNDING_ERROR * objective.y_scale,
        )
        batch_coefs = coefs[first_model : last_model + 1]
        indices = select_hessian_columns(scores, _MIN_SCREENING_SCORE, batch_coefs, objective.unpenalised)
        indices = objective.penalty.expand_to_groups(indices)
        indices.sort()
        return indices
