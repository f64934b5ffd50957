"""Summing the moments of a group of dense rows, tile by tile."""

import numpy as np

from fastlasso._kernels.matrix.scatter import add_scatter, finish_covariance, split_scatter
from fastlasso._numerics.threads import matmul, split_range
from fastlasso._storage.base import find_row_range
from fastlasso._storage.scatter import Scatter, allocate_covariance
from fastlasso._types import Indices, Matrix, Vector

_MAX_PACKED_TARGETS = 32  # targets in the tile of X: one dsyrk is faster, but forms all their pairwise products


def get_group_weights(rows: Indices, weights: Vector) -> Vector:
    """Return weights[rows], with no copy if `rows` are all rows or the weights are all the same number."""
    return weights[: len(rows)] if len(rows) == len(weights) or not weights.strides[0] else weights[rows]


def _select_rows(array: np.ndarray, rows: Indices) -> np.ndarray:
    """Return array[rows] for ascending `rows`, as a view if they are consecutive."""
    row_start = rows.item(0)
    row_stop = rows.item(-1) + 1
    return array[row_start:row_stop] if row_stop - row_start == len(rows) else array[rows]


class ScatterAccumulator:
    """Z'Z for Z = sqrt(s / sum s) [[X | y] - shift | 1], over the ascending `rows`. `weights` covers all rows.

    Z packs only the first _MAX_PACKED_TARGETS targets. Each other target has its products with Z and with itself.
    """

    is_inaccurate = False
    """Set by `finish_scatter`: whether `shift` was so far from the mean that the sums must be repeated about it."""

    def __init__(self, rows: Indices, weights: Vector, shift: Vector, column_count: int) -> None:
        self.rows = rows
        self.shift = shift
        self._weights = weights
        group_weights = get_group_weights(rows, weights)
        self._weight_sum = float(np.add.reduce(group_weights))
        self._sample_count = int(np.count_nonzero(group_weights))
        self._column_count = column_count
        target_count = len(shift) - column_count
        self._packed_count = min(target_count, _MAX_PACKED_TARGETS)
        self.tile_width = column_count + self._packed_count + 1
        self._sums = allocate_covariance(self.tile_width)
        self._target_products = np.zeros((target_count, self.tile_width))
        self._target_squares = np.zeros(target_count)

    def split_rows(self, row_start: int, row_stop: int, max_count: int) -> list[Indices]:
        """Return this group's rows from `row_start` to `row_stop`, in parts of at most `max_count`."""
        rows = self.rows
        if row_stop - row_start < len(self._weights):
            start, stop = find_row_range(rows, row_start, row_stop)
            rows = rows[start:stop]
        rows = rows.astype(np.int64, copy=False)
        if len(rows) <= max_count:
            return [rows] if len(rows) else []
        return [rows[part] for part in split_range(len(rows), -(-len(rows) // max_count))]

    def compute_sqrt_weights(self, rows: Indices) -> Vector:
        return np.sqrt(_select_rows(self._weights, rows) / (self._weight_sum or 1.0))

    def add_tile(self, buffer: Matrix, is_transposed: bool, y: Matrix, rows: Indices, sqrt_weights: Vector) -> None:
        """Add Z[rows]. `buffer` holds its columns from X, as rows if `is_transposed`, and receives the others."""
        tile = (buffer.T if is_transposed else buffer)[: len(rows)]
        packed_count = self._packed_count
        deviations = (_select_rows(y, rows) - self.shift[self._column_count :]) * sqrt_weights[:, None]
        tile[:, self._column_count : -1] = deviations[:, :packed_count]
        tile[:, -1] = sqrt_weights
        add_scatter(buffer, len(rows), is_transposed, self._sums)
        if packed_count < len(self._target_squares):
            unpacked = deviations[:, packed_count:]
            self._target_products[packed_count:] += matmul(unpacked.T, tile)
            self._target_squares[packed_count:] += np.einsum("ik,ik->k", unpacked, unpacked)

    def finish_scatter(self) -> Scatter:
        """Return the centred moments. They reuse this accumulator's memory, so it takes no more tiles."""
        column_count = self._column_count
        y_variance = self._target_squares
        correction = np.empty(len(self.shift))
        covariance = np.ndarray((column_count, column_count), np.float64, self._sums)
        cross_covariance = np.empty((len(y_variance), column_count))
        self.is_inaccurate = split_scatter(
            self._sums, self._target_products, y_variance, correction, covariance, cross_covariance
        )
        finish_covariance(covariance, 0, correction[:column_count], 1.0)
        mean = self.shift + correction
        return Scatter(self._sample_count, self._weight_sum, mean, covariance, cross_covariance, y_variance)
