"""The interface between the quadratic solvers and a Gram matrix G, however its columns are stored."""

from typing import NamedTuple, Protocol

import numpy as np

from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._storage.base import GatheredMatrix
from fastlasso._types import Indices, Matrix, Vector


class WeightedColumns(NamedTuple):
    """The columns behind a Gram: G = A'A for A = sqrt(V) (Z - centre), with V = diag(row_weights)."""

    matrix: GatheredMatrix
    """Z."""
    row_weights: Vector
    weight_sum: float
    centre: Vector
    """The weighted mean of each column of Z; 0 with no intercept."""

    @property
    def row_count(self) -> int:
        return len(self.row_weights)

    def multiply(self, coef: Vector) -> Vector:
        """Return A @ coef."""
        return np.sqrt(self.row_weights) * (self.matrix.multiply(coef[None])[:, 0] - self.centre @ coef)

    def multiply_transposed(self, row_values: Vector) -> Vector:
        """Return A' @ row_values."""
        weighted = np.sqrt(self.row_weights) * row_values
        return self.matrix.correlate(weighted[:, None])[:, 0] - self.centre * weighted.sum()

    def copy_dense_columns(self, positions: Indices) -> Matrix:
        """Return A[:, positions]' as a new array."""
        return (self.matrix.copy_dense_columns(positions) - self.centre[positions, None]) * np.sqrt(self.row_weights)


class GramOperator(Protocol):
    """A symmetric positive semidefinite matrix G, with a row per working column. Every `WorkingSet` is one."""

    def __len__(self) -> int: ...

    @property
    def gram(self) -> Matrix:
        """A C-contiguous buffer whose leading block is G. It is formed on first use, and must not be written to."""

    @property
    def csc_view(self) -> CscView | None:
        """The Z of `get_weighted_columns`, if it is sparse. A kernel can then apply G without forming it."""

    def get_weighted_columns(self) -> WeightedColumns | None:
        """Return the columns behind G, if they are in memory."""

    def apply_gram(self, coef: Vector) -> Vector:
        """Return G @ coef."""

    def compute_gram_diagonal(self) -> Vector:
        """Return the diagonal of G, without forming G if there is a `csc_view`."""

    def compute_submatrix(self, positions: Indices) -> Matrix:
        """Return G[positions][:, positions] as a new array."""
