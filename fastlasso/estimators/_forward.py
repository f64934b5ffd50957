"""Models that add one feature at a time."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastlasso._inputs import options
from fastlasso._models.forward import compute_unscaled_omp_path, forward_path
from fastlasso._results.coefficients import SparseRows
from fastlasso._results.path import Path
from fastlasso.estimators._base import PenalisedModel, Regressor, unwrap_single, wrap_fit


def _get_default_feature_limit(column_count: int) -> int:
    return max(column_count // 10, 1)


@dataclass(eq=False, repr=False, kw_only=True)
class OrthogonalMatchingPursuit(Regressor, PenalisedModel):
    """Repeatedly add the column of largest inner product with the residual, and refit. It replaces scikit-learn's.

    Parameters
    ----------
    n_nonzero_coefs : int or None, default=None
        How many features to select. By default a tenth of them, and at least one.
    tol : float or None, default=None
        In place of that, stop once the residual sum of squares is this small.
    standardize : bool or mask of shape (p,), default=False
        Choose as if these columns had unit variance, as `forward_path` does. Otherwise large columns are favoured.
    fit_intercept, penalty_factor, progress
        As in `ForwardSelection`.
    precompute
        Ignored: a Gram matrix is formed if that is faster.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    n_nonzero_coefs_ : int, or None with `tol`
    n_iter_ : int, or a list with one for each target
    result_ : Path
    """

    n_nonzero_coefs: int | None = None
    tol: float | None = None
    precompute: Any = "auto"

    _supports_multiple_targets = True

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,) or (n, k)."""
        X, y = self._check_data(X, y)
        tol = None if self.tol is None else options.check_real("tol", self.tol)
        feature_limit = self._check_feature_limit(X.shape[1]) if tol is None else None
        path = compute_unscaled_omp_path(X, y, feature_limit, tol, **self._get_shared_options(sample_weight))
        steps = _find_last_steps(path, tol)
        assert isinstance(path.rows, SparseRows)
        coefs = path.rows.take_per_target(np.array(steps))
        intercepts = path.intercepts.reshape(len(path), -1)[steps, np.arange(path.n_targets)]
        self._store_coefficients(unwrap_single(list(coefs)), unwrap_single(list(intercepts)), y)
        self.result_ = path
        self.n_nonzero_coefs_ = feature_limit
        self.n_iter_ = unwrap_single(steps)
        return self

    def _check_feature_limit(self, column_count: int) -> int:
        if self.n_nonzero_coefs is None:
            return _get_default_feature_limit(column_count)
        limit = options.check_integer("n_nonzero_coefs", self.n_nonzero_coefs)
        if limit > column_count:
            raise ValueError(
                f"n_nonzero_coefs={limit} is more than the number of features, n_features = {column_count}."
            )
        return limit


def _find_last_steps(path: Path, tol: float | None) -> list[int]:
    """Return, for each target, the first step that reaches `tol`, or else the last that changed its model."""
    losses = path.deviances.reshape(len(path), -1)
    return (losses <= np.maximum(losses[-1], tol or 0.0)).argmax(axis=0).tolist()


@dataclass(eq=False, repr=False)
class ForwardSelection(Regressor, PenalisedModel):
    """Forward stepwise regression, to a given size or to the best by a criterion. It calls `forward_path`.

    Parameters
    ----------
    max_features : int or None, default=None
        The maximum number of features. By default a tenth of them and at least one, or with `criterion` no limit.
    method : {"stepwise", "omp", "matching"}, default="stepwise"
    criterion : {"aic", "aicc", "bic", "ebic"} or None, default=None
        Take the model that minimises it, instead of the last.
    noise_variance : float or None, default=None
        For `criterion`, as in `Path.select`.
    penalty_factor : array of shape (p,), callable or None, default=None
        Divides a column's correlation: 0 keeps it in every model, and inf excludes it.
    fit_intercept, progress
        As in `Lasso`.
    standardize
        The model is the same either way, as a column's scale never affects the choice.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    support_ : boolean ndarray of shape (p,)
        The features that any target uses.
    result_ : Path, or with `criterion` a Selection
    """

    max_features: int | None = None
    _: KW_ONLY
    method: str = "stepwise"
    criterion: str | None = None
    noise_variance: float | None = None

    _supports_multiple_targets = True

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,) or (n, k)."""
        X, y = self._check_data(X, y)
        feature_limit = self.max_features
        if feature_limit is None and self.criterion is None:
            feature_limit = _get_default_feature_limit(X.shape[1])
        path = forward_path(X, y, self.method, feature_limit, **self._get_shared_options(sample_weight))
        if self.criterion is None:
            self.result_: Any = path
            fit = path[-1]
        else:
            self.result_ = path.select(self.criterion, self.noise_variance)
            fit = self.result_.best
        self._store_coefficients(fit.coef, fit.intercept, y)
        self.support_ = np.atleast_2d(self.coef_).any(axis=0)
        return self
