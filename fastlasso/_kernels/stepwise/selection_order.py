"""Predicting the columns that forward selection will choose, by modified Gram-Schmidt on dense X."""

import math

import numpy as np

from fastlasso._kernels.jit import kernel
from fastlasso._kernels.linalg.vectors import add_scaled
from fastlasso._kernels.simd import WIDTH, load_first, splat, sum_lanes
from fastlasso._kernels.stepwise.greedy_scores import ColumnState, compute_scores, find_best_column
from fastlasso._types import Indices, Matrix, Vector


@kernel
def predict_selection_order(
    columns: Matrix,
    normalised_weights: Vector,
    method: int,
    rounding_error: float,
    state: ColumnState,
    selected_indices: Indices,
) -> int:
    """Fill `selected_indices` with the columns that a refitting `method` selects, and return their count.

    `columns` has a centred column of X in each row. The gradient and unexplained variances of `state` are overwritten.
    """
    gradient = state.gradient
    unexplained_variances = state.unexplained_variances
    column_count, row_count = columns.shape
    basis = np.empty((len(selected_indices), row_count))
    weighted_unit = np.empty(row_count)
    scores = np.empty(column_count)
    projections = np.empty(column_count)
    column_indices = np.arange(column_count)
    for step in range(len(selected_indices)):
        compute_scores(method, state, rounding_error, scores)
        j = find_best_column(scores, column_indices)
        if j < 0:
            return step
        selected_indices[step] = j

        # The next orthonormal basis vector, in the weighted inner product.
        unit = basis[step]
        norm = math.sqrt(unexplained_variances[j])
        for i in range(row_count):
            unit[i] = columns[j, i] / norm
        for k in range(step):
            projection = 0.0
            for i in range(row_count):
                projection += normalised_weights[i] * unit[i] * basis[k, i]
            add_scaled(unit, -projection, basis[k])

        # Remove it from the residual and from every column.
        for i in range(row_count):
            weighted_unit[i] = normalised_weights[i] * unit[i]
        for k in range(column_count):
            sums = splat(0.0)
            for i in range(0, row_count, WIDTH):
                sums += load_first(columns, (k, i), row_count - i) * load_first(weighted_unit, i, row_count - i)
            projections[k] = sum_lanes(sums)
        step_length = gradient[j] / norm
        for k in range(column_count):
            gradient[k] -= step_length * projections[k]
            unexplained_variances[k] -= projections[k] * projections[k]
        unexplained_variances[j] = 0.0
    return len(selected_indices)
