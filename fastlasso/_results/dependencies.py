"""Linear dependencies among sparse columns, which give the rank of any subset of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from fastlasso._data.rows import RowDesign
from fastlasso._numerics.memory import copy_to_lanes
from fastlasso._numerics.pivoted_factor import factor_unit_gram
from fastlasso._results.base import Immutable
from fastlasso._storage.sparse import SparseStorage
from fastlasso._tolerances import DF_COEFFICIENT_TOLERANCE, FINGERPRINT_TOLERANCE, NORMAL_PIVOT_TOLERANCE
from fastlasso._types import Indices, Mask

MAX_GRAM_COLUMNS = 5000
"""The most columns whose Gram is formed to compute degrees of freedom."""


@dataclass(frozen=True, eq=False)
class ColumnBasis(Immutable):
    """Each distinct column is in a basis, or is a linear combination of it."""

    distinct_indices: Indices
    """For each column, the index of its distinct column. Columns equal up to scale share one."""
    in_basis: Mask
    combinations: sp.csc_array
    """Column j holds the coefficients of distinct column j on the basis, and is empty if j is in the basis."""
    max_rank: int

    def compute_rank(self, columns: Indices) -> int:
        """Return rank(A) = |A & B| + rank(combinations[B - A, A - B]), for the distinct columns A and the basis B."""
        is_selected = np.zeros(len(self.in_basis), bool)
        is_selected[self.distinct_indices[columns]] = True
        remainder = self.combinations[:, is_selected & ~self.in_basis][~is_selected]
        rank = int(np.count_nonzero(is_selected & self.in_basis))
        if remainder.nnz:
            entry_rows, entry_columns = remainder.nonzero()
            nonempty = remainder[:, np.unique(entry_columns)][np.unique(entry_rows)]
            rank += int(np.linalg.matrix_rank(nonempty.toarray(), DF_COEFFICIENT_TOLERANCE))
        return min(rank, self.max_rank)


class LazyColumnBasis:
    """A copy of sparse columns, replaced by their ColumnBasis on first use. It is pickled as that, without rows."""

    def __init__(self, design: RowDesign, columns: Indices) -> None:
        assert isinstance(design.storage, SparseStorage)
        storage = SparseStorage(design.storage.matrix[:, columns])
        y = np.zeros((len(design.y), 1))
        self._source: RowDesign | ColumnBasis = RowDesign(
            storage, y, design.normalised_weights, design.fit_intercept, None
        )

    def _get_basis(self) -> ColumnBasis:
        source = self._source
        if isinstance(source, RowDesign):
            source = _find_basis(source)
            self._source = source
        return source

    def compute_rank(self, columns: Indices) -> int:
        return self._get_basis().compute_rank(columns)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__new__, (ColumnBasis,), self._get_basis().__getstate__()


def _find_basis(design: RowDesign) -> ColumnBasis:
    """Return a basis of the columns of `design`. Above MAX_GRAM_COLUMNS distinct ones, only duplicates are detected."""
    distinct, distinct_indices = _find_distinct_columns(design)
    distinct_count = len(distinct)
    if distinct_count > MAX_GRAM_COLUMNS:
        return ColumnBasis(
            distinct_indices,
            np.ones(distinct_count, bool),
            sp.csc_array((distinct_count, distinct_count)),
            design.max_rank,
        )
    factor = factor_unit_gram(design.compute_gram(distinct), NORMAL_PIVOT_TOLERANCE)
    order = factor.order
    rank = factor.rank
    coefficients = solve_triangular(factor.packed[:rank, :rank], factor.packed[:rank, rank:], check_finite=False)
    rows, columns = np.nonzero(np.abs(coefficients) > DF_COEFFICIENT_TOLERANCE)
    combinations = sp.csc_array(
        (coefficients[rows, columns], (order[rows], order[rank + columns])), (distinct_count, distinct_count)
    )
    return ColumnBasis(
        distinct_indices, np.isin(np.arange(distinct_count), order[:rank]), combinations, design.max_rank
    )


def _find_distinct_columns(design: RowDesign) -> tuple[Indices, Indices]:
    """Return one column of each set that is equal up to scale after centring, and each column's set.

    Such columns have the same absolute correlation with any vector, so two random vectors identify them.
    """
    vectors = np.random.default_rng(0).standard_normal((len(design.y), 2)) * np.sqrt(design.normalised_weights)[:, None]
    if design.fit_intercept:
        vectors -= np.outer(design.normalised_weights, vectors.sum(axis=0))
    correlations = design.storage.correlate(copy_to_lanes(vectors))[:, :2].T
    fingerprints = np.abs(correlations) / np.sqrt(design.summary.x_variance)
    order = fingerprints[0].argsort()
    is_first = (np.abs(np.diff(fingerprints[:, order], prepend=-1.0)) > FINGERPRINT_TOLERANCE).any(axis=0)
    distinct_indices = np.empty(len(order), np.int64)
    distinct_indices[order] = is_first.cumsum() - 1
    return order[is_first], distinct_indices
