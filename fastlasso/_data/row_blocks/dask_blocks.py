"""Row blocks held by Dask. Each pass is one graph, run by the current client or by the local scheduler."""

import copy
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
lazy import dask.dataframe as dd

from fastlasso._data.design import Response
from fastlasso._data.row_blocks import dask_folds
from fastlasso._data.row_blocks.base import RowBlocks, WeightTotals
from fastlasso._data.row_blocks.block import Block, FoldKey
from fastlasso._data.row_blocks.dask_collections import get_column_count, is_constant, is_local
from fastlasso._data.row_blocks.dask_folds import FoldAssigner, FoldInput
from fastlasso._data.row_blocks.dask_graph import Delayed, delay_call, reduce_in_tree
from fastlasso._data.row_blocks.dask_labels import encode_classes
from fastlasso._data.row_blocks.dask_partitions import RowPartitioning
from fastlasso._data.row_blocks.partials import combine_partials
from fastlasso._data.row_blocks.row_order import share_row_order
from fastlasso._data.rows import create_row_design
from fastlasso._data.validation.folds import create_folds, is_row_partition, take_rows
from fastlasso._families.base import Classes, Family
from fastlasso._inputs import options, tables
from fastlasso._inputs.arrays import read_weights
from fastlasso._inputs.column_names import get_column_names
from fastlasso._numerics.cost_model import estimate_dask_latency_seconds

_ASSUMED_FOLD_COUNT = 10
"""For lazy fold labels, whose distinct values are unknown before the first pass."""


