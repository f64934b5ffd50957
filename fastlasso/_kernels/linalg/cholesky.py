"""A Cholesky factor that is updated as columns are appended and removed.

Golub and Van Loan, Matrix Computations, section 6.5: updating factorisations.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._kernels.blas import LOWER, PLAIN, TRANSPOSED, dtrsv, get_address
from fastlasso._kernels.jit import inner, kernel, optimise_for_size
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
)
from fastlasso._tolerances import PIVOT_TOLERANCE
from fastlasso._types import Indices, Matrix, Vector

SPARE_ROWS = 16
"""The last rows of `upper`, which are scratch space for `remove_marked`."""
REMOVED = -1
"""The entry of `active_indices` that marks a column for `remove_marked`."""
_MAX_APPENDED_COUNT = 48


class CholeskyFactor(NamedTuple):
    """U'U = G[A, A] + diag(shifts[A]), where A = active_indices[:size] and size = counts[0]."""

    upper: Matrix
    """A square buffer whose leading block is U."""
    active_indices: Indices
    """Positions in the working set. Its length is the factor's capacity."""
    shifts: Vector
    """Indexed by position in the working set. Set a column's shift before appending it."""
    counts: Indices
    """The size, in an array so that kernels can change it, followed by scratch space for `remove_marked`."""


@inner
def solve_cholesky(upper: Matrix, size: int, vector: Vector) -> None:
    """vector[:size] <- (U'U)^-1 vector[:size], where U is the leading block of `upper`."""
    dtrsv((LOWER, PLAIN, PLAIN, size, get_address(upper, (0, 0)), upper.shape[1], get_address(vector, 0), 1))
    dtrsv((LOWER, TRANSPOSED, PLAIN, size, get_address(upper, (0, 0)), upper.shape[1], get_address(vector, 0), 1))


@inner
def solve_with_factor(factor: CholeskyFactor, vector: Vector) -> None:
    """vector <- (U'U)^-1 vector."""
    solve_cholesky(factor.upper, factor.counts[0], vector)


@inner
def remove_marked(factor: CholeskyFactor) -> None:
    """Remove the columns marked REMOVED, in place, up to SPARE_ROWS of them in each sweep over U.

    Each row moves up and left over the removed ones. A removed row v goes to a spare row, and Givens rotations add
    its v v' to the product of the rows below it.
    """
    optimise_for_size()
    upper, active_indices, _, counts = factor
    removed = counts[1:]
    first_spare = len(upper) - SPARE_ROWS
    while True:
        size = counts[0]
        removed_count = 0
        for i in range(size):
            if active_indices[i] == REMOVED and removed_count < SPARE_ROWS:
                removed[removed_count] = i
                removed_count += 1
        if removed_count == 0:
            return
        removed[removed_count] = size  # a sentinel
        new_size = size - removed_count
        counts[0] = new_size
        spare_count = 0
        for i in range(size):
            is_removed = i == removed[spare_count]
            row = i - spare_count
            if is_removed:
                row = first_spare + spare_count
                spare_count += 1
            # The columns between removed[shift - 1] and removed[shift] move left by `shift`.
            for shift in range(max(spare_count, 1), removed_count + 1):
                end = removed[shift]
                for j in range(max(removed[shift - 1] + 1, i), end, WIDTH):
                    store_first(upper, (row, j - shift), load_first(upper, (i, j), end - j), end - j)
            if is_removed:
                continue
            active_indices[row] = active_indices[i]
            for spare in range(first_spare, first_spare + spare_count):
                if upper[spare, row] != 0.0:
                    radius = math.sqrt(upper[row, row] ** 2 + upper[spare, row] ** 2)
                    cosine = splat(upper[row, row] / radius)
                    sine = splat(upper[spare, row] / radius)
                    for j in range(row, new_size, WIDTH):
                        count = new_size - j
                        row_values = load_first(upper, (row, j), count)
                        spare_values = load_first(upper, (spare, j), count)
                        store_first(upper, (row, j), cosine * row_values + sine * spare_values, count)
                        store_first(upper, (spare, j), cosine * spare_values - sine * row_values, count)


