"""The interface between the path engine and a solver on a working set."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import WorkingSet
from fastlasso._kernels.penalties.elastic_net import StoppingCriteria
from fastlasso._kernels.simd import PANEL
from fastlasso._penalties.base import Penalty
from fastlasso._tolerances import MIN_GRAM_DIAGONAL_FRACTION
from fastlasso._types import Indices, Matrix, Vector


class PreviousSolution(NamedTuple):
    """The solution before a solve's starting point, for extrapolation. A solver may overwrite `coef`."""

    coef: Matrix
    alpha: float
    start_alpha: float
    """The alpha of the starting point."""


class QuadraticProblem(NamedTuple):
    """Minimise w'Gw / 2 - linear'w + penalty(w) over the working columns."""

    working_set: WorkingSet
    """G, as a `GramOperator`."""
    linear: Matrix
    """Shape (tasks, working columns)."""
    penalty: Penalty
    criteria: StoppingCriteria
    previous_solution: PreviousSolution | None = None


def compute_gram_std(problem: QuadraticProblem) -> Vector:
    """Return the root of the formed Gram's diagonal, which differs from `column_std` under a GLM's weights."""
    column_std = problem.penalty.column_std
    diagonal = problem.working_set.gram.diagonal()[: len(column_std)]
    return np.sqrt(np.maximum(diagonal, MIN_GRAM_DIAGONAL_FRACTION * column_std * column_std))


class BatchSolution(NamedTuple):
    """The models of the first requested alphas: at least one."""

    coefs: Matrix
    """Shape (models, tasks, working columns)."""
    n_iter: Indices
    histories: list[Vector] | None = None
    """For a solver that is not exact, each model's objective after each iteration."""
    has_independent_columns: bool = False
    """Whether the active columns are known to be linearly independent, with no ridge term: df is then their count."""
    intercepts: Vector | None = None
    """Of a GLM, for the working columns less their `shift`. A Gaussian intercept follows from the means."""
    degrees_of_freedom: Vector | None = None
    """df without the intercept, if the solver computes it as a by-product."""


class WorkingSetSolver(ABC):
    """The caller passes the starting point. What a solver stores between calls changes only its iteration count."""

    is_exact = True
    """Whether it solves a quadratic problem to rounding error. If not, it stops at a gap and records `histories`."""
    default_max_iter = 100_000

    @abstractmethod
    def solve(self, problem: QuadraticProblem, start: Matrix, alphas: Vector) -> BatchSolution:
        """Solve for descending `alphas` in turn, from `start` (tasks, working columns), which it may overwrite."""

    def solve_batch(self, problem: QuadraticProblem, starts: Matrix, alphas: Vector) -> BatchSolution:
        """Solve every one of several models that share the Gram, the penalty and the stopping criteria.

        Model k has alphas[k], the linear term problem.linear[k] and the starting point starts[k]. Both arrays are
        C-contiguous with shape (models, tasks, working columns), and `starts` may be overwritten or returned as
        `coefs`. The alphas descend, but only roughly. `problem.previous_solution` is ignored.
        """
        solutions = [
            self.solve(problem._replace(linear=linear, previous_solution=None), start, alpha)
            for linear, start, alpha in zip(problem.linear, starts, alphas[:, None], strict=True)
        ]
        return BatchSolution(
            np.concatenate([solution.coefs for solution in solutions]),
            np.concatenate([solution.n_iter for solution in solutions]),
            [history for solution in solutions for history in solution.histories or []] or None,
            all(solution.has_independent_columns for solution in solutions),
        )

    def solve_empty(self, problem: QuadraticProblem, alphas: Vector) -> BatchSolution:
        """Return the result of `solve` for a working set with no columns."""
        coefs = np.empty((len(alphas), len(problem.linear), 0))
        histories = None if self.is_exact else [np.array([problem.criteria.null_loss])] * len(alphas)
        return BatchSolution(coefs, np.zeros(len(alphas), np.int64), histories, has_independent_columns=True)

    def estimate_batch_size(self, seconds: float) -> int:
        """Return how many further alphas it could solve in about `seconds`, by the cost model."""
        return PANEL

    def keep_columns(self, positions: Indices) -> None:  # noqa: B027 (a solver with no cache has nothing to update)
        """Update any cache after the working set has shrunk to the columns at the ascending `positions`."""
