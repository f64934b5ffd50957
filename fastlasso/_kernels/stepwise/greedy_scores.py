"""The scores by which forward selection chooses its next column."""

from enum import IntEnum
from typing import NamedTuple

from fastlasso._kernels.jit import inner
from fastlasso._tolerances import PIVOT_TOLERANCE, SCORE_TIE_TOLERANCE
from fastlasso._types import Indices, Vector

FORCED_SCORE = 1e300
"""The score of a column that is in every model."""


class GreedyMethod(IntEnum):
    """Pass kernels the `value`: Numba takes microseconds to type an enum argument."""

    STEPWISE = 0
    """Choose by partial correlation, and refit all selected columns."""
    OMP = 1
    """Choose by correlation, and refit all selected columns."""
    MATCHING = 2
    """Choose by correlation, and change that coefficient alone."""


class ColumnState(NamedTuple):
    """The inputs of each column's score."""

    gradient: Vector
    """X'Sr."""
    unexplained_variances: Vector
    """After regression on the refitted columns. It is 0 for a column that cannot be selected."""
    variances: Vector
    divisors: Vector
    """They divide the correlations. A column with 0 is forced: it is selected first, and refitted by every method."""


@inner
def compute_score(
    method: int, gradient: float, unexplained_variance: float, variance: float, divisor: float, rounding_error: float
) -> float:
    """Return twice the loss decrease that `method` attributes to a column, over its squared `divisor`.

    It is 0 if the column depends on the refitted ones, or if |gradient| <= `rounding_error` * std. Conditional
    expressions, unlike early returns, let the callers' loops vectorise.
    """
    curvature = unexplained_variance if method == GreedyMethod.STEPWISE else variance
    score = gradient * gradient / (divisor * divisor * curvature)
    score = score if gradient * gradient > rounding_error * rounding_error * variance else 0.0
    score = FORCED_SCORE if divisor == 0.0 else score
    return score if unexplained_variance > PIVOT_TOLERANCE * variance else 0.0


@inner
def compute_scores(method: int, state: ColumnState, rounding_error: float, scores: Vector) -> None:
    """Fill `scores` with the score of each column."""
    gradient, unexplained_variances, variances, divisors = state
    for j in range(len(scores)):
        scores[j] = compute_score(
            method, gradient[j], unexplained_variances[j], variances[j], divisors[j], rounding_error
        )


@inner
def find_best_column(scores: Vector, column_indices: Indices) -> int:
    """Return the position of the highest score, or -1 if none is positive. The lowest column index wins a tie."""
    best = -1
    best_score = 0.0
    for j in range(len(scores)):
        if scores[j] > best_score * (1.0 - SCORE_TIE_TOLERANCE) and (
            scores[j] > best_score * (1.0 + SCORE_TIE_TOLERANCE) or column_indices[j] < column_indices[best]
        ):
            best = j
            best_score = scores[j]
    return best
