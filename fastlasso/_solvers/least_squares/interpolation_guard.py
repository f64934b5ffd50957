"""Distinguishing a spurious minimum of the criterion near interpolation from that of data with little noise.

With r = n - df, GCV varies like chi^2_r / r, so for a small r it is often low by chance. The marginal likelihood of
the model v ~ N(0, sigma^2 / shift) uses all n dimensions, and does not have this fault.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._solvers.least_squares.criteria import compute_gcv
from fastlasso._solvers.least_squares.direct import create_spectral_solver
from fastlasso._solvers.least_squares.path_solver import RidgeStatistics
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.shift_search import SEARCH_MARGIN
from fastlasso._solvers.least_squares.spectrum import Spectrum
from fastlasso._types import Mask, Vector

_MAX_DEVIANCE = 4.0  # -2 log(likelihood ratio) at the end of a 95% confidence interval
_SIGNIFICANCE_LEVEL = 1e-4
_SIGNIFICANCE_LEVEL_WITHOUT_ROWS = 1e-8  # stricter, as undetected copies of rows may inflate r
_MAX_VARIANCE_RATIO = 10.0  # between columns that count as equally scaled
_SCAN_STEP = np.log(10) / 8
_EIGENVALUE_GAP = 1e-3
_MAX_RESIDUAL_RATIO = 1e-2


class _LikelihoodScan(NamedTuple):
    shifts: Vector
    """Ascending."""
    residual_df: Vector
    is_plausible: Mask
    """Whether the shift is in the 95% confidence set of the likelihood."""


class InterpolationGuard:
    """Lower limits on the shift. A `target` restricts a limit to that column of y, and needs a Spectrum."""

    def __init__(self, statistics: RidgeStatistics, is_leave_one_out: bool) -> None:
        self._statistics = statistics
        # With a wide X, every row keeps its own leave-one-out residual as the shift vanishes.
        self._is_needed = not (is_leave_one_out and statistics.problem.is_wide)

    def find_min_shift(self, best_shift: float, target: int | None = None) -> float:
        """Return 0 if a minimum at `best_shift` is credible, and otherwise a lower limit for a second search."""
        problem = self._statistics.problem
        row_count = problem.design.n_samples
        if not self._is_needed:
            return 0.0
        if self._statistics.compute_df(np.array([best_shift])).residual_df[0] >= np.sqrt(row_count):
            return 0.0
        statistics = _select_target(self._statistics, target)
        scan = _scan_likelihood(statistics, best_shift)
        if scan.is_plausible[0]:
            return 0.0
        safe_df = min(max(row_count / 3, np.sqrt(row_count)), self._find_standardised_residual_df(target))
        safe_index = int((scan.is_plausible | (scan.residual_df >= safe_df)).argmax())
        # The likelihood may not describe the coefficients. So a smaller shift is also credible
        # if its GCV is lower than chi^2 can explain.
        errors = compute_gcv(statistics, scan.shifts).errors
        half_df = np.maximum(scan.residual_df, 1.0) / 2
        level = _SIGNIFICANCE_LEVEL_WITHOUT_ROWS if problem.rows is None else _SIGNIFICANCE_LEVEL
        quantiles = scipy.special.gammaincinv(half_df, level) / half_df
        is_credible = (errors < quantiles * errors[safe_index:].min()) & (scan.residual_df >= 1)
        is_credible[safe_index] = True
        return 0.0 if is_credible[0] else float(scan.shifts[is_credible.argmax()])

    def count_credible_shifts(self, shifts: Vector, best_index: int, target: int | None = None) -> int:
        """Return how many of the descending `shifts` may be selected, given the index of the best score. At least 1."""
        if not best_index:
            return len(shifts)
        return max(int(np.count_nonzero(shifts >= self.find_min_shift(shifts[best_index], target))), 1)

    def _find_standardised_residual_df(self, target: int | None) -> float:
        """Return the least residual df that the likelihood admits at unit column scale, or inf if that adds nothing.

        Coefficients that are inversely proportional to their columns' scales resemble noise in the unscaled spectrum.
        """
        if self._standardised_spectrum is None:
            return np.inf
        scan = _scan_likelihood(_select_target(self._standardised_spectrum, target), 0.0)
        return float(scan.residual_df[scan.is_plausible.argmax()])

    @cached_property
    def _standardised_spectrum(self) -> Spectrum | None:
        problem = self._statistics.problem
        design = problem.design
        if not isinstance(self._statistics, Spectrum) or problem.is_wide or not len(problem.penalised):
            return None
        variances = (design.summary.x_variance * problem.inverse_penalty_scale**2)[problem.penalised]
        if variances.max() <= _MAX_VARIANCE_RATIO * variances.min():
            return None
        factors = np.full(design.column_count, np.inf)
        factors[problem.penalised] = 1.0
        factors[problem.unpenalised] = 0.0
        return create_spectral_solver(RidgeProblem(design, ColumnOptions(np.ones(len(factors), bool), factors)), 0.0)


def _select_target(statistics: RidgeStatistics, target: int | None) -> RidgeStatistics:
    if target is None:
        return statistics
    assert isinstance(statistics, Spectrum)
    return statistics.select_target(target)


def is_interpolation_plausible(statistics: RidgeStatistics) -> bool:
    """Return whether the data give no significant evidence of noise."""
    return bool(_scan_likelihood(statistics, 1e-3 * statistics.get_eigenvalue_range()[0]).is_plausible[0])


def _scan_likelihood(statistics: RidgeStatistics, min_shift: float) -> _LikelihoodScan:
    """Evaluate the marginal likelihood on a logarithmic grid from `min_shift`, which may be 0.

    -2 log L = m log(objective) + sum log(1 + sigma^2 / shift), in m dimensions. The derivative of the sum in
    log(shift) is -df, so it is found by integration, and needs no eigenvalues.
    """
    min_eigenvalue, max_eigenvalue = statistics.get_eigenvalue_range()
    start = np.log(min_shift or min_eigenvalue / SEARCH_MARGIN)
    shifts = np.exp(np.arange(start, max(np.log(100 * max_eigenvalue), start + 1), _SCAN_STEP))
    df = statistics.compute_df(shifts)
    penalised_df = df.model_df - statistics.unpenalised_rank
    dimension = penalised_df[0] + df.residual_df[0]
    penalties = shifts[:, None] * statistics.compute_norms(shifts[:, None]) ** 2
    objectives = (statistics.compute_losses(shifts[:, None]) + penalties).mean(axis=1)
    deviances = dimension * np.log(np.maximum(objectives, np.finfo(float).tiny))
    deviances -= scipy.integrate.cumulative_simpson(penalised_df, dx=_SCAN_STEP, initial=0)
    return _LikelihoodScan(shifts, df.residual_df, deviances <= deviances.min() + _MAX_DEVIANCE)


def drop_dependent_rows(statistics: RidgeStatistics) -> RidgeStatistics:
    """Return the statistics to score, less the directions in which both X and y vanish because rows are dependent.

    These are copies that only a Gram is known of, or rows that combine others. They resemble noise-free data with
    dependent columns, so they are dropped only if X is wide, or if the other directions give evidence of noise.
    """
    problem = statistics.problem
    if not isinstance(statistics, Spectrum) or not len(statistics.eigenvalues):
        return statistics
    if problem.rows is not None and not problem.is_wide:
        return statistics
    row_count = problem.design.n_samples
    dimension = len(statistics.eigenvalues) + statistics.min_residual_df
    max_drop_count = 0.75 * row_count if problem.rows is None else np.sqrt(row_count)
    null_loss = statistics.null_losses.sum()
    descending = np.append(np.sort(statistics.eigenvalues)[::-1], 0.0)
    for rank in np.flatnonzero(descending[1:] < _EIGENVALUE_GAP * descending[:-1]) + 1:
        drop_count = dimension - rank
        if not 0 < drop_count <= max_drop_count or rank >= len(problem.penalised):
            continue
        truncated = statistics.truncate(descending[rank - 1])
        dropped_loss = (statistics.null_losses - truncated.null_losses).sum()
        if dropped_loss / drop_count <= _MAX_RESIDUAL_RATIO * null_loss / dimension:
            return truncated if problem.is_wide or not is_interpolation_plausible(truncated) else statistics
    return statistics
