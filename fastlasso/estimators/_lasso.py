"""The lasso, the elastic net and the multi-task lasso at one alpha."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED

from fastlasso._data.row_blocks.row_order import load_rows
from fastlasso._inputs import options
from fastlasso._inputs.arrays import read_real_array, read_weights
from fastlasso._models.lasso import lasso
from fastlasso._results.fit import Fit
from fastlasso._tolerances import MIN_ESTIMATOR_TOL
from fastlasso.estimators._base import PenalisedModel, Regressor, count_rows, create_sign_bounds, wrap_fit

_MAX_SWEEP_LIMIT = 99
"""A max_iter up to this requests early stopping. A larger one is taken as a safeguard, and ignored."""


@dataclass(eq=False, repr=False, kw_only=True)
class DescentModel(Regressor, PenalisedModel):
    """The parameters of scikit-learn's coordinate descent, and their translation to those of `lasso`."""

    max_iter: int | None = 1000
    tol: float = 1e-4
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    def _get_solver_options(self, supports_descent: bool = True) -> dict[str, Any]:
        """Return the options of `lasso`. A small `max_iter` selects coordinate descent, if `supports_descent`."""
        solver_options: dict[str, Any] = {"tol": max(options.check_real("tol", self.tol), MIN_ESTIMATOR_TOL)}
        options.check_choice("selection", self.selection, ("cyclic", "random"))
        if self.max_iter is None or options.check_integer("max_iter", self.max_iter) > _MAX_SWEEP_LIMIT:
            return solver_options
        solver_options["max_iter"] = self.max_iter
        if supports_descent:
            seed = check_random_state(self.random_state).randint(2**31 - 1) if self.selection == "random" else 0
            solver_options |= {"solver": "cd", "selection": self.selection, "seed": seed}
        return solver_options

    def _store_fit(self, fit: Fit, y: np.ndarray, sample_weight: Any, is_multitask: bool = False) -> None:
        """Set the fitted attributes. `dual_gap_` and `n_iter_` have an entry per target, unless `is_multitask`."""
        self._store_coefficients(fit.coef, fit.intercept, y)
        # Half the variance of y is at least the objective that `gap` is relative to, so this stays a bound.
        gaps = (fit.gap or 0.0) / 2 * _compute_variances(y, sample_weight, self.fit_intercept)
        iteration_count = max(fit.n_iter, 1)
        self.dual_gap_: Any = gaps
        self.n_iter_: Any = iteration_count
        if fit.n_targets > 1 and not is_multitask:
            self.n_iter_ = [iteration_count] * fit.n_targets
        elif gaps.ndim:
            self.dual_gap_ = gaps.sum()

    @property
    def sparse_coef_(self) -> sp.csr_matrix:
        """`coef_` as a sparse matrix with a row for each target."""
        return sp.csr_matrix(np.atleast_2d(self.coef_))


def _compute_variances(y: Any, sample_weight: Any, is_centred: bool) -> np.ndarray:
    """Return the weighted mean square of each target, about its mean if `is_centred`. A vector y gives a scalar."""
    y, sample_weight = load_rows(y, sample_weight)
    y = np.asarray(read_real_array(y, "y"), np.float64)
    if sample_weight is None and y.ndim == 1:
        deviations = y - np.add.reduce(y) / len(y) if is_centred else y
        return deviations.dot(deviations) / len(y)
    weights = read_weights(sample_weight, len(y))
    normalised_weights = weights / weights.sum()
    deviations = y - normalised_weights @ y if is_centred else y
    return normalised_weights @ (deviations * deviations)


def get_warm_start(estimator: Any) -> Any:
    """Return `estimator.coef_` if it exists and `estimator.warm_start` is set, or else None."""
    return getattr(estimator, "coef_", None) if options.check_bool("warm_start", estimator.warm_start) else None


