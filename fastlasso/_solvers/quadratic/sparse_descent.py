"""Coordinate descent without a Gram, for sparse columns of which too many are active to factor."""

import math

import numpy as np

from fastlasso._data.gram_operator import GramOperator
from fastlasso._kernels.jit import WORK_PER_CALL
from fastlasso._kernels.linalg.extrapolation import extrapolate_models
from fastlasso._kernels.matrix.sparse_gram import SparseGram
from fastlasso._kernels.quadratic.sparse_descent import LaneModels, SweepState, compute_gap_ratio, sweep_lanes
from fastlasso._kernels.simd import WIDTH
from fastlasso._numerics.memory import allocate_aligned
from fastlasso._solvers.quadratic.problem import BatchSolution, QuadraticProblem
from fastlasso._tolerances import RIDGE_DESCENT_GAP_FRACTION
from fastlasso._types import Matrix, Vector

_MAX_EXTRAPOLATION_FACTOR = 2.0 * WIDTH
_RELAXED_SWEEP_COUNT = 40
# The number of sweeps between two evaluations of the gap
_FIRST_INTERVAL = 6
_MIN_INTERVAL = 4
_MAX_INTERVAL = 49


def count_entries(operator: GramOperator) -> int:
    """Return the number of stored entries in `operator.csc_view`."""
    matrix = operator.csc_view
    assert matrix is not None
    return int((matrix.stops - matrix.starts).sum())


def create_sparse_gram(operator: GramOperator) -> SparseGram:
    """Return `operator`, which must have a `csc_view`, in the form that kernels take."""
    matrix = operator.csc_view
    columns = operator.get_weighted_columns()
    assert matrix is not None and columns is not None
    diagonal = np.maximum(operator.compute_gram_diagonal(), 1e-300)
    return SparseGram(matrix, columns.row_weights, columns.weight_sum, columns.centre, diagonal)


class SparseDescent:
    """The descent for the first WIDTH `alphas`, from `start`. Any further lanes repeat the last alpha."""

    def __init__(self, problem: QuadraticProblem, start: Vector, alphas: Vector) -> None:
        columns = problem.working_set.get_weighted_columns()
        assert columns is not None
        self._problem = problem
        self._matrix = columns.matrix
        self._gram = create_sparse_gram(problem.working_set)
        self._model_count = min(len(alphas), WIDTH)
        self._alphas = alphas[np.minimum(np.arange(WIDTH), self._model_count - 1)]
        self._criteria = problem.criteria
        if problem.penalty.has_ridge:
            gap_tolerance = RIDGE_DESCENT_GAP_FRACTION * problem.criteria.gap_tolerance
            self._criteria = problem.criteria._replace(gap_tolerance=gap_tolerance)
        self._models = _allocate_models(len(start), columns.row_count)
        coefs, fitted, fitted_sums = self._models
        coefs[:] = _extrapolate_starts(problem, start, self._alphas).T
        fitted[:] = columns.matrix.multiply(coefs.T)[:, :WIDTH] * columns.row_weights[:, None]
        fitted_sums[:] = fitted.sum(axis=0)
        self._state = SweepState(
            previous=_allocate_models(len(start), columns.row_count),
            momentum_counts=np.zeros(WIDTH),
            order=np.arange(len(start), dtype=np.uint32),
            random_state=np.ones(1, np.int64),
        )

    def solve(self, max_sweeps: float) -> BatchSolution | None:
        """Return None as soon as the rate of convergence predicts more than `max_sweeps` sweeps."""
        _, linear, penalty, criteria, _ = self._problem
        sweep_flops = WIDTH * self._matrix.entry_count + linear.size
        max_interval = min(int(WORK_PER_CALL / sweep_flops) + 1, _MAX_INTERVAL)
        interval = _FIRST_INTERVAL
        sweep_count = 0
        gap_ratio = math.inf
        while True:
            interval = min(interval, max_interval, criteria.max_iter - sweep_count)
            relaxation = _choose_relaxation(sweep_count)
            sweep_lanes(
                self._gram, linear[0], penalty.parameters, self._alphas, self._models, self._state, interval, relaxation
            )
            sweep_count += interval
            previous_ratio = gap_ratio
            gap_ratio = self._compute_gap_ratio()
            if gap_ratio <= 1 or sweep_count >= criteria.max_iter:
                coefs = np.ascontiguousarray(self._models.coefs.T[: self._model_count])
                return BatchSolution(coefs[:, None], np.full(self._model_count, sweep_count))
            remaining_count = _predict_remaining_sweeps(previous_ratio, gap_ratio, interval)
            if sweep_count + remaining_count > max_sweeps:
                return None
            interval = max(int(0.8 * remaining_count), _MIN_INTERVAL)

    def _compute_gap_ratio(self) -> float:
        _, linear, penalty, _, _ = self._problem
        alphas = self._alphas[: self._model_count]
        products = self._matrix.correlate(self._models.fitted)
        return compute_gap_ratio(
            self._gram.centre, linear[0], penalty.parameters, alphas, self._criteria, self._models, products
        )


def _allocate_models(column_count: int, row_count: int) -> LaneModels:
    return LaneModels(allocate_aligned(column_count, WIDTH), allocate_aligned(row_count, WIDTH), np.zeros((1, WIDTH)))


def _choose_relaxation(sweep_count: int) -> float:
    """Return the `relaxation` of `sweep_lanes` after `sweep_count` sweeps.

    Over-relaxation is faster on well-conditioned columns, and it rises because the modes that remain are slower. On
    columns that need more sweeps than that, momentum is faster.
    """
    if sweep_count >= _RELAXED_SWEEP_COUNT:
        return 1.0
    return 1.3 + 0.4 * sweep_count / _RELAXED_SWEEP_COUNT


def _predict_remaining_sweeps(previous_ratio: float, gap_ratio: float, interval: int) -> float:
    """Return the sweeps until `gap_ratio` is 1, at the linear rate of the last `interval` sweeps if it is clear."""
    if gap_ratio < 0.9 * previous_ratio < math.inf:
        return interval * math.log(gap_ratio) / math.log(previous_ratio / gap_ratio)
    return 2.0 * _MIN_INTERVAL


def _extrapolate_starts(problem: QuadraticProblem, start: Vector, alphas: Vector) -> Matrix:
    """Return a row per alpha on the line through the last two solutions, stopped at 0 and at the bounds."""
    if problem.previous_solution is None:
        return start[None]
    previous_coef, previous_alpha, start_alpha = problem.previous_solution
    starts = np.empty((len(alphas), len(start)))
    extrapolate_models(previous_coef[0], start, previous_alpha, start_alpha, alphas, _MAX_EXTRAPOLATION_FACTOR, starts)
    return np.where(starts * start > 0, starts, 0.0).clip(problem.penalty.lower, problem.penalty.upper)
