"""Recognising a table, and reading its labels, rows and columns without converting any value."""

from collections import Counter
from collections.abc import Iterator, Sequence
from types import NoneType
from typing import Any

import numpy as np
import scipy.sparse as sp
lazy import narwhals as nw
lazy import pandas as pd
lazy import polars as pl

from fastlasso._types import Indices

_NEVER_TABLES = (np.ndarray, NoneType, int, float, list, tuple, dict, str, range, np.generic, sp.sparray, sp.spmatrix)
"""Rejecting these types first avoids importing narwhals."""


def is_dask(values: Any) -> bool:
    """Whether `values` is a Dask collection. This does not import Dask."""
    return not isinstance(values, _NEVER_TABLES) and hasattr(type(values), "to_delayed")


def is_dask_frame(values: Any) -> bool:
    """Whether `values` is a Dask DataFrame or Series."""
    return is_dask(values) and hasattr(type(values), "divisions")


def is_table(values: Any) -> bool:
    """Whether `values` is a frame, a column or a Polars query. A Dask frame is not a table."""
    if isinstance(values, _NEVER_TABLES) or is_dask(values):
        return False
    native = _standardize_container(values)
    return nw.dependencies.is_into_dataframe(native) or nw.dependencies.is_into_series(native) or _is_query(native)


def _is_query(values: Any) -> bool:
    return not isinstance(values, _NEVER_TABLES) and nw.dependencies.is_polars_lazyframe(values)


def is_pandas(values: Any) -> bool:
    if isinstance(values, _NEVER_TABLES) or is_dask(values):
        return False
    return nw.dependencies.is_pandas_dataframe(values) or nw.dependencies.is_pandas_series(values)


def _standardize_container(values: Any) -> Any:
    """Wrap the pandas and Arrow containers that narwhals does not read in ones that it does, without a copy."""
    if nw.dependencies.get_pandas() and isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values, copy=False)
    pa = nw.dependencies.get_pyarrow()
    if pa and isinstance(values, pa.Array):
        return pa.chunked_array([values])
    if pa and isinstance(values, pa.RecordBatch):
        return pa.Table.from_batches([values])
    return values


def _check_unique_labels(native: Any) -> None:
    """Raise for an Arrow table with duplicate column names, which narwhals cannot read."""
    pa = nw.dependencies.get_pyarrow()
    if pa is None or not isinstance(native, pa.Table):
        return
    duplicates = [name for name, count in Counter(native.column_names).items() if count > 1]
    if duplicates:
        raise ValueError(
            f"An Arrow table must have unique column names, but these repeat: {', '.join(map(repr, duplicates[:10]))}. "
            "Rename them with table.rename_columns(names)."
        )


def _wrap_table(table: Any) -> Any:
    """Return `table` as a narwhals frame or series."""
    native = _standardize_container(table)
    _check_unique_labels(native)
    return nw.from_native(native, allow_series=True)


def collect_tables(X: Any, *others: Any) -> Sequence[Any]:
    """Return the arguments, with Polars queries run in one plan so that they share their row order."""
    if not is_table(X):
        return X, *others
    arguments = [_standardize_container(X), *others]
    _check_unique_labels(arguments[0])
    query_indices = [index for index, argument in enumerate(arguments) if _is_query(argument)]
    if query_indices:
        frames = pl.collect_all([arguments[index] for index in query_indices])
        for index, frame in zip(query_indices, frames, strict=True):
            arguments[index] = frame
    return arguments


def get_column_labels(values: Any) -> list[Any] | None:
    """Return the column labels of a table or Dask frame, or None if `values` has none."""
    if is_dask_frame(values) or is_pandas(values):
        return values.columns.tolist() if values.ndim == 2 else None  # they may repeat, which narwhals rejects
    if not is_table(values):
        return None
    table = _wrap_table(values)
    return None if isinstance(table, nw.Series) else table.collect_schema().names()


def get_index_labels(values: Any) -> list[Any] | None:
    """Return the row labels of a pandas object, or None for anything else."""
    return values.index.tolist() if is_pandas(values) else None


def select_columns(frame: Any, indices: Sequence[int]) -> Any:
    """Return the columns at `indices`. A Polars query or Dask frame stays lazy, and then reads only those."""
    labels = get_column_labels(frame) or []
    if list(indices) == list(range(len(labels))):
        return frame
    if is_dask_frame(frame) or is_pandas(frame):
        return frame.iloc[:, list(indices)]
    return _wrap_table(frame).select(nw.nth(*indices)).to_native()


def select_rows(table: Any, rows: Indices | slice) -> Any:
    """Return the rows at the indices `rows`, in the library of `table`. A Polars query is collected."""
    (native,) = collect_tables(table)
    return native.iloc[rows] if is_pandas(native) else nw.from_native(native, allow_series=True)[rows].to_native()


def iterate_columns(native: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield (name for errors, series) for each column of the collected table `native`, the argument `name`."""
    labels = get_column_labels(native)
    if labels is None:
        yield name, native
        return
    if is_pandas(native):
        columns = (column for _, column in native.items())
    else:
        columns = nw.from_native(native, eager_only=True).iter_columns()
    for label, column in zip(labels, columns, strict=True):
        yield f"Column {label!r} of {name}", column
