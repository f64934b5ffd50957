"""Cross-validation against explicit refits."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastlasso as fl
from tests.references.optimality import create_correlated_data

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")


def compute_mse(y, mean, weights):
    return np.average((y - mean) ** 2, weights=weights)


def create_splits(labels):
    return [(labels != label, labels == label) for label in np.unique(labels)]


def compute_refit_errors(fit_predict, y, splits, weights, loss=compute_mse):
    """Return the fold errors, their mean and its standard error. `fit_predict(train, test)` has a column per model."""
    fold_errors = np.array(
        [[loss(y[test], mean, weights[test]) for mean in fit_predict(train, test).T] for train, test in splits]
    )
    fold_weights = np.array([weights[test].sum() for _, test in splits])
    errors = np.average(fold_errors, axis=0, weights=fold_weights)
    variances = np.average((fold_errors - errors) ** 2, axis=0, weights=fold_weights)
    return fold_errors, errors, np.sqrt(variances / (len(splits) - 1))


def assert_same_errors(selection, expected, rtol=1e-6):
    fold_errors, errors, standard_errors = expected
    assert_allclose(selection.fold_errors, fold_errors, rtol=rtol)
    assert_allclose(selection.errors, errors, rtol=rtol)
    assert_allclose(selection.standard_errors, standard_errors, rtol=rtol)


@pytest.mark.parametrize("shape", [(90, 8), (40, 1500)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
def test_errors_equal_those_of_a_scikit_learn_pipeline(shape, form, l1_ratio):
    X, y = create_correlated_data(*shape, rho=0.2)
    X = X * np.arange(1, shape[1] + 1)
    weights = np.random.default_rng(0).integers(1, 4, len(y)).astype(float)
    splitter = model_selection.KFold(4, shuffle=True, random_state=0)
    cv = fl.lasso_cv(
        form(X), y, splitter, alphas=5, eps=0.05, standardize=True, sample_weight=weights, l1_ratio=l1_ratio
    )

    def fit_predict(train, test):
        fit_options = {"standardscaler__sample_weight": weights[train], "elasticnet__sample_weight": weights[train]}
        models = [
            linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**6) for alpha in cv.path.alphas
        ]
        return np.array(
            [
                make_pipeline(StandardScaler(), model).fit(X[train], y[train], **fit_options).predict(X[test])
                for model in models
            ]
        ).T

    assert_same_errors(cv, compute_refit_errors(fit_predict, y, list(splitter.split(X)), weights))
    limit = cv.errors.min() + cv.standard_errors[cv.best_index]
    assert cv.best_1se.alpha == cv.path.alphas[cv.errors <= limit].max()
    assert_allclose(cv.predict(X), cv.path.predict(X)[:, cv.errors.argmin()])


@pytest.mark.parametrize("shape", [(60, 6), (30, 1500)])
@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_explicit_splits_may_skip_and_repeat_rows(shape, loss):
    X, y = create_correlated_data(*shape)
    splits = [(np.r_[0:15, 0:5], np.r_[15:20]), (np.r_[10:25], np.r_[25:30, 27])]
    cv = fl.lasso_cv(X, y, iter(splits), alphas=6, eps=0.05, loss=loss)
    metric = {"mse": metrics.mean_squared_error, "mae": metrics.mean_absolute_error}[loss]

    def fit_predict(train, test):
        return fl.lasso_path(X[train], y[train], cv.path.alphas).predict(X[test])

    assert_same_errors(
        cv, compute_refit_errors(fit_predict, y, splits, np.ones(len(y)), lambda y, mean, w: metric(y, mean))
    )


def test_labels_splitters_and_custom_losses_agree():
    X, y = create_correlated_data(60, 6)
    labels = np.array(list("abc") * 20)
    expected = fl.lasso_cv(X, y, labels)
    for cv in (
        fl.lasso_cv(X, y, pd.Series(labels)),
        fl.lasso_cv(X, y, model_selection.LeaveOneGroupOut(), cv_groups=labels),
        fl.lasso_cv(X, y, [(labels != k, labels == k) for k in "abc"]),
        fl.lasso_cv(X, y, labels, loss=compute_mse),
        fl.cross_validate(fl.lasso_path, X, y, labels),
    ):
        assert_allclose(cv.fold_errors, expected.fold_errors)


def test_zero_weight_rows_are_excluded_from_folds():
    X, y = create_correlated_data(70, 6)
    has_weight = np.arange(70) % 7 > 0
    assert_allclose(
        fl.lasso_cv(X, y, sample_weight=has_weight).errors, fl.lasso_cv(X[has_weight], y[has_weight]).errors
    )
    assert not np.allclose(fl.lasso_cv(X, y, seed=1).errors[:50], fl.lasso_cv(X, y).errors[:50])


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("p", [5, 1500])
def test_large_shift_and_a_column_constant_in_one_fold_match_refits(form, p):
    X, y = create_correlated_data(45, p)
    X = np.round(X * 64) / 64
    labels = np.arange(45) % 3
    X[labels > 0, 1] = 0.7
    cv = fl.lasso_cv(form(X + 1e9 * (np.arange(p) == 0)), y, labels, alphas=8, eps=0.05, standardize=True)

    def fit_predict(train, test):
        return fl.lasso_path(X[train], y[train], cv.path.alphas, standardize=True).predict(X[test])

    assert_same_errors(cv, compute_refit_errors(fit_predict, y, create_splits(labels), np.ones(45)), 1e-5)


def test_adaptive_penalty_receives_only_training_rows():
    X, y = create_correlated_data(60, 6)
    row_counts = []
    labels = np.arange(60) % 3

    def compute_adaptive_factors(X, y, sample_weight):
        row_counts.append(len(y))
        return 1 / np.abs(np.linalg.lstsq(X, y)[0])

    cv = fl.lasso_cv(X, y, labels, alphas=7, eps=0.01, penalty_factor=compute_adaptive_factors)
    assert sorted(row_counts) == [40, 40, 40, 60]

    def fit_predict(train, test):
        return fl.lasso_path(X[train], y[train], cv.path.alphas, penalty_factor=compute_adaptive_factors).predict(
            X[test]
        )

    assert_same_errors(cv, compute_refit_errors(fit_predict, y, create_splits(labels), np.ones(60)))


@pytest.mark.parametrize(("shape", "l1_ratio"), [((60, 8), 1.0), ((30, 1500), 1.0), ((18, 60), 0.2)])
def test_relaxed_lasso_blends_with_least_squares(shape, l1_ratio):
    X, y = create_correlated_data(*shape)
    labels = np.arange(len(y)) % 3
    cv = fl.lasso_cv(X, y, labels, alphas=6, eps=0.05, relax=True, l1_ratio=l1_ratio)
    assert sorted(candidate.path.gamma for candidate in cv.candidates) == [0, 0.25, 0.5, 0.75, 1]
    assert cv.errors.min() == cv.to_frame()["error"].min()
    for candidate in cv.candidates:

        def fit_predict(train, test, gamma=candidate.path.gamma):
            blends = []
            for fit in fl.lasso_path(X[train], y[train], cv.path.alphas, l1_ratio=l1_ratio):
                Z = X[:, fit.support] - X[train][:, fit.support].mean(axis=0)
                refit = y[train].mean() + Z[test] @ np.linalg.lstsq(Z[train], y[train] - y[train].mean(), 1e-10)[0]
                blends.append(gamma * fit.predict(X[test]) + (1 - gamma) * refit)
            return np.array(blends).T

        assert_same_errors(candidate, compute_refit_errors(fit_predict, y, create_splits(labels), np.ones(len(y))))
        fitted = fit_predict(labels >= 0, labels >= 0)
        assert_allclose(candidate.path.predict(X), fitted, atol=1e-7)
        assert_allclose(candidate.path.deviances, ((y[:, None] - fitted) ** 2).sum(axis=0), atol=1e-7)


def test_relaxed_glm_refits_by_maximum_likelihood():
    X, y = create_correlated_data(150, 5, rho=0.1)
    y = y + np.random.default_rng(0).normal(size=150) > 3
    refitted = fl.lasso_cv(X, y, 3, alphas=5, eps=0.1, family="binomial", relax=True).candidates[-1].path[2]
    reference = linear_model.LogisticRegression(alpha=1e-12, tol=1e-10).fit(X[:, refitted.support], y)
    assert refitted.gamma == 0
    assert_allclose(refitted.predict(X), reference.predict_proba(X[:, refitted.support])[:, 1], atol=1e-5)


def test_list_of_l1_ratios_keeps_the_best():
    X, y = create_correlated_data(50, 30)
    selections_by_ratio = {ratio: fl.lasso_cv(X, y, l1_ratio=ratio) for ratio in (0.1, 0.5, 1.0)}
    cv = fl.lasso_cv(X, y, l1_ratio=list(selections_by_ratio))
    assert cv.best.l1_ratio == min(selections_by_ratio, key=lambda ratio: selections_by_ratio[ratio].errors.min())
    assert_array_equal(cv.errors, selections_by_ratio[cv.best.l1_ratio].errors)
    assert len(cv.to_frame()) == sum(len(candidate.path) for candidate in selections_by_ratio.values())


def test_default_grid_is_extended_until_the_best_alpha_is_interior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 100))
    noise = rng.normal(size=80)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cv = fl.lasso_cv(X, X[:, :3].sum(axis=1) + 0.01 * noise)
    assert 100 <= cv.best_index < len(cv.path) - 1
    assert_allclose(np.diff(np.log(cv.path.alphas)), np.log(0.01) / 99)
    assert_allclose(cv.errors, fl.lasso_cv(X, X[:, :3].sum(axis=1) + 0.01 * noise, alphas=cv.path.alphas).errors)
    with pytest.warns(UserWarning, match="end of the grid"):
        exact = fl.lasso_cv(X, X[:, :3].sum(axis=1))
    assert 1e-4 <= exact.path.alphas[-1] / exact.path.alphas[0] < 1.2e-4


@pytest.mark.parametrize(
    ("family", "loss", "metric"),
    [
        ("binomial", "deviance", lambda y, mean, w: 2 * metrics.log_loss(y, mean, sample_weight=w)),
        ("binomial", "class", lambda y, mean, w: metrics.zero_one_loss(y, mean > 0.5, sample_weight=w)),
        ("binomial", "auc", lambda y, mean, w: 1 - metrics.roc_auc_score(y, mean, sample_weight=w)),
        ("poisson", "deviance", lambda y, mean, w: metrics.mean_poisson_deviance(y, mean, sample_weight=w)),
        ("gaussian", "deviance", lambda y, mean, w: metrics.mean_squared_error(y, mean, sample_weight=w)),
    ],
)
def test_losses_with_weights_and_offsets_match_refits(family, loss, metric):
    X, y = create_correlated_data(90, 12)
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(y / 4)) if family == "poisson" else 1.0 * (y > 3)
    weights = rng.random(90) + 0.1
    offset = np.round(rng.random(90), 1)
    labels = np.arange(90) % 3
    options = {"family": family, "tol": 1e-10}
    cv = fl.lasso_cv(X, y, labels, alphas=6, eps=0.05, loss=loss, sample_weight=weights, offset=offset, **options)

    def fit_predict(train, test):
        path = fl.lasso_path(
            X[train], y[train], cv.path.alphas, sample_weight=weights[train], offset=offset[train], **options
        )
        return path.predict(X[test], offset[test])

    assert_same_errors(cv, compute_refit_errors(fit_predict, y, create_splits(labels), weights, metric))


def test_binomial_folds_are_stratified():
    X, _ = create_correlated_data(100, 4)
    class_fractions = fl.lasso_cv(X, np.arange(100) < 10, family="binomial", alphas=2, loss=lambda y, mean, w: y.mean())
    assert_allclose(class_fractions.fold_errors, 0.1)


def test_many_targets_share_one_alpha():
    X, y = create_correlated_data(50, 9)
    Y = np.c_[y, X[:, 7] - y]
    cv = fl.lasso_cv(X, Y, alphas=9, eps=0.01)
    assert_allclose(cv.errors, np.mean([fl.lasso_cv(X, y, alphas=cv.path.alphas).errors for y in Y.T], axis=0))
    assert cv.best.coef.shape == (2, 9)


def test_ridge_alphas_are_scaled_by_the_training_fraction():
    X, y = create_correlated_data(40, 12)
    splits = list(model_selection.KFold(3).split(X))
    cv = fl.cross_validate(fl.ridge_path, X, y, splits, alphas=[100.0, 10.0, 1.0])

    def fit_predict(train, test):
        return np.array(
            [
                linear_model.Ridge(alpha * len(train) / 40).fit(X[train], y[train]).predict(X[test])
                for alpha in (100, 10, 1)
            ]
        ).T

    assert_same_errors(cv, compute_refit_errors(fit_predict, y, splits, np.ones(40)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 21}, "21 folds"),
        ({"cv": "loo"}, "cv must be a count"),
        ({"cv": [0, 1]}, "one fold label for each"),
        ({"cv": [0] * 20}, "no training rows"),
        ({"cv": [([0, 1], [20])]}, "from 0 to 19"),
        ({"cv": [0, 1] * 10, "cv_groups": [0, 1] * 10}, "count or a splitter"),
        ({"loss": "auc"}, "binomial"),
        ({"loss": "rmse"}, "loss must be one of"),
        ({"l1_ratio": [0.5, 2]}, "l1_ratio"),
        ({"lamda": 1}, "lamda"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fl.lasso_cv(*create_correlated_data(20, 3), **options)
