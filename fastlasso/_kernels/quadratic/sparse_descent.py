"""Coordinate descent on sparse columns by residual updates, for WIDTH alphas at once.

Each SIMD lane is one alpha. A row of lanes is one cache line, so a non-zero costs little more for eight models than for
one. Centring uses only the sum of the fitted values, so Z stays sparse.

Momentum between sweeps restarts as in O'Donoghue and Candes (2015), Adaptive restart for accelerated gradient schemes.
"""

from typing import NamedTuple

import numpy as np

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.linalg.vectors import shuffle_indices
from fastlasso._kernels.matrix.sparse_gram import SparseGram
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters, StoppingCriteria, compute_objective_and_gap
from fastlasso._kernels.simd import (
    Lanes,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    splat_at,
    store,
    sum_lanes,
    where_positive,
)
from fastlasso._tolerances import LEAST_SQUARES_GAP_FRACTION
from fastlasso._types import Indices, Matrix, Vector


class LaneModels(NamedTuple):
    """Models with a lane each."""

    coefs: Matrix
    """W, with a row per column of Z."""
    fitted: Matrix
    """V Z W."""
    fitted_sums: Matrix
    """The sum of the rows of `fitted`, as one row."""


class SweepState(NamedTuple):
    """What carries over between sweeps, besides the models."""

    previous: LaneModels
    """The models before the last sweep and its extrapolation."""
    momentum_counts: Vector
    """For each lane, the sweeps since its momentum was restarted."""
    order: Indices
    """The permutation of the columns in the last sweep."""
    random_state: Indices
    """The state of `shuffle_indices`."""


@inner
def _apply_momentum(current: Matrix, previous: Matrix, beta: Lanes) -> None:
    """current <- current + beta * (current - previous), and previous <- the old `current`."""
    for i in range(len(current)):
        row = load(current, (i, 0))
        store(current, (i, 0), row + beta * (row - load(previous, (i, 0))))
        store(previous, (i, 0), row)


@kernel
def sweep_lanes(
    gram: SparseGram,
    linear: Vector,
    penalty: PenaltyParameters,
    alphas: Vector,
    models: LaneModels,
    state: SweepState,
    sweep_count: int,
    relaxation: float,
) -> None:
    """Run `sweep_count` sweeps, each in a new random order. `models` and `state` change in place.

    A step goes `relaxation` times as far as the coordinate's minimiser: any value below 2 converges. The value 1
    selects momentum instead, as the two together diverge. Before each sweep the models then move by t / (t + 3) times
    their last change, where t is the lane's momentum count. It restarts at 0 when a sweep opposes that change.
    """
    values, rows, starts, stops = gram.matrix
    l1, l2, lower, upper, _ = penalty
    coefs, fitted, fitted_sums = models
    previous, momentum_counts, order, random_state = state
    alpha = load(alphas, 0)
    zero = splat(0.0)
    has_momentum = relaxation == 1.0
    for _sweep in range(sweep_count):
        momentum_count = load(momentum_counts, 0)
        if has_momentum:
            beta = momentum_count / (momentum_count + splat(3.0))
            _apply_momentum(coefs, previous.coefs, beta)
            _apply_momentum(fitted, previous.fitted, beta)
            _apply_momentum(fitted_sums, previous.fitted_sums, beta)
        fitted_sum = load(fitted_sums, (0, 0))
        alignment = zero
        shuffle_indices(random_state, order)
        for i in range(len(order)):
            j = order[i]
            upcoming = starts[order[min(i + 2, len(order) - 1)]]
            prefetch(values, upcoming)
            prefetch(rows, upcoming)
            centre = splat_at(gram.centre, j)
            product = zero
            for k in range(starts[j], stops[j]):
                product += splat_at(values, k) * load(fitted, (rows[k], 0))
            current = load(coefs, (j, 0))
            curvature = splat(gram.diagonal[j] / relaxation)
            target = splat_at(linear, j) - product + centre * fitted_sum + curvature * current
            threshold = alpha * splat_at(l1, j)
            excess = target - minimum(maximum(target, zero - threshold), threshold)
            updated = excess / (curvature + alpha * splat_at(l2, j))
            updated = minimum(maximum(updated, splat_at(lower, j)), splat_at(upper, j))
            change = updated - current
            if sum_lanes(maximum(change, zero - change)) == 0.0:
                continue
            store(coefs, (j, 0), updated)
            if has_momentum:
                alignment += curvature * change * (updated - load(previous.coefs, (j, 0)))
            fitted_sum += change * centre * splat(gram.weight_sum)
            for k in range(starts[j], stops[j]):
                weighted = splat(values[k] * gram.row_weights[rows[k]])
                store(fitted, (rows[k], 0), load(fitted, (rows[k], 0)) + change * weighted)
        store(fitted_sums, (0, 0), fitted_sum)
        store(momentum_counts, 0, where_positive(alignment, momentum_count + splat(1.0), zero))


@kernel
def compute_gap_ratio(
    centre: Vector,
    linear: Vector,
    penalty: PenaltyParameters,
    alphas: Vector,
    criteria: StoppingCriteria,
    models: LaneModels,
    products: Matrix,
) -> float:
    """Return gap / gap_tolerance for the last lane in which it exceeds 1, or else its maximum over the lanes.

    `products` is Z' models.fitted. Only the first len(alphas) lanes are checked.
    """
    size = len(linear)
    correlation = np.empty(size)
    coef = np.empty(size)
    ratio = 0.0
    for lane in range(len(alphas) - 1, -1, -1):
        for j in range(size):
            coef[j] = models.coefs[j, lane]
            correlation[j] = linear[j] - products[j, lane] + models.fitted_sums[0, lane] * centre[j]
        _, gap = compute_objective_and_gap(linear, correlation, coef, penalty, alphas[lane], criteria.null_loss)
        if alphas[lane] == 0.0:
            gap /= LEAST_SQUARES_GAP_FRACTION
        ratio = max(ratio, gap / (criteria.gap_tolerance + 1e-300))
        if ratio > 1.0:
            break
    return ratio