class DaskBlocks(RowBlocks):
    """A Dask X with its per-row arguments. Local arguments are checked here, and lazy ones in each pass."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, fit_intercept: bool, family: Family, offset: Any) -> None:
        if y is None:
            raise TypeError("y is missing. Pass one value for each row of X.")
        tables.check_row_order(X, y=y, sample_weight=sample_weight, offset=offset)
        X, y, sample_weight, offset = share_row_order(X, y, sample_weight, offset)
        partitioning = RowPartitioning(X, (y, sample_weight, offset))
        self._partitioning = partitioning
        self.block_count = len(partitioning.partitions)
        self.row_count = partitioning.row_count
        self.column_count = partitioning.column_count
        self.fit_intercept = fit_intercept
        self.names = get_column_names(X)
        self.latency_seconds = estimate_dask_latency_seconds(self.block_count)

        self._is_y_lazy = tables.is_dask(y)
        self._y_partitions, self.n_targets, classes = self._read_response(y, family)
        self.response = Response(family, classes, offset is not None)

        self.totals = None
        if is_local(sample_weight):
            sample_weight = read_weights(sample_weight, partitioning.compute_row_count())
            self.totals = WeightTotals(int(np.count_nonzero(sample_weight)), float(sample_weight.sum()))
        elif sample_weight is None and self.row_count is not None:
            self.totals = WeightTotals(self.row_count, float(self.row_count))
        self._sample_weight = sample_weight
        self._weight_partitions = partitioning.align_values(sample_weight, "sample_weight")
        self._offset_partitions = partitioning.align_offset(offset)
        self._fold_assigners: list[Delayed | None] = [None] * self.block_count

    def _read_response(self, y: Any, family: Family) -> tuple[list[Delayed], int, Classes]:
        """Return the partitions of y with any labels encoded as 0 and 1, the number of targets, and the labels."""
        partitioning = self._partitioning
        if not tables.is_dask(y):
            targets, classes = family.read_response(y, partitioning.compute_row_count())
            return partitioning.align_values(targets, "y"), targets.shape[1], classes
        partitions = partitioning.align_values(y, "y")
        classes = None
        if family.has_classes:
            partitions, classes = encode_classes(partitioning, partitions)
        return partitions, get_column_count(y), classes

    def _map_blocks(self, task: Callable[[Block], Any], empty_result: Any = None) -> list[Delayed]:
        """Return task(block) for each block, delayed. A block without rows gives `empty_result`."""
        return self._partitioning.map_blocks(
            partial(_run_task, task, empty_result, self.fit_intercept, self.response.family),
            self._partitioning.partitions,
            self._y_partitions,
            self._weight_partitions,
            self._offset_partitions,
            self._fold_assigners,
        )

    def reduce(self, task: Callable[[Block], Any]) -> Any:
        result = self._partitioning.compute_result(reduce_in_tree(combine_partials, self._map_blocks(task)))
        if result is None and not self._partitioning.compute_row_count():
            raise ValueError("X has no rows.")
        return result

    def assign_folds(self, cv: Any, seed: Any, cv_groups: Any, splitter_data: tuple[Any, Any]) -> DaskBlocks:
        """Return a copy whose blocks have the folds of `cv`. `splitter_data` is the (X, y) that a splitter receives.

        A fold count or lazy fold labels put no per-row array on the client.
        """
        partitioning = self._partitioning
        seed = options.check_integer("seed", seed, 0)
        blocks = copy.copy(self)
        if isinstance(cv, numbers.Number):
            blocks.disjoint_fold_count = options.check_integer("cv", cv, 2)
            blocks._fold_assigners = self._create_random_assigners(blocks.disjoint_fold_count, seed, cv_groups)
        elif cv_groups is None and tables.is_dask(cv):
            blocks.disjoint_fold_count = _ASSUMED_FOLD_COUNT
            blocks._fold_assigners = dask_folds.create_label_assigners(partitioning, cv)
        else:
            local_weights = self._sample_weight if is_local(self._sample_weight) else None
            weights = read_weights(local_weights, partitioning.compute_row_count())
            folds = create_folds(cv, seed, cv_groups, splitter_data, weights, None)
            blocks.disjoint_fold_count = len(folds) if is_row_partition(folds, weights) else 0
            blocks._fold_assigners = dask_folds.create_explicit_assigners(partitioning, folds)
        return blocks

    def _create_random_assigners(self, fold_count: int, seed: int, groups: Any) -> list[Delayed]:
        family = self.response.family
        y = FoldInput(self._y_partitions, self._is_y_lazy) if family.has_strata else None
        weights = None
        if not is_constant(self._sample_weight):
            weights = FoldInput(self._weight_partitions, tables.is_dask(self._sample_weight))
        return dask_folds.create_random_assigners(self._partitioning, fold_count, seed, groups, family, y, weights)

    def get_training_weights(self, key: FoldKey) -> Any:
        """Return the weights with the test rows of fold `key` at 0, as a Dask array."""
        parts = self._map_blocks(partial(Block.compute_training_weights, key=key), np.empty(0))
        return self._partitioning.create_array(parts, ())

    def select_training_rows(self, key: FoldKey, values: Any) -> Any:
        """Return the training rows of fold `key` in `values` (X, y or the weights), as a Dask collection."""
        if is_constant(values):
            return values
        if is_local(values):
            values = np.asarray(values)
        row_indices = self._map_blocks(partial(Block.find_training_rows, key=key), np.empty(0, np.int64))
        partitions = self._partitioning.align_values(values, "X")
        parts = [delay_call(take_rows, part, rows) for part, rows in zip(partitions, row_indices, strict=True)]
        if tables.is_dask_frame(values):
            return dd.from_delayed(parts, meta=values._meta)
        return self._partitioning.create_array(parts, values.shape[1:], values.dtype, has_all_rows=False)


def _run_task(
    task: Callable[[Block], Any],
    empty_result: Any,
    fit_intercept: bool,
    family: Family,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    assign_folds: FoldAssigner | None,
) -> Any:
    """On a worker: check one block's part of X, y, `sample_weight` and `offset`, and apply `task` to it."""
    if not X.shape[0]:
        return empty_result
    rows = create_row_design(X, y, sample_weight, fit_intercept, family, offset)
    return task(Block(rows, {} if assign_folds is None else assign_folds(rows)))
