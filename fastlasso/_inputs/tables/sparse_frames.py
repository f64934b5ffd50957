"""A pandas frame of sparse columns as a CSC matrix."""

from typing import Any

import numpy as np
import scipy.sparse as sp
lazy import pandas as pd

from fastlasso._inputs.real_values import convert_to_real
from fastlasso._inputs.tables.containers import is_pandas, iterate_columns
from fastlasso._inputs.tables.values import read_numeric_column

_MAX_DENSE_COLUMN_FRACTION = 2 / 3  # CSC takes 12 bytes per entry, and a dense array 8


def is_sparse_frame(values: Any) -> bool:
    """Whether `values` is a pandas frame with so many sparse columns that CSC is its smaller form."""
    if not (is_pandas(values) and values.ndim == 2):
        return False
    dtypes = values.dtypes.tolist()
    if not any(isinstance(dtype, pd.SparseDtype) for dtype in set(dtypes)):
        return False
    return sum(not _has_sparse_storage(dtype) for dtype in dtypes) <= _MAX_DENSE_COLUMN_FRACTION * len(dtypes)


def _has_sparse_storage(dtype: Any) -> bool:
    """Whether CSC needs only the stored entries of such a column. With a missing fill value, a gap is an error."""
    return isinstance(dtype, pd.SparseDtype) and (pd.isna(dtype.fill_value) or dtype.fill_value == 0)


def read_sparse_frame(frame: Any, name: str) -> sp.csc_array:
    """Return `frame`, the argument `name`, as float64 CSC."""
    entries = [_read_entries(column_name, series) for column_name, series in iterate_columns(frame, name)]
    rows, values = zip(*entries, strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    index_dtype = sp.get_index_dtype(maxval=max(starts[-1], len(frame)))
    data = np.concatenate(values, dtype=np.float64)
    return sp.csc_array((data, np.concatenate(rows, dtype=index_dtype), starts.astype(index_dtype)), frame.shape)


def _read_entries(name: str, column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices and values that CSC stores for one column."""
    array = column.array
    if not _has_sparse_storage(array.dtype):
        values = read_numeric_column(name, column)
        rows = np.flatnonzero(values)
        return rows, values[rows]
    if pd.isna(array.fill_value) and array.sp_index.ngaps:
        raise ValueError(
            f"{name} has NaN (a missing value) at row {np.argmax(array.isna().to_dense())}, as its sparse dtype has "
            f"fill_value={array.fill_value}. If the entries that are not stored are zeros, call fillna(0)."
        )
    return array.sp_index.to_int_index().indices, convert_to_real(array.sp_values, name)
