"""One fitted model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlasso._results import hooks
from fastlasso._results.base import Model
from fastlasso._types import Indices, Matrix, Vector

_MAX_GATHERED_FRACTION = 0.25
"""With a larger fraction of non-zero coefficients, multiplying by all of X is faster than gathering columns."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Model):
    """One fitted model. It is immutable, can be pickled, and holds no training data.

    Attributes
    ----------
    coef : ndarray of shape (p,), or (k, p) for k targets
        Coefficients in X's original units.
    intercept : float, or ndarray of shape (k,)
    alpha : float or None
        The penalty, where the method has one.
    gap : float or None
        A bound on the excess objective, relative to the model with no penalised feature. With several
        targets, the worst.
    converged : bool
    n_iter : int
    history : ndarray or None
        The objective after each iteration, for descent methods.
    rank, standard_errors, intercept_standard_error
        Of least squares; otherwise None.
    """

    coef: Vector
    intercept: float | Vector
    alpha: float | None = None
    gap: float | None = None
    converged: bool = True
    n_iter: int = 0
    history: Vector | None = None
    r2: float | Vector | None = None
    rank: int | None = None
    standard_errors: Vector | None = None
    intercept_standard_error: float | Vector | None = None

    @property
    def support(self) -> Indices:
        """Indices of the columns with a non-zero coefficient, for any target."""
        return np.flatnonzero(np.atleast_2d(self.coef).any(axis=0))

    @property
    def selected(self) -> list[str]:
        """Names of the columns in `support`: the frame's own, or x0, x1, ..."""
        return self.get_feature_names(self.support)

    def predict(self, X: Any, offset: Any = None, kind: str = "mean") -> Matrix:
        """Predictions of shape (n,), or (n, k): the mean response, or with kind="link" the linear predictor.

        If X and the training data are both tables, columns are matched by name, and X needs only those in `support`.
        A Dask X gives a lazy Dask array.
        """
        columns = self.support
        if len(columns) >= _MAX_GATHERED_FRACTION * self.n_features:
            columns = np.arange(self.n_features)
        intercepts = np.full(self.coef.shape[:-1], self.intercept)
        return self._predict(X, columns, np.atleast_2d(self.coef)[:, columns], intercepts, offset, kind)

    def to_frame(self) -> Any:
        """A pandas frame with one row per feature."""
        return hooks.create_frame(self)

    def __repr__(self) -> str:
        return hooks.format_result(self)
