"""The base classes of the estimators: scikit-learn's conventions for input, attributes and warnings."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from sklearn import exceptions
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from fastlasso._data.gram import SufficientStatistics
from fastlasso._data.row_blocks.row_order import load_rows
from fastlasso._inputs import options, tables
from fastlasso._inputs.arrays import read_real_array, read_weights
from fastlasso._inputs.column_names import Names, expand_names, get_column_names, reorder_columns
from fastlasso._models.assemble import unconverged_category
from fastlasso._resampling.selection import warns_at_edge
from fastlasso._results import base
from fastlasso._results.fit import Fit
from fastlasso._serialization import State, add_format_version, get_field_names, migrate_state
from fastlasso._types import Matrix
from fastlasso.estimators._rows import convert_table, pair_rows
lazy from fastlasso._data.row_blocks.dask_prediction import collect_predictions


class ConvergenceWarning(base.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A fit stopped before its gap reached `tol`. Filters for either package's warning match it."""


def wrap_fit[Method: Callable[..., Any]](fit: Method) -> Method:
    """Decorate a `fit` method, so that it pairs rows and warns as scikit-learn does."""
    paired_fit = pair_rows(fit)

    @functools.wraps(fit)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        category_token = unconverged_category.set(ConvergenceWarning)
        edge_token = warns_at_edge.set(False)
        try:
            return paired_fit(*args, **kwargs)
        finally:
            unconverged_category.reset(category_token)
            warns_at_edge.reset(edge_token)

    return cast(Method, wrapper)


