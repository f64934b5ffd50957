"""The ridge problem, and the notation of this package.

With weights S that sum to 1, the objective is r'Sr + shift * sum d_j w_j^2, where shift = alpha / total weight.
Substitute v = sqrt(d) w, and project the intercept and the unpenalised columns out of the weighted rows. That gives
the standard form |b - Av|^2 + shift |v|^2. Vectors are rows throughout: k of them have shape (k, length).
"""

from functools import cached_property

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.gram import GramDesign
from fastlasso._data.rank_tolerance import compute_column_sizes, compute_rank_tolerance
from fastlasso._data.row_access import get_row_design
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._tolerances import UNPENALISED_RANK_TOLERANCE
from fastlasso._types import Indices, Matrix, Vector

DEFAULT_COLUMN_OPTIONS = ColumnOptions(None, None)


class RidgeProblem:
    """A design, as rows or as a Gram, with its columns classified.

    `usable`, `penalised` and `unpenalised` are ascending column indices. A constant or excluded column is not usable.
    """

    def __init__(self, design: Design, columns: ColumnOptions) -> None:
        self.design = design
        self.columns = columns
        self.rows = get_row_design(design)
        is_usable = columns.find_usable(design)
        self.usable = is_usable.nonzero()[0]
        self.penalty_weights: Vector
        """d, which is 0 for a column that is not penalised."""
        if columns.standardized is None and columns.factors is None:
            self.penalty_weights = is_usable.astype(float)
            self.penalised = self.usable
            self.unpenalised = self.usable[:0]
        else:
            factors = 1.0 if columns.factors is None else columns.factors
            self.penalty_weights = np.where(is_usable, columns.compute_scale(design) ** 2 * factors, 0.0)
            self.penalised = self.penalty_weights.nonzero()[0]
            self.unpenalised = (is_usable & (self.penalty_weights == 0)).nonzero()[0]

    @property
    def is_row_form(self) -> bool:
        """Whether `design` is the rows themselves, and not their Gram."""
        return self.design is self.rows

    @property
    def is_wide(self) -> bool:
        """Whether there are enough usable columns to interpolate y."""
        return self.design.n_samples - self.design.fit_intercept <= len(self.usable)

    @cached_property
    def inverse_penalty_scale(self) -> Vector:
        """1 / sqrt(d), so that w = inverse_penalty_scale * v. It is 0 for a column that is not penalised."""
        inverse_scale = np.zeros(self.design.column_count)
        inverse_scale[self.penalised] = 1 / np.sqrt(self.penalty_weights[self.penalised])
        return inverse_scale

    @cached_property
    def rank_tolerance(self) -> float:
        return compute_rank_tolerance(self.design)

    @cached_property
    def column_sizes(self) -> Vector:
        return compute_column_sizes(self.design)

    def get_gram(self, columns: Indices | None = None) -> Matrix:
        """Return the Gram of these ascending columns, or of all, as a read-only array. It needs the Gram form."""
        assert isinstance(self.design, GramDesign)
        column_count = self.design.column_count
        gram = self.design.gram[:column_count, :column_count]
        return gram if columns is None or len(columns) == column_count else gram[np.ix_(columns, columns)]


def create_direct_problem(design: Design, columns: ColumnOptions) -> RidgeProblem:
    """Return the form with the smaller system to factor: the rows if X is wide and they are accessible, else a Gram."""
    is_wide = design.n_samples - design.fit_intercept <= design.column_count
    rows = get_row_design(design) if is_wide else None
    return RidgeProblem(rows or design.compute_gram_design(), columns)


class UnpenalisedSpan:
    """An orthonormal `basis` of the span of the unpenalised columns, with basis = coef_map @ columns."""

    def __init__(self, columns: Matrix, sizes: Vector, with_complement: bool = False) -> None:
        """`columns` has one per row. `with_complement` requests a basis of the orthogonal complement too."""
        left, singular_values, right = np.linalg.svd(columns / sizes[:, None], full_matrices=with_complement)
        self.rank = int(np.count_nonzero(singular_values > UNPENALISED_RANK_TOLERANCE))
        self.basis = right[: self.rank]
        self.complement = right[self.rank :]
        self.coef_map = left[:, : self.rank].T / singular_values[: self.rank, None] / sizes
