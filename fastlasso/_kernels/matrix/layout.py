"""Copying entries between layouts, and compacting matrices in place."""

import numpy as np

from fastlasso._kernels.jit import kernel, optimise_for_size
from fastlasso._kernels.simd import WIDTH, load, load_first, splat, store, store_first
from fastlasso._types import Indices, Matrix, Vector


@kernel
def transpose_to_lanes(source: Matrix, start: int, stop: int, scale: Vector, out: Matrix) -> None:
    """out[i, k] = scale[i] * source[start + k, i] for start + k < stop, and 0 in the padding lanes after them.

    An empty `scale` stands for ones. The width of `out` is stop - start, rounded up to a multiple of WIDTH.
    """
    optimise_for_size()
    count = stop - start
    for lane in range(0, count, WIDTH):  # more rows of `source` at a time would compete for cache sets
        for i in range(len(out)):
            factor = scale[i] if len(scale) else 1.0
            store(out, (i, lane), splat(0.0))
            for k in range(lane, min(lane + WIDTH, count)):  # unsigned indices need no check for wraparound
                out[i, np.uint64(k)] = factor * source[np.uint64(start + k), i]


@kernel
def copy_lanes(source: Matrix, source_start: int, count: int, out: Matrix, out_start: int, row_count: int) -> None:
    """out[:row_count, out_start:][:, :count] = source[:row_count, source_start:][:, :count]."""
    optimise_for_size()
    vector_lane_count = count - count % WIDTH
    for i in range(row_count):
        for k in range(0, vector_lane_count, WIDTH):
            store(out, (i, out_start + k), load(source, (i, source_start + k)))
        for k in range(vector_lane_count, count):  # faster than a masked store
            out[i, np.uint64(out_start + k)] = source[i, np.uint64(source_start + k)]


@kernel
def compact_rows(matrix: Matrix, keep: Indices) -> None:
    """matrix[i] = matrix[keep[i]], in place, for ascending `keep`."""
    width = matrix.shape[1]
    for i in range(len(keep)):
        if keep[i] != i:
            for j in range(0, width, WIDTH):
                store_first(matrix, (i, j), load_first(matrix, (keep[i], j), width - j), width - j)


@kernel
def compact_submatrix(matrix: Matrix, size: int, keep: Indices) -> int:
    """matrix[i, j] = matrix[keep[i], keep[j]], in place, for the ascending `keep` below `size`. Return their count."""
    optimise_for_size()
    count = 0
    unmoved_count = 0
    while count < len(keep) and keep[count] < size:
        if keep[count] == count:
            unmoved_count += 1
        count += 1
    for i in range(count):
        source_row = np.uint64(keep[i])  # unsigned indices need no check for wraparound
        for j in range(unmoved_count if i < unmoved_count else 0, count):
            matrix[i, np.uint64(j)] = matrix[source_row, np.uint64(keep[np.uint64(j)])]
    return count
