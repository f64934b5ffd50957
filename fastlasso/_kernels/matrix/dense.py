"""Passes over a tile of a dense matrix X, whose entry (i, j) is values[i * row_step + j * column_step].

`values` is float64 or float32, and the arithmetic is float64. A kernel that takes `start` and `stop` processes only
that range of its output rows, so that threads can share a call.
"""

import numpy as np

from fastlasso._kernels.jit import kernel
from fastlasso._kernels.simd import (
    WIDTH,
    has_panel_registers,
    load,
    load_first,
    prefetch,
    splat,
    splat_at,
    store,
    store_first,
    sum_lanes,
)
from fastlasso._types import Indices, Matrix, Vector


@kernel
def correlate_tile(
    start: int, stop: int, values: Vector, row_step: int, column_step: int, block: Matrix, out: Matrix, overwrite: bool
) -> None:
    """out[j] += X[:, j]' block for start <= j < stop, from zero if `overwrite`. Widths are a multiple of WIDTH.

    Six columns of X are multiplied by a panel of the block in registers, so X is read once, in place. BLAS would
    first copy X into its own format, which for a narrow block costs as much as the arithmetic.
    """
    row_count, lane_count = block.shape
    last = stop - 1
    # A panel is the two vectors a and b. With smaller registers they coincide, and the compiler keeps one copy.
    b_offset = WIDTH if has_panel_registers() else 0
    if row_step <= column_step:
        rows_per_tile = 128
        columns_per_tile = 30
        prefetch_distance = 30 * column_step
        prefetch_stagger = column_step
    else:  # rows a multiple of 4 KB apart share cache sets, so fewer of them fit
        rows_per_tile = 32 if row_step % 512 else 16
        columns_per_tile = 510
        prefetch_distance = 32 * column_step
        prefetch_stagger = 0
    for column_start in range(start, stop, columns_per_tile):
        column_stop = min(column_start + columns_per_tile, stop)
        if overwrite:
            for j in range(column_start, column_stop):
                for lane in range(0, lane_count, WIDTH):
                    store(out, (j, lane), splat(0.0))
        for row_start in range(0, row_count, rows_per_tile):
            for j0 in range(column_start, column_stop, 6):
                # Past the last column, repeat it: the same sum is then stored twice.
                j1 = min(j0 + 1, last)
                j2 = min(j0 + 2, last)
                j3 = min(j0 + 3, last)
                j4 = min(j0 + 4, last)
                j5 = min(j0 + 5, last)
                for a_lane in range(0, lane_count, WIDTH + b_offset):
                    b_lane = min(a_lane + b_offset, lane_count - WIDTH) if b_offset else a_lane
                    a0 = load(out, (j0, a_lane))
                    a1 = load(out, (j1, a_lane))
                    a2 = load(out, (j2, a_lane))
                    a3 = load(out, (j3, a_lane))
                    a4 = load(out, (j4, a_lane))
                    a5 = load(out, (j5, a_lane))
                    b0 = load(out, (j0, b_lane))
                    b1 = load(out, (j1, b_lane))
                    b2 = load(out, (j2, b_lane))
                    b3 = load(out, (j3, b_lane))
                    b4 = load(out, (j4, b_lane))
                    b5 = load(out, (j5, b_lane))
                    for i in range(row_start, min(row_start + rows_per_tile, row_count)):
                        a = load(block, (i, a_lane))
                        b = load(block, (i, b_lane))
                        offset = i * row_step
                        prefetch(values, offset + j0 * column_step + prefetch_distance + (i & 7) * prefetch_stagger)
                        x0 = splat_at(values, offset + j0 * column_step)
                        x1 = splat_at(values, offset + j1 * column_step)
                        a0 = a0 + a * x0
                        a1 = a1 + a * x1
                        b0 = b0 + b * x0
                        b1 = b1 + b * x1
                        x2 = splat_at(values, offset + j2 * column_step)
                        x3 = splat_at(values, offset + j3 * column_step)
                        a2 = a2 + a * x2
                        a3 = a3 + a * x3
                        b2 = b2 + b * x2
                        b3 = b3 + b * x3
                        x4 = splat_at(values, offset + j4 * column_step)
                        x5 = splat_at(values, offset + j5 * column_step)
                        a4 = a4 + a * x4
                        a5 = a5 + a * x5
                        b4 = b4 + b * x4
                        b5 = b5 + b * x5
                    store(out, (j0, a_lane), a0)
                    store(out, (j0, b_lane), b0)
                    store(out, (j1, a_lane), a1)
                    store(out, (j1, b_lane), b1)
                    store(out, (j2, a_lane), a2)
                    store(out, (j2, b_lane), b2)
                    store(out, (j3, a_lane), a3)
                    store(out, (j3, b_lane), b3)
                    store(out, (j4, a_lane), a4)
                    store(out, (j4, b_lane), b4)
                    store(out, (j5, a_lane), a5)
                    store(out, (j5, b_lane), b5)


