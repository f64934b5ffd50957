"""The diagonal of A'A, and what the Krylov solvers derive from it: a preconditioner, and estimates of the spectrum."""

import numpy as np

from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._tolerances import KRYLOV_RANK_TOLERANCE
from fastlasso._types import Matrix, Vector

_OUTLIER_COUNT = 30  # large eigenvalues that cost Lanczos only a few iterations each
_MAX_INLIER_TO_MEDIAN = 300.0
_MAX_LARGEST_TO_MEDIAN = 1e5
_MAX_LARGEST_TO_SMALLEST = 1e10
_NEGLIGIBLE_SHIFT_RATIO = 1e-6  # to the mean eigenvalue


class ColumnScales:
    """`trace`, `mean`, `smallest` and `median` describe the positive eigenvalues of A'A. The last two are estimates."""

    def __init__(self, problem: RidgeProblem) -> None:
        design = problem.design
        self.diagonal = design.summary.x_variance * problem.inverse_penalty_scale**2
        positive = self.diagonal[self.diagonal > 0]
        self._ascending = np.sort(positive) if len(positive) else np.ones(1)
        self._bulk = _estimate_bulk_eigenvalue(self._ascending, max(design.n_samples - design.fit_intercept, 1))
        self.trace = float(self._ascending.sum())
        self.mean = self.trace / max(design.max_rank, 1)
        self.smallest = self.estimate_quantile(0.0)
        self.median = self.estimate_quantile(0.5)

    def estimate_quantile(self, fraction: float) -> float:
        """Estimate this quantile of the positive eigenvalues of A'A from the diagonal."""
        return max(float(self._ascending[int(fraction * (len(self._ascending) - 1))]), self._bulk)

    @property
    def is_graded(self) -> bool:
        """Whether the columns differ so much in scale that an iteration needs a preconditioner."""
        largest = self._ascending[-1]
        largest_inlier = self._ascending[max(len(self._ascending) - _OUTLIER_COUNT, 0)]
        return bool(
            largest > _MAX_LARGEST_TO_MEDIAN * self.median
            or largest > _MAX_LARGEST_TO_SMALLEST * self.smallest
            or largest_inlier > _MAX_INLIER_TO_MEDIAN * self.median
        )

    @property
    def min_certifiable_shift(self) -> float:
        """The shift below which |gradient|^2 / shift exceeds any tolerance by rounding error alone."""
        return KRYLOV_RANK_TOLERANCE * self.smallest

    def compute_curvatures(self, shifts: Vector) -> Matrix:
        """Return a diagonal C <= A'A + shift for each shift, so that the excess objective is at most g' inv(C) g.

        Below `min_certifiable_shift` this assumes that A'A has no positive eigenvalue below the rank tolerance.
        """
        is_certifiable = shifts[:, None] >= self.min_certifiable_shift
        if is_certifiable.all():
            return shifts[:, None]
        assumed_curvatures = KRYLOV_RANK_TOLERANCE * np.maximum(self.diagonal, self.smallest)
        return np.where(is_certifiable, shifts[:, None], assumed_curvatures)

    def compute_preconditioners(self, shifts: Vector) -> Matrix:
        """Return Jacobi's preconditioner, an approximate inverse diagonal of A'A + shift, for each shift.

        Columns below the typical eigenvalue are scaled alike, which preserves the cluster of eigenvalues that a wide X
        has at the shift. A negligible shift cannot correct a deviation from the minimum-norm solution, so it is
        preconditioned only if the columns are graded.
        """
        is_graded = self.is_graded
        min_diagonal = max(4 * self._bulk, self.smallest) if is_graded else 4 * self.mean
        preconditioners = 1 / (np.maximum(self.diagonal, min_diagonal) + shifts[:, None])
        if not is_graded:
            preconditioners[shifts < _NEGLIGIBLE_SHIFT_RATIO * self.mean] = 1 / min_diagonal
        return preconditioners


def _estimate_bulk_eigenvalue(ascending: Vector, row_count: int) -> float:
    """Return t with sum min(d_j, t) = row_count * t: the mean eigenvalue, less the large columns. 0 for a tall X."""
    if len(ascending) < row_count:
        return 0.0
    return float((ascending.cumsum()[-row_count:] / np.arange(1, row_count + 1)).min())
