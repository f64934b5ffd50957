"""Sparse matrices, stored by columns and never made dense."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from fastlasso._kernels.matrix.scatter import finish_covariance
from fastlasso._kernels.matrix.sparse import CscView, add_normal_product, compute_column_sums, transpose_entries
from fastlasso._numerics import cost_model
from fastlasso._numerics.memory import copy_to_lanes, make_read_only
from fastlasso._numerics.threads import choose_thread_count, map_parallel
from fastlasso._storage.base import GatheredMatrix, Storage, compute_median_of_three, select_typical_rows
from fastlasso._storage.csc_products import compute_csc_cross_products, correlate_csc, multiply_csc, select_csc_columns
from fastlasso._storage.scatter import Scatter, allocate_covariance
from fastlasso._storage.sparse_columns import SparseColumns
from fastlasso._tolerances import MAX_SPARSE_MEAN_VARIANCE_RATIO
from fastlasso._types import Indices, Mask, Matrix, Vector


class SparseStorage(Storage):
    """`matrix` holds X - shift, as a float64 CSC array with no duplicate entries. `compressed` is a view of it."""

    is_sparse = True

    def __init__(self, matrix: sp.csc_array, shift: Vector | None = None) -> None:
        self.matrix = matrix
        self.shift = shift
        self.shape = matrix.shape
        self.entry_count = matrix.nnz
        values = make_read_only(np.ascontiguousarray(matrix.data))
        rows = make_read_only(np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32))
        bounds = matrix.indptr.astype(np.uint64)
        self.compressed = CscView(values, rows, bounds[:-1], bounds[1:])

    def _split_columns(self, seconds: float) -> list[slice]:
        """Return a range of columns for each thread that should share `seconds` of work, with equal entry counts."""
        count = choose_thread_count(seconds)
        stops = self.compressed.stops
        bounds = [int(stops.searchsorted(np.uint64(k * self.entry_count // count))) for k in range(1, count)]
        return [slice(start, stop) for start, stop in itertools.pairwise([0, *bounds, self.shape[1]])]

    # Views

    def with_shift(self, mean: Vector, variance: Vector) -> SparseStorage:
        row_count = self.shape[0]
        old_shift = 0.0 if self.shift is None else self.shift
        needs_shift = (mean - old_shift) ** 2 > MAX_SPARSE_MEAN_VARIANCE_RATIO * variance
        if needs_shift.any():  # a column can be constant on the weighted rows and still mostly empty
            needs_shift &= (variance > 0) | (2 * np.diff(self.matrix.indptr) > row_count)
        if not needs_shift.any():
            return self
        change = np.where(needs_shift, mean - old_shift, 0.0)
        values = np.repeat(change[needs_shift], row_count)
        rows = np.tile(np.arange(row_count), needs_shift.sum())
        bounds = np.append(0, np.cumsum(needs_shift) * row_count)
        return SparseStorage(self.matrix - sp.csc_array((values, rows, bounds), self.shape), old_shift + change)

    def divide_values(self, divisor: float) -> Storage:
        return SparseStorage(self.matrix / divisor, None if self.shift is None else self.shift / divisor)

    def create_gathered_matrix(self, centre: Vector) -> GatheredMatrix:
        return SparseColumns(self.matrix, self.compressed, self.shift, np.empty(0, np.int64))

    def find_nonempty_columns(self) -> Mask | None:
        is_nonempty = self.compressed.stops > self.compressed.starts
        return is_nonempty if 0 < 2 * np.count_nonzero(is_nonempty) < len(is_nonempty) else None

    def select_columns(self, columns: Mask) -> Storage:
        bounds = self.matrix.indptr[np.append(columns, True)]
        matrix = sp.csc_array((self.matrix.data, self.matrix.indices, bounds), (self.shape[0], len(bounds) - 1))
        return SparseStorage(matrix, None if self.shift is None else self.shift[columns])

    # Moments

    def summarise_columns(self, weights: Vector, y: Vector, centred: bool) -> Matrix:
        sums = np.empty((3, self.shape[1]))

        def summarise_part(part: slice) -> None:
            compute_column_sums(select_csc_columns(self.compressed, part), weights, y, centred, sums, part.start)

        map_parallel(summarise_part, self._split_columns(cost_model.SPARSE_SUMS_SECONDS_PER_ENTRY * self.entry_count))
        if self.shift is not None:
            sums[0] += self.shift
        return sums

    def compute_scatters(self, y: Matrix, weights: Vector, groups: Sequence[Indices]) -> list[Scatter]:
        if len(groups) == 1 and len(groups[0]) == self.shape[0]:
            return [self._compute_scatter(y, weights)]
        csr = self.matrix.tocsr()
        return [
            SparseStorage(csr[rows].tocsc(), self.shift)._compute_scatter(y[rows], weights[rows]) for rows in groups
        ]

    def _compute_scatter(self, y: Matrix, weights: Vector) -> Scatter:
        """Return the moments of [X | y] over all rows."""
        covariance = allocate_covariance(self.shape[1])
        weight_sum = float(weights.sum())
        normalised_weights = weights / (weight_sum or 1.0)
        x_mean, x_variance, _ = self.summarise_columns(normalised_weights, normalised_weights, centred=True)
        shifted = self.with_shift(x_mean, x_variance)
        x_correction = shifted.correlate(normalised_weights[:, None])[:, 0]
        compute_csc_cross_products(shifted.compressed, 0, normalised_weights, covariance)
        finish_covariance(covariance, 0, x_correction, 1.0)

        y_shift = compute_median_of_three(*y[select_typical_rows(weights)])
        y_mean = y_shift + normalised_weights @ (y - y_shift)
        deviations = y - y_mean
        weighted_deviations = normalised_weights[:, None] * deviations
        y_correction = weighted_deviations.sum(axis=0)
        cross_covariance = shifted.correlate(copy_to_lanes(weighted_deviations))[:, : y.shape[1]].T.copy()
        cross_covariance -= np.outer(y_correction, x_correction)
        y_variance = np.vecdot(deviations.T, weighted_deviations.T) - y_correction * y_correction

        constant_columns = np.flatnonzero(x_variance <= 0)
        covariance[constant_columns] = 0.0
        covariance[:, constant_columns] = 0.0
        cross_covariance[:, constant_columns] = 0.0
        sample_count = int(np.count_nonzero(weights))
        return Scatter(sample_count, weight_sum, np.append(x_mean, y_mean), covariance, cross_covariance, y_variance)

    def add_row_products(self, rows: Indices, scale: Vector, mean: Vector, variance: Vector, out: Matrix) -> None:
        transposed = SparseStorage(self.matrix.tocsr().T).compressed
        compute_csc_cross_products(select_csc_columns(transposed, rows), 0, scale * scale, out)

    # Products

    def correlate_all(self, blocks: Sequence[Matrix], outs: Sequence[Matrix]) -> None:
        for block, out in zip(blocks, outs, strict=True):
            self._correlate_block(block, out)

    def _correlate_block(self, block: Matrix, out: Matrix) -> None:
        parts = self._split_columns(cost_model.estimate_sparse_product_seconds(self.entry_count, block.shape[1]))
        map_parallel(lambda part: correlate_csc(select_csc_columns(self.compressed, part), block, out[part]), parts)

    def multiply(self, coefs: Matrix, columns: Indices | None = None) -> Matrix:
        selection = self.compressed if columns is None else select_csc_columns(self.compressed, columns)
        return multiply_csc(selection, self.shape[0], coefs)[:, : len(coefs)]

    def multiply_rows(self, rows: Indices, columns: Indices, coefs: Matrix) -> Matrix:
        product = self.matrix[:, columns][rows] @ coefs.T
        return product if self.shift is None else product + coefs @ self.shift[columns]

    def create_normal_operator(self, weights: Vector) -> Callable[[Vector], Vector]:
        """Return the function v -> (X - shift)'S(X - shift) v. It holds a copy of the entries."""
        row_starts, columns, values = transpose_entries(self.compressed, 0, np.sqrt(weights))

        def apply_operator(vector: Vector) -> Vector:
            out = np.zeros(len(vector))
            add_normal_product(row_starts, columns, values, vector, out)
            return out

        return apply_operator

    # Dense copies

    def copy_tile(self, rows: slice, columns: slice | Indices) -> Matrix:
        tile = self.matrix[rows, columns].toarray()
        return tile if self.shift is None else tile + self.shift[columns]

    def iterate_bands(self, band_size: int, columns: Indices | None = None) -> Iterator[tuple[slice, Matrix]]:
        csr = (self.matrix if columns is None else self.matrix[:, columns]).tocsr()
        shift = self.shift if self.shift is None or columns is None else self.shift[columns]
        for row_start in range(0, self.shape[0], band_size):
            rows = slice(row_start, row_start + band_size)
            tile = csr[rows].toarray()
            yield rows, tile if shift is None else tile + shift

    # Costs

    def estimate_pass_seconds(self) -> float:
        return cost_model.estimate_sparse_pass_seconds(*self.shape, self.entry_count)

    def estimate_gram_seconds(self) -> float:
        return cost_model.estimate_sparse_gram_seconds(*self.shape, self.entry_count)

    def estimate_column_seconds(self, size: int, weighted_row_count: int) -> float:
        row_count, column_count = self.shape
        return cost_model.estimate_sparse_column_seconds(row_count, self.entry_count / column_count, size)

    def estimate_path_entries(self) -> int:
        return cost_model.estimate_sparse_path_entries(*self.shape)

    # Checks

    def find_first_non_finite(self) -> tuple[int, int, float] | None:
        is_finite = np.isfinite(self.matrix.data)
        if is_finite.all():
            return None
        entry = is_finite.argmin()
        column = self.matrix.indptr.searchsorted(entry, side="right") - 1
        return int(self.matrix.indices[entry]), int(column), self.matrix.data[entry]
