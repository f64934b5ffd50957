"""Estimators that scikit-learn lacks, at one alpha: the lasso for two classes, for counts and for groups."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_tweedie_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fastlasso._data.row_blocks.row_order import load_rows
from fastlasso._inputs.labels import read_labels
from fastlasso._models.lasso import lasso
from fastlasso._results.fit import Fit
from fastlasso._types import Matrix, Vector
from fastlasso.estimators._base import LinearModel, PenalisedModel, Regressor, create_sign_bounds, wrap_fit
from fastlasso.estimators._lasso import get_warm_start
from fastlasso.estimators._rows import pair_rows


@dataclass(eq=False, repr=False, kw_only=True)
class CertifiedModel(PenalisedModel):
    """The parameters of estimators that scikit-learn lacks. They have the same meaning as in `lasso`."""

    l1_ratio: Any = 1.0
    tol: float = 1e-6
    max_iter: int | None = None
    positive: bool = False

    def _get_lasso_options(self, sample_weight: Any) -> dict[str, Any]:
        return self._get_shared_options(sample_weight) | {
            "l1_ratio": self.l1_ratio,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "bounds": create_sign_bounds(self.positive),
        }

    def _store_fit(self, fit: Fit, y: np.ndarray) -> None:
        self._store_coefficients(fit.coef, fit.intercept, y)
        self.gap_ = fit.gap
        self.n_iter_ = max(fit.n_iter, 1)
        self._needs_offset = fit.needs_offset


class BinaryClassifier(ClassifierMixin, LinearModel):
    """Labels, probabilities and accuracy for a model of the log-odds of `classes_[1]`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _check_targets(self, y: Any) -> np.ndarray:
        """Record the two labels, and encode them as 0 and 1."""
        y = column_or_1d(read_labels(y, "y"), warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} classes. "
                "Wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
            )
        if len(classes) < 2:
            raise ValueError(f"y has only one class or none, {classes.tolist()}. A classifier needs two.")
        self.classes_ = classes
        return codes

    def _check_lazy_targets(self, y: Any) -> Any:
        y = super()._check_lazy_targets(y)
        self._check_targets(*load_rows(y))
        return (y == self.classes_.tolist()[1]).astype(np.int8)

    def _store_coefficients(self, coef: Matrix, intercept: Any, y: np.ndarray) -> None:
        self.coef_ = np.array(coef, ndmin=2)
        self.intercept_ = np.array(intercept, ndmin=1)

    @pair_rows
    def decision_function(self, X: Any, offset: Any = None) -> Vector:
        """The log-odds of `classes_[1]`, of shape (n,)."""
        return self._predict_response(X, offset)[:, 0]

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The more probable label for each row."""
        is_second = self.decision_function(X, offset) > 0
        return self.classes_[is_second.astype(np.intp)]

    def predict_proba(self, X: Any, offset: Any = None) -> Matrix:
        """The probability of each of `classes_`, of shape (n, 2)."""
        return expit(np.outer(self.decision_function(X, offset), (-1, 1)))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Matrix:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        return log_expit(np.outer(self.decision_function(X, offset), (-1, 1)))

    @pair_rows
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The weighted fraction of labels that are predicted correctly."""
        return self._compute_score(accuracy_score, X, y, sample_weight, offset=offset)


@dataclass(eq=False, repr=False)
class _GeneralisedLasso(CertifiedModel):
    alpha: float = 0.01
    _: KW_ONLY
    warm_start: bool = False

    _family = ""

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,). `offset` is a known term of each row's linear predictor."""
        X, y = self._check_data(X, y)
        lasso_options = self._get_lasso_options(sample_weight)
        self.result_ = lasso(
            X, y, self.alpha, family=self._family, offset=offset, warm_start=get_warm_start(self), **lasso_options
        )
        self._store_fit(self.result_, y)
        return self


class LogisticLasso(BinaryClassifier, _GeneralisedLasso):
    """Minimise the mean logistic loss + alpha * |w|_1, for two classes. It calls `lasso` with family="binomial".

    Parameters
    ----------
    alpha : float, default=0.01
        1 / (n C), for the C of scikit-learn's `LogisticRegression`.
    l1_ratio : float, default=1.0
        Below 1, the elastic net.
    tol : float, default=1e-6
        The largest `gap_`.
    max_iter : int or None, default=None
    fit_intercept, positive, warm_start, standardize, penalty_factor, progress
        As in `Lasso`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, p)
    intercept_ : ndarray of shape (1,)
    gap_ : float
        A bound on the excess objective, relative to the model with no penalised feature.
    n_iter_ : int
    result_ : Fit
    """

    _family = "binomial"


class PoissonLasso(RegressorMixin, _GeneralisedLasso):
    """Minimise the mean Poisson loss + alpha * |w|_1, with a log link. It calls `lasso` with family="poisson".

    Parameters
    ----------
    alpha : float, default=0.01
    **others
        As in `LogisticLasso`.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    gap_, n_iter_, result_
        As in `LogisticLasso`.
    """

    _family = "poisson"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    @pair_rows
    def predict(self, X: Any, offset: Any = None) -> Vector:
        """The expected count for each row."""
        return np.exp(self._predict_response(X, offset))

    @pair_rows
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The fraction of the Poisson deviance that is explained, as in scikit-learn's `PoissonRegressor`."""
        return self._compute_score(partial(d2_tweedie_score, power=1), X, y, sample_weight, offset=offset)


@dataclass(eq=False, repr=False)
class GroupLasso(Regressor, CertifiedModel):
    """Minimise RSS / (2 n) + alpha * sum_g sqrt(size_g) * |w_g|_2, which keeps or drops whole groups of columns.

    Parameters
    ----------
    alpha : float, default=1.0
    groups : sequence of shape (p,) or None, default=None
        A label for each column. None gives each its own group, which is the lasso.
    sparse_group : float, default=0.0
        The fraction of the penalty that is left on single coefficients.
    **others
        As in `LogisticLasso`.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    gap_, n_iter_, result_
        As in `LogisticLasso`.
    """

    alpha: float = 1.0
    _: KW_ONLY
    groups: Any = None
    sparse_group: float = 0.0
    warm_start: bool = False

    _supports_multiple_targets = True

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,) or (n, k)."""
        X, y = self._check_data(X, y)
        self.result_ = lasso(
            X,
            y,
            self.alpha,
            groups=self.groups,
            sparse_group=self.sparse_group,
            warm_start=get_warm_start(self),
            **self._get_lasso_options(sample_weight),
        )
        self._store_fit(self.result_, y)
        return self
