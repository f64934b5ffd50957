"""The values of a table as a NumPy array, and the order of its categories."""

from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pandas as pd
lazy import polars as pl

from fastlasso._inputs.real_values import convert_to_real
from fastlasso._inputs.tables.containers import collect_tables, get_column_labels, is_pandas, is_table, iterate_columns


def read_numbers(table: Any, name: str) -> np.ndarray:
    """Return the values in the narrowest real dtype that holds every column. A missing value becomes NaN."""
    (native,) = collect_tables(table)
    array = _read_whole_frame(native)
    if array is not None:
        return array
    columns = [read_numeric_column(column_name, series) for column_name, series in iterate_columns(native, name)]
    return _stack_columns(columns, native)


def _read_whole_frame(native: Any) -> np.ndarray | None:
    """Return the values from one call, which avoids a copy where it can, if no column needs a conversion."""
    if nw.dependencies.is_pandas_dataframe(native):
        dtypes = set(native.dtypes)
        if dtypes and all(map(_is_real_numpy_dtype, dtypes)):
            return native.to_numpy(np.result_type(*dtypes))
    if nw.dependencies.is_polars_dataframe(native) and set(native.dtypes) in ({pl.Float64}, {pl.Float32}):
        return native.to_numpy()
    return None


def _is_real_numpy_dtype(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def read_numeric_column(name: str, series: Any) -> np.ndarray:
    """Return `series` as real numbers, with NaN for a missing value. `name` identifies it in errors."""
    if _is_real_numpy_dtype(getattr(series, "dtype", None)):
        return series.to_numpy()
    column = nw.from_native(series, series_only=True)
    dtype = column.dtype
    if dtype in (nw.Object, nw.Unknown):
        return convert_to_real(_read_column(column), name)
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        kind = dtype.base_type().__name__
        raise TypeError(f"{name} holds {kind} values, not real numbers. Encode text and categories as numbers.")
    has_numpy_dtype = dtype not in (nw.Decimal, nw.Int128, nw.UInt128) and not column.null_count()
    return (column if has_numpy_dtype else column.cast(nw.Float64)).to_numpy()


def _read_column(series: Any) -> np.ndarray:
    """Return the values in their own type. With nulls they become objects, as `to_numpy` may fill those in."""
    column = nw.from_native(series, series_only=True)
    if not column.null_count():
        return column.to_numpy()
    return np.where(column.is_null().to_numpy(), np.array(None), column.to_numpy().astype(object))


def _stack_columns(columns: list[np.ndarray], native: Any) -> np.ndarray:
    """Return the `columns` of the table `native` as a matrix, or as a vector if it is a series."""
    if get_column_labels(native) is None:
        return columns[0]
    return np.stack(columns).T if columns else np.empty((len(native), 0))


def read_values(table: Any) -> np.ndarray:
    """Return the values of any type, such as labels. A null becomes None."""
    (native,) = collect_tables(table)
    return _stack_columns([_read_column(column) for _, column in iterate_columns(native, "")], native)


def get_category_order(values: Any) -> list[Any]:
    """Return the categories, in order, if every column is ordered categorical in the same way. Otherwise []."""
    if not is_table(values):
        return []
    (native,) = collect_tables(values)
    orders = {_get_ordered_categories(column) for _, column in iterate_columns(native, "")}
    return list(orders.pop()) if len(orders) == 1 else []


def _get_ordered_categories(series: Any) -> tuple[Any, ...]:
    column = nw.from_native(series, series_only=True)
    if column.dtype == nw.Enum:
        return column.dtype.categories
    native = column.to_native()
    is_arrow = column.implementation.is_pyarrow() or (is_pandas(native) and isinstance(native.dtype, pd.ArrowDtype))
    if column.dtype != nw.Categorical or not is_arrow:
        return ()
    array = nw.dependencies.get_pyarrow().chunked_array(column.to_arrow()).combine_chunks()
    return tuple(array.dictionary.to_pylist()) if array.type.ordered else ()
