"""The working columns of a dense matrix."""

from collections.abc import Callable

import numpy as np

from fastlasso._kernels.linalg.vectors import subtract_rows
from fastlasso._kernels.matrix.dense import correlate_tile
from fastlasso._kernels.matrix.layout import compact_rows, copy_lanes, transpose_to_lanes
from fastlasso._kernels.simd import PANEL
from fastlasso._numerics.cost_model import (
    LANE_PRODUCT_SECONDS_PER_FLOP,
    estimate_dense_column_seconds,
)
from fastlasso._numerics.memory import ThreadLaneBuffer, allocate_array, allocate_lanes, make_read_only
from fastlasso._numerics.threads import map_ranges
from fastlasso._storage.base import GatheredMatrix
from fastlasso._types import Indices, Matrix, Vector

type ColumnReader = Callable[[Indices, int, Vector, Matrix], None]
"""The method `TiledStorage.copy_columns`."""

_GRAM_COLUMNS_PER_PRODUCT = 4 * PANEL
_MIN_SPARE_ENTRIES = 1 << 18
_NO_SCALE = np.empty(0)
_NO_COLUMNS = np.empty(0, np.int64)
_NO_VALUES = make_read_only(np.empty(0))

_operand_buffer = ThreadLaneBuffer()
_product_buffer = ThreadLaneBuffer()


class DenseColumns(GatheredMatrix):
    """Copies of the columns X[:, j] - centre[j], one per row of a buffer that grows as needed."""

    is_sparse = False
    is_centred = True

    def __init__(self, read_columns: ColumnReader, row_count: int, centre: Vector) -> None:
        self._read_columns = read_columns
        self._row_count = row_count
        self._centre = centre
        self.columns = _NO_COLUMNS
        self._buffer: Matrix = np.empty((0, row_count))
        self._flat_buffer = _NO_VALUES

    def _set_buffer(self, buffer: Matrix) -> None:
        self._buffer = buffer
        self._flat_buffer = make_read_only(buffer.ravel())

    @property
    def values(self) -> Matrix:
        """Z', as a view."""
        return self._buffer[: len(self.columns)]

    @property
    def shift(self) -> Vector:
        return self._centre[self.columns]

    @property
    def entry_count(self) -> int:
        return len(self.columns) * self._row_count

    def update_columns(self, keep: Indices | None, new: Indices) -> None:
        kept = self.columns
        if keep is not None:
            compact_rows(self._buffer, keep)
            kept = kept[keep]
        self.columns = np.concatenate((kept, new))
        if len(self.columns) > len(self._buffer):
            self._grow_buffer(len(kept))
        self._read_columns(self.columns, len(kept), self._centre, self._buffer)

    def _grow_buffer(self, kept_count: int) -> None:
        size = len(self.columns)
        capacity = min(len(self._centre), size + max(size // 8, _MIN_SPARE_ENTRIES // self._row_count))
        buffer = allocate_array((capacity, self._row_count), "The working columns", "Stop at a larger alpha.")
        buffer[:kept_count] = self._buffer[:kept_count]
        self._set_buffer(buffer)

    def select_columns(self, positions: Indices) -> GatheredMatrix:
        subset = DenseColumns(self._read_columns, self._row_count, self._centre)
        subset.columns = self.columns[positions]
        if len(positions) == len(self.columns):
            subset._buffer = self._buffer
            subset._flat_buffer = self._flat_buffer
        else:
            subset._set_buffer(self._buffer.take(positions, axis=0))
        return subset

    def multiply(self, coefs: Matrix, out: Matrix | None = None) -> Matrix:
        model_count, size = coefs.shape
        row_count = self._row_count
        if out is None:
            out = allocate_lanes(row_count, model_count, zeroed=False)
        if model_count == 1:
            out.fill(0.0)
            subtract_rows(self._buffer, np.negative(coefs[0]), out.ravel())
        elif model_count > 1:
            block = _operand_buffer.reserve_block(size, model_count)
            transpose_to_lanes(np.ascontiguousarray(coefs), 0, model_count, _NO_SCALE, block)
            seconds = LANE_PRODUCT_SECONDS_PER_FLOP * row_count * block.size
            map_ranges(correlate_tile, 0, row_count, seconds, self._flat_buffer, row_count, 1, block, out, True)
        return out

    def correlate(self, block: Matrix, out: Matrix | None = None) -> Matrix:
        size = len(self.columns)
        if block.shape[1] == 1:
            return np.matmul(self._buffer[:size], block, out=out)
        if out is None:
            out = allocate_lanes(size, block.shape[1], zeroed=False)
        seconds = LANE_PRODUCT_SECONDS_PER_FLOP * size * block.size
        map_ranges(correlate_tile, 0, size, seconds, self._flat_buffer, 1, self._row_count, block, out, True)
        return out

    def compute_cross_products(self, first: int, weights: Vector, gram: Matrix) -> None:
        size = len(self.columns)
        row_count = self._row_count
        for start in range(first, size, _GRAM_COLUMNS_PER_PRODUCT):
            stop = min(start + _GRAM_COLUMNS_PER_PRODUCT, size)
            lane_count = max(stop - start, 2)  # a single lane would have no padding
            block = _operand_buffer.reserve_block(row_count, lane_count)
            products = _product_buffer.reserve_block(stop, lane_count)
            transpose_to_lanes(self._buffer, start, stop, weights, block)
            seconds = LANE_PRODUCT_SECONDS_PER_FLOP * stop * block.size
            map_ranges(correlate_tile, 0, stop, seconds, self._flat_buffer, 1, row_count, block, products, True)
            copy_lanes(products, 0, stop - start, gram, start, stop)

    def copy_dense_columns(self, positions: Indices) -> Matrix:
        return self.values[positions]

    def estimate_gram_seconds(self, weighted_row_count: int) -> float:
        size = len(self.columns)
        return size * estimate_dense_column_seconds(weighted_row_count, size // 2)
