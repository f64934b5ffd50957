"""Conversion of X, y and per-row arguments from any container to checked arrays."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlasso._inputs import tables
from fastlasso._inputs.real_values import check_real_dtype, convert_to_real, format_location
from fastlasso._storage.base import Storage, StorageForm, describe_non_finite
from fastlasso._storage.dense import DenseStorage
from fastlasso._storage.sparse import SparseStorage
from fastlasso._types import Matrix, Vector

_MIN_UNCOPIED_SIZE = 1 << 20  # a smaller X is copied to contiguous float64; a larger one is read in place or by tiles
_UNIT_WEIGHT_BYTES = np.float64(1.0).tobytes()
_MAX_SPARSE_ROWS = 2**31 - 1


def create_storage(X: Any, expected_columns: int = 1) -> Storage:
    """Return the Storage of X, with its shape and type checked. Its values are checked when first summed."""
    if tables.is_sparse_frame(X):
        X = tables.read_sparse_frame(X, "X")
    for form in STORAGE_FORMS:
        if form.is_match(X):
            create = form.create_storage
            break
    else:
        X = read_real_array(X, "X")
        create = _create_dense_storage
    check_two_dimensional(X, expected_columns)
    if 0 in X.shape:
        raise ValueError(f"X has no {'rows' if X.shape[0] == 0 else 'columns'}: its shape is {X.shape}.")
    return create(X)


def _create_dense_storage(X: np.ndarray) -> Storage:
    is_ready = X.dtype == np.float64 and X.itemsize in X.strides
    return DenseStorage(X if is_ready or X.size >= _MIN_UNCOPIED_SIZE else np.array(X, np.float64))


def _create_sparse_storage(X: Any) -> Storage:
    return SparseStorage(_convert_to_canonical_csc(X))


STORAGE_FORMS = [StorageForm(sp.issparse, _create_sparse_storage)]
"""The first form that matches X applies. X that matches none is converted to a NumPy array."""


def check_two_dimensional(X: Any, expected_columns: int) -> None:
    """Raise unless X is a matrix. The hint treats a vector as one row if `expected_columns` > 1, else one feature."""
    if X.ndim == 2:
        return
    hint = "For one feature, pass X.reshape(-1, 1)."
    if expected_columns > 1:
        hint = "For one row, pass X.reshape(1, -1), or a table of one row such as frame.iloc[[0]]."
    raise ValueError(f"X must be 2-dimensional, not of shape {X.shape}. {hint}")


def _convert_to_canonical_csc(X: Any) -> sp.csc_array:
    """Return X as float64 CSC with sorted indices and no duplicates. X is not modified."""
    check_real_dtype(X.dtype, "X")
    if X.shape[0] > _MAX_SPARSE_ROWS:
        raise ValueError(
            f"Sparse X may have at most {_MAX_SPARSE_ROWS:,} rows, not {X.shape[0]:,}. Pass Moments or a Dask array."
        )
    if X.format in ("csc", "csr"):  # a new object on the same arrays: SciPy's checks write to theirs
        X = (sp.csc_array if X.format == "csc" else sp.csr_array)((X.data, X.indices, X.indptr), X.shape)
        try:
            X.check_format()
        except ValueError as error:
            raise ValueError(f"X is not a valid sparse matrix: {error}.") from None
    matrix = sp.csc_array(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = np.asarray(matrix.data, np.float64)
    return matrix


def read_real_array(values: Any, name: str) -> np.ndarray:
    """Return the argument `name` as a NumPy array of a real dtype. It shares memory with `values` where it can."""
    if type(values) is np.ndarray:
        return convert_to_real(values, name)
    if tables.is_table(values):
        return tables.read_numbers(values, name)
    if sp.issparse(values):
        values = values.toarray()
    if np.ma.is_masked(values):
        location = format_location(np.argwhere(np.ma.getmaskarray(values))[0])
        raise ValueError(f"{name} has a masked value at {location}. Fill it in or drop the row.")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} is not rectangular: its rows differ in length.") from None
    return convert_to_real(array, name)


@contextmanager
def offset_error_rows(row_start: int) -> Iterator[None]:
    """Add `row_start` to "at row N" in the errors raised inside, so that the checks of a block name a global row."""

    def offset_row(match: re.Match[str]) -> str:
        return str(int(match[0]) + row_start)

    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = tuple(
            re.sub(r"(?<=at row )\d+", offset_row, part) if isinstance(part, str) else part for part in error.args
        )
        raise


def read_targets(y: Any, row_count: int, name: str = "y") -> Matrix:
    """Return the argument `name` as finite float64 values of shape (row_count, k)."""
    if y is None:
        raise TypeError(f"{name} is missing. Pass one value for each row of X.")
    array = np.asarray(read_real_array(y, name), np.float64)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(f"{name} must have shape ({row_count},) or ({row_count}, k), not {array.shape}.")
    if len(array) != row_count:
        raise ValueError(f"X has {row_count} rows but {name} has {len(array)}. Their lengths must match.")
    is_finite = np.isfinite(array)
    if np.count_nonzero(is_finite) < array.size:  # faster than `all` on a small array
        index = np.argwhere(~is_finite)[0]
        location = format_location(index)
        raise ValueError(
            f"{name} has {describe_non_finite(array[tuple(index)])} at {location}. Fill it in or drop the row."
        )
    return array.reshape(row_count, -1)


def read_row_values(values: Any, row_count: int, name: str) -> Vector:
    """Return the argument `name` as a new vector of `row_count` finite numbers. A scalar is broadcast."""
    array = read_targets(np.full(row_count, values) if np.isscalar(values) else values, row_count, name)
    if array.shape[1] != 1:
        raise ValueError(f"{name} must have one value per row, shape ({row_count},), not {array.shape}.")
    return array[:, 0].copy()


def read_weights(sample_weight: Any, row_count: int) -> Vector:
    """Return non-negative weights, of which at least one is positive."""
    weights = read_block_weights(sample_weight, row_count)
    check_positive_weight(int(np.count_nonzero(weights)))
    return weights


def read_block_weights(sample_weight: Any, row_count: int) -> Vector:
    """Return non-negative weights, which may all be 0. For None they are 1, in a read-only view of stride 0."""
    if sample_weight is None:
        return np.ndarray(row_count, buffer=_UNIT_WEIGHT_BYTES, strides=(0,))
    weights = read_row_values(sample_weight, row_count, "sample_weight")
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"sample_weight is negative at row {row}: {weights[row]}. Weights must be 0 or more.")
    return weights


def check_positive_weight(positive_count: int) -> None:
    """Raise if `positive_count`, the number of rows or blocks with a positive weight, is 0."""
    if not positive_count:
        raise ValueError("sample_weight is all zero. At least one row needs a positive weight.")
