"""Partitioning a Dask X into blocks of whole rows, and its per-row arguments at the same rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from fastlasso._data.row_blocks import dask_collections
from fastlasso._data.row_blocks.dask_graph import Delayed, delay_call, delay_value
from fastlasso._inputs import tables
from fastlasso._inputs.arrays import check_two_dimensional, offset_error_rows, read_row_values

_BLOCK_INDEX_KEY = "block_index"
"""The attribute of an error whose row number is relative to that block, as the block's first row was unknown."""


class RowPartitioning:
    """X as `partitions`, one delayed value per block. `sizes` holds their row counts, or None while unknown.

    If one of the per-row `arguments` cannot be paired with X without the sizes, the constructor computes them.
    `expected_columns` selects the hint in the error for a one-dimensional X.
    """

    def __init__(self, X: Any, arguments: Sequence[Any], expected_columns: int = 1) -> None:
        check_two_dimensional(X, expected_columns)
        if isinstance(X, da.Array):
            if math.isnan(X.shape[1]):
                X = X.copy().compute_chunk_sizes()
            X = dask_collections.limit_partition_size(X)
        self.column_count = dask_collections.get_column_count(X)
        self.partitions = dask_collections.split_into_partitions(X)
        self.sizes = dask_collections.get_partition_sizes(X)
        if not self.column_count or self.row_count == 0:
            raise ValueError(f"X has no {'rows' if self.column_count else 'columns'}.")
        if not all(
            dask_collections.is_constant(values) or self._can_pair_without_sizes(values) for values in arguments
        ):
            self.compute_sizes()

    def _can_pair_without_sizes(self, values: Any) -> bool:
        """Collections of unknown sizes with equal partition counts are assumed aligned, as columns of one frame are."""
        if (
            self.sizes is not None
            or not tables.is_dask(values)
            or dask_collections.get_partition_sizes(values) is not None
        ):
            return False
        return dask_collections.get_partition_count(values) == len(self.partitions)

    def compute_sizes(self) -> list[int]:
        """Return `sizes`, after a pass if they are unknown."""
        if self.sizes is None:
            self.sizes = dask_collections.compute_partition_sizes(self.partitions)
        return self.sizes

    def compute_row_count(self) -> int:
        return sum(self.compute_sizes())

    def compute_row_slices(self) -> list[slice]:
        """Return the rows of each block."""
        return [slice(start, stop) for start, stop in pairwise(accumulate(self.compute_sizes(), initial=0))]

    @property
    def row_count(self) -> int | None:
        return None if self.sizes is None else sum(self.sizes)

    @property
    def row_starts(self) -> list[int | None]:
        """The first row of each block, or None for each while `sizes` is unknown."""
        return [None] * len(self.partitions) if self.sizes is None else [0, *accumulate(self.sizes[:-1])]

    def align_values(self, values: Any, name: str) -> list[Any]:
        """Return each block's part of the argument `name`: a Dask collection, a checked array, a scalar or None."""
        if dask_collections.is_constant(values):
            return [values] * len(self.partitions)
        if not tables.is_dask(values):
            return [delay_value(values[rows]) for rows in self.compute_row_slices()]
        if values.ndim not in (1, 2):
            raise ValueError(f"{name} must have one or two dimensions, not {values.ndim}.")
        partitions = dask_collections.split_into_partitions(values)
        if self._can_pair_without_sizes(values):
            return partitions
        sizes = dask_collections.get_partition_sizes(values) or dask_collections.compute_partition_sizes(partitions)
        if sizes == self.compute_sizes():
            return partitions
        if sum(sizes) != self.row_count:
            raise ValueError(f"X has {self.row_count} rows but {name} has {sum(sizes)}. Their lengths must match.")
        bounds = np.cumsum([0, *sizes])
        return [dask_collections.slice_partitions(partitions, bounds, rows) for rows in self.compute_row_slices()]

    def align_offset(self, offset: Any) -> list[Any]:
        """Return each block's part of `offset`. A local one is checked here, and any other in the blocks."""
        if dask_collections.is_local(offset):
            offset = read_row_values(offset, self.compute_row_count(), "offset")
        return self.align_values(offset, "offset")

    def map_blocks(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Delayed]:
        """Return function(arguments[0][k], arguments[1][k], ...) for each block k, delayed."""
        checked_function = delay_value(partial(_call_on_block, function))
        return [
            delay_call(_call_function, checked_function, index, row_start, *block_arguments)
            for index, (row_start, *block_arguments) in enumerate(zip(self.row_starts, *arguments, strict=True))
        ]

    def compute_result(self, result: Delayed) -> Any:
        """Compute `result` with the current scheduler. The row number in an error counts from the start of X."""
        try:
            return result.compute()
        except (TypeError, ValueError) as error:
            block_index = vars(error).pop(_BLOCK_INDEX_KEY, None)
            if block_index is None:
                raise
            error.__notes__ = []
            with offset_error_rows(sum(dask_collections.compute_partition_sizes(self.partitions[:block_index]))):
                raise

    def create_array(
        self, parts: Sequence[Delayed], row_shape: tuple[int, ...], dtype: Any = float, has_all_rows: bool = True
    ) -> Any:
        """Return a Dask array of shape (n, *row_shape) from a part per block. n is unknown unless `has_all_rows`."""
        sizes = self.sizes if has_all_rows and self.sizes else [math.nan] * len(parts)
        arrays = [da.from_delayed(part, (size, *row_shape), dtype) for part, size in zip(parts, sizes, strict=True)]
        return da.concatenate(arrays)


def _call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a `function` that is itself a value in the graph, so that it is serialised once for all blocks."""
    return function(*arguments)


def _call_on_block(function: Callable[..., Any], block_index: int, row_start: int | None, *arguments: Any) -> Any:
    """Return function(*arguments), after checking that the arrays among them have one length."""
    lengths = sorted({argument.shape[0] for argument in arguments if getattr(argument, "ndim", 0)})
    if len(lengths) > 1:
        raise ValueError(
            f"X and its per-row arguments have different chunks: block {block_index} has {lengths[0]} rows "
            f"of one and {lengths[-1]} of another. Take them from one frame, or call compute_chunk_sizes() on arrays."
        )
    try:
        with offset_error_rows(row_start or 0):
            return function(*arguments)
    except (TypeError, ValueError) as error:
        if row_start is None:
            vars(error)[_BLOCK_INDEX_KEY] = block_index
            error.add_note(f"Rows are counted from the start of block {block_index}.")
        raise
