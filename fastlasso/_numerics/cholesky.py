"""The storage of a `CholeskyFactor`, as its working set grows and shrinks."""

import numpy as np

from fastlasso._kernels.linalg.cholesky import REMOVED, SPARE_ROWS, CholeskyFactor, remove_marked_columns
from fastlasso._numerics.memory import allocate_square, compute_capacity
from fastlasso._types import Indices

_EMPTY_MATRIX = np.empty((0, 0))
_EMPTY_INDICES = np.empty(0, np.int64)
_EMPTY_VECTOR = np.empty(0)


def create_empty_factor() -> CholeskyFactor:
    return CholeskyFactor(_EMPTY_MATRIX, _EMPTY_INDICES, _EMPTY_VECTOR, np.zeros(SPARE_ROWS + 2, np.int64))


def resize_factor(factor: CholeskyFactor, column_count: int, max_rank: int) -> CholeskyFactor:
    """Return `factor` with room for `column_count` working columns, of which at most `max_rank` are independent.

    The result shares memory with `factor`, which must not be used again.
    """
    upper, active_indices, shifts, counts = factor
    size = counts.item(0)
    capacity = max(min(column_count, max_rank), size)
    if len(active_indices) == capacity and len(shifts) >= column_count:
        return factor
    if len(upper) < capacity + SPARE_ROWS:
        upper = allocate_square(max(min(compute_capacity(capacity), max_rank), capacity) + SPARE_ROWS)
        if size:
            upper[:size, :size] = factor.upper[:size, :size]
    if len(active_indices) < capacity:
        active_indices = np.empty(capacity, np.int64)
        active_indices[:size] = factor.active_indices[:size]
    if len(shifts) < column_count:
        shifts = np.zeros(compute_capacity(column_count))
        shifts[: len(factor.shifts)] = factor.shifts
    return CholeskyFactor(upper, active_indices[:capacity], shifts, counts)


def restrict_factor(factor: CholeskyFactor, positions: Indices) -> CholeskyFactor:
    """Update `factor` in place for a working set that has shrunk to the ascending `positions`, and return it."""
    _, active_indices, shifts, counts = factor
    active_indices = active_indices[: counts.item(0)]
    renumbered = positions.searchsorted(active_indices)
    is_kept = positions.searchsorted(active_indices, "right") > renumbered
    if np.count_nonzero(is_kept) == len(is_kept):
        shifts[renumbered] = shifts[active_indices]
        active_indices[:] = renumbered
    else:
        shifts[renumbered[is_kept]] = shifts[active_indices[is_kept]]
        active_indices[:] = np.where(is_kept, renumbered, REMOVED)
        remove_marked_columns(factor)
    return factor
