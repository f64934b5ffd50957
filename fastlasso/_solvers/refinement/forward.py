"""Forward selection on a QR factor of X, by the rules of the greedy kernel.

Modified Gram-Schmidt removes each refitted column from all columns and from the residual, so nothing is downdated.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import solve_triangular

from fastlasso._kernels.stepwise.greedy_scores import GreedyMethod
from fastlasso._solvers.refinement.factored_loss import FactoredLoss
from fastlasso._tolerances import RELATIVE_ROUNDING_ERROR, SCORE_TIE_TOLERANCE
from fastlasso._types import Mask, Vector


class FactoredSelection:
    """A column's correlation is divided by its entry of `divisors`. Those with 0 are forced into every model."""

    def __init__(self, loss: FactoredLoss, divisors: Vector, method: GreedyMethod) -> None:
        self._loss = loss
        self._divisors = divisors
        self._method = method
        self._column_norms = np.linalg.norm(loss.matrix, axis=0)
        self._unexplained = loss.matrix.copy()
        """Each column after regression on the refitted ones."""
        self._residuals = loss.responses[0].copy()
        self._refitted_indices: list[int] = []
        self._upper_rows: list[Vector] = []
        """The rows of Q'X, where Q is the orthonormal basis of the refitted columns. The next list holds Q'y."""
        self._rotated_responses: list[float] = []
        self._matched_coef = np.zeros(len(divisors))
        for column in np.flatnonzero(divisors == 0).tolist():
            if self._find_independent(np.linalg.norm(self._unexplained, axis=0))[column]:
                self._refit_column(column)
        self.forced_count = len(self._refitted_indices)

    def iterate_steps(self) -> Iterator[int]:
        """Take one step at a time, and yield its column."""
        while True:
            scores = self._compute_scores()
            if not scores.any():
                return
            column = int((scores >= (1 - SCORE_TIE_TOLERANCE) * scores.max()).argmax())  # the lowest among ties
            if self._method == GreedyMethod.MATCHING:
                self._match_column(column)
            else:
                self._refit_column(column)
            yield column

    def compute_coef(self) -> Vector:
        """Return the current model: the steps of matching pursuit, and least squares on the refitted columns."""
        coef = self._matched_coef.copy()
        if self._refitted_indices:
            rows = np.array(self._upper_rows)
            coef[self._refitted_indices] = solve_triangular(
                rows[:, self._refitted_indices], self._rotated_responses - rows @ coef
            )
        return coef

    def _find_independent(self, unexplained_norms: Vector) -> Mask:
        return unexplained_norms > self._loss.rank_tolerance * self._loss.sizes

    def _compute_scores(self) -> Vector:
        """Return each column's score, or 0 if it is forced, dependent, or correlated only by rounding error."""
        norms = np.linalg.norm(self._unexplained, axis=0)
        correlations = np.abs(self._residuals @ self._unexplained)
        is_candidate = self._find_independent(norms) & (self._divisors > 0)
        is_candidate &= correlations > RELATIVE_ROUNDING_ERROR * np.linalg.norm(self._loss.responses) * norms
        denominators = self._divisors * (norms if self._method == GreedyMethod.STEPWISE else self._column_norms)
        return np.divide(correlations, denominators, out=np.zeros(len(norms)), where=is_candidate)

    def _match_column(self, column: int) -> None:
        """Minimise the loss over the coefficient of `column` and those of the refitted columns."""
        values = self._unexplained[:, column]
        change = values @ self._residuals / (values @ values)
        self._matched_coef[column] += change
        self._residuals -= change * values

    def _refit_column(self, column: int) -> None:
        """Extend Q by `column`, and project it out of all columns and the residuals."""
        unit = self._unexplained[:, column] / np.linalg.norm(self._unexplained[:, column])
        self._refitted_indices.append(column)
        self._upper_rows.append(unit @ self._unexplained)
        self._rotated_responses.append(unit @ self._residuals)
        self._unexplained -= np.outer(unit, self._upper_rows[-1])
        self._residuals -= self._rotated_responses[-1] * unit
