"""The interface of a source of row blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from fastlasso._data.design import Response
from fastlasso._data.row_blocks.block import Block
from fastlasso._inputs.column_names import Names


class WeightTotals(NamedTuple):
    n_samples: int
    """The number of rows with a positive weight."""
    weight: float


class RowBlocks(ABC):
    """Runs passes over the blocks. Its attributes are what is known without reading any block."""

    block_count: int
    row_count: int | None
    column_count: int
    n_targets: int
    fit_intercept: bool
    names: Names
    response: Response
    totals: WeightTotals | None
    """None if the weights are lazy or the row count is unknown."""
    latency_seconds: float
    """The fixed cost of a pass."""
    disjoint_fold_count = 0
    """The number of folds, or an estimate of it, if their test rows partition the rows. Otherwise 0."""

    @abstractmethod
    def reduce(self, task: Callable[[Block], Any]) -> Any:
        """Run one pass: apply `task` to each block, and add the results by `combine_partials`."""
