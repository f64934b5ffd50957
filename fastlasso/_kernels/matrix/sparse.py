"""Passes over the columns of a sparse matrix."""

from typing import NamedTuple

import numpy as np

from fastlasso._kernels.jit import kernel, strict_kernel
from fastlasso._kernels.simd import PANEL, WIDTH, load, maximum, splat, splat_at, store, sum_lanes
from fastlasso._types import Indices, Matrix, Vector


class CscView(NamedTuple):
    """A selection of a CSC matrix's columns: column j is values[starts[j]:stops[j]]. All indices are unsigned."""

    values: Vector
    rows: Indices
    starts: Indices
    stops: Indices


@kernel
def compute_column_sums(
    matrix: CscView, weights: Vector, y: Vector, centred: bool, out: Matrix, column_start: int
) -> None:
    """out[:, column_start + j] = (mean, variance, sum s x y) of column j, for weights s that sum to 1.

    If not `centred`, the mean square replaces the variance. If `centred`, y must be centred too.
    """
    values, rows, starts, stops = matrix
    weighted_row_count = 0
    for i in range(len(weights)):
        if weights[i] > 0:
            weighted_row_count += 1
    for j in range(len(starts)):
        mean = 0.0
        stored_weight = 0.0
        stored_count = 0
        stored_value = 0.0
        for k in range(starts[j], stops[j]):
            weight = weights[rows[k]]
            mean += weight * values[k]
            stored_weight += weight
            stored_count += 1 if weight > 0 else 0
            stored_value = values[k] if weight > 0 else stored_value
        # Deviations from a value that the column holds make a constant column's variance exactly 0.
        is_full = stored_count == weighted_row_count
        shift = (stored_value if is_full else mean) if centred else 0.0
        squares = 0.0 if is_full else max(1.0 - stored_weight, 0.0) * shift * shift  # of the implicit zeros
        correction = 0.0
        products = 0.0
        for k in range(starts[j], stops[j]):
            deviation = values[k] - shift
            correction += weights[rows[k]] * deviation
            products += weights[rows[k]] * (deviation if is_full else values[k]) * y[rows[k]]
            squares += weights[rows[k]] * deviation * deviation
        correction = correction if centred and is_full else 0.0
        out[0, column_start + j] = shift + correction if centred else mean
        out[1, column_start + j] = squares - correction * correction
        out[2, column_start + j] = products


@kernel
def correlate_panels(matrix: CscView, block: Matrix, out: Matrix) -> None:
    """out = X' block, where the block's width is a multiple of WIDTH."""
    values, rows, starts, stops = matrix
    panel_lane_count = block.shape[1] // PANEL * PANEL
    for lane in range(0, panel_lane_count, PANEL):
        for j in range(len(starts)):
            first_half = splat(0.0)
            second_half = splat(0.0)
            for k in range(starts[j], stops[j]):
                value = splat_at(values, k)
                first_half += value * load(block, (rows[k], lane))
                second_half += value * load(block, (rows[k], lane + WIDTH))
            store(out, (j, lane), first_half)
            store(out, (j, lane + WIDTH), second_half)
    if panel_lane_count < block.shape[1]:
        for j in range(len(starts)):
            last_half = splat(0.0)
            for k in range(starts[j], stops[j]):
                last_half += splat_at(values, k) * load(block, (rows[k], panel_lane_count))
            store(out, (j, panel_lane_count), last_half)


@kernel
def add_panel_products(matrix: CscView, coefs: Matrix, out: Matrix) -> None:
    """out += X coefs, where the width of both is a multiple of WIDTH."""
    values, rows, starts, stops = matrix
    for j in range(len(starts)):
        for lane in range(0, out.shape[1], WIDTH):
            coef = load(coefs, (j, lane))
            if sum_lanes(maximum(coef, splat(0.0) - coef)) != 0.0:
                for k in range(starts[j], stops[j]):
                    store(out, (rows[k], lane), load(out, (rows[k], lane)) + splat_at(values, k) * coef)


@kernel
def correlate_vector(matrix: CscView, vector: Vector, out: Vector) -> None:
    """out = X' vector."""
    values, rows, starts, stops = matrix
    for j in range(len(starts)):
        product = 0.0
        for k in range(starts[j], stops[j]):
            product += values[k] * vector[rows[k]]
        out[j] = product


@kernel
def add_vector_product(matrix: CscView, coef: Vector, out: Vector) -> None:
    """out += X coef."""
    values, rows, starts, stops = matrix
    for j in range(len(starts)):
        weight = coef[j]
        if weight != 0.0:
            for k in range(starts[j], stops[j]):
                out[rows[k]] += weight * values[k]


@kernel
def transpose_entries(matrix: CscView, first: int, weights: Vector) -> tuple[Indices, Indices, Vector]:
    """Return S X[:, first:] in CSR form, as (row_starts, columns, values). Each row's columns are descending."""
    values, rows, starts, stops = matrix
    row_count = len(weights)
    size = len(starts)
    row_starts = np.zeros(row_count + 1, np.uint64)
    for j in range(first, size):
        for k in range(starts[j], stops[j]):
            row_starts[rows[k]] += 1
    for i in range(row_count):
        row_starts[i + 1] += row_starts[i]
    columns = np.empty(row_starts[row_count], np.uint32)
    weighted_values = np.empty(row_starts[row_count])
    for j in range(first, size):  # each row is filled from its end, which leaves `row_starts` at its start
        for k in range(starts[j], stops[j]):
            row_starts[rows[k]] -= 1
            columns[row_starts[rows[k]]] = j
            weighted_values[row_starts[rows[k]]] = values[k] * weights[rows[k]]
    return row_starts, columns, weighted_values


@kernel
def compute_cross_products(
    start: int,
    stop: int,
    matrix: CscView,
    first: int,
    row_starts: Indices,
    columns: Indices,
    weighted_values: Vector,
    gram: Matrix,
) -> None:
    """gram[j, k] = sum s x_j x_k for start <= j < stop and k >= max(j, first).

    `row_starts`, `columns` and `weighted_values` are from `transpose_entries`. Only entries that share a row cost time.
    """
    values, rows, starts, stops = matrix
    size = len(starts)
    for j in range(start, stop):
        gram_row = gram[j]
        new_entries = gram[j, max(j, first) : size]
        for i in range(len(new_entries)):
            new_entries[i] = 0.0
        for k in range(starts[j], stops[j]):
            value = values[k]
            for entry in range(row_starts[rows[k]], row_starts[rows[k] + 1]):
                if columns[entry] < j:
                    break
                gram_row[columns[entry]] += value * weighted_values[entry]


@strict_kernel  # vectorised, its gathers are slower
def add_normal_product(row_starts: Indices, columns: Indices, values: Vector, vector: Vector, out: Vector) -> None:
    """out += X'X vector, for X as `transpose_entries` returns it. Each row is used twice while it is in the cache."""
    for i in range(len(row_starts) - 1):
        fitted = 0.0
        for k in range(row_starts[i], row_starts[i + 1]):
            fitted += values[k] * vector[columns[k]]
        for k in range(row_starts[i], row_starts[i + 1]):
            out[columns[k]] += fitted * values[k]
