"""The interface of a storage form: Storage for the whole of X, and GatheredMatrix for the working columns.

Blocks of models are padded blocks, as `_numerics/memory.py` defines them. Weights are written s, and S = diag(s).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._numerics.memory import allocate_lanes, copy_to_lanes
from fastlasso._storage.scatter import Scatter
from fastlasso._types import Indices, Mask, Matrix, Vector


class GatheredMatrix(ABC):
    """An ordered, changing selection of columns Z = X[:, columns] - shift, held for fast repeated use."""

    is_sparse: bool
    is_centred: bool
    """Whether `shift` is the centre that it was created with. Sparse columns keep their means, to stay sparse."""
    columns: Indices

    @property
    @abstractmethod
    def shift(self) -> Vector:
        """What has been subtracted from each of the columns."""

    @property
    @abstractmethod
    def entry_count(self) -> int:
        """The number of stored entries."""

    @abstractmethod
    def update_columns(self, keep: Indices | None, new: Indices) -> None:
        """Keep the columns at the ascending positions `keep` (None for all), then append the columns `new` of X."""

    @abstractmethod
    def select_columns(self, positions: Indices) -> GatheredMatrix:
        """Return the columns at `positions` as a new matrix, which is valid until this one's columns change."""

    @abstractmethod
    def multiply(self, coefs: Matrix, out: Matrix | None = None) -> Matrix:
        """Return Z coefs' for a row of `coefs` per model, as a padded block: `out` if it is given."""

    @abstractmethod
    def correlate(self, block: Matrix, out: Matrix | None = None) -> Matrix:
        """Return Z' block for a padded block, as a padded block: `out` if it is given."""

    @abstractmethod
    def compute_cross_products(self, first: int, weights: Vector, gram: Matrix) -> None:
        """Set gram[i, j] = z_i'S z_j for j >= first and i <= j. Those columns may also change below the diagonal."""

    @property
    def csc_view(self) -> CscView | None:
        """Z, if it is sparse."""
        return None

    def compute_variances(self, weights: Vector, centred: bool) -> Vector:
        """Return each column's variance, or mean square, for `weights` that sum to 1. Only with a `csc_view`."""
        raise NotImplementedError

    @abstractmethod
    def copy_dense_columns(self, positions: Indices) -> Matrix:
        """Return Z[:, positions]' as a new dense array."""

    @abstractmethod
    def estimate_gram_seconds(self, weighted_row_count: int) -> float:
        """Estimate the time to compute Z'SZ, given the number of rows of positive weight."""


