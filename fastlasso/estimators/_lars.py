"""Least-angle regression, and the lasso computed from its path."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from fastlasso._data.row_blocks.row_order import load_rows
from fastlasso._inputs import options
from fastlasso._models.lars import lars_path
from fastlasso._models.lasso import lasso
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path
from fastlasso._tolerances import MIN_RELATIVE_NOISE_VARIANCE
from fastlasso._types import Matrix
from fastlasso.estimators._base import (
    PenalisedModel,
    Regressor,
    count_rows,
    create_sign_bounds,
    split_targets,
    unwrap_single,
    wrap_fit,
)


@dataclass(eq=False, repr=False, kw_only=True)
class _LeastAngleModel(Regressor, PenalisedModel):
    """The parameters of scikit-learn's least-angle classes that are accepted and ignored."""

    verbose: Any = False
    precompute: Any = "auto"
    eps: float = float(np.finfo(float).eps)
    copy_X: bool = True


@dataclass(eq=False, repr=False, kw_only=True)
class _LastKnotModel(_LeastAngleModel):
    """Computes a path for each target, and takes its last model."""

    fit_path: bool = True
    jitter: float | None = None
    random_state: Any = None

    _supports_multiple_targets = True

    @property
    def _needs_row_indices(self) -> bool:
        return self.jitter is not None

    def _get_path_options(self) -> dict[str, Any]:
        """Return the options of `lars_path` that select the method and end the path."""
        raise NotImplementedError

    @wrap_fit
    def fit(self, X: Any, y: Any, Xy: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,) or (n, k). `Xy` is ignored: it would save no pass over X."""
        X, y = self._check_data(X, y)
        if self.jitter is not None:
            y = self._add_jitter(self._check_targets(*load_rows(y)))
        path_options = self._get_path_options() | self._get_shared_options(sample_weight)
        paths = [lars_path(X, target, **path_options) for target in split_targets(y)]
        self._store_fits([path[-1] for path in paths], y)
        first_knot = 0 if options.check_bool("fit_path", self.fit_path) else -1
        if not self.fit_path:  # scikit-learn then keeps the axis of targets, even for one
            self._store_coefficients(np.atleast_2d(self.coef_), self.intercept_, np.empty((0, len(paths))))
        self.alphas_ = unwrap_single([np.array(path.alphas)[first_knot:] for path in paths])
        self.n_iter_ = unwrap_single([len(path) - 1 for path in paths])
        self.result_ = unwrap_single(paths)
        return self

    def _add_jitter(self, y: np.ndarray) -> np.ndarray:
        max_noise = options.check_real("jitter", self.jitter)
        noise = check_random_state(self.random_state).uniform(high=max_noise, size=len(y))
        return (y.T + noise).T

    @property
    def active_(self) -> Any:
        return unwrap_single([_sort_support_by_entry(path) for path in self._get_paths()])

    @property
    def coef_path_(self) -> Matrix | list[Matrix]:
        return unwrap_single([path.rows.to_dense().T for path in self._get_paths()])

    def _get_paths(self) -> list[Path]:
        if not self.fit_path:
            raise AttributeError("active_ and coef_path_ need fit_path=True.")
        return self.result_ if isinstance(self.result_, list) else [self.result_]


def _sort_support_by_entry(path: Path) -> list[int]:
    """Return the support of the last model, in the order in which its columns last entered."""
    last_move = {column: number for number, (column, _) in enumerate(path.moves)}
    return sorted(path[-1].support.tolist(), key=lambda column: last_move.get(column, -1))


@dataclass(eq=False, repr=False, kw_only=True)
class Lars(_LastKnotModel):
    """Least-angle regression. It replaces scikit-learn's class, and calls `lars_path`.

    Parameters
    ----------
    n_nonzero_coefs : int, default=500
        The maximum number of steps. Each adds a feature, or several that tie.
    fit_path : bool, default=True
        Offer `coef_path_`, `active_` and every one of `alphas_`. Without it, `coef_` is always of shape (k, p).
    jitter : float or None, default=None
        Add uniform noise up to this size to y. Ties need none here.
    random_state : int, RandomState or None, default=None
        The seed of that noise.
    fit_intercept, standardize, penalty_factor, progress
        As in `Lasso`.
    precompute, eps, copy_X, verbose
        Ignored: a Gram matrix is formed if that is faster, tolerances are relative, and X is never changed.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    alphas_ : ndarray of shape (L,)
        The knots. This and the rest are lists if there are several targets.
    coef_path_ : ndarray of shape (p, L)
        Built on each use.
    active_ : list of int
        The selected columns, in the order of their entry.
    n_iter_ : int
    result_ : Path
    """

    n_nonzero_coefs: int = 500

    def _get_path_options(self) -> dict[str, Any]:
        return {"method": "lar", "max_steps": options.check_integer("n_nonzero_coefs", self.n_nonzero_coefs)}


@dataclass(eq=False, repr=False)
class LassoLars(_LastKnotModel):
    """The lasso at alpha, by following its exact path. It replaces scikit-learn's class, and calls `lars_path`.

    Parameters
    ----------
    alpha : float, default=1.0
    max_iter : int, default=500
        The maximum number of steps. If it is reached, the model is that of `alphas_[-1]`.
    positive : bool, default=False
        Allow no negative coefficient.
    **others
        The other parameters, and the attributes, are those of `Lars`.
    """

    alpha: float = 1.0
    _: KW_ONLY
    max_iter: int = 500
    positive: bool = False

    def _get_path_options(self) -> dict[str, Any]:
        return {
            "alpha_min": options.check_real("alpha", self.alpha),
            "max_steps": options.check_integer("max_iter", self.max_iter, 0),
            "bounds": create_sign_bounds(self.positive),
        }


@dataclass(eq=False, repr=False)
class LassoLarsIC(_LeastAngleModel):
    """The lasso at the knot of least AIC or BIC. It replaces scikit-learn's class, and calls `lars_path`.

    Parameters
    ----------
    criterion : {"aic", "bic"}, default="aic"
    noise_variance : float or None, default=None
        By default that of least squares on all columns, which needs more rows than columns.
    **others
        As in `LassoLars`, without `alpha`, `fit_path`, `jitter` and `random_state`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (L,)
    criterion_ : ndarray of shape (L,)
        n log(2 pi noise_variance_) + RSS / noise_variance_, plus 2 or log n for each feature.
    noise_variance_ : float
    coef_, intercept_, n_iter_
        As in `Lars`.
    result_ : Selection
    """

    criterion: str = "aic"
    _: KW_ONLY
    max_iter: int = 500
    positive: bool = False
    noise_variance: float | None = None

    @wrap_fit
    def fit(self, X: Any, y: Any, copy_X: bool | None = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,). `copy_X` is ignored."""
        options.check_choice("criterion", self.criterion, ("aic", "bic"))
        X, y = self._check_data(X, y)
        row_count = count_rows(y)
        residual_df = row_count - X.shape[1] - options.check_bool("fit_intercept", self.fit_intercept)
        if self.noise_variance is None and residual_df <= 0:
            raise ValueError(
                f"You are using {type(self).__name__} in the case where the number of samples "
                f"(n_samples = {row_count}) leaves no residual degrees of freedom to estimate the noise variance. "
                "Pass noise_variance, or use LassoCV."
            )
        path_options = {"bounds": create_sign_bounds(self.positive)} | self._get_shared_options(None)
        path = lars_path(X, y, max_steps=options.check_integer("max_iter", self.max_iter, 0), **path_options)
        self.alphas_ = np.array(path.alphas)
        self.n_iter_ = len(path) - 1
        self.noise_variance_ = self.noise_variance
        if self.noise_variance_ is None:
            unpenalised = path[-1] if self.alphas_[-1] == 0 else lasso(X, y, 0.0, **path_options)
            self.noise_variance_ = _estimate_noise_variance(unpenalised, float(path.null_deviance), residual_df)
        self.result_ = path.select(self.criterion, self.noise_variance_)
        # Unlike `Path.select`, scikit-learn includes the likelihood's constant and does not count the intercept.
        self.criterion_ = self.result_.errors + row_count * np.log(2 * np.pi * self.noise_variance_)
        if self.fit_intercept:
            self.criterion_ -= 2 if self.criterion == "aic" else np.log(row_count)
        self.alpha_ = self.alphas_[self.result_.best_index]
        self._store_fits([self.result_.best], y)
        return self


def _estimate_noise_variance(unpenalised: Fit, null_deviance: float, residual_df: int) -> float:
    """Return RSS / residual_df, with RSS at least its rounding error. A constant y gives 1."""
    unexplained_fraction = max(1 - float(np.asarray(unpenalised.r2)), MIN_RELATIVE_NOISE_VARIANCE)
    return unexplained_fraction * null_deviance / residual_df or 1.0
