"""The interface of the solvers that serve many shifts, and the settings of all ridge solvers.

Wherever `shifts` is a matrix, it has shape (L, 1), or (L, k) to give each of the k targets its own.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from fastlasso._data.design import Design
from fastlasso._numerics.memory import allocate_array
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.solution import Solution
from fastlasso._tolerances import MAX_RIDGE_GRAM_CONDITION
from fastlasso._types import Matrix, Vector


class IterationSettings(NamedTuple):
    """The arguments of the same names of `ridge`, after their checks."""

    tol: float = 1e-8
    max_iter: int = 10_000
    progress: bool | None = None


class RidgeSettings(NamedTuple):
    solver: str = "auto"
    iteration: IterationSettings = IterationSettings()
    seed: int = 0


class DegreesOfFreedom(NamedTuple):
    """For each shift. Both counts are computed directly, as their difference from n would cancel."""

    model_df: Vector
    """The trace of the hat matrix, without the intercept."""
    residual_df: Vector
    """n - df."""
    standard_errors: Vector | None = None
    """Of both counts, if they are randomised estimates."""


class RidgeStatistics(ABC):
    """The scalar functions of the shift from which it is selected."""

    problem: RidgeProblem
    unpenalised_rank: int
    null_losses: Vector
    """|b|^2 for each target."""

    @abstractmethod
    def get_eigenvalue_range(self) -> tuple[float, float]:
        """Return about the least and greatest positive eigenvalue of A'A: the shifts over which v changes."""

    @abstractmethod
    def compute_losses(self, shifts: Matrix) -> Matrix:
        """Return r'Sr, of shape (L, k)."""

    @abstractmethod
    def compute_norms(self, shifts: Matrix) -> Matrix:
        """Return |v|, of shape (L, k)."""

    @abstractmethod
    def compute_target_norm(self, shift: float, target: int) -> float:
        """Return |v| for one target, at a cost that does not depend on k."""

    @abstractmethod
    def compute_df(self, shifts: Vector) -> DegreesOfFreedom: ...


class RidgePathSolver(RidgeStatistics):
    @abstractmethod
    def solve(self, shifts: Matrix) -> Solution: ...

    def is_accurate_at(self, shift: float, max_condition: float = MAX_RIDGE_GRAM_CONDITION) -> bool:
        """Return whether the relative error at `shift` and above is at most max_condition * EPSILON."""
        return True


def allocate_coefs(design: Design, shift_count: int, zeroed: bool = True) -> Matrix:
    """Return an array of shape (L, k, p), or raise TooLargeError."""
    shape = (shift_count, design.n_targets, design.column_count)
    return allocate_array(shape, "The ridge coefficients", "Ask for fewer alphas.", zeroed=zeroed)
