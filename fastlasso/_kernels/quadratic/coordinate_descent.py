"""Coordinate descent on a Gram, by covariance updates.

Friedman, Hastie and Tibshirani (2010), Regularization paths for generalized linear models via coordinate descent.
"""

from enum import IntEnum

import numpy as np

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.linalg.vectors import add_scaled, compute_correlations, draw_random_index
from fastlasso._kernels.penalties.elastic_net import (
    PenaltyParameters,
    StoppingCriteria,
    apply_elastic_net_prox,
    compute_objective_and_gap,
)
from fastlasso._types import Indices, Matrix, Vector


class Selection(IntEnum):
    """How the next coordinate is chosen. Kernels take it as an int, which Numba dispatches faster."""

    CYCLIC = 0
    RANDOM = 1
    GREEDY = 2


@inner
def _minimise_coordinate(
    gram: Matrix, penalty: PenaltyParameters, alpha: float, coef: Vector, correlation: Vector, j: int
) -> float:
    """Return the minimiser over w_j alone: the proximal operator at correlation_j + G_jj w_j."""
    if penalty.lower[j] == penalty.upper[j]:
        return 0.0
    target = correlation[j] + gram[j, j] * coef[j]
    curvature = gram[j, j] + alpha * penalty.l2[j]
    return apply_elastic_net_prox(target, alpha * penalty.l1[j], curvature, penalty.lower[j], penalty.upper[j])


@inner
def _find_greedy_coordinate(
    gram: Matrix, penalty: PenaltyParameters, alpha: float, coef: Vector, correlation: Vector
) -> int:
    """Return the coordinate whose step would change the fitted values most."""
    best_index = 0
    max_change = 0.0
    for j in range(len(coef)):
        if coef[j] != 0.0 or abs(correlation[j]) > alpha * penalty.l1[j]:
            value = _minimise_coordinate(gram, penalty, alpha, coef, correlation, j)
            change = abs(value - coef[j]) * penalty.column_std[j]
            if change > max_change:
                best_index = j
                max_change = change
    return best_index


@kernel
def sweep_coordinates(
    gram: Matrix,
    linear: Vector,
    penalty: PenaltyParameters,
    alpha: float,
    criteria: StoppingCriteria,
    selection: int,
    random_state: Indices,
    coef: Vector,
    history: Vector,
) -> tuple[int, bool]:
    """Run up to len(history) sweeps on `coef`, in place. Return their count, and whether it has converged.

    A sweep is as many steps as there are columns, and `history` receives the objective after each sweep. `random_state`
    is the state of `draw_random_index`. Invariant: correlation == linear - gram @ coef.
    """
    size = len(coef)
    correlation = np.empty(size)
    compute_correlations(gram, linear, coef, correlation)
    for sweep in range(len(history)):
        has_changed = False
        for j in range(size):
            if selection == Selection.RANDOM:
                j = draw_random_index(random_state, size)
            elif selection == Selection.GREEDY:
                j = _find_greedy_coordinate(gram, penalty, alpha, coef, correlation)
            if coef[j] != 0.0 or abs(correlation[j]) > alpha * penalty.l1[j] * (1.0 + criteria.violation_tolerance):
                value = _minimise_coordinate(gram, penalty, alpha, coef, correlation, j)
                has_changed |= value != coef[j]
                add_scaled(correlation, coef[j] - value, gram[j])
                coef[j] = value
        history[sweep], gap = compute_objective_and_gap(linear, correlation, coef, penalty, alpha, criteria.null_loss)
        is_fixed_point = not has_changed and selection != Selection.RANDOM  # a random sweep may skip a column
        if gap <= criteria.gap_tolerance or is_fixed_point:
            return sweep + 1, True
    return len(history), False
