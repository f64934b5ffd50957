"""The base class of dense storage forms. It derives every operation from `read_tile`."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from fastlasso._kernels.matrix.dense import add_sums_by_columns, add_sums_by_rows, correlate_tile, pack_rows
from fastlasso._kernels.matrix.scatter import add_scatter
from fastlasso._kernels.matrix.summary import centre_column_sums
from fastlasso._numerics import cost_model
from fastlasso._numerics.memory import allocate_array
from fastlasso._numerics.threads import map_slices
from fastlasso._storage.base import GatheredMatrix, Storage, compute_median_of_three, select_typical_rows
from fastlasso._storage.dense_columns import DenseColumns
from fastlasso._storage.scatter import Scatter
from fastlasso._storage.scatter_accumulator import ScatterAccumulator, get_group_weights
from fastlasso._storage.strided import StridedMatrix, copy_as_strided
from fastlasso._tolerances import MAX_DENSE_MEAN_VARIANCE_RATIO
from fastlasso._types import Indices, Matrix, Vector

_COPIED_TILE_ENTRIES = 1 << 16  # a converted tile stays in the second-level cache
_SHARED_TILE_ENTRIES = 1 << 20  # a tile that several blocks use stays in the last-level cache
_MAX_TILE_ENTRIES = 1 << 26  # a kernel call on more would delay Ctrl-C
_BAND_ENTRIES = 1 << 18  # a tile that NumPy processes
_MIN_BAND_ROWS = 16
_MIN_RANK_UPDATE = 384  # dsyrk is slow with a shorter inner dimension
_ALL = slice(None)


class TiledStorage(Storage):
    """A dense matrix that is read one rectangular tile at a time.

    `is_column_major` says that tiles of whole columns are faster to read than tiles of whole rows.
    """

    is_sparse = False
    _strided: StridedMatrix | None = None
    """All of X, if the kernels can read it in place."""

    def __init__(self, shape: tuple[int, int], is_column_major: bool = False) -> None:
        self.shape = shape
        self.entry_count = shape[0] * shape[1]
        self._is_column_major = is_column_major or shape[1] == 1

    @abstractmethod
    def read_tile(self, rows: slice | Indices, columns: slice | Indices) -> np.ndarray:
        """Return X[rows][:, columns], of any real dtype. It may be a view. Several threads may call this at once."""

    # Tiles

    def _iterate_spans(self, columns: slice, tile_entry_count: int) -> Iterator[tuple[slice, slice]]:
        """Yield the rows and columns of tiles that cover `columns`. They are long in the direction of storage."""
        row_count = self.shape[0]
        if self._is_column_major:
            rows_per_tile = min(row_count, tile_entry_count // 32)
            columns_per_tile = tile_entry_count // rows_per_tile
        else:
            columns_per_tile = min(columns.stop - columns.start, tile_entry_count // 64)
            rows_per_tile = tile_entry_count // columns_per_tile
        for row_start in range(0, row_count, rows_per_tile):
            rows = slice(row_start, row_start + rows_per_tile)
            for column_start in range(columns.start, columns.stop, columns_per_tile):
                yield rows, slice(column_start, min(column_start + columns_per_tile, columns.stop))

    def _iterate_tiles(
        self, columns: slice, shift: Vector | None, max_entry_count: int
    ) -> Iterator[tuple[slice, slice, StridedMatrix]]:
        """Yield the rows, columns and values of tiles that cover (X - shift)[:, columns]."""
        if self._strided is not None and shift is None:
            for rows, span in self._iterate_spans(columns, max_entry_count):
                yield rows, span, self._strided.offset_by(rows.start, span.start)
            return
        for rows, span in self._iterate_spans(columns, _COPIED_TILE_ENTRIES):
            yield rows, span, copy_as_strided(self.read_tile(rows, span), None if shift is None else shift[span])

    def copy_tile(self, rows: slice, columns: slice | Indices) -> Matrix:
        return np.array(self.read_tile(rows, columns), np.float64)

    def copy_columns(self, columns: Indices, first: int, centre: Vector, out: Matrix) -> None:
        """Set out[k] = X[:, columns[k]] - centre[columns[k]] for each k from `first` on."""
        new = columns[first:]
        if not len(new):
            return
        shift = centre[new]
        band_size = max(_MIN_BAND_ROWS, _COPIED_TILE_ENTRIES // len(new))
        for row_start in range(0, self.shape[0], band_size):
            rows = slice(row_start, row_start + band_size)
            out[first : len(columns), rows] = (np.asarray(self.read_tile(rows, new), np.float64) - shift).T

    def gather_dense_columns(self, centre: Vector, max_entry_count: int) -> Matrix | None:
        if self.entry_count > max_entry_count:
            return None
        out = np.empty(self.shape[::-1])
        self.copy_columns(np.arange(len(out)), 0, centre, out)
        return out

    def find_first_non_finite(self) -> tuple[int, int, float] | None:
        for rows, columns in self._iterate_spans(slice(0, self.shape[1]), _BAND_ENTRIES):
            tile = np.asarray(self.read_tile(rows, columns), np.float64)
            if not np.isfinite(tile).all():
                i, j = np.argwhere(~np.isfinite(tile))[0]
                return rows.start + int(i), columns.start + int(j), tile[i, j]
        return None

    # Views

    def with_shift(self, mean: Vector, variance: Vector) -> Storage:
        needs_shift = (mean * mean > MAX_DENSE_MEAN_VARIANCE_RATIO * variance) & (variance > 0)
        if not needs_shift.any():
            return self
        shifted = copy.copy(self)
        shifted.shift = mean
        return shifted

    def divide_values(self, divisor: float) -> Storage:
        return _DividedStorage(self, divisor)

    def create_gathered_matrix(self, centre: Vector) -> GatheredMatrix:
        return DenseColumns(self.copy_columns, self.shape[0], centre)

    # Moments

    def summarise_columns(self, weights: Vector, y: Vector, centred: bool) -> Matrix:
        if not centred:
            return self._compute_shifted_sums(np.zeros(self.shape[1]), weights, y)
        typical_rows = [self.read_tile(slice(row, row + 1), _ALL)[0] for row in select_typical_rows(weights)]
        shift = compute_median_of_three(*typical_rows)
        y_sum = float(np.add.reduce(weights * y))
        sums = self._compute_shifted_sums(shift, weights, y)
        is_inaccurate = centre_column_sums(sums, shift, y_sum)
        if is_inaccurate:
            mean = sums[0]
            sums = self._compute_shifted_sums(mean, weights, y)
            centre_column_sums(sums, mean, y_sum)
        return sums

    def _compute_shifted_sums(self, shift: Vector, weights: Vector, y: Vector) -> Matrix:
        """Return the rows (sum s d, sum s d^2, sum s d y) for d = x - shift, from one pass."""
        sums = np.zeros((3, self.shape[1]))

        def add_sums(part: slice) -> None:
            for rows, columns, (values, row_step, column_step) in self._iterate_tiles(part, None, _MAX_TILE_ENTRIES):
                if row_step == 1:
                    add_sums_by_columns(
                        values, column_step, shift[columns], weights[rows], y[rows], sums, columns.start
                    )
                else:
                    add_sums_by_rows(values, row_step, shift[columns], weights[rows], y[rows], sums, columns.start)

        map_slices(add_sums, self.shape[1], cost_model.DENSE_SUMS_SECONDS_PER_ENTRY * self.entry_count)
        return sums

    def compute_scatters(self, y: Matrix, weights: Vector, groups: Sequence[Indices]) -> list[Scatter]:
        column_count = self.shape[1]
        accumulators = [
            ScatterAccumulator(rows, weights, self._estimate_mean(y, weights, rows), column_count) for rows in groups
        ]
        self._accumulate_scatters(y, accumulators)
        scatters = [accumulator.finish_scatter() for accumulator in accumulators]
        repeats = {
            index: ScatterAccumulator(accumulator.rows, weights, scatters[index].mean, column_count)
            for index, accumulator in enumerate(accumulators)
            if accumulator.is_inaccurate
        }
        if repeats:
            self._accumulate_scatters(y, list(repeats.values()))
            for index, accumulator in repeats.items():
                scatters[index] = accumulator.finish_scatter()
        return scatters

    def _estimate_mean(self, y: Matrix, weights: Vector, rows: Indices) -> Vector:
        """Return a vector near the weighted mean of [X | y] over `rows`, from three of them."""
        typical_rows = rows.take(select_typical_rows(get_group_weights(rows, weights)))
        sample = np.concatenate((self.read_tile(typical_rows, _ALL), y.take(typical_rows, 0)), 1, dtype=np.float64)
        return compute_median_of_three(sample[0], sample[1], sample[2])

    def _accumulate_scatters(self, y: Matrix, accumulators: list[ScatterAccumulator]) -> None:
        """Read X once, in bands of rows, and add each group's rows in every band to its accumulator."""
        if not accumulators:
            return
        row_count, column_count = self.shape
        is_column_major = self._is_column_major
        width = accumulators[0].tile_width
        rows_per_tile = min(row_count, max(min(width * 3 // 2, 768), _MIN_RANK_UPDATE, _COPIED_TILE_ENTRIES // width))
        band_size = rows_per_tile * min(len(accumulators), 16)
        buffer = np.empty((width, rows_per_tile) if is_column_major else (rows_per_tile, width))
        for row_start in range(0, row_count, band_size):
            row_stop = min(row_start + band_size, row_count)
            values, row_step, column_step = self._strided or self._copy_band(slice(row_start, row_stop))
            for accumulator in accumulators:
                shift = accumulator.shift[:column_count]
                for rows in accumulator.split_rows(row_start, row_stop, rows_per_tile):
                    scale = accumulator.compute_sqrt_weights(rows)
                    source_rows = rows if self._strided else rows - row_start
                    pack_rows(values, row_step, column_step, source_rows, shift, scale, is_column_major, buffer)
                    accumulator.add_tile(buffer, is_column_major, y, rows, scale)

    def _copy_band(self, rows: slice) -> StridedMatrix:
        """Return X[rows] in float64, in the layout that `pack_rows` is told to expect."""
        return copy_as_strided(self.read_tile(rows, _ALL), order="F" if self._is_column_major else "C")

    def add_row_products(self, rows: Indices, scale: Vector, mean: Vector, variance: Vector, out: Matrix) -> None:
        row_selection = _ALL if len(rows) == self.shape[0] else rows
        is_scaled = not scale.min() == 1.0 == scale.max()
        columns_per_tile = min(self.shape[1], max(_MIN_RANK_UPDATE, _COPIED_TILE_ENTRIES // len(rows)))
        buffer = np.empty((columns_per_tile, len(rows)) if self._is_column_major else (len(rows), columns_per_tile))
        for column_start in range(0, self.shape[1], columns_per_tile):
            columns = slice(column_start, column_start + columns_per_tile)
            source = self.read_tile(row_selection, columns)
            tile = (buffer.T if self._is_column_major else buffer)[:, : source.shape[1]]
            np.subtract(source, mean[columns], out=tile)
            if is_scaled:
                tile *= scale[columns]
            add_scatter(buffer, source.shape[1], not self._is_column_major, out)

    # Products

    def correlate_all(self, blocks: Sequence[Matrix], outs: Sequence[Matrix]) -> None:
        if blocks[0].shape[1] == 1:
            vector = blocks[0][:, 0].copy()
            shift = np.zeros(self.shape[1]) if self.shift is None else self.shift
            outs[0][:, 0] = self._compute_shifted_sums(shift, vector, vector)[0]
            return
        max_entry_count = _MAX_TILE_ENTRIES if len(blocks) == 1 else _SHARED_TILE_ENTRIES

        def correlate_columns(part: slice) -> None:
            for rows, columns, (values, row_step, column_step) in self._iterate_tiles(
                part, self.shift, max_entry_count
            ):
                count = columns.stop - columns.start
                is_first = rows.start == 0
                for block, out in zip(blocks, outs, strict=True):
                    correlate_tile(0, count, values, row_step, column_step, block[rows], out[columns], is_first)

        seconds = (
            cost_model.LANE_PRODUCT_SECONDS_PER_FLOP * sum([block.shape[1] for block in blocks]) * self.entry_count
        )
        map_slices(correlate_columns, self.shape[1], seconds)

    def multiply(self, coefs: Matrix, columns: Indices | None = None) -> Matrix:
        selection = _ALL if columns is None else columns
        out = allocate_array((self.shape[0], len(coefs)), "The fitted values", "Take fewer rows or models at a time.")
        band_size = max(_MIN_BAND_ROWS, _BAND_ENTRIES // max(coefs.shape[1], 1))
        for row_start in range(0, self.shape[0], band_size):
            rows = slice(row_start, row_start + band_size)
            tile = np.asarray(self.read_tile(rows, selection), np.float64)
            np.matmul(tile if self.shift is None else tile - self.shift[selection], coefs.T, out=out[rows])
        return out

    def multiply_rows(self, rows: Indices, columns: Indices, coefs: Matrix) -> Matrix:
        selection = _ALL if len(columns) == self.shape[1] else columns
        out = np.empty((len(rows), len(coefs)))
        band_size = max(_MIN_BAND_ROWS, _BAND_ENTRIES // max(len(columns), 1))
        for start in range(0, len(rows), band_size):
            band = slice(start, start + band_size)
            np.matmul(np.asarray(self.read_tile(rows[band], selection), np.float64), coefs.T, out=out[band])
        return out

    # Costs

    def estimate_pass_seconds(self) -> float:
        return cost_model.estimate_dense_pass_seconds(*self.shape)

    def estimate_gram_seconds(self) -> float:
        return cost_model.estimate_dense_gram_seconds(*self.shape)

    def estimate_column_seconds(self, size: int, weighted_row_count: int) -> float:
        return cost_model.estimate_dense_column_seconds(weighted_row_count, size)

    def estimate_path_entries(self) -> int:
        return cost_model.estimate_dense_path_entries(*self.shape)

    def should_sketch(self, size: int, lane_count: int, rank: int) -> bool:
        row_count, column_count = self.shape
        return cost_model.should_sketch_dense_pass(row_count, column_count, size, lane_count, rank)


class _DividedStorage(TiledStorage):
    """The values of `source`, divided by `divisor` as they are read."""

    def __init__(self, source: TiledStorage, divisor: float) -> None:
        super().__init__(source.shape, source._is_column_major)
        self._source = source
        self._divisor = divisor

    def read_tile(self, rows: slice | Indices, columns: slice | Indices) -> np.ndarray:
        return np.asarray(self._source.read_tile(rows, columns), np.float64) / self._divisor
