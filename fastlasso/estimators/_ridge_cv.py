"""Ridge regression with alpha chosen by leave-one-out, GCV or folds."""

import inspect
import numbers
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer, r2_score

from fastlasso._data.factory import create_design
from fastlasso._data.row_blocks.row_order import load_rows
from fastlasso._data.validation.folds import take_rows
from fastlasso._inputs import options, tables
from fastlasso._inputs.arrays import read_weights
from fastlasso._models.ridge import ridge
from fastlasso._models.ridge_gcv import ridge_gcv
from fastlasso._models.ridge_leave_one_out import fit_leave_one_out
from fastlasso._models.ridge_path import ridge_path
from fastlasso._models.training_data import create_path_runner, create_training_data
from fastlasso._resampling.cv_folds import create_cv_resamples
from fastlasso._resampling.metrics import check_metric
from fastlasso._results.path import Path
from fastlasso._types import Indices, Matrix, Vector
from fastlasso.estimators._base import PenalisedModel, Regressor, compute_total_weight, count_rows, wrap_fit
from fastlasso.estimators._ridge import Ridge
from fastlasso.estimators._routing import create_router, route_metadata, split_rows


class _Predictions(RegressorMixin, BaseEstimator):
    """An estimator that predicts its input, so that a scorer can evaluate existing predictions."""

    def predict(self, X: Matrix) -> Matrix:
        return X