class LinearModel(BaseEstimator):
    """Subclasses are dataclasses, whose generated `__init__` stores each parameter unchanged as scikit-learn asks."""

    coef_: Matrix
    intercept_: Any
    _supports_multiple_targets = False
    _needs_offset = False
    _unchecked_names: Names = None
    """Column labels that scikit-learn does not check, as they are not strings."""

    @property
    def _needs_row_indices(self) -> bool:
        """Whether `fit` addresses rows by index, so that every pass over X must see them in one order."""
        return False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._supports_multiple_targets
        return tags

    def __getstate__(self) -> State:
        return add_format_version(super().__getstate__())

    def __setstate__(self, state: State) -> None:
        super().__setstate__(migrate_state(type(self), state, required=get_field_names(self)))

    def _check_features(self, X: Any, reset: bool) -> Any:
        """Record the columns of X if `reset`, or else compare them. Its values are checked later, in a pass."""
        if reset and type(X) is np.ndarray and X.ndim == 2 and X.size:
            # An array has no names, and `validate_data` takes as long as a small fit to find that out.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            self._unchecked_names = None
            return X
        (X,) = tables.collect_tables(X)
        labelled = X._meta if tables.is_dask_frame(X) else X
        if not _is_supported_matrix(X):
            X = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self, input_name="X")
        validate_data(self, labelled, reset=reset, skip_check_array=True)
        if not reset:
            return self._restore_column_order(X)
        self._unchecked_names = None if hasattr(self, "feature_names_in_") else get_column_names(X)
        return X

    def _restore_column_order(self, X: Any) -> Any:
        """Reorder a frame whose labels are a permutation of `_unchecked_names`."""
        names = None if self._unchecked_names is None else get_column_names(X)
        if names is None:
            return X
        count = self.n_features_in_
        is_permuted = set(expand_names(names, count)) == set(expand_names(self._unchecked_names, count))
        return reorder_columns(X, self._unchecked_names, count) if is_permuted else X

    def _check_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return X, and y as an array. With a Dask X, a Dask y stays lazy, so that each pass computes both."""
        if isinstance(X, SufficientStatistics):
            raise TypeError("The estimators take X and y. Pass Moments to a function, such as lasso or ridge.")
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = self._check_features(X, reset=True)
        if tables.is_dask(y):
            if tables.is_dask(X):
                return X, self._check_lazy_targets(y)
            (y,) = load_rows(y)
        return X, self._check_targets(y)

    def _check_targets(self, y: Any) -> np.ndarray:
        y = read_real_array(y, "y")
        return y if y.ndim == 1 or self._supports_multiple_targets else column_or_1d(y, warn=True)

    def _check_lazy_targets(self, y: Any) -> Any:
        if y.ndim == 1 or self._supports_multiple_targets:
            return y
        column_or_1d(np.zeros((1, *y.shape[1:])), warn=True)  # scikit-learn's warning or error for this shape
        return split_targets(y)[0]

    def _store_coefficients(self, coef: Matrix, intercept: Any, y: np.ndarray) -> None:
        """Set `coef_` and `intercept_` to writable copies. As in scikit-learn, the latter is an array for 2-D y."""
        self.coef_ = np.array(coef)
        if not self.fit_intercept:
            self.intercept_ = 0.0
        else:
            self.intercept_ = np.float64(intercept) if y.ndim == 1 else np.array(intercept, ndmin=1)

    def _store_fits(self, fits: list[Fit], y: np.ndarray) -> None:
        """Store the coefficients of `fits`: one fit for all the targets, or one for each."""
        coef = unwrap_single([fit.coef for fit in fits])
        intercept = unwrap_single([fit.intercept for fit in fits])
        self._store_coefficients(coef, intercept, y)

    def _predict_response(self, X: Any, offset: Any = None) -> Matrix:
        """Return X @ coef_.T + intercept_ + offset. It does not use `result_`, as users may assign to those two."""
        check_is_fitted(self, "coef_")
        X = self._check_features(X, reset=False)
        coef = np.array(self.coef_, np.float64)
        intercept = np.array(self.intercept_, np.float64)
        fit = Fit(method="", n_features=coef.shape[-1], coef=coef, intercept=intercept, needs_offset=self._needs_offset)
        return fit.predict(X, offset)

    def _compute_score(self, metric: Callable[..., float], X: Any, y: Any, sample_weight: Any, **options: Any) -> float:
        """Return metric(y, predictions). Dask computes X and its per-row arguments in one run."""
        if tables.is_dask(X):
            predictions, y, sample_weight = collect_predictions(self.predict, X, y, sample_weight, **options)
        else:
            predictions = self.predict(X, **options)
        return metric(convert_table(y), predictions, sample_weight=convert_table(sample_weight))


def _is_supported_matrix(X: Any) -> bool:
    """Whether the functions take X as it is. Anything else goes to `check_array`, to be converted or rejected."""
    if len(getattr(X, "shape", ())) != 2:
        return False
    if tables.is_dask(X):
        return True  # its row count may be unknown
    return (isinstance(X, np.ndarray) or sp.issparse(X) or tables.is_table(X)) and 0 not in X.shape


@dataclass(eq=False, repr=False, kw_only=True)
class PenalisedModel(LinearModel):
    """The parameters that every penalised estimator passes unchanged to its function."""

    fit_intercept: bool = True
    standardize: Any = False
    penalty_factor: Any = None
    progress: bool | None = None

    def _get_shared_options(self, sample_weight: Any) -> dict[str, Any]:
        return {
            "fit_intercept": self.fit_intercept,
            "standardize": self.standardize,
            "penalty_factor": self.penalty_factor,
            "progress": self.progress,
            "sample_weight": sample_weight,
        }


class Regressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> Matrix:
        """X @ coef_.T + intercept_, of shape (n,) or (n, k)."""
        return self._predict_response(X)

    @pair_rows
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted R², averaged over targets."""
        return self._compute_score(r2_score, X, y, sample_weight)


def create_sign_bounds(positive: Any) -> Any:
    """Convert scikit-learn's `positive` to `bounds`."""
    return (0.0, None) if options.check_bool("positive", positive) else None


def compute_total_weight(sample_weight: Any, y: Any) -> float:
    row_count = count_rows(y)
    return float(row_count if sample_weight is None else read_weights(sample_weight, row_count).sum())


def count_rows(y: Any) -> int:
    """Return the length of y. A Dask y is computed, as its length may be unknown."""
    return len(*load_rows(y))


def split_targets(y: Any) -> list[Any]:
    """Return a vector for each column of y. Any other shape is returned whole, for the function to check."""
    if y.ndim != 2 or not y.shape[1]:
        return [y]
    return [(y.iloc if tables.is_dask_frame(y) else y)[:, index] for index in range(y.shape[1])]


def unwrap_single(values: list[Any]) -> Any:
    """Return the only entry of `values`, or else the list, as scikit-learn does for per-target attributes."""
    return values[0] if len(values) == 1 else values
