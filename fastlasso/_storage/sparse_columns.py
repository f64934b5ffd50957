"""The working columns of a sparse matrix."""

import numpy as np
import scipy.sparse as sp

from fastlasso._kernels.matrix.sparse import CscView, compute_column_sums
from fastlasso._numerics.cost_model import estimate_sparse_working_gram_seconds
from fastlasso._storage.base import GatheredMatrix
from fastlasso._storage.csc_products import (
    compute_csc_cross_products,
    correlate_csc,
    count_csc_entries,
    multiply_csc,
    select_csc_columns,
)
from fastlasso._types import Indices, Matrix, Vector


class SparseColumns(GatheredMatrix):
    """Pointers to the `columns` of a SparseStorage's `matrix`, whose view is `all_columns`. No entry is copied."""

    is_sparse = True
    is_centred = False

    def __init__(self, matrix: sp.csc_array, all_columns: CscView, shift: Vector | None, columns: Indices) -> None:
        self._matrix = matrix
        self._all_columns = all_columns
        self._storage_shift = shift
        self._set_columns(columns)

    def _set_columns(self, columns: Indices) -> None:
        self.columns = columns
        self.compressed = select_csc_columns(self._all_columns, columns)
        self._entry_count: int | None = None

    @property
    def csc_view(self) -> CscView:
        return self.compressed

    @property
    def shift(self) -> Vector:
        return np.zeros(len(self.columns)) if self._storage_shift is None else self._storage_shift[self.columns]

    @property
    def entry_count(self) -> int:
        if self._entry_count is None:
            self._entry_count = count_csc_entries(self.compressed)
        return self._entry_count

    def update_columns(self, keep: Indices | None, new: Indices) -> None:
        self._set_columns(np.concatenate((self.columns if keep is None else self.columns[keep], new)))

    def select_columns(self, positions: Indices) -> GatheredMatrix:
        return SparseColumns(self._matrix, self._all_columns, self._storage_shift, self.columns[positions])

    def multiply(self, coefs: Matrix, out: Matrix | None = None) -> Matrix:
        return multiply_csc(self.compressed, self._matrix.shape[0], coefs, out)

    def correlate(self, block: Matrix, out: Matrix | None = None) -> Matrix:
        if out is None:
            out = np.empty((len(self.columns), block.shape[1]))
        correlate_csc(self.compressed, block, out)
        return out

    def compute_cross_products(self, first: int, weights: Vector, gram: Matrix) -> None:
        compute_csc_cross_products(self.compressed, first, weights, gram)

    def compute_variances(self, weights: Vector, centred: bool) -> Vector:
        sums = np.empty((3, len(self.columns)))
        compute_column_sums(self.compressed, weights, weights, centred, sums, 0)
        return sums[1]

    def copy_dense_columns(self, positions: Indices) -> Matrix:
        return self._matrix[:, self.columns[positions]].T.toarray()

    def estimate_gram_seconds(self, weighted_row_count: int) -> float:
        return estimate_sparse_working_gram_seconds(self._matrix.shape[0], len(self.columns), self.entry_count)
