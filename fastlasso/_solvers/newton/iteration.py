"""Proximal Newton steps with a line search, on a batch of models at once.

Lee, Sun and Saunders (2014), Proximal Newton-type methods for minimizing composite functions.
"""

import bisect
import operator

import numpy as np

from fastlasso._kernels.newton.iteration import advance_line_search, start_batch
from fastlasso._kernels.newton.state import FIRST_MODEL, Iterates
from fastlasso._solvers.newton.objective import Objective
from fastlasso._solvers.newton.separation import compute_newton_decrement
from fastlasso._solvers.newton.step_solver import StepSolver
from fastlasso._tolerances import GAP_PER_NEWTON_DECREMENT
from fastlasso._types import Vector

_MIN_ALPHA_RATIO = 0.45  # of a batch's last alpha to its first: further on, extrapolation gives a poor start


class NewtonIteration:
    """Moves the models of `iterates` to their optima. Those of a batch share each pass over the working columns."""

    def __init__(
        self, objective: Objective, iterates: Iterates, alphas: list[float], max_steps: int, should_record: bool
    ) -> None:
        self._objective = objective
        self._iterates = iterates
        self._alphas = alphas
        self._max_steps = max_steps
        self._histories: list[list[float]] | None = [[] for _ in alphas] if should_record else None
        # The current batch is the models in range(first, stop).
        self.first = FIRST_MODEL
        self.stop = FIRST_MODEL
        self.unfinished_count = 0
        self._remaining_steps = 0.0

    def find_batch_end(self, max_size: int) -> int:
        """Return the end of a next batch of at most `max_size` models. A model at alpha = 0 is a batch of its own."""
        alphas = self._alphas
        first = self.stop
        limit = min(first + max_size, len(alphas))
        return bisect.bisect_left(alphas, -_MIN_ALPHA_RATIO * alphas[first], first + 1, limit, key=operator.neg)

    def start_next_batch(self, stop: int) -> None:
        """Evaluate extrapolated starting points for the models from the end of the last batch up to `stop`."""
        objective = self._objective
        self.first = self.stop
        self.stop = stop
        start_batch(self._iterates, self.first, stop, objective.penalty.parameters, objective.trials)
        self._search_lines(stop - self.first, None)

    def minimise_batch(self, step_solver: StepSolver) -> int:
        """Take steps until the batch is finished or `step_solver` is exhausted, and return their count."""
        is_unpenalised = self._alphas[self.first] == 0
        step_count = 0
        while self.unfinished_count and not step_solver.is_exhausted:
            step_solver.propose_steps(self.unfinished_count, step_count, self._remaining_steps)
            decrement = compute_newton_decrement(self._objective, self._iterates) if is_unpenalised else None
            self._search_lines(self.unfinished_count, decrement)
            step_count += 1
            if self._histories is not None:
                for model in range(self.first, self.stop):
                    state = self._iterates.states[model]
                    self._histories[model][state.step_count - 1 :] = [state.objective]
        return step_count

    def get_histories(self) -> list[Vector] | None:
        """Return each model's objective after each of its steps, if that was recorded."""
        return None if self._histories is None else [np.array(history) for history in self._histories[FIRST_MODEL:]]

    def _search_lines(self, count: int, decrement: float | None) -> None:
        """Halve the step to each of the first `count` trials until it does not raise the objective, and accept it.

        Afterwards `trials.models` lists the unfinished models. A Newton `decrement` replaces the duality gap.
        """
        objective = self._objective
        trials = objective.trials
        while count:
            correction_norms = objective.evaluate_trials(self._iterates, count)
            if decrement is not None:
                trials.gaps[0] = GAP_PER_NEWTON_DECREMENT * decrement
                correction_norms[0] = 0.0
            count, self.unfinished_count, self._remaining_steps = advance_line_search(
                trials, correction_norms, objective.y_scale, self._max_steps, self.first, self.stop, self._iterates
            )
