"""Dense matrices in the form that the kernels of `_kernels/matrix/dense.py` take."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastlasso._numerics.memory import make_read_only
from fastlasso._types import Vector

_KERNEL_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


class StridedMatrix(NamedTuple):
    """A float64 or float32 matrix whose entry (i, j) is values[i * row_step + j * column_step]. One step is 1."""

    values: Vector
    """Read-only, so that writable and read-only inputs share one compiled kernel."""
    row_step: int
    column_step: int

    def offset_by(self, row_start: int, column_start: int) -> StridedMatrix:
        """Return the view whose entry (0, 0) is this matrix's entry (row_start, column_start)."""
        offset = row_start * self.row_step + column_start * self.column_step
        return StridedMatrix(self.values[offset:], self.row_step, self.column_step) if offset else self


def _view_contiguous(array: np.ndarray) -> StridedMatrix:
    values = make_read_only(array.ravel("K"))
    row_count, column_count = array.shape
    return StridedMatrix(values, 1, row_count) if array.flags.f_contiguous else StridedMatrix(values, column_count, 1)


def view_as_strided(array: np.ndarray) -> StridedMatrix | None:
    """Return a view of `array`, or None if the kernels cannot read its dtype or layout."""
    flags = array.flags
    if array.dtype not in _KERNEL_DTYPES or not flags.aligned:
        return None
    if flags.forc:
        return _view_contiguous(array)
    row_count, column_count = array.shape
    row_step, column_step = (stride // array.itemsize for stride in array.strides)
    if min(row_step, column_step) != 1 or row_step == column_step or column_count == 1:
        return None  # a single column is always read down its length, so it must be contiguous
    extent = (row_count - 1) * row_step + (column_count - 1) * column_step + 1
    return StridedMatrix(as_strided(array, (extent,), (array.itemsize,), writeable=False), row_step, column_step)


def copy_as_strided(
    array: np.ndarray, shift: Vector | None = None, order: Literal["C", "F", "K"] = "K"
) -> StridedMatrix:
    """Return a float64 copy of `array`, less `shift` in each row, in NumPy's memory `order`."""
    copy = np.array(array, np.float64, order=order)
    if shift is not None:
        copy -= shift
    return _view_contiguous(copy)
