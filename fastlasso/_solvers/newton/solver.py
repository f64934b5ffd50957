"""The working-set solver for a GLM: it sets the starting point, and chooses each batch's step solver."""

import math
from collections.abc import Callable

import numpy as np

from fastlasso._kernels.losses.rows import LOSS
from fastlasso._kernels.newton.iteration import initialise_states
from fastlasso._kernels.newton.state import FIRST_MODEL, MAX_BATCH_SIZE, MODEL_STATE, Iterates
from fastlasso._kernels.simd import PANEL, WIDTH
from fastlasso._numerics.cost_model import is_newton_overhead_dominant
from fastlasso._solvers.newton.cached_hessian import CachedHessianSolver
from fastlasso._solvers.newton.iteration import NewtonIteration
from fastlasso._solvers.newton.matrix_free import MatrixFreeSolver, create_matrix_free_solver
from fastlasso._solvers.newton.objective import Objective, TrialScalars
from fastlasso._solvers.newton.separation import compute_y_scale
from fastlasso._solvers.quadratic.iterative_budget import IterativeBudget
from fastlasso._solvers.quadratic.problem import BatchSolution, QuadraticProblem, WorkingSetSolver
from fastlasso._tolerances import GAP_PER_NEWTON_DECREMENT, NEWTON_DECREMENT_TOLERANCE, NEWTON_RIDGE_GAP_FRACTION
from fastlasso._types import Matrix, Vector

_PREVIOUS = FIRST_MODEL - 2
_START = FIRST_MODEL - 1
# A batch on a shared Hessian that takes this few steps doubles the size of the next, and one this many halves it.
_FAST_BATCH_STEP_COUNT = 4
_SLOW_BATCH_STEP_COUNT = 8


