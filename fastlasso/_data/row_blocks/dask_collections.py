"""One Dask array or frame as partitions: delayed values that each hold all the columns of consecutive rows."""

import math
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.utils import parse_bytes
lazy import pandas as pd

from fastlasso._data.row_blocks.dask_graph import Delayed, delay_call
from fastlasso._data.validation.folds import take_rows
from fastlasso._inputs import tables


def is_constant(values: Any) -> bool:
    """Whether a per-row argument is None or a scalar, and so is the same for every partition."""
    return values is None or np.isscalar(values)


def is_local(values: Any) -> bool:
    """Whether a per-row argument has a value for each row, in the client's memory."""
    return not (is_constant(values) or tables.is_dask(values))


def get_column_count(collection: Any) -> int:
    if collection.ndim == 1:
        return 1
    return collection.shape[1] if isinstance(collection, da.Array) else len(collection.columns)


def get_partition_count(collection: Any) -> int:
    return collection.numblocks[0] if isinstance(collection, da.Array) else collection.npartitions


def get_partition_sizes(collection: Any) -> list[int] | None:
    """Return the row count of each partition, or None if only a pass can tell."""
    if isinstance(collection, da.Array) and not math.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return None


def compute_partition_sizes(partitions: Sequence[Delayed]) -> list[int]:
    """Return the row count of each of `partitions`, from one pass."""
    shapes = dask.compute(*(delay_call(np.shape, partition) for partition in partitions))
    return [shape[0] for shape in shapes]


def split_into_partitions(collection: Any) -> list[Delayed]:
    # Optimising the graphs of X and y separately would compute the tasks that they share twice.
    chunks = collection.to_delayed(optimize_graph=False)
    if not isinstance(collection, da.Array) or collection.ndim == 1:
        return list(chunks)
    return [delay_call(_concatenate_columns, list(chunk_row)) for chunk_row in chunks]


def limit_partition_size(X: da.Array) -> da.Array:
    """Return X with shorter row chunks, if joining its column chunks would exceed Dask's `array.chunk-size`."""
    sizes = get_partition_sizes(X)
    if X.numblocks[1] == 1 or sizes is None or not isinstance(X._meta, np.ndarray):
        return X
    row_bytes = max(X.shape[1] * X.itemsize, 1)
    max_size = max(parse_bytes(dask.config.get("array.chunk-size")) // row_bytes, 1)
    if max(sizes) <= max_size:
        return X
    new_sizes = tuple(min(max_size, size - start) for size in sizes for start in range(0, size, max_size))
    return X.rechunk({0: new_sizes}, method="tasks")


def slice_partitions(partitions: list[Delayed], bounds: np.ndarray, rows: slice) -> Delayed:
    """Return `rows` as one partition, where partitions[k] holds the rows from bounds[k] to bounds[k + 1]."""
    first_index = min(int(bounds.searchsorted(rows.start, side="right")), len(partitions)) - 1
    stop_index = max(int(bounds.searchsorted(rows.stop)), first_index + 1)  # an empty slice still needs a dtype
    parts = []
    for index in range(first_index, stop_index):
        row_start = int(bounds[index])
        local_rows = slice(max(rows.start - row_start, 0), rows.stop - row_start)
        parts.append(delay_call(take_rows, partitions[index], local_rows))
    return delay_call(concatenate_rows, parts)


def compute_together(arguments: Sequence[Any]) -> list[Any]:
    """Return `arguments` with the Dask collections loaded into memory, from one run of their graphs."""
    partitions = {index: split_into_partitions(value) for index, value in enumerate(arguments) if tables.is_dask(value)}
    (loaded,) = dask.compute(partitions)
    return [concatenate_rows(loaded[index]) if index in loaded else value for index, value in enumerate(arguments)]


def concatenate_rows(parts: list[Any]) -> Any:
    """Join computed partitions: pandas objects, or dense arrays."""
    parts = [part for part in parts if len(part)] or parts  # an empty part may have another dtype
    return pd.concat(parts) if tables.is_table(parts[0]) else _concatenate_arrays(parts, axis=0)


def _concatenate_columns(chunks: list[Any]) -> Any:
    """Join computed chunks of the same rows: dense, SciPy sparse or pydata sparse."""
    chunks = [chunk.to_scipy_sparse() if hasattr(chunk, "to_scipy_sparse") else chunk for chunk in chunks]
    if len(chunks) == 1:
        return chunks[0]
    if any(map(sp.issparse, chunks)):
        return sp.hstack([sp.csc_array(chunk) for chunk in chunks])
    return _concatenate_arrays(chunks, axis=1)


def _concatenate_arrays(arrays: list[Any], axis: int) -> np.ndarray:
    """`np.concatenate` would drop a mask, and with it the error for a masked value."""
    if any(map(np.ma.isMaskedArray, arrays)):
        return np.ma.concatenate(arrays, axis=axis)
    return np.concatenate(arrays, axis=axis)