@dataclass(eq=False, repr=False)
class RidgeCV(Regressor, PenalisedModel):
    """Ridge with the best of several alphas. It replaces scikit-learn's class, and calls `ridge_gcv`.

    Parameters
    ----------
    alphas : array, float or None, default=(0.1, 1.0, 10.0)
        The candidates. None searches over every alpha, by `criterion` alone.
    criterion : {"loo", "gcv"}, default="loo"
        Exact leave-one-out, or generalised cross-validation. "gcv" takes none of the next four.
    cv : int, splitter, iterable or None, default=None
        Folds to use in place of leave-one-out. A count gives unshuffled folds.
    scoring : str, callable or None, default=None
        By default the negative mean squared error, or R² with `cv`.
    store_cv_results : bool, default=False
        Keep `cv_results_`. Not with `cv`.
    alpha_per_target : bool, default=False
        Choose an alpha for each target. Not with `cv`.
    fit_intercept, standardize, penalty_factor, progress
        As in `Lasso`.
    gcv_mode
        Ignored: the decomposition is chosen by its cost and accuracy.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    alpha_, best_score_ : float or ndarray of shape (k,)
        Without `cv`, a spurious optimum near interpolation is excluded, as in `ridge_gcv`.
    cv_results_ : ndarray of shape (n, L) or (n, k, L)
        Each row's weighted squared error when left out, or with `scoring` its prediction.
    result_ : Selection, Path or Fit
        The Selection of `ridge_gcv`; the Path if a scorer or the rows' errors are asked for; the refit with `cv`.
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    criterion: str = "loo"

    _supports_multiple_targets = True

    @wrap_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to X of shape (n, p) and y of shape (n,) or (n, k). `params` are routed to the splitter and scorer."""
        self._check_combination()
        routes = route_metadata(self, sample_weight, params)
        X, y = self._check_data(X, y)
        self.__dict__.pop("cv_results_", None)
        if self.cv is not None:
            self._choose_by_folds(X, self._check_targets(*load_rows(y)), sample_weight, routes)
        elif self._needs_residuals:
            self._choose_by_residuals(X, y, sample_weight, routes)
        else:
            self._choose_by_criterion(X, y, sample_weight)
        return self

    def get_metadata_routing(self) -> Any:
        return create_router(self, scorer=(self._create_scorer(), "score"), splitter=(self.cv, "split"))

    @property
    def _needs_row_indices(self) -> bool:
        return self.cv is not None

    @property
    def _needs_residuals(self) -> bool:
        return self.scoring is not None or self.store_cv_results or self.alpha_per_target

    def _check_combination(self) -> None:
        for name in ("store_cv_results", "alpha_per_target"):
            if options.check_bool(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"cv!=None and {name}=True are incompatible. Drop one of them.")
        is_gcv = options.check_choice("criterion", self.criterion, ("loo", "gcv")) == "gcv"
        if (is_gcv or self.alphas is None) and (self.cv is not None or self._needs_residuals):
            cause = 'criterion="gcv"' if is_gcv else "alphas=None"
            raise ValueError(f"{cause} takes none of cv, scoring, store_cv_results and alpha_per_target.")

    def _create_grid(self) -> tuple[Vector, Indices]:
        """Return the distinct alphas, largest first, and the index among them of each entry of `alphas`."""
        alphas = [self.alphas] if isinstance(self.alphas, numbers.Real) else self.alphas
        descending = np.unique(options.check_alphas(alphas))[::-1]
        return descending, np.searchsorted(-descending, -np.asarray(alphas, np.float64))

    def _create_scorer(self) -> Any:
        if self.scoring is None and get_config()["enable_metadata_routing"]:
            return get_scorer("r2").set_score_request(sample_weight=True)
        return check_scoring(self, self.scoring)

    def _get_score_params(self, sample_weight: Any, routes: Any, row_count: int) -> dict[str, Any]:
        if routes is not None:
            return dict(routes.scorer.score)
        if sample_weight is None:
            return {}
        if callable(self.scoring) and "sample_weight" not in inspect.signature(self.scoring).parameters:
            return {}
        return {"sample_weight": read_weights(sample_weight, row_count)}

    def _choose_by_criterion(self, X: Any, y: Any, sample_weight: Any) -> None:
        alphas = None if self.alphas is None else self._create_grid()[0]
        self.result_: Any = ridge_gcv(X, y, alphas, self.criterion, **self._get_shared_options(sample_weight))
        best = self.result_.best
        error = self.result_.errors[self.result_.best_index]
        if self.criterion == "loo":  # scikit-learn divides the weighted sum by the row count
            error *= compute_total_weight(sample_weight, y) / count_rows(y)
        self.alpha_: Any = best.alpha
        self.best_score_: Any = -error
        self._store_coefficients(best.coef, best.intercept, y)

    def _choose_by_residuals(self, X: Any, y: np.ndarray, sample_weight: Any, routes: Any) -> None:
        """Choose the best leave-one-out score, with the same protection against interpolation as `ridge_gcv`."""
        alphas, path_indices = self._create_grid()
        leave_one_out = fit_leave_one_out(X, y, alphas, **self._get_shared_options(sample_weight))
        weights = read_weights(sample_weight, len(y))
        params = self._get_score_params(sample_weight, routes, len(y))
        row_results = self._compute_row_results(leave_one_out.residuals[path_indices], y, weights)
        scores = self._score_row_results(row_results, y, params)
        selection_scores = scores
        if leave_one_out.grouped_residuals is not None:
            grouped_results = self._compute_row_results(leave_one_out.grouped_residuals[path_indices], y, weights)
            selection_scores = self._score_row_results(grouped_results, y, params)
        is_per_target = len(scores) > 1
        best_indices = selection_scores.argmax(axis=1)
        for target, target_scores in enumerate(selection_scores):
            best_path_index = path_indices[best_indices[target]]
            credible_count = leave_one_out.count_credible_alphas(best_path_index, target if is_per_target else None)
            candidates = np.flatnonzero(path_indices < credible_count)
            best_indices[target] = candidates[target_scores[candidates].argmax()]
        best_scores = scores[np.arange(len(scores)), best_indices]
        self.result_ = leave_one_out.path
        self.best_score_ = best_scores if is_per_target else best_scores[0]
        self._store_models(leave_one_out.path, path_indices[best_indices], y)
        if self.store_cv_results:
            self.cv_results_ = row_results.reshape(*y.shape, -1)

    def _compute_row_results(self, residuals: Matrix, y: np.ndarray, weights: Vector) -> Matrix:
        """Convert the residuals of `LeaveOneOut` to `cv_results_`, of shape (n, k, L)."""
        weighted_residuals = residuals.T * np.sqrt(weights.sum())
        if self.scoring is None:
            return weighted_residuals**2
        sqrt_weights = np.sqrt(np.where(weights > 0, weights, 1.0))
        return y.reshape(len(y), -1, 1) - weighted_residuals / sqrt_weights[:, None, None]

    def _score_row_results(self, row_results: Matrix, y: np.ndarray, params: dict[str, Any]) -> Matrix:
        """Return a score for each alpha: in one row, or with `alpha_per_target` in a row for each target."""
        _, target_count, alpha_count = row_results.shape
        is_per_target = self.alpha_per_target and target_count > 1
        if self.scoring is None:
            return -row_results.mean(axis=0 if is_per_target else (0, 1)).reshape(-1, alpha_count)
        scorer = self._create_scorer()

        def score_predictions(predictions: Matrix, expected: np.ndarray) -> list[float]:
            return [scorer(_Predictions(), predictions[..., index], expected, **params) for index in range(alpha_count)]

        if is_per_target:
            return np.array([score_predictions(row_results[:, target], y[:, target]) for target in range(target_count)])
        return np.array([score_predictions(row_results.reshape(*y.shape, -1), y)])

    def _store_models(self, path: Path, indices: Indices, y: np.ndarray) -> None:
        """`indices` holds one index into the path, or one for each target."""
        assert path.alphas is not None
        if len(indices) == 1:
            self.alpha_ = float(path.alphas[indices[0]])
            self._store_coefficients(path.coefs[indices[0]], path.intercepts[indices[0]], y)
        else:
            self.alpha_ = path.alphas[indices]
            targets = np.arange(len(indices))
            self._store_coefficients(path.coefs[indices, targets], path.intercepts[indices, targets], y)

    def _choose_by_folds(self, X: Any, y: np.ndarray, sample_weight: Any, routes: Any) -> None:
        """Select the alpha with the highest unweighted mean score over the folds, and refit on all rows."""
        alphas, indices = self._create_grid()
        mean_scores = np.mean(self._score_folds(X, y, alphas, sample_weight, routes), axis=0)[indices]
        best_index = int(np.nan_to_num(mean_scores, nan=-np.inf).argmax())
        self.alpha_ = float(alphas[indices[best_index]])
        self.best_score_ = mean_scores[best_index]
        self.result_ = ridge(X, y, self.alpha_, **self._get_shared_options(sample_weight))
        self._store_coefficients(self.result_.coef, self.result_.intercept, y)

    def _score_folds(self, X: Any, y: np.ndarray, alphas: Vector, sample_weight: Any, routes: Any) -> list[Vector]:
        """Return each fold's score at `alphas`. As in scikit-learn, they are not scaled by the fold's weight."""
        weights = read_weights(sample_weight, len(y))
        score_params = self._get_score_params(sample_weight, routes, len(y))
        indexable_X = _make_indexable(X)
        pairs = _select_weighted_pairs(split_rows(self.cv, indexable_X, y, routes), weights)
        design = create_design(X, y, weights, fit_intercept=True)  # its moments also serve a fit with no intercept
        resamples = create_cv_resamples(design, (X, y), pairs, 0, None, check_metric("mse", design.response.family))
        runner = create_path_runner(resamples, ridge_path, self.penalty_factor)

        def score_fold(index: int) -> Vector:
            training = create_training_data(runner, index, X, y)
            path = ridge_path(training.X, training.y, alphas, **self._get_shared_options(training.sample_weight))
            test_rows = pairs[index][1]
            test_params = {name: take_rows(values, test_rows) for name, values in score_params.items()}
            return self._score_path(path, take_rows(indexable_X, test_rows), y[test_rows], test_params)

        return runner.run_fits(score_fold)

    def _score_path(self, path: Path, X: Any, y: np.ndarray, score_params: dict[str, Any]) -> Vector:
        """Return the score of each model of `path` on the test rows X and y."""
        if self.scoring is None:  # one call gives the R² of every model and target
            predictions = path.predict(X).reshape(len(y), -1)
            targets = np.tile(y.reshape(len(y), -1), len(path))
            scores = r2_score(targets, predictions, multioutput="raw_values", **score_params)
            return np.broadcast_to(scores, predictions.shape[1]).reshape(len(path), -1).mean(axis=1)
        scorer = self._create_scorer()
        model = Ridge(fit_intercept=self.fit_intercept)
        model._check_features(X, reset=True)
        scores = []
        for fit in path:
            model.alpha = fit.alpha
            model._store_coefficients(fit.coef, fit.intercept, y)
            scores.append(scorer(model, X, y, **score_params))
        return np.array(scores)


def _select_weighted_pairs(pairs: Iterable[Any], weights: Vector) -> list[tuple[Indices, Indices]]:
    """Return the (train, test) `pairs` that have weight in both parts, as non-negative row indices."""
    rows = np.arange(len(weights))
    selected = [(rows[train], rows[test]) for train, test in pairs if weights[train].any() and weights[test].any()]
    if not selected:
        raise ValueError("cv gave no folds with training and test weight. If it is a generator, it may be exhausted.")
    return selected


def _make_indexable(X: Any) -> Any:
    """Return X in a form whose rows can be selected by index."""
    if sp.issparse(X):
        return X.tocsr()
    return X.to_dask_array(lengths=True) if tables.is_dask_frame(X) else X