@kernel
def add_sums_by_columns(
    values: Vector, column_step: int, shift: Vector, weights: Vector, y: Vector, out: Matrix, column_start: int
) -> None:
    """out[:, column_start + j] += (sum s d, sum s d^2, sum s d y) with d = X[:, j] - shift[j], for row_step 1."""
    row_count = len(weights)
    for j in range(len(shift)):
        total = splat(0.0)
        squares = splat(0.0)
        products = splat(0.0)
        centre = splat_at(shift, j)
        for i in range(0, row_count, WIDTH):
            prefetch(values, j * column_step + i + 512)
            deviation = load_first(values, j * column_step + i, row_count - i) - centre
            weighted = deviation * load_first(weights, i, row_count - i)
            total += weighted
            squares += weighted * deviation
            products += weighted * load_first(y, i, row_count - i)
        out[0, column_start + j] += sum_lanes(total)
        out[1, column_start + j] += sum_lanes(squares)
        out[2, column_start + j] += sum_lanes(products)


@kernel
def add_sums_by_rows(
    values: Vector, row_step: int, shift: Vector, weights: Vector, y: Vector, out: Matrix, column_start: int
) -> None:
    """Add the sums of `add_sums_by_columns`, for column_step 1."""
    row_count = len(weights)
    column_count = len(shift)
    for row_start in range(0, row_count, 16):
        for j in range(0, column_count, WIDTH):
            count = column_count - j
            total = load_first(out, (0, column_start + j), count)
            squares = load_first(out, (1, column_start + j), count)
            products = load_first(out, (2, column_start + j), count)
            centre = load_first(shift, j, count)
            for i in range(row_start, min(row_start + 16, row_count)):
                prefetch(values, i * row_step + j + 64)
                deviation = load_first(values, i * row_step + j, count) - centre
                weighted = deviation * splat_at(weights, i)
                total += weighted
                squares += weighted * deviation
                products += weighted * splat_at(y, i)
            store_first(out, (0, column_start + j), total, count)
            store_first(out, (1, column_start + j), squares, count)
            store_first(out, (2, column_start + j), products, count)


@kernel
def gather_columns(
    start: int, stop: int, values: Vector, row_step: int, column_step: int, columns: Indices, shift: Vector, out: Matrix
) -> None:
    """out[k] = X[:, columns[k]] - shift[columns[k]] for start <= k < stop."""
    row_count = out.shape[1]
    rows_per_tile = row_count if row_step <= column_step else 16
    for row_start in range(0, row_count, rows_per_tile):
        row_stop = min(row_start + rows_per_tile, row_count)
        for k in range(start, stop):
            if rows_per_tile < row_count:
                later_offset = columns[min(k + 4, stop - 1)] * column_step
                for i in range(row_start, row_stop):
                    prefetch(values, later_offset + i * row_step)
            offset = columns[k] * column_step
            centre = shift[columns[k]]
            for i in range(row_start, row_stop):  # unsigned indices need no check for wraparound
                out[k, np.uint64(i)] = values[np.uint64(offset + i * row_step)] - centre


@kernel
def pack_rows(
    values: Vector,
    row_step: int,
    column_step: int,
    rows: Indices,
    shift: Vector,
    scale: Vector,
    is_column_major: bool,
    out: Matrix,
) -> None:
    """Write scale[k] * (X[rows[k]] - shift) to row k of `out`, or to its column k if X `is_column_major`."""
    if is_column_major:
        for j in range(len(shift)):
            source = values[j * column_step :]
            target = out[j]
            centre = shift[j]
            for k in range(len(rows)):
                target[k] = scale[k] * (source[rows[k]] - centre)
    else:
        for k in range(len(rows)):
            source = values[rows[k] * row_step :]
            target = out[k]
            factor = scale[k]
            for j in range(len(shift)):
                target[j] = factor * (source[j] - shift[j])
