"""Degrees of freedom that cost more than the path itself, so are computed on first use."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtri

from fastlasso._numerics.pivoted_factor import factor_unit_gram
from fastlasso._results.base import Immutable
from fastlasso._results.dependencies import ColumnBasis, LazyColumnBasis
from fastlasso._tolerances import NORMAL_PIVOT_TOLERANCE
from fastlasso._types import Indices, Matrix, Vector


@dataclass(frozen=True, eq=False)
class ActiveGram(Immutable):
    """The Gram of the columns that a path's models use, with their ridge weights and bounds."""

    columns: Indices
    gram: Matrix | ColumnBasis | LazyColumnBasis
    """For sparse columns with no ridge term, a basis replaces it: df is then a rank."""
    ridge: Vector
    """The diagonal D of the ridge term at alpha = 1."""
    lower: Vector
    upper: Vector
    known: Matrix | None = None
    """By model and target: the values that the solver already computed, or NaN."""

    def compute_df(self, coef: Vector, alpha: float) -> float:
        """Return trace G (G + alpha D)^+ over the active columns: those neither zero nor at a bound in `coef`.

        That is rank(G + alpha D) - trace alpha D (G + alpha D)^+, which is the rank of G if D = 0.
        """
        coef = coef[self.columns]
        active = np.flatnonzero((coef != 0) & (coef > self.lower) & (coef < self.upper))
        if not len(active):
            return 0.0
        if not isinstance(self.gram, np.ndarray):
            return float(self.gram.compute_rank(active))
        ridge = alpha * self.ridge[active]
        factor = factor_unit_gram(self.gram[np.ix_(active, active)] + np.diag(ridge), NORMAL_PIVOT_TOLERANCE)
        rank = factor.rank
        if not ridge.any():
            return float(rank)
        inverse_factor, info = dtrtri(factor.packed[:rank, :rank])
        if info:
            raise np.linalg.LinAlgError(f"LAPACK dtrtri failed with info={info}.")
        inverse_diagonal = (np.triu(inverse_factor) ** 2).sum(axis=1)
        unit_ridge = ridge / factor.norms**2
        return float(rank - unit_ridge[factor.order[:rank]] @ inverse_diagonal)
