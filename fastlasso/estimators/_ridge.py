"""Ridge regression at a given alpha, and least squares."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from fastlasso._inputs import options
from fastlasso._inputs.arrays import read_real_array
from fastlasso._models.lasso import lasso
from fastlasso._models.ols import SingularValues, fit_ols_with_singular_values
from fastlasso._models.ridge import ridge
from fastlasso._results.fit import Fit
from fastlasso._types import Vector
from fastlasso.estimators._base import (
    PenalisedModel,
    Regressor,
    compute_total_weight,
    create_sign_bounds,
    split_targets,
    unwrap_single,
    wrap_fit,
)

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
_MIN_GAP = 1e-14
_GAP_WITH_BOUNDS = 1e-10


def _convert_tol(tol: Any) -> float:
    """Return the gap for scikit-learn's `tol`, which bounds a norm and not its square: 1e-4 is a gap of 1e-8."""
    return max(options.check_real("tol", tol) ** 2, _MIN_GAP)


@dataclass(eq=False, repr=False)
class Ridge(Regressor, PenalisedModel):
    """Minimise RSS + alpha * |w|_2^2. It replaces scikit-learn's class, and calls `ridge`.

    Parameters
    ----------
    alpha : float or array of shape (k,), default=1.0
        One penalty, or one for each target.
    positive : bool, default=False
        Allow no negative coefficient.
    tol : float, default=1e-4
        Where large sparse data are solved by iterating, the square root of the error allowed in the fitted values.
    max_iter : int or None, default=None
        The limit on those iterations.
    fit_intercept, standardize, penalty_factor, progress
        As in `Lasso`.
    solver, copy_X, random_state
        Ignored: the method is chosen by its cost and accuracy, and X is never changed.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    n_iter_ : ndarray of shape (k,)
        1 for a direct solution.
    solver_ : str
        "cholesky" for a direct solution, "sparse_cg" for an iterative one, "active_set" if `positive`.
    result_ : Fit, or a list with one for each alpha
    """

    alpha: Any = 1.0
    _: KW_ONLY
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    _supports_multiple_targets = True

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,) or (n, k)."""
        options.check_choice("solver", self.solver, _SOLVERS)
        X, y = self._check_data(X, y)
        alphas = read_real_array(self.alpha, "alpha").ravel()
        target_count = y.shape[1] if y.ndim == 2 else 1
        if len(alphas) not in (1, target_count):
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {target_count} and {len(alphas)}."
            )
        if len(alphas) == 1:
            fits = [self._fit_at_alpha(X, y, alphas[0], sample_weight)]
        else:
            pairs = zip(split_targets(y), alphas, strict=True)
            fits = [self._fit_at_alpha(X, target, alpha, sample_weight) for target, alpha in pairs]
        self._store_fits(fits, y)
        self.result_ = unwrap_single(fits)
        self.n_iter_ = np.full(target_count, [max(fit.n_iter, 1) for fit in fits])
        if self.positive:
            self.solver_ = "active_set"
        else:
            self.solver_ = "sparse_cg" if sp.issparse(X) and fits[0].n_iter else "cholesky"
        return self

    def _fit_at_alpha(self, X: Any, y: np.ndarray, alpha: Any, sample_weight: Any) -> Fit:
        alpha = options.check_real("alpha", alpha)
        gap = _convert_tol(self.tol)
        fit_options = self._get_shared_options(sample_weight)
        if self.max_iter is not None:
            fit_options["max_iter"] = self.max_iter
        bounds = create_sign_bounds(self.positive)
        if bounds is None:
            return ridge(X, y, alpha, tol=gap, **fit_options)
        alpha /= compute_total_weight(sample_weight, y)  # lasso penalises the mean loss, and ridge the sum
        return lasso(X, y, alpha, l1_ratio=0.0, bounds=bounds, tol=_GAP_WITH_BOUNDS, **fit_options)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegression(Regressor):
    """Least squares, of minimum norm if X is singular. It replaces scikit-learn's class, and calls `ols`.

    Parameters
    ----------
    fit_intercept : bool, default=True
    positive : bool, default=False
        Allow no negative coefficient.
    tol : float, default=1e-6
        Where large sparse data are solved by iterating, the square root of the error allowed in the fitted values.
    copy_X, n_jobs
        Ignored: X is never changed, and threads follow the BLAS limit.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    rank_, singular_
        The rank and singular values of the weighted and centred X, unless it is sparse or `positive` is set.
    result_ : Fit
        It holds the standard errors wherever there is a `rank_`.
    """

    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    _supports_multiple_targets = True

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,) or (n, k)."""
        X, y = self._check_data(X, y)
        fit_options: dict[str, Any] = {"fit_intercept": self.fit_intercept, "sample_weight": sample_weight}
        self._singular_values: SingularValues | None = None
        bounds = create_sign_bounds(self.positive)
        if bounds is not None:
            self.result_ = lasso(X, y, 0.0, bounds=bounds, tol=_GAP_WITH_BOUNDS, **fit_options)
        elif sp.issparse(X):
            self.result_ = ridge(X, y, 0.0, tol=_convert_tol(self.tol), **fit_options)
        else:
            self.result_, self._singular_values = fit_ols_with_singular_values(X, y, **fit_options)
        self._store_coefficients(np.array(self.result_.coef, ndmin=y.ndim), self.result_.intercept, y)
        return self

    @property
    def rank_(self) -> int | None:
        self._get_singular_values()  # raises if there is no rank
        return self.result_.rank

    @property
    def singular_(self) -> Vector:
        return self._get_singular_values().get_values()

    def _get_singular_values(self) -> SingularValues:
        values = getattr(self, "_singular_values", None)
        if values is None:
            raise AttributeError("rank_ and singular_ are set by a fit to dense X with positive=False.")
        return values
