"""A large, tall memory map as row blocks, so that neither working columns nor residuals grow with its rows."""

import math
import mmap
from collections.abc import Callable, Sequence
from typing import Any

from fastlasso._data.design import GradientRequest, GradientResult
from fastlasso._data.row_blocks.base import RowBlocks, WeightTotals
from fastlasso._data.row_blocks.block import Block
from fastlasso._data.row_blocks.design import BlockDesign
from fastlasso._data.row_blocks.partials import combine_partials
from fastlasso._data.rows import RowDesign
from fastlasso._data.validation.folds import Fold, restrict_folds
from fastlasso._inputs.arrays import offset_error_rows
from fastlasso._numerics import cost_model
from fastlasso._storage.base import Storage
from fastlasso._storage.dense import DenseStorage

_ENTRIES_PER_BLOCK = 1 << 20
_MIN_ROWS_PER_BLOCK = 256


def is_tall_map(storage: Storage) -> bool:
    """Whether `storage` is a memory map whose working columns could be a large fraction of a large file."""
    row_count, column_count = storage.shape
    if not cost_model.should_map_row_blocks(row_count, column_count, storage.entry_count):
        return False
    if not isinstance(storage, DenseStorage):
        return False
    owner: Any = storage.array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return isinstance(owner.obj if isinstance(owner, memoryview) else owner, mmap.mmap)


class MappedDesign(RowDesign):
    """A RowDesign whose working sets do not copy their columns, but read them from the file in each pass."""

    def __init__(self, rows: RowDesign) -> None:
        super().__init__(
            rows.storage, rows.y, rows.sample_weight, rows.fit_intercept, rows.names, rows.response, rows.offset
        )
        self._block_design = BlockDesign(_MappedBlocks(rows, ()))

    def create_block_design(self, folds: Sequence[Fold]) -> BlockDesign:
        """Return the same rows with `folds`, whose keys are their indices."""
        return BlockDesign(_MappedBlocks(self, folds))

    @property
    def gram_seconds(self) -> float:
        if cost_model.should_prefer_mapped_gram(self.n_samples, self.column_count):
            return self.pass_seconds
        return super().gram_seconds

    @property
    def paths_per_pass(self) -> int:
        return self._block_design.paths_per_pass

    def create_working_set(self) -> Any:
        return self._block_design.create_working_set()

    def compute_gradients(self, requests: Sequence[GradientRequest]) -> list[GradientResult]:
        return self._block_design.compute_gradients(requests)


class _MappedBlocks(RowBlocks):
    """Consecutive slices of `rows`, read in sequence on the calling thread."""

    latency_seconds = 0.0

    def __init__(self, rows: RowDesign, folds: Sequence[Fold]) -> None:
        self._rows = rows
        self._folds = folds
        self._rows_per_block = max(_ENTRIES_PER_BLOCK // rows.column_count, _MIN_ROWS_PER_BLOCK)
        self.row_count = len(rows.y)
        self.block_count = math.ceil(len(rows.y) / self._rows_per_block)
        self.column_count = rows.column_count
        self.n_targets = rows.n_targets
        self.totals = WeightTotals(rows.n_samples, rows.total_weight)
        self.fit_intercept = rows.fit_intercept
        self.names = rows.names
        self.response = rows.response

    def reduce(self, task: Callable[[Block], Any]) -> Any:
        row_count = len(self._rows.y)
        result = None
        for row_start in range(0, row_count, self._rows_per_block):
            block = self._create_block(slice(row_start, min(row_start + self._rows_per_block, row_count)))
            with offset_error_rows(row_start):
                result = combine_partials([result, task(block)])
        return result

    def _create_block(self, row_slice: slice) -> Block:
        rows = self._rows
        block_rows = RowDesign(
            rows.storage.select_rows(row_slice),
            rows.y[row_slice],
            rows.sample_weight[row_slice],
            rows.fit_intercept,
            rows.names,
            rows.response,
            None if rows.offset is None else rows.offset[row_slice],
        )
        return Block(block_rows, restrict_folds(self._folds, row_slice))
