"""The result of every ridge solver, and the arithmetic of its gap.

A gap is the excess objective over the null loss. It equals the squared error of the fitted values, relative to the
standard deviation of y.
"""

from typing import NamedTuple

import numpy as np

from fastlasso._solvers.least_squares.linalg import compute_relative_sizes
from fastlasso._tolerances import EPSILON
from fastlasso._types import Matrix, Vector


class Solution(NamedTuple):
    """Models for L shifts and k targets."""

    coefs: Matrix
    """(L, k, p), in the units of X."""
    losses: Matrix
    """(L, k): r'Sr."""
    gaps: Matrix
    """(L, k)."""
    iteration_count: int = 0
    """0 for a direct solver."""
    row_system: Matrix | None = None
    """AA' + shift, if that was factored, with a constant eigenvalue on the directions that are projected out."""


def widen_gaps(gaps: Matrix, relative_errors: Matrix | float) -> Matrix:
    """Add a relative error in the fitted values. A gap is a squared distance, so the square roots add."""
    return (np.sqrt(gaps) + relative_errors) ** 2


def compute_direct_gaps(excess: Matrix, null_losses: Vector, condition: Matrix | float) -> Matrix:
    """Return the gaps for an `excess` objective that was measured on a rounded matrix of this condition number."""
    factorisation_error = 4 * EPSILON * condition
    if np.count_nonzero(null_losses) == len(null_losses):
        return widen_gaps(np.abs(excess) / null_losses, factorisation_error)
    return widen_gaps(compute_relative_sizes(excess, null_losses), np.where(null_losses > 0, factorisation_error, 0.0))
