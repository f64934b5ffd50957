"""Sets of row weights on one design, for each form of data. X itself is never copied or split."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fastlasso._data.design import Design
from fastlasso._data.row_blocks.block import FoldKey
from fastlasso._data.row_blocks.design import BlockDesign, BlockValidationSet, FoldDesign
from fastlasso._data.row_blocks.mapped import MappedDesign
from fastlasso._data.rows import RowDesign
from fastlasso._data.validation.folds import Fold, is_row_partition, take_rows
from fastlasso._data.validation.validation_set import ValidationSet
from fastlasso._storage.scatter import Scatter
from fastlasso._types import Vector
lazy from fastlasso._data.row_blocks.dask_blocks import DaskBlocks

_MAX_STORED_GRAMS = 4  # the test scatters together may have this many times `Design.max_gram_entries`


class Resamples(ABC):
    """Resample `index` multiplies the weight of each row by its count in a training set, and has some test rows."""

    design: Design
    """All rows, with the caller's weights."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def pass_design(self) -> Design:
        """The design on all rows whose passes also serve every `create_training_design`."""
        return self.design

    @property
    def has_test_scatters(self) -> bool:
        """Whether `compute_test_scatters` succeeds without another pass over X."""
        return False

    @abstractmethod
    def create_training_design(self, index: int) -> Design:
        """Return a view of X with the training weights."""

    @abstractmethod
    def create_validation_set(self, index: int) -> ValidationSet: ...

    @abstractmethod
    def compute_training_weights(self, index: int) -> Any:
        """Return the training weights in a form that `sample_weight` accepts."""

    @abstractmethod
    def sum_training_weights(self, index: int) -> float: ...

    @abstractmethod
    def select_training_rows(self, index: int, values: Any) -> Any:
        """Return the training rows of `values`, which is the caller's X, y or `sample_weight`."""

    @abstractmethod
    def compute_test_scatters(self) -> list[Scatter] | None:
        """Return the moments of each test set, or None unless those partition the rows and fit in memory."""


class RowResamples(Resamples):
    """Resamples of rows that are in memory or mapped. Any folds serve: overlapping, or with repeated rows."""

    design: RowDesign

    def __init__(self, design: RowDesign, folds: Sequence[Fold]) -> None:
        self.design = design
        self.folds = list(folds)

    def __len__(self) -> int:
        return len(self.folds)

    @cached_property
    def pass_design(self) -> Design:
        if isinstance(self.design, MappedDesign):
            return self.design.create_block_design(self.folds)
        return self.design

    def create_training_design(self, index: int) -> Design:
        if isinstance(self.pass_design, BlockDesign):
            return FoldDesign(self.pass_design, index)
        return self.design.with_weights(self.compute_training_weights(index))

    def create_validation_set(self, index: int) -> ValidationSet:
        return self.design.create_validation_set(self.folds[index].test)

    def sum_training_weights(self, index: int) -> float:
        return float(self.compute_training_weights(index).sum())

    def compute_training_weights(self, index: int) -> Vector:
        return self.folds[index].compute_train_weights(self.design.sample_weight)

    def select_training_rows(self, index: int, values: Any) -> Any:
        return take_rows(values, self.folds[index].get_train_rows(len(self.design.y)))

    def compute_test_scatters(self) -> list[Scatter] | None:
        design = self.design
        if len(self) * design.column_count**2 > _MAX_STORED_GRAMS * design.max_gram_entries:
            return None
        if not is_row_partition(self.folds, design.sample_weight):
            return None
        return design.compute_scatters([fold.test for fold in self.folds])


class DaskResamples(Resamples):
    """Resamples of Dask blocks. Each block knows the folds of its own rows, and `keys` names the folds to use."""

    design: BlockDesign

    def __init__(self, design: BlockDesign, keys: Sequence[FoldKey]) -> None:
        assert isinstance(design.blocks, DaskBlocks)
        self.design = design
        self._blocks = design.blocks
        self._keys = list(keys)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def has_test_scatters(self) -> bool:
        return self.design.test_scatters is not None

    def create_training_design(self, index: int) -> Design:
        return FoldDesign(self.design, self._keys[index])

    def create_validation_set(self, index: int) -> ValidationSet:
        return BlockValidationSet(self.design, self._keys[index])

    def compute_training_weights(self, index: int) -> Any:
        return self._blocks.get_training_weights(self._keys[index])

    def sum_training_weights(self, index: int) -> float:
        return self.create_training_design(index).total_weight

    def select_training_rows(self, index: int, values: Any) -> Any:
        return self._blocks.select_training_rows(self._keys[index], values)

    def compute_test_scatters(self) -> list[Scatter] | None:
        scatters = self.design.test_scatters
        return None if scatters is None else [scatters[key] for key in self._keys]
