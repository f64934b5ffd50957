"""Storing models as the rows of a CSR matrix, whose column task * column_count + j is column j of X in that task."""

from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._types import Indices, Matrix, Vector


class CsrRows(NamedTuple):
    """`counts` has the number of entries in each row."""

    values: Vector
    columns: Indices
    counts: Indices


@inner
def _append_row(
    coef: Matrix, columns: Indices, order: Indices, column_count: int, rows: CsrRows, row: int, start: int
) -> int:
    """Write the non-zeros of one model from entry `start` on, and return the next free entry."""
    entry = start
    for task in range(len(coef)):
        for position in order:
            if coef[task, position] != 0.0:
                rows.values[entry] = coef[task, position]
                rows.columns[entry] = task * column_count + columns[position]
                entry += 1
    rows.counts[row] = entry - start
    return entry


@kernel
def compress_models(
    coefs: Matrix, columns: Indices, order: Indices, column_count: int, rows: CsrRows, first_row: int, first_entry: int
) -> int:
    """Write `coefs`, of shape (models, tasks, len(columns)), into `rows` and return the next free entry.

    `order` sorts `columns`, and `column_count` is the number of columns in X.
    """
    entry = first_entry
    for model in range(len(coefs)):
        entry = _append_row(coefs[model], columns, order, column_count, rows, first_row + model, entry)
    return entry


@kernel
def summarise_models(
    coefs: Matrix, shifts: Vector, lower: Vector, upper: Vector, intercepts: Matrix, active_counts: Vector
) -> int:
    """Subtract coefs @ shifts from `intercepts`, and return the number of non-zeros in `coefs`.

    active_counts[model] <- the number of its coefficients that are non-zero and strictly within the bounds.
    """
    model_count, task_count, size = coefs.shape
    nonzero_count = 0
    for model in range(model_count):
        active_count = 0
        for task in range(task_count):
            offset = 0.0
            for j in range(size):
                value = coefs[model, task, j]
                offset += value * shifts[j]
                nonzero_count += 1 if value != 0.0 else 0
                active_count += 1 if (value != 0.0) & (lower[j] < value) & (value < upper[j]) else 0
            intercepts[model, task] -= offset
        active_counts[model] = active_count
    return nonzero_count