@inner
def _eliminate_tile(upper: Matrix, row_start: int, column_start: int) -> None:
    """U[j, k] -= sum over i < row_start of U[i, j] U[i, k], in the WIDTH x WIDTH tile at the given corner.

    dtrsm would first copy all of U, and would wake the BLAS threads.
    """
    optimise_for_size()
    # With fewer registers, rows j and k are the same four rows, and the compiler keeps one copy.
    offset = 4 if has_panel_registers() else 0
    for j in range(row_start, row_start + WIDTH, 4 + offset):
        k = j + offset
        row_j0 = load(upper, (j, column_start))
        row_j1 = load(upper, (j + 1, column_start))
        row_j2 = load(upper, (j + 2, column_start))
        row_j3 = load(upper, (j + 3, column_start))
        row_k0 = load(upper, (k, column_start))
        row_k1 = load(upper, (k + 1, column_start))
        row_k2 = load(upper, (k + 2, column_start))
        row_k3 = load(upper, (k + 3, column_start))
        for i in range(row_start):
            row_i = load(upper, (i, column_start))
            prefetch(upper, (i, row_start + WIDTH))
            row_j0 = row_j0 - row_i * splat_at(upper, (i, j))
            row_j1 = row_j1 - row_i * splat_at(upper, (i, j + 1))
            row_j2 = row_j2 - row_i * splat_at(upper, (i, j + 2))
            row_j3 = row_j3 - row_i * splat_at(upper, (i, j + 3))
            row_k0 = row_k0 - row_i * splat_at(upper, (i, k))
            row_k1 = row_k1 - row_i * splat_at(upper, (i, k + 1))
            row_k2 = row_k2 - row_i * splat_at(upper, (i, k + 2))
            row_k3 = row_k3 - row_i * splat_at(upper, (i, k + 3))
        store(upper, (j, column_start), row_j0)
        store(upper, (j + 1, column_start), row_j1)
        store(upper, (j + 2, column_start), row_j2)
        store(upper, (j + 3, column_start), row_j3)
        store(upper, (k, column_start), row_k0)
        store(upper, (k + 1, column_start), row_k1)
        store(upper, (k + 2, column_start), row_k2)
        store(upper, (k + 3, column_start), row_k3)


@inner
def append_columns(factor: CholeskyFactor, gram: Matrix, columns: Indices) -> int:
    """Append the first of `columns`, as many as make one batch and fit, and return how many were processed.

    One that depends on earlier columns is marked REMOVED, so call `remove_marked` next. If the factor is full, all of
    `columns` are dependent, and none is appended.

    In the new columns, row j of U is (G[j] - sum over i < j of U[i, j] U[i]) / U[j, j]. Whole vectors extend a little
    past the last column and below the diagonal, where no result depends on the values.
    """
    optimise_for_size()
    upper, active_indices, shifts, counts = factor
    old_size = counts[0]
    count = min(len(columns), _MAX_APPENDED_COUNT, len(active_indices) - old_size)
    if count == 0:
        return len(columns)
    size = old_size + count
    counts[0] = size
    for k in range(count):
        active_indices[old_size + k] = columns[k]
    for row_start in range(0, size, WIDTH):
        column_start = max(old_size, row_start)

        # Copy WIDTH rows of G. The padding is set to 0, as subnormal numbers in it would be slow.
        for j in range(row_start, row_start + WIDTH):
            padding_start = size if j < size else column_start
            for k in range(padding_start, size + 1, WIDTH):
                store(upper, (j, k), splat(0.0))
            for k in range(column_start, padding_start):
                upper[j, np.uint64(k)] = gram[np.uint64(active_indices[k]), np.uint64(active_indices[j])]

        # Eliminate the rows above them, and then each of them from the next.
        for k in range(column_start, size, WIDTH):
            _eliminate_tile(upper, row_start, k)
        for j in range(row_start, min(row_start + WIDTH, size)):
            diagonal = upper[j, j]
            if j >= old_size:
                column = active_indices[j]
                pivot = diagonal + shifts[column]
                for i in range(row_start, j):
                    pivot -= upper[i, j] * upper[i, j]
                if pivot > PIVOT_TOLERANCE * (gram[column, column] + shifts[column]):
                    diagonal = math.sqrt(pivot)
                else:
                    diagonal = 0.0
                    active_indices[j] = REMOVED
            scale = splat(1.0 / diagonal if diagonal > 0.0 else 0.0)
            for k in range(column_start, size, WIDTH):
                row = load(upper, (j, k))
                for i in range(row_start, j):
                    row -= load(upper, (i, k)) * splat_at(upper, (i, j))
                store(upper, (j, k), row * scale)
            upper[j, j] = diagonal
    return count


@kernel
def remove_marked_columns(factor: CholeskyFactor) -> None:
    """Call `remove_marked` from Python."""
    remove_marked(factor)
