"""Linear interpolation between consecutive rows of a CSR matrix."""

import numpy as np

from fastlasso._kernels.jit import inner, kernel, optimise_for_size
from fastlasso._types import Indices, Vector


@inner
def _merge_rows(
    values: Vector,
    columns: Indices,
    start: int,
    middle: int,
    stop: int,
    merged_columns: Indices,
    bases: Vector,
    slopes: Vector,
) -> int:
    """Merge the sorted rows a = entries[start:middle] and b = entries[middle:stop], and return the merged length.

    For each column that either has, `bases` gets a and `slopes` gets b - a.
    """
    optimise_for_size()
    a = start
    b = middle
    length = 0
    while a < middle or b < stop:
        is_in_a = b == stop or (a < middle and columns[a] <= columns[b])
        is_in_b = a == middle or (b < stop and columns[b] <= columns[a])
        merged_columns[length] = columns[a if is_in_a else b]
        bases[length] = values[a] if is_in_a else 0.0
        slopes[length] = (values[b] if is_in_b else 0.0) - bases[length]
        if is_in_a:
            a += 1
        if is_in_b:
            b += 1
        length += 1
    return length


@kernel
def interpolate_rows(
    values: Vector,
    columns: Indices,
    row_starts: Indices,
    start_rows: Indices,
    fractions: Vector,
    out_values: Vector,
    out_columns: Indices,
    out_counts: Indices,
) -> None:
    """Write output row i = a + fractions[i] * (b - a), without its zeros, where a is row start_rows[i] and b the next.

    `out_counts` gets the entry count of each output row. If `out_values` is empty, nothing else is written, and the
    counts are upper bounds: they include entries that cancel to 0.
    """
    max_length = 0
    for row in range(len(row_starts) - 1):
        max_length = max(max_length, row_starts[row + 1] - row_starts[row])
    bases = np.empty(2 * max_length)
    slopes = np.empty(2 * max_length)
    merged_columns = np.empty(2 * max_length, np.int64)
    merged_rows = (-1, -1)
    length = 0
    entry_count = 0
    for i in range(len(start_rows)):
        fraction = fractions[i]
        row = start_rows[i]
        stop_row = row + 2 if fraction > 0.0 else row + 1
        if merged_rows[0] != row or merged_rows[1] != stop_row:  # outputs on one segment share the merge
            merged_rows = (row, stop_row)
            start = row_starts[row]
            middle = row_starts[row + 1]
            length = _merge_rows(values, columns, start, middle, row_starts[stop_row], merged_columns, bases, slopes)
        out_counts[i] = length
        if len(out_values) == 0:
            continue

        row_values = out_values[entry_count:]
        row_columns = out_columns[entry_count:]
        has_zero = False
        for k in range(length):
            value = bases[k] + fraction * slopes[k]
            row_values[k] = value
            row_columns[k] = merged_columns[k]
            has_zero |= value == 0.0
        if has_zero:  # this is rare, and the loop above vectorises without it
            nonzero_count = 0
            for k in range(length):
                if row_values[k] != 0.0:
                    row_values[nonzero_count] = row_values[k]
                    row_columns[nonzero_count] = row_columns[k]
                    nonzero_count += 1
            out_counts[i] = nonzero_count
        entry_count += out_counts[i]
