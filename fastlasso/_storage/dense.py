"""NumPy arrays of any real dtype and layout, memory maps included."""

import numpy as np

from fastlasso._kernels.matrix.dense import gather_columns
from fastlasso._numerics.cost_model import CONTIGUOUS_GATHER_SECONDS_PER_ENTRY, STRIDED_GATHER_SECONDS_PER_ENTRY
from fastlasso._numerics.threads import map_ranges
from fastlasso._storage.base import Storage
from fastlasso._storage.strided import view_as_strided
from fastlasso._storage.tiled import TiledStorage
from fastlasso._tolerances import MAX_UNCENTRED_ROW_GRAM_RATIO
from fastlasso._types import Indices, Matrix, Vector


class DenseStorage(TiledStorage):
    """Kernels and BLAS read `array` in place where its dtype and layout allow. Otherwise tiles are converted."""

    can_select_rows = True

    def __init__(self, array: np.ndarray) -> None:
        row_stride, column_stride = array.strides
        super().__init__(array.shape, is_column_major=abs(row_stride) <= abs(column_stride))
        self.array = array
        self._strided = view_as_strided(array)
        self._is_blas_compatible = self._strided is not None and array.itemsize == 8

    def read_tile(self, rows: slice | Indices, columns: slice | Indices) -> np.ndarray:
        if isinstance(rows, slice) or isinstance(columns, slice):
            return self.array[rows, columns]
        return self.array[rows[:, None], columns]

    def select_rows(self, rows: slice) -> Storage:
        return DenseStorage(self.array[rows])

    def divide_values(self, divisor: float) -> Storage:
        return DenseStorage(np.divide(self.array, divisor, dtype=np.float64))

    def copy_columns(self, columns: Indices, first: int, centre: Vector, out: Matrix) -> None:
        if self._strided is None:
            super().copy_columns(columns, first, centre, out)
            return
        values, row_step, column_step = self._strided
        rate = CONTIGUOUS_GATHER_SECONDS_PER_ENTRY if self._is_column_major else STRIDED_GATHER_SECONDS_PER_ENTRY
        seconds = rate * self.shape[0] * (len(columns) - first)
        map_ranges(gather_columns, first, len(columns), seconds, values, row_step, column_step, columns, centre, out)

    def multiply(self, coefs: Matrix, columns: Indices | None = None) -> Matrix:
        if columns is None and self._is_blas_compatible and self.shift is None:
            return self.array @ coefs.T
        return super().multiply(coefs, columns)

    def combine_rows(self, vectors: Matrix) -> Matrix:
        if self._is_blas_compatible and self.shift is None:
            return vectors @ self.array
        return super().combine_rows(vectors)

    def add_row_products(self, rows: Indices, scale: Vector, mean: Vector, variance: Vector, out: Matrix) -> None:
        is_whole_array = self._is_blas_compatible and len(rows) == self.shape[0] and scale.min() == 1.0 == scale.max()
        if is_whole_array and mean @ mean <= MAX_UNCENTRED_ROW_GRAM_RATIO * variance.sum():
            np.matmul(self.array, self.array.T, out=out)
        else:
            super().add_row_products(rows, scale, mean, variance, out)
