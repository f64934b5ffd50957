"""The search for the shift that minimises a selection criterion."""

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._solvers.least_squares.criteria import Criterion, compute_gcv
from fastlasso._solvers.least_squares.krylov import KrylovSolver
from fastlasso._solvers.least_squares.path_solver import RidgeStatistics

SEARCH_MARGIN = 1e8
"""The factor beyond the eigenvalues from which a criterion no longer changes."""
_MAX_EXPLORATION_ITERATIONS = 300  # of a Krylov solve at a shift below the best so far
_MIN_RELATIVE_DECREASE = 1e-4
_NEGLIGIBLE_SHIFT_RATIO = 1e-10  # to the least eigenvalue
_COARSE_POINTS_PER_DECADE = 6
_FINE_POINT_COUNT = 17
_SCAN_COUNT = 3


def find_search_range(statistics: RidgeStatistics) -> tuple[float, float]:
    """Return the range of shifts that leave n - df >= 1, as far as the criteria change."""
    min_eigenvalue, max_eigenvalue = statistics.get_eigenvalue_range()
    high = SEARCH_MARGIN * max_eigenvalue
    low = _find_krylov_limit(statistics) if isinstance(statistics, KrylovSolver) else min_eigenvalue / SEARCH_MARGIN

    def compute_df_excess(log_shift: float) -> float:
        return float(statistics.compute_df(np.exp([log_shift])).residual_df[0]) - 1

    if compute_df_excess(np.log(high)) <= 0:
        return high, high
    if compute_df_excess(np.log(low)) < 0:
        root = scipy.optimize.brentq(compute_df_excess, np.log(low), np.log(high), xtol=1e-10)
        low = float(np.exp(root + 1e-9))  # above the root by more than xtol
    return low, high


def _find_krylov_limit(solver: KrylovSolver) -> float:
    """Return the lowest shift to search, which is below the scale of every column.

    Each smaller shift costs more iterations. So the descent ends early if GCV is not decreasing, and the iteration
    count is over budget or the shift is negligible.
    """
    min_eigenvalue = solver.get_eigenvalue_range()[0]
    shift = 0.1 * min_eigenvalue
    negligible_shift = max(_NEGLIGIBLE_SHIFT_RATIO * min_eigenvalue, 10 * solver.min_shift)
    while shift > solver.min_shift and solver.compute_df(np.array([shift])).residual_df[0] > 1:
        previous_error, error = compute_gcv(solver, np.array([3 * shift, shift])).errors
        is_decreasing = error < (1 - _MIN_RELATIVE_DECREASE) * previous_error
        if not is_decreasing and (solver.iteration_count > _MAX_EXPLORATION_ITERATIONS or shift < negligible_shift):
            break
        shift /= 3
    return shift


def minimise_criterion(statistics: RidgeStatistics, criterion: Criterion, low: float, high: float) -> float | None:
    """Return the best shift in [low, high], or None if the criterion is not accurate there.

    A coarse scan is followed by two finer ones around the best point, and then by a parabola through three points.
    """
    point_count = 3 + int(_COARSE_POINTS_PER_DECADE * (np.log10(high) - np.log10(low)))
    next_log_shifts = np.linspace(np.log(high), np.log(low), point_count)
    for _ in range(_SCAN_COUNT):
        log_shifts = next_log_shifts
        scores = criterion(statistics, np.exp(log_shifts))
        if scores is None:
            return None
        errors = scores.errors
        best = int(errors.argmin())
        neighbours = log_shifts[max(best - 1, 0) : best + 2]
        next_log_shifts = np.linspace(neighbours[0], neighbours[-1], _FINE_POINT_COUNT)
    vertex = log_shifts[best]
    if 0 < best < len(log_shifts) - 1:
        rise_before = errors[best - 1] - errors[best]
        rise_after = errors[best + 1] - errors[best]
        vertex += 0.5 * (log_shifts[1] - log_shifts[0]) * (rise_before - rise_after) / (rise_before + rise_after)
    return float(np.exp(vertex))