@dataclass(eq=False, repr=False)
class _ElasticNetBase(DescentModel):
    alpha: float = 1.0
    _: KW_ONLY
    precompute: Any = False
    warm_start: bool = False
    positive: bool = False

    _supports_multiple_targets = True
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,) or (n, k). `check_input` is ignored: checks add no pass."""
        X, y = self._check_data(X, y)
        self.result_ = lasso(
            X,
            y,
            self.alpha,
            l1_ratio=self.l1_ratio,
            bounds=create_sign_bounds(self.positive),
            warm_start=get_warm_start(self),
            **self._get_solver_options(),
            **self._get_shared_options(sample_weight),
        )
        self._store_fit(self.result_, y, sample_weight)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNet(_ElasticNetBase):
    """Minimise RSS / (2 n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|_2^2 / 2).

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
        The L1 fraction of the penalty, from 0 to 1.
    **others
        The other parameters, and the attributes, are those of `Lasso`.
    """

    l1_ratio: float = 0.5


class Lasso(_ElasticNetBase):
    """Minimise RSS / (2 n) + alpha * |w|_1. It replaces scikit-learn's class, and calls `lasso`.

    Parameters
    ----------
    alpha : float, default=1.0
    fit_intercept : bool, default=True
    positive : bool, default=False
        Allow no negative coefficient.
    warm_start : bool, default=False
        Start from the last `coef_`.
    tol : float, default=1e-4
        The largest duality gap, relative to the objective of the empty model.
    max_iter : int or None, default=1000
        Below 100, the maximum number of coordinate-descent sweeps. Otherwise the exact solver runs to convergence.
    selection : {"cyclic", "random"}, default="cyclic"
        The order of those sweeps.
    random_state : int, RandomState or None, default=None
        The seed of a random order.
    standardize : bool or mask of shape (p,), default=False
        Penalise these columns as if scaled to unit variance. Coefficients stay in X's units.
    penalty_factor : array of shape (p,), callable or None, default=None
        Each column's penalty weight: 0 is never penalised, inf is excluded.
    progress : bool or None, default=None
        Show a bar. By default it appears after two seconds, in a terminal or notebook.
    precompute, copy_X
        Ignored: a Gram matrix is formed if that is faster, and X is never changed.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    sparse_coef_ : sparse matrix of shape (1, p) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    dual_gap_ : float or ndarray of shape (k,)
        A bound on the excess objective, in its own units.
    n_iter_ : int or list of int
    n_features_in_, feature_names_in_
        X's number of columns, and a frame's names for them.
    result_ : Fit
    """

    l1_ratio = 1.0


@dataclass(eq=False, repr=False)
class MultiTaskLasso(DescentModel):
    """Minimise RSS / (2 n) + alpha * sum_j |W_j|_2, so that all k targets use the same features.

    Parameters
    ----------
    alpha : float, default=1.0
    **others
        As in `Lasso`, without `positive` and `precompute`.

    Attributes
    ----------
    coef_ : ndarray of shape (k, p)
    eps_ : float
        `tol` times the sum of squares of y, centred if there is an intercept.
    intercept_, sparse_coef_, dual_gap_, n_iter_, result_
        As in `Lasso`, with one gap and one count for all targets.
    """

    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False

    _supports_multiple_targets = True
    l1_ratio: ClassVar = 1.0

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n, k)."""
        X, y = self._check_data(X, y)
        if y.ndim < 2:
            raise ValueError(
                f"MultiTaskLasso needs y of shape (n, k), not {y.shape}. For mono-task outputs, use Lasso."
            )
        self.result_ = lasso(
            X,
            y,
            self.alpha,
            multitask=y.shape[1] > 1,
            warm_start=get_warm_start(self),
            **self._get_solver_options(supports_descent=False),
            **self._get_shared_options(sample_weight),
        )
        self._store_fit(self.result_, y, sample_weight, is_multitask=True)
        self.coef_ = np.atleast_2d(self.coef_)
        self.eps_ = self.tol * count_rows(y) * _compute_variances(y, sample_weight, self.fit_intercept).sum()
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags
