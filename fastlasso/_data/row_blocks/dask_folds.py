"""Assigning the rows of Dask blocks to folds. Each function returns one delayed FoldAssigner per block."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from fastlasso._data.row_blocks.block import FoldKey
from fastlasso._data.row_blocks.dask_collections import concatenate_rows
from fastlasso._data.row_blocks.dask_graph import Delayed, delay_call, delay_value
from fastlasso._data.row_blocks.dask_partitions import RowPartitioning
from fastlasso._data.rows import RowDesign
from fastlasso._data.validation.folds import (
    Fold,
    assign_folds,
    create_folds,
    create_label_folds,
    encode_labels,
    restrict_folds,
)
from fastlasso._families.base import Family
from fastlasso._inputs import tables
from fastlasso._inputs.arrays import read_weights

type FoldAssigner = Callable[[RowDesign], dict[FoldKey, Fold]]
"""Runs on a worker, and returns the folds of one block, with row indices relative to the block."""

_MAX_GLOBAL_ROWS = 1 << 20
"""Up to this many rows, one task assigns all of them, which gives the same folds as in memory."""
_MAX_BUFFERED_ENTRIES = 1 << 26
"""The largest X that may stay in memory while that task waits for lazy weights or classes."""


class FoldInput(NamedTuple):
    """A per-row argument on which random folds depend: y for the strata, or the weights."""

    partitions: list[Delayed]
    is_lazy: bool
    """Whether it is a Dask collection, whose tasks may also load X."""


def create_explicit_assigners(partitioning: RowPartitioning, folds: list[Fold]) -> list[Delayed]:
    """Split `folds`, which hold global row indices, among the blocks."""
    return [delay_value(_create_slice_assigner(folds, rows)) for rows in partitioning.compute_row_slices()]


def create_label_assigners(partitioning: RowPartitioning, labels: Any) -> list[Delayed]:
    """Make a fold for each distinct value in the Dask collection `labels`."""
    return partitioning.map_blocks(_create_label_assigner, partitioning.align_values(labels, "cv"))


def create_random_assigners(
    partitioning: RowPartitioning,
    fold_count: int,
    seed: int,
    groups: Any,
    family: Family,
    y: FoldInput | None,
    weights: FoldInput | None,
) -> list[Delayed]:
    """Make `fold_count` shuffled folds: by one task if the data is small or has `groups`, or else block by block.

    `y` is None if `family` has no strata, and `weights` is None if they are all equal.
    """
    row_count = partitioning.row_count if groups is None else partitioning.compute_row_count()
    if row_count is None:
        return _create_independent_assigners(partitioning, fold_count, seed)
    has_lazy_input = any(values is not None and values.is_lazy for values in (y, weights))
    exceeds_buffer = has_lazy_input and row_count * partitioning.column_count > _MAX_BUFFERED_ENTRIES
    if groups is None and (exceeds_buffer or row_count > _MAX_GLOBAL_ROWS):
        return _create_independent_assigners(partitioning, fold_count, seed)
    # Groups span blocks, so one task assigns them at any size. It then omits the inputs that X would wait for.
    folds = delay_call(
        partial(_create_global_folds, fold_count, seed, row_count, family),
        _gather_input(y, allow_lazy=not exceeds_buffer),
        _gather_input(weights, allow_lazy=not exceeds_buffer),
        _gather_groups(partitioning, groups),
    )
    return [delay_call(_create_slice_assigner, folds, rows) for rows in partitioning.compute_row_slices()]


def _gather_input(values: FoldInput | None, allow_lazy: bool) -> Delayed | None:
    """Return all rows of `values` as one value, or None if they are absent, or lazy without `allow_lazy`."""
    if values is None or (values.is_lazy and not allow_lazy):
        return None
    return delay_call(concatenate_rows, values.partitions)


def _gather_groups(partitioning: RowPartitioning, groups: Any) -> Delayed | None:
    if groups is None:
        return None
    if not tables.is_dask(groups):
        _, groups = encode_labels("cv_groups", groups, partitioning.compute_row_count())
    return delay_call(concatenate_rows, partitioning.align_values(groups, "cv_groups"))


def _create_global_folds(
    fold_count: int, seed: int, row_count: int, family: Family, y: Any, weights: Any, groups: Any
) -> list[Fold]:
    strata = None if y is None else family.compute_strata(family.read_response(y, row_count)[0])
    return create_folds(fold_count, seed, groups, (None, None), read_weights(weights, row_count), strata)


def _create_independent_assigners(partitioning: RowPartitioning, fold_count: int, seed: int) -> list[Delayed]:
    """Let each block shuffle its own rows, with its own seed."""
    assigners = []
    for block_index, row_start in enumerate(partitioning.row_starts):
        fold_offset = block_index if row_start is None else row_start
        assigners.append(delay_value(partial(_assign_block_folds, fold_count, (seed, block_index), fold_offset)))
    return assigners


def _assign_block_folds(fold_count: int, seed: tuple[int, int], fold_offset: int, rows: RowDesign) -> dict[int, Fold]:
    """The first folds get the remainder of the rows, so `fold_offset` rotates them to balance short blocks."""
    folds = assign_folds(fold_count, seed, rows.sample_weight, rows.response.family.compute_strata(rows.y))
    return {(fold_offset + index) % fold_count: fold for index, fold in enumerate(folds)}


def _create_slice_assigner(folds: list[Fold], rows: slice) -> FoldAssigner:
    return partial(_get_fixed_folds, restrict_folds(folds, rows))


def _create_label_assigner(labels: Any) -> FoldAssigner:
    return partial(_get_fixed_folds, create_label_folds(labels, len(labels)))


def _get_fixed_folds(folds: dict[FoldKey, Fold], rows: RowDesign) -> dict[FoldKey, Fold]:
    return folds
