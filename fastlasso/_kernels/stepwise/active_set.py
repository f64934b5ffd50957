"""The active set of a least-angle path, and its Cholesky factor."""

from typing import NamedTuple

from fastlasso._kernels.jit import inner, optimise_for_size
from fastlasso._kernels.linalg.cholesky import REMOVED, CholeskyFactor, append_columns, remove_marked
from fastlasso._types import Indices, Matrix, Vector

MAX_ENTRY_COUNT = 50
"""A column that enters this often at one knot is cycling on rounding error, and is deferred to the next knot."""
DEPENDENT = MAX_ENTRY_COUNT + 1
"""The entry count of a column that depends on the active ones. It is deferred until one of them leaves."""


class ActiveSet(NamedTuple):
    """One entry per column of the working set."""

    column_indices: Indices
    """Its index in X, which breaks ties."""
    signs: Vector
    """The sign of its gradient if it is active, else 0."""
    entry_counts: Indices
    """How often it has entered at the current knot, or DEPENDENT."""


@inner
def _remove_inactive(factor: CholeskyFactor, signs: Vector, pending: Indices) -> int:
    """Remove the columns without a sign from `factor`. List in `pending` those that it lacks, and return the count."""
    optimise_for_size()
    active_indices = factor.active_indices
    for j in range(len(signs)):
        pending[j] = signs[j] != 0.0  # a mask at first, compacted to indices below
    for i in range(factor.counts[0]):
        j = active_indices[i]
        if not pending[j]:
            active_indices[i] = REMOVED
        pending[j] = 0
    remove_marked(factor)
    pending_count = 0
    for j in range(len(signs)):
        if pending[j]:
            pending[pending_count] = j
            pending_count += 1
    return pending_count


@inner
def synchronise_factor(gram: Matrix, factor: CholeskyFactor, active: ActiveSet, pending: Indices) -> None:
    """Update `factor` to hold the columns that have a sign. One that depends on the others loses its sign.

    `pending` is scratch space, with an entry per column.
    """
    optimise_for_size()
    pending_count = _remove_inactive(factor, active.signs, pending)
    start = 0
    while start < pending_count:
        position = factor.counts[0]
        stop = start + append_columns(factor, gram, pending[start:pending_count])
        remove_marked(factor)
        for k in range(start, stop):
            j = pending[k]
            if position < factor.counts[0] and factor.active_indices[position] == j:
                position += 1
            else:
                active.signs[j] = 0.0
                active.entry_counts[j] = DEPENDENT
        start = stop


@inner
def toggle_column(signs: Vector, entry_counts: Indices, j: int, entry_sign: float) -> None:
    """Activate column `j` with `entry_sign`. If it is active, deactivate it and release the DEPENDENT columns."""
    optimise_for_size()
    if signs[j] == 0.0:
        signs[j] = entry_sign
        entry_counts[j] += 1
        return
    signs[j] = 0.0
    for k in range(len(entry_counts)):
        if entry_counts[k] == DEPENDENT:
            entry_counts[k] = 0


@inner
def compute_resolution(entry_counts: Indices, end_gradient: Vector, column_std: Vector) -> float:
    """Return the |gradient| / std below which the Gram has failed to distinguish columns, or 0 if it has not.

    A DEPENDENT column should have an `end_gradient` of 0. Only columns well above its actual value may enter, so that
    nearly dependent ones are not tried one by one.
    """
    largest = 0.0
    for j in range(len(entry_counts)):
        if entry_counts[j] == DEPENDENT:
            largest = max(largest, abs(end_gradient[j]) / column_std[j])
    return 4.0 * largest
