"""The coefficients of many models, one row each, stored sparse or dense."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from fastlasso._numerics.memory import allocate_array
from fastlasso._results.base import Immutable
from fastlasso._types import Indices, Matrix, Vector


@dataclass(frozen=True, eq=False)
class SparseRows(Immutable):
    """The arrays of a CSR matrix with sorted columns and no stored zeros. SciPy's class is slow to construct.

    Row i is a model. Its coefficient of feature j for target t is in column t * p + j, so `width` is k * p.
    """

    values: Vector
    columns: Indices
    starts: Indices
    width: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Indices:
        """The number of entries in each row."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def _entry_rows(self) -> Indices:
        """The row index of each stored entry."""
        return np.arange(len(self)).repeat(self.counts)

    def count_features(self, feature_count: int) -> Indices:
        """Return how many features each model uses, for any target."""
        if self.width == feature_count:
            return self.counts
        keys = self._entry_rows * feature_count + self.columns % feature_count
        return np.bincount(np.unique(keys) // feature_count, minlength=len(self))

    def take_per_target(self, models: Indices) -> Matrix:
        """Return the coefficients of target t in model models[t], with a row per target."""
        feature_count = self.width // len(models)
        is_taken = self._entry_rows == models[self.columns // feature_count]
        coefs = np.zeros(self.width)
        coefs[self.columns[is_taken]] = self.values[is_taken]
        return coefs.reshape(len(models), feature_count)

    def get_row(self, index: int) -> Vector:
        entries = slice(self.starts[index], self.starts[index + 1])
        row = np.zeros(self.width)
        row[self.columns[entries]] = self.values[entries]
        return row

    def to_csr(self) -> sp.csr_array:
        return sp.csr_array((self.values, self.columns, self.starts), (len(self), self.width), copy=True)

    def to_dense(self) -> Matrix:
        dense = allocate_array((len(self), self.width), "coefs", "Use sparse_coefs, or path[i].coef.", zeroed=True)
        dense[self._entry_rows, self.columns] = self.values
        return dense

    def compact_columns(self, feature_count: int) -> tuple[Indices, Matrix]:
        """Return the features that any model uses, and their coefficients with a row for each model and target."""
        targets, features = np.divmod(self.columns, feature_count)
        is_used = np.zeros(feature_count, bool)
        is_used[features] = True
        used_features = np.flatnonzero(is_used)
        compact_indices = is_used.cumsum() - 1
        target_count = self.width // feature_count
        shape = (len(self), target_count, len(used_features))
        dense = allocate_array(shape, "The coefficients", "Use path[i].", zeroed=True)
        dense[self._entry_rows, targets, compact_indices[features]] = self.values
        return used_features, dense.reshape(len(self) * target_count, len(used_features))


@dataclass(frozen=True, eq=False)
class DenseRows(Immutable):
    """A dense matrix with the layout and the methods of `SparseRows`."""

    values: Matrix

    def __len__(self) -> int:
        return len(self.values)

    def count_features(self, feature_count: int) -> Indices:
        return self.values.reshape(len(self), -1, feature_count).any(axis=1).sum(axis=1)

    def get_row(self, index: int) -> Vector:
        return self.values[index].copy()

    def to_csr(self) -> sp.csr_array:
        return sp.csr_array(self.values)

    def to_dense(self) -> Matrix:
        return self.values

    def compact_columns(self, feature_count: int) -> tuple[Indices, Matrix]:
        return np.arange(feature_count), self.values.reshape(-1, feature_count)
