"""The lasso and elastic net with alpha chosen by cross-validation, under scikit-learn's fold rules."""

import dataclasses
import numbers
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv

from fastlasso._models.lasso_cv import lasso_cv
from fastlasso._resampling.selection import create_selection
from fastlasso._results.path import Selection
from fastlasso._types import Matrix
from fastlasso.estimators._base import LinearModel, create_sign_bounds, wrap_fit
from fastlasso.estimators._extended import BinaryClassifier, CertifiedModel
from fastlasso.estimators._lasso import DescentModel
from fastlasso.estimators._routing import create_router, route_metadata, split_rows


@dataclass(eq=False, repr=False, kw_only=True)
class _CrossValidated(LinearModel):
    alphas: Any = 100
    eps: float | None = 1e-3
    cv: Any = None

    _needs_row_indices = True

    def get_metadata_routing(self) -> Any:
        return create_router(self, splitter=(check_cv(self.cv), "split"))

    def _select_alpha(self, X: Any, y: np.ndarray, alphas: Any, routes: Any, lasso_options: dict[str, Any]) -> Matrix:
        """Set `result_` and the attributes of the grid, and return the losses by l1_ratio, alpha and fold."""
        folds = list(split_rows(self.cv, X, y, routes, is_classifier(self)))
        is_generated = isinstance(alphas, numbers.Number)
        selection = lasso_cv(X, y, folds, alphas=alphas, eps=self.eps if is_generated else None, **lasso_options)
        candidates = tuple(map(_weight_folds_equally, selection.candidates or (selection,)))
        best_candidate = min(candidates, key=lambda candidate: candidate.errors[candidate.best_index])
        self.result_ = best_candidate
        if selection.candidates:
            self.result_ = dataclasses.replace(best_candidate, candidates=candidates)
        grids = _stack_padded([np.asarray(candidate.path.alphas) for candidate in candidates])
        self.alphas_ = grids if is_generated and len(grids) > 1 else grids[0]
        self.alpha_ = best_candidate.best.alpha
        if "l1_ratio" in vars(self):  # in LassoCV it is a class constant, not a parameter
            self.l1_ratio_ = best_candidate.path.l1_ratio
        return _stack_padded([np.asarray(candidate.fold_errors).T for candidate in candidates]).squeeze()


def _stack_padded(arrays: list[Matrix]) -> Matrix:
    """Stack arrays with a row per alpha. A default grid may have been extended, so shorter ones end in NaN."""
    stacked = np.full((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), np.nan)
    for padded, array in zip(stacked, arrays, strict=True):
        padded[: len(array)] = array
    return stacked


def _weight_folds_equally(selection: Selection) -> Selection:
    """Return `selection` with the unweighted mean of the folds' losses, as in scikit-learn."""
    losses = np.asarray(selection.fold_errors)
    return create_selection(selection.path, selection.criterion, losses, [1.0] * len(losses))


@dataclass(eq=False, repr=False, kw_only=True)
class _GaussianCV(DescentModel, _CrossValidated):
    precompute: Any = "auto"
    verbose: Any = False
    n_jobs: int | None = None
    positive: bool = False

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,). `params` are routed to the splitter."""
        routes = route_metadata(self, sample_weight, params)
        X, y = self._check_data(X, y)
        alphas = 100 if self.alphas is None else self.alphas
        lasso_options = {
            "l1_ratio": self.l1_ratio,
            "bounds": create_sign_bounds(self.positive),
            "loss": "mse",
            **self._get_solver_options(),
            **self._get_shared_options(sample_weight),
        }
        self.mse_path_ = self._select_alpha(X, y, alphas, routes, lasso_options)
        self._store_fit(self.result_.best, y, sample_weight)
        return self


class LassoCV(_GaussianCV):
    """The lasso at the alpha of least cross-validated error. It replaces scikit-learn's class, and calls `lasso_cv`.

    Parameters
    ----------
    alphas : int or array, default=100
        The candidates, or how many to space logarithmically below the smallest alpha that selects nothing.
    eps : float, default=1e-3
        The last of those alphas over the first.
    cv : int, splitter, iterable or None, default=None
        A count gives unshuffled folds, and None gives five. Each fold counts equally.
    fit_intercept, positive, tol, max_iter, selection, random_state, standardize, penalty_factor, progress
        As in `Lasso`. Standardising, and a callable `penalty_factor`, are redone in each training fold.
    precompute, copy_X, n_jobs, verbose
        Ignored: the folds share their passes over X, on as many threads as BLAS is allowed.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (L,)
    mse_path_ : ndarray of shape (L, K)
        The error of each alpha in each fold.
    coef_, intercept_, dual_gap_, n_iter_
        As in `Lasso`, at `alpha_` on all the data.
    result_ : Selection
        It has `plot` and `best_1se`.
    """

    l1_ratio = 1.0


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(_GaussianCV):
    """The elastic net at the alpha and l1_ratio of least cross-validated error. It calls `lasso_cv`.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
    **others
        As in `LassoCV`.

    Attributes
    ----------
    l1_ratio_ : float
    **others
        As in `LassoCV`. With several `l1_ratio`, `mse_path_` and generated `alphas_` gain a first axis for them.
    """

    l1_ratio: Any = 0.5
    verbose: Any = 0


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticLassoCV(BinaryClassifier, CertifiedModel, _CrossValidated):
    """`LogisticLasso` at the alpha of least cross-validated loss. It calls `lasso_cv` with family="binomial".

    Parameters
    ----------
    alphas, cv
        As in `LassoCV`, except that a count gives stratified folds.
    eps : float or None, default=None
        The last alpha over the first. By default it adapts to the data, as in `lasso_cv`.
    loss : {"deviance", "class", "auc", "mse", "mae"} or callable, default="deviance"
        As in `lasso_cv`.
    l1_ratio : float or list of float, default=1.0
    fit_intercept, positive, tol, max_iter, standardize, penalty_factor, progress
        As in `LogisticLasso`.

    Attributes
    ----------
    alpha_, alphas_, l1_ratio_
        As in `ElasticNetCV`.
    loss_path_ : ndarray of shape (L, K), with a first axis for several `l1_ratio`
        Their default grids may differ in length. The shorter ones end in NaN, here and in `alphas_`.
    classes_, coef_, intercept_, gap_, n_iter_
        As in `LogisticLasso`, at `alpha_` on all the data.
    result_ : Selection
    """

    eps: float | None = None
    loss: Any = "deviance"

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any) -> Self:
        """Fit to X of shape (n, p) and two labels in y. `params` are routed to the splitter."""
        routes = route_metadata(self, sample_weight, params)
        X, y = self._check_data(X, y)
        lasso_options = self._get_lasso_options(sample_weight)
        lasso_options |= {"family": "binomial", "offset": offset, "loss": self.loss}
        self.loss_path_ = self._select_alpha(X, y, self.alphas, routes, lasso_options)
        self._store_fit(self.result_.best, y)
        return self
