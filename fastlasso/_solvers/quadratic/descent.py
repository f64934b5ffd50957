"""Solvers that iterate until the duality gap is small enough, and record the objective after each iteration."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from fastlasso._kernels.jit import WORK_PER_CALL
from fastlasso._kernels.quadratic.coordinate_descent import Selection, sweep_coordinates
from fastlasso._kernels.quadratic.proximal_gradient import ProximalState, StepControl, take_proximal_steps
from fastlasso._solvers.quadratic.problem import BatchSolution, QuadraticProblem, WorkingSetSolver, compute_gram_std
from fastlasso._types import Matrix, Vector

ORDERS = {selection.name.lower(): selection for selection in Selection}
"""The values of the `selection` option."""

_ITERATION_OVERHEAD_FLOPS = 50_000  # limits the length of `history` on small problems

type RunIterations = Callable[[Vector], tuple[int, bool]]
"""Fills in at most the whole of its argument with objectives, and returns their count and whether it has converged."""


class DescentSolver(WorkingSetSolver):
    is_exact = False
    default_max_iter = 10_000_000

    @abstractmethod
    def start_descent(self, problem: QuadraticProblem, coef: Matrix, alpha: float) -> RunIterations:
        """Return a function that moves `coef`, in place, towards the optimum at `alpha`."""

    def solve(self, problem: QuadraticProblem, start: Matrix, alphas: Vector) -> BatchSolution:
        coefs = np.empty((len(alphas), *start.shape))
        histories = []
        iterations_per_call = int(WORK_PER_CALL / (start.size * start.shape[1] + _ITERATION_OVERHEAD_FLOPS)) + 1
        for index, alpha in enumerate(alphas):
            run_iterations = self.start_descent(problem, start, alpha)
            history_parts = []
            remaining_count = problem.criteria.max_iter
            has_converged = False
            while remaining_count and not has_converged:
                history = np.empty(min(remaining_count, iterations_per_call))
                count, has_converged = run_iterations(history)
                history_parts.append(history[:count])
                remaining_count -= count
            coefs[index] = start
            histories.append(np.concatenate(history_parts))
        return BatchSolution(coefs, np.array([len(history) for history in histories]), histories)


class CoordinateDescent(DescentSolver):
    def __init__(self, selection: str, seed: int) -> None:
        self._selection = int(ORDERS[selection])
        self._random_state = np.random.default_rng(seed).integers(2**63, size=1)

    def start_descent(self, problem: QuadraticProblem, coef: Matrix, alpha: float) -> RunIterations:
        working_set, linear, penalty, criteria, _ = problem
        gram = working_set.gram
        return lambda history: sweep_coordinates(
            gram, linear[0], penalty.parameters, alpha, criteria, self._selection, self._random_state, coef[0], history
        )


class ProximalGradient(DescentSolver):
    """FISTA if `accelerated`, else ISTA."""

    def __init__(self, accelerated: bool) -> None:
        self._is_accelerated = accelerated

    def start_descent(self, problem: QuadraticProblem, coef: Matrix, alpha: float) -> RunIterations:
        working_set, linear, penalty, criteria, _ = problem
        gram = working_set.gram
        gram_std = compute_gram_std(problem)
        parameters = penalty.parameters._replace(column_std=gram_std)
        groups = penalty.group_parameters
        if groups is not None:
            groups = groups._replace(column_std=gram_std)
        arrays = np.zeros((5, *coef.shape))
        state = ProximalState(
            coef=coef,
            correlation=arrays[0],
            extrapolated=arrays[1],
            extrapolated_correlation=arrays[2],
            trial=arrays[3],
            trial_correlation=arrays[4],
            row_indices=np.empty(coef.shape[1], np.int64),
        )
        control = StepControl(self._is_accelerated, lipschitz_estimate=1.0, momentum=0.0, stall_count=0)

        def run_iterations(history: Vector) -> tuple[int, bool]:
            nonlocal control
            count, has_converged, control_fields = take_proximal_steps(
                gram, linear, parameters, groups, alpha, criteria, state, control, history
            )
            control = StepControl(*control_fields)
            return count, has_converged

        return run_iterations
