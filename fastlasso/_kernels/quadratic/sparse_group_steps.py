"""Proximal steps on single groups of sparse columns, by updates of the fitted values."""

from typing import NamedTuple

from fastlasso._kernels.jit import inlined, kernel
from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._kernels.matrix.sparse_gram import SparseGram
from fastlasso._kernels.penalties.group import GroupParameters, apply_group_prox, compute_group_objective_and_gap
from fastlasso._kernels.quadratic.group_steps import GroupIterate
from fastlasso._types import Matrix, Vector


class SparseSweepState(NamedTuple):
    """Only the first field carries over between sweeps. The others are scratch space, with a row or entry per task."""

    lipschitz_estimates: Vector
    """For each group, the largest d'Gd / d'diag(G)d over its steps d so far; at first 1."""
    fitted_changes: Matrix
    """V Z times the change in the coefficients during this sweep."""
    fitted_change_sums: Vector
    current_correlation: Matrix
    """Each group's correlation just before its step."""


@inlined
def _compute_column_dot(matrix: CscView, j: int, row_values: Vector) -> float:
    """Return z_j'row_values."""
    values, rows, starts, stops = matrix
    product = 0.0
    for k in range(starts[j], stops[j]):
        product += values[k] * row_values[rows[k]]
    return product


@inlined
def _add_weighted_column(matrix: CscView, j: int, scale: float, row_weights: Vector, row_values: Vector) -> float:
    """row_values += scale * V z_j. Return z_j'row_values from before that."""
    values, rows, starts, stops = matrix
    product = 0.0
    for k in range(starts[j], stops[j]):
        product += values[k] * row_values[rows[k]]
        row_values[rows[k]] += scale * values[k] * row_weights[rows[k]]
    return product


@kernel
def sweep_sparse_groups(
    gram: SparseGram,
    linear: Matrix,
    groups: GroupParameters,
    alpha: float,
    null_loss: float,
    iterate: GroupIterate,
    state: SparseSweepState,
) -> tuple[float, float]:
    """Take every group's proximal step on `iterate`, in place, and return the objective and the gap."""
    matrix, row_weights, weight_sum, centre, diagonal = gram
    coef, correlation, trial = iterate
    lipschitz_estimates, fitted_changes, change_sums, current_correlation = state
    for t in groups.tasks:
        change_sums[t] = 0.0
        for i in range(len(row_weights)):
            fitted_changes[t, i] = 0.0
    for g in range(len(lipschitz_estimates)):
        columns = groups.columns[groups.starts[g] : groups.starts[g + 1]]
        for j in columns:
            for t in groups.tasks:
                product = _compute_column_dot(matrix, j, fitted_changes[t])
                current_correlation[t, j] = correlation[t, j] - product + centre[j] * change_sums[t]
        apply_group_prox(groups, g, alpha, lipschitz_estimates[g], coef, current_correlation, trial)

        # The change in a column's correlation within the group gives the off-diagonal part of d'Gd.
        diagonal_sum = 1e-300
        off_diagonal_sum = 0.0
        for j in columns:
            for t in groups.tasks:
                change = trial[t, j] - coef[t, j]
                coef[t, j] = trial[t, j]
                if change != 0.0:
                    product = _add_weighted_column(matrix, j, change, row_weights, fitted_changes[t])
                    latest_correlation = correlation[t, j] - product + centre[j] * change_sums[t]
                    change_sums[t] += change * centre[j] * weight_sum
                    off_diagonal_sum += change * (current_correlation[t, j] - latest_correlation)
                    diagonal_sum += change * diagonal[j] * change
        curvature = min(1.0 + 2.0 * off_diagonal_sum / diagonal_sum, len(columns))
        lipschitz_estimates[g] = max(lipschitz_estimates[g], curvature)
    for j in range(coef.shape[1]):
        for t in groups.tasks:
            correlation[t, j] += centre[j] * change_sums[t] - _compute_column_dot(matrix, j, fitted_changes[t])
    return compute_group_objective_and_gap(linear, correlation, coef, groups, alpha, null_loss)