class Storage(ABC):
    """A matrix X whose rows this process can read, from memory or from disk. It is never modified.

    A dense form should subclass TiledStorage, which derives all of these methods from one.
    """

    is_sparse: bool
    shape: tuple[int, int]
    entry_count: int
    """The number of stored entries."""
    can_select_rows = False
    """Whether `select_rows` is available, so that X can be processed in blocks of rows."""
    shift: Vector | None = None
    """What products subtract from each row of X first, so that they lose no digits to cancellation."""

    # Views

    @abstractmethod
    def with_shift(self, mean: Vector, variance: Vector) -> Storage:
        """Return this matrix with a `shift` for the columns whose mean is much larger than their standard deviation."""

    @abstractmethod
    def divide_values(self, divisor: float) -> Storage:
        """Return the storage of X / divisor."""

    @abstractmethod
    def create_gathered_matrix(self, centre: Vector) -> GatheredMatrix:
        """Return an empty selection of columns. If the form allows, it subtracts centre[j] from each column j."""

    def select_rows(self, rows: slice) -> Storage:
        """Return the storage of X[rows], with no shift and no copy, if `can_select_rows`."""
        raise NotImplementedError

    def find_nonempty_columns(self) -> Mask | None:
        """Return the columns that store an entry, or None unless most columns store none."""
        return None

    def select_columns(self, columns: Mask) -> Storage:
        """Return the storage of X[:, columns], for the result of `find_nonempty_columns`."""
        raise NotImplementedError

    # Moments

    @abstractmethod
    def summarise_columns(self, weights: Vector, y: Vector, centred: bool) -> Matrix:
        """Return the rows (sum s x, sum s d^2, sum s d y), with an entry per column x, for weights that sum to 1.

        If `centred`, d = x - sum s x, and y must be centred too. Otherwise d = x.
        """

    @abstractmethod
    def compute_scatters(self, y: Matrix, weights: Vector, groups: Sequence[Indices]) -> list[Scatter]:
        """Return the moments of [X | y] in each group of ascending rows, from one pass."""

    @abstractmethod
    def add_row_products(self, rows: Indices, scale: Vector, mean: Vector, variance: Vector, out: Matrix) -> None:
        """Fill the upper triangle of `out`, which is zero, with ZZ' for Z = (X[rows] - offset) * scale.

        The offset is any vector near enough to `mean` that centring the result loses few digits.
        """

    # Products

    @abstractmethod
    def correlate_all(self, blocks: Sequence[Matrix], outs: Sequence[Matrix]) -> None:
        """Set each of `outs` to (X - shift)' block, for padded blocks. Read X once if reading is the main cost.

        A block with a single lane is always the only block.
        """

    def correlate(self, block: Matrix) -> Matrix:
        """Return (X - shift)' block as a new padded block."""
        out = allocate_lanes(self.shape[1], block.shape[1], zeroed=False)
        self.correlate_all([block], [out])
        return out

    def combine_rows(self, vectors: Matrix) -> Matrix:
        """Return vectors (X - shift) as a new (k, p) matrix, for (k, n) vectors."""
        return np.ascontiguousarray(self.correlate(copy_to_lanes(vectors.T))[:, : len(vectors)].T)

    @abstractmethod
    def multiply(self, coefs: Matrix, columns: Indices | None = None) -> Matrix:
        """Return (X - shift)[:, columns] coefs' as an (n, k) matrix, for k rows of `coefs`. None is all columns."""

    @abstractmethod
    def multiply_rows(self, rows: Indices, columns: Indices, coefs: Matrix) -> Matrix:
        """Return X[rows][:, columns] coefs' as a new matrix, with no shift. `columns` are ascending."""

    def create_normal_operator(self, weights: Vector) -> Callable[[Vector], Vector] | None:
        """Return the function v -> (X - shift)'S(X - shift) v, if the format can apply it in a single pass."""
        return None

    # Dense copies

    @abstractmethod
    def copy_tile(self, rows: slice, columns: slice | Indices) -> Matrix:
        """Return X[rows, columns] as a new dense float64 array, with no shift."""

    def iterate_bands(self, band_size: int, columns: Indices | None = None) -> Iterator[tuple[slice, Matrix]]:
        """Yield each slice of `band_size` rows, and its `copy_tile` for `columns`. None is all columns."""
        for row_start in range(0, self.shape[0], band_size):
            rows = slice(row_start, row_start + band_size)
            yield rows, self.copy_tile(rows, slice(None) if columns is None else columns)

    def gather_dense_columns(self, centre: Vector, max_entry_count: int) -> Matrix | None:
        """Return (X - centre)' as a new array, or None if X is sparse or has over `max_entry_count` entries."""
        return None

    # Costs, from _numerics/cost_model.py

    @abstractmethod
    def estimate_pass_seconds(self) -> float:
        """Estimate the time to compute the gradients of one panel of models."""

    @abstractmethod
    def estimate_gram_seconds(self) -> float:
        """Estimate the time of `compute_scatters`."""

    @abstractmethod
    def estimate_column_seconds(self, size: int, weighted_row_count: int) -> float:
        """Estimate the time to add a column to a working set of `size` columns, given the rows of positive weight."""

    @abstractmethod
    def estimate_path_entries(self) -> int:
        """Estimate the float64 entries that one path holds while it is in progress."""

    def should_sketch(self, size: int, lane_count: int, rank: int) -> bool:
        """Whether `rank` combinations verify `lane_count` models on `size` working columns faster than a full pass."""
        return False

    # Checks

    @abstractmethod
    def find_first_non_finite(self) -> tuple[int, int, float] | None:
        """Return the row, column and value of an entry that is NaN or infinite, or None."""

    def check_finite(self, names: Sequence[str] | None = None) -> None:
        """Raise ValueError if an entry is NaN or infinite. `names` are the column names for the message."""
        entry = self.find_first_non_finite()
        if entry is None:
            return
        row, column, value = entry
        location = f"row {row}, column {column}" + (f" ({names[column]!r})" if names else "")
        raise ValueError(f"X has {describe_non_finite(value)} at {location}. Fill it in or drop the row.")

    def raise_overflow_error(self, names: Sequence[str] | None) -> NoReturn:
        """Raise the ValueError that explains why a sum over X is not finite."""
        self.check_finite(names)
        raise ValueError("X or y has values so large that their squares overflow. Rescale them to below 1e150.")


class StorageForm(NamedTuple):
    """An entry of STORAGE_FORMS in _inputs/arrays.py: how to recognise one type of X, and create its Storage."""

    is_match: Callable[[Any], bool]
    """Whether the caller's X has this form. If so, it must have the attributes `ndim` and `shape`."""
    create_storage: Callable[[Any], Storage]
    """Takes such an X, which has two dimensions, at least one row and at least one column."""


def describe_non_finite(value: float) -> str:
    return "NaN (a missing value)" if np.isnan(value) else f"{value} (infinity)"


def select_typical_rows(weights: Vector) -> list[int]:
    """Return three distant rows of large weight. Their median is a shift near the mean that costs no pass."""
    if not weights.strides[0]:  # all weights are the same number
        return [0, len(weights) // 2, len(weights) - 1]
    rows = (weights >= 0.1 * np.maximum.reduce(weights)).nonzero()[0]
    return [rows.item(0), rows.item(len(rows) // 2), rows.item(-1)]


def compute_median_of_three(a: Vector, b: Vector, c: Vector) -> Vector:
    """Return the median of the three vectors, entry by entry, in float64."""
    smaller = np.minimum(a, b, dtype=np.float64)
    larger = np.maximum(a, b, dtype=np.float64)
    return np.maximum(smaller, np.minimum(larger, c, out=larger, dtype=np.float64), out=larger)


def find_row_range(rows: Indices, row_start: int, row_stop: int) -> Indices:
    """Return the positions in the ascending `rows` between which row_start <= row < row_stop."""
    keys = np.array([row_start - 1, row_stop - 1], rows.dtype)  # another dtype would make NumPy convert all rows
    return rows.searchsorted(keys, side="right")
