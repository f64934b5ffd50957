"""The table reader: the only code that knows pandas, Polars and Arrow objects, which it reads through narwhals.

A table is a frame or a single column, in memory or a Polars query. Arrays and sparse matrices never load narwhals.
"""

from fastlasso._inputs.tables.containers import (
    collect_tables,
    get_column_labels,
    get_index_labels,
    is_dask,
    is_dask_frame,
    is_table,
    select_columns,
    select_rows,
)
from fastlasso._inputs.tables.row_labels import check_row_order, find_permuted_arguments
from fastlasso._inputs.tables.sparse_frames import is_sparse_frame, read_sparse_frame
from fastlasso._inputs.tables.values import get_category_order, read_numbers, read_values

__all__ = [
    "check_row_order",
    "collect_tables",
    "find_permuted_arguments",
    "get_category_order",
    "get_column_labels",
    "get_index_labels",
    "is_dask",
    "is_dask_frame",
    "is_sparse_frame",
    "is_table",
    "read_numbers",
    "read_sparse_frame",
    "read_values",
    "select_columns",
    "select_rows",
]
