"""Design: the one interface between the solvers and the data, whatever its form.

The weights s are scaled to sum to 1, S = diag(s), and X and y are centred if there is an intercept. A Design provides
the Gram G = X'SX, the loss r'Sr / 2 and its negative gradient X'Sr, where r = y - Xw.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.gram_operator import WeightedColumns
from fastlasso._data.row_factor import FactorRequest, RowFactor
from fastlasso._families.base import Family
from fastlasso._families.gaussian import GAUSSIAN
from fastlasso._inputs.column_names import Names
from fastlasso._kernels.linalg.vectors import subtract_rows
from fastlasso._kernels.matrix.layout import compact_submatrix
from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._numerics.cost_model import estimate_dense_column_seconds
from fastlasso._numerics.memory import allocate_square, compute_capacity
from fastlasso._types import Indices, Matrix, Vector

_MAX_CONCURRENT_GRAM_ENTRIES = 1 << 22


class ColumnSummary(NamedTuple):
    """Weighted moments of single columns. With no intercept the means are 0 and the variances are mean squares."""

    x_mean: Vector
    x_variance: Vector
    """Exactly 0 for a constant column."""
    y_mean: Vector
    y_variance: Vector
    correlations: Matrix
    """X'Sy, one row per target."""


class Response(NamedTuple):
    """How y is modelled."""

    family: Family = GAUSSIAN
    classes: tuple[Any, Any] | None = None
    has_offset: bool = False


class ScreeningThresholds(NamedTuple):
    """A column outside the working set matters only if its gradient may reach alpha * l1. The alphas are positive."""

    parameters: PenaltyParameters
    alphas: Vector


class GradientRequest(NamedTuple):
    """Models on a working set whose gradient over all columns is needed."""

    working_set: WorkingSet
    coefs: Matrix
    """One row per model, and one column per working column."""
    target: int | slice | None
    """The column of y; a slice of them, through which the models cycle; or None for y = 0."""
    intercepts: Vector | None = None
    """For a GLM, whose loss and residual y - mean then replace the Gaussian ones."""
    thresholds: ScreeningThresholds | None = None
    """If given, the gradient of a column that is provably below them may be approximate."""


class GradientResult(NamedTuple):
    """The result of a GradientRequest. The next request on the same working set may overwrite `gradient`."""

    gradient: Matrix
    """X'Sr, one row per column of X. The first len(losses) columns are the models, and any others are padding.

    A constant column's row is rounding error, so solvers must exclude such columns.
    """
    losses: Vector
    intercept_steps: Vector | float = 0.0
    """For a GLM with variances v: |sum s r| / sqrt(sum s v), which is 0 at the best intercept."""
    max_variances: Vector | float = 1.0
    """For a GLM: the largest v."""