class ProximalNewton(WorkingSetSolver):
    """Solves for the column `target` of y, and ignores `problem.linear`. `create_solver` is for its subproblems.

    A starting point has no intercept, so `_intercepts` carries that between calls.
    """

    default_max_iter = 500

    def __init__(self, create_solver: Callable[[], WorkingSetSolver], target: int) -> None:
        self._create_solver = create_solver
        self._target = target
        self.is_exact = create_solver().is_exact
        self._should_record_history = not self.is_exact
        self._scalars = TrialScalars()
        self._budget = IterativeBudget()
        self._intercepts: dict[float, float] = {}
        """Of the last call's models, by alpha. The caller's next starting point is one of them."""
        self._sweep_seconds_per_model = 0.0
        self._shared_batch_size = MAX_BATCH_SIZE
        self._y_scale = 0.0

    def estimate_batch_size(self, seconds: float) -> int:
        if not self._sweep_seconds_per_model:
            return PANEL
        return min(max(int(seconds / self._sweep_seconds_per_model), WIDTH), PANEL)

    def solve_empty(self, problem: QuadraticProblem, alphas: Vector) -> BatchSolution:
        return self.solve(problem, np.empty((1, 0)), alphas)

    def solve(self, problem: QuadraticProblem, start: Matrix, alphas: Vector) -> BatchSolution:
        criteria = problem.criteria
        self._y_scale = self._y_scale or compute_y_scale(problem.working_set.design, self._target)
        objective = Objective(problem.working_set, self._target, self._y_scale, problem.penalty, self._scalars)
        iterates, model_alphas = self._create_iterates(objective, problem, start[0], alphas.tolist())
        iteration = NewtonIteration(objective, iterates, model_alphas, criteria.max_iter, self._should_record_history)
        cached_hessian = CachedHessianSolver(objective, iterates, model_alphas, criteria, self._create_solver)
        matrix_free = None
        if not self._should_record_history:
            matrix_free = create_matrix_free_solver(objective, iterates, self._budget)
        max_batch_size = _choose_max_batch_size(objective)

        while iteration.stop < len(model_alphas):
            first = iteration.stop
            if matrix_free and model_alphas[first] > 0 and self._run_matrix_free_batch(iteration, matrix_free):
                cached_hessian.discard_hessian()
                iteration.minimise_batch(cached_hessian)  # if the sweeps have used up their budget
            else:
                iteration.start_next_batch(iteration.find_batch_end(min(self._shared_batch_size, max_batch_size)))
                step_count = iteration.minimise_batch(cached_hessian)
                self._adapt_batch_size(iteration.stop - first, step_count)

        states = iterates.states[FIRST_MODEL:]
        intercepts = states["intercept"].copy()
        self._intercepts = dict(zip(model_alphas[FIRST_MODEL:], intercepts.tolist(), strict=True))
        coefs = iterates.coefs[FIRST_MODEL:, None]
        return BatchSolution(coefs, states["step_count"].copy(), iteration.get_histories(), intercepts=intercepts)

    def _run_matrix_free_batch(self, iteration: NewtonIteration, solver: MatrixFreeSolver) -> bool:
        """Start the next batch and sweep it within the budget, if that is likely to cost less than a Hessian.

        Return whether a batch was started. Its models may be unfinished.
        """
        first = iteration.stop
        stop = iteration.find_batch_end(WIDTH)
        if not solver.begin_batch(first, stop):
            return False
        iteration.start_next_batch(stop)
        iteration.minimise_batch(solver)
        self._sweep_seconds_per_model = solver.end_batch(is_solved=not iteration.unfinished_count) / (stop - first)
        return True

    def _adapt_batch_size(self, batch_size: int, step_count: int) -> None:
        """Set the size of the next batch that shares a Hessian, from the size and steps of the last."""
        if step_count >= _SLOW_BATCH_STEP_COUNT and batch_size > 1:
            self._shared_batch_size = batch_size // 2
        elif step_count <= _FAST_BATCH_STEP_COUNT:
            self._shared_batch_size = max(self._shared_batch_size, 2 * batch_size)

    def _create_iterates(
        self, objective: Objective, problem: QuadraticProblem, start: Vector, alphas: list[float]
    ) -> tuple[Iterates, list[float]]:
        """Return the models at `alphas`, after the two solutions from which they are extrapolated, and all alphas."""
        shape = (FIRST_MODEL + len(alphas), len(start))
        coefs = np.zeros(shape)
        previous_solution = problem.previous_solution
        if previous_solution is not None and previous_solution.alpha in self._intercepts:
            coefs[_PREVIOUS], previous_alpha, start_alpha = previous_solution
            coefs[_START] = start
            start_intercepts = (self._intercepts[previous_alpha], self._intercepts[start_alpha])
        else:
            previous_alpha = start_alpha = math.inf
            coefs[_START], intercept = self._find_start(objective, start, alphas[0])
            start_intercepts = (intercept, intercept)
        model_alphas = [previous_alpha, start_alpha, *alphas]

        gap_tolerance = float(problem.criteria.gap_tolerance)
        if objective.penalty.has_ridge:
            gap_tolerance *= NEWTON_RIDGE_GAP_FRACTION
        decrement_tolerance = GAP_PER_NEWTON_DECREMENT * NEWTON_DECREMENT_TOLERANCE * objective.y_scale
        gap_tolerances = (gap_tolerance, min(gap_tolerance, decrement_tolerance))
        states = np.zeros(len(model_alphas), MODEL_STATE)
        initialise_states(states, np.array(model_alphas), start_intercepts, gap_tolerances)
        return Iterates(coefs, np.empty(shape), states), model_alphas

    def _find_start(self, objective: Objective, coef: Vector, alpha: float) -> tuple[Vector, float]:
        """Return `coef` and its intercept from the last call.

        In the first call the intercept fits the mean row, and 0 replaces `coef` if its objective at `alpha` is lower:
        a poor warm start takes a step per unit of the linear predictor to undo.
        """
        if self._intercepts:
            return coef, self._intercepts.get(alpha, next(reversed(self._intercepts.values())))
        design = objective.working_set.design
        coefs = np.array([coef, np.zeros(len(coef))])
        intercepts = np.zeros(2)
        if design.fit_intercept:
            null_intercept = design.response.family.compute_null_intercept(design.summary.y_mean[self._target])
            intercepts += null_intercept - design.offset_mean - coefs @ objective.loss.column_means
        if not np.count_nonzero(coef):
            return coef, intercepts.item(0)
        sums = objective.trials.sums[:2]
        objective.loss.evaluate_models(coefs, intercepts, objective.trials.gradients, sums)
        warm_value, cold_value = sums[:, LOSS] + objective.penalty.compute_penalties(coefs[:, None], np.full(2, alpha))
        best = 0 if warm_value <= cold_value else 1
        return coefs[best], intercepts.item(best)


def _choose_max_batch_size(objective: Objective) -> int:
    """Return how many models may share a Hessian. More take fewer calls, but more steps each."""
    if not objective.penalty.is_piecewise_linear:  # with groups or a ridge term, the subproblems dominate a step
        return WIDTH
    return MAX_BATCH_SIZE if is_newton_overhead_dominant(objective.loss.estimate_evaluation_seconds(WIDTH)) else WIDTH