class Design(ABC):
    """A cheap view of X, y and the weights. It never changes or copies the caller's X."""

    n_samples: int
    """Rows of positive weight."""
    total_weight: float
    """The sum of the weights as the caller gave them."""
    column_count: int
    n_targets: int
    fit_intercept: bool
    names: Names
    response = Response()
    correction_cache: tuple[bytes, Any] = (b"", None)
    """The certificate's last factorisation and its key, which the engines of all targets share."""
    offset_mean = 0.0
    """The weighted mean of a GLM's offset. A Gaussian offset has already been subtracted from y."""

    @property
    @abstractmethod
    def summary(self) -> ColumnSummary: ...

    @property
    @abstractmethod
    def pass_seconds(self) -> float:
        """The estimated time of `compute_gradients`. Only its ratio to other estimates matters."""

    @property
    @abstractmethod
    def gram_seconds(self) -> float:
        """The estimated time of `compute_gram_design`, on the scale of `pass_seconds`."""

    def estimate_column_seconds(self, size: int) -> float:
        """Estimate the time to add a column to a working set of `size` columns."""
        return estimate_dense_column_seconds(self.n_samples, size)

    @abstractmethod
    def compute_gram_design(self) -> Design:
        """Return the same data as a GramDesign, from one pass."""

    @abstractmethod
    def create_working_set(self) -> WorkingSet:
        """Return a new working set: empty, or complete if the design holds the whole Gram."""

    @abstractmethod
    def compute_gradients(self, requests: Sequence[GradientRequest]) -> list[GradientResult]:
        """Return the result of each request, from one pass. Their working sets may belong to folds of this design."""

    @abstractmethod
    def compute_refined_gradient(self, coef: Vector, target: int) -> Vector:
        """Return X'Sr for one model `coef` over all columns, from the rows themselves if they are accessible."""

    @property
    def has_rows(self) -> bool:
        """Whether the rows are accessible, here or on workers. Moments have none."""
        return True

    @abstractmethod
    def factor_rows(self, request: FactorRequest) -> RowFactor | None:
        """Return the QR factor that `request` describes, from one pass, or None if there are only moments."""

    def gather_dense_columns(self, max_entry_count: int) -> tuple[Matrix, Vector] | None:
        """Return the centred X' and the normalised weights, if X is dense, in memory and within `max_entry_count`."""
        return None

    @property
    def max_gram_entries(self) -> float:
        """How many entries a whole Gram may have without being out of proportion to the data."""
        return math.inf

    @property
    def paths_per_pass(self) -> int:
        """How many folds and targets should share a pass, given the memory that each holds meanwhile."""
        return max(_MAX_CONCURRENT_GRAM_ENTRIES // self.column_count**2, 1)

    def compute_gram(self, columns: Indices) -> Matrix:
        """Return the Gram of `columns`, as a new array."""
        working_set = self.create_working_set()
        if working_set.is_complete:
            return working_set.compute_submatrix(columns)
        working_set.update_columns(None, columns)
        return working_set.gram[: len(columns), : len(columns)].copy()

    @property
    def max_rank(self) -> int:
        """An upper bound on the rank of X. Centring removes one dimension."""
        return min(self.column_count, self.n_samples - 1 if self.fit_intercept else self.n_samples)


class WorkingSet(ABC):
    """The columns whose coefficients a solver may change, and their Gram, which is computed on first use.

    It is a GramOperator, which documents the methods that apply the Gram.
    """

    is_complete = False
    """Whether it holds every column, in order, and never changes."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.columns: Indices = np.empty(0, np.int64)
        self._gram = np.empty((0, 0))
        self._gram_size = 0  # the leading columns whose Gram has been computed

    def __len__(self) -> int:
        return len(self.columns)

    def update_columns(self, keep: Indices | None, new: Indices) -> None:
        """Keep the columns at the ascending positions `keep` (None for all), then append the columns `new` of X."""
        if keep is not None:
            self._compact_gram(keep)
            self.columns = self.columns[keep]
        self.columns = np.concatenate((self.columns, new))

    def _compact_gram(self, keep: Indices) -> None:
        """Keep the computed rows and columns of the Gram that are at the ascending positions `keep`."""
        self._gram_size = compact_submatrix(self._gram, self._gram_size, keep)

    @property
    def gram(self) -> Matrix:
        """A C-contiguous buffer whose leading len(self) x len(self) block is the Gram. Do not write to it."""
        size = len(self.columns)
        computed_size = self._gram_size
        if computed_size < size:
            if size > len(self._gram):
                buffer = allocate_square(min(self.design.column_count, compute_capacity(size)))
                if computed_size:
                    buffer[:computed_size, :computed_size] = self._gram[:computed_size, :computed_size]
                self._gram = buffer
            self._extend_gram(computed_size)
            self._gram_size = size
        return self._gram

    @property
    def shift(self) -> Vector:
        """What has been subtracted from each column, to which a GLM's intercept refers."""
        return self.design.summary.x_mean[self.columns]

    @property
    def csc_view(self) -> CscView | None:
        return None

    def get_weighted_columns(self) -> WeightedColumns | None:
        return None

    def compute_gram_diagonal(self) -> Vector:
        return self.gram.diagonal()[: len(self)]

    def compute_submatrix(self, positions: Indices) -> Matrix:
        """Return the Gram of the columns at `positions`, as a new array."""
        return self.gram[np.ix_(positions, positions)]

    def apply_gram(self, coef: Vector) -> Vector:
        """Return Gram @ coef."""
        out = np.zeros(len(coef))
        subtract_rows(self.gram, -coef, out)
        return out

    @property
    def gram_seconds(self) -> float:
        """The estimated time to compute its whole Gram."""
        return len(self) * self.design.estimate_column_seconds(len(self) // 2)

    @abstractmethod
    def _extend_gram(self, first: int) -> None:
        """Fill the Gram's rows and columns from position `first` on."""
