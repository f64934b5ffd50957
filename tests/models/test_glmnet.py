"""Agreement with glmnet, by the conversions in docs/from-glmnet.md. tests/references/glmnet.R made the values."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlasso as fl

GLMNET = json.loads((Path(__file__).parents[1] / "references" / "glmnet.json").read_text())

ROW_NUMBERS = np.arange(1, 121)
COLUMN_NUMBERS = np.arange(1, 13)
X = COLUMN_NUMBERS * np.sin(np.outer(ROW_NUMBERS**2, np.sqrt(COLUMN_NUMBERS + 0.5))) + np.cos(ROW_NUMBERS)[:, None]
y = 3 * X[:, 0] - X[:, 1] + 0.4 * X[:, 4] + 4 * np.sin(ROW_NUMBERS**2)
FOLDS = np.arange(120) % 7
GRID = 2 * 0.8 ** np.arange(25)


def assert_same_model(fit, expected):
    assert_allclose([fit.intercept, *fit.coef], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "response", "grid"),
    [("gaussian", y, GRID), ("binomial", y > 0, GRID / 10), ("poisson", np.floor(np.exp(y / 5)), GRID / 2)],
    ids=["gaussian", "binomial", "poisson"],
)
def test_cross_validation_matches_glmnet(family, response, grid):
    cv = fl.lasso_cv(X, response, cv=FOLDS, alphas=grid, standardize=True, family=family, tol=1e-12)
    expected = GLMNET[family]
    assert_allclose(cv.errors, expected["cvm"], rtol=1e-6)
    assert_allclose(cv.standard_errors, expected["cvsd"], rtol=1e-6)
    assert_allclose([cv.best.alpha, cv.best_1se.alpha], expected["chosen"])
    assert_same_model(cv.best_1se, expected["coef"])


def test_gaussian_ridge_term_is_divided_by_the_std_of_y():
    l1 = 0.5 * 0.3
    l2 = 0.5 * 0.7 / y.std()
    assert_same_model(fl.lasso(X, y, l1 + l2, l1_ratio=l1 / (l1 + l2), standardize=True), GLMNET["elastic_net"])
    assert_same_model(fl.ridge(X, y, len(y) * 0.5 / y.std(), standardize=True), GLMNET["ridge"])


def test_binomial_elastic_net_needs_no_conversion():
    fit = fl.lasso(X, y > 0, 0.05, l1_ratio=0.3, family="binomial", standardize=True, tol=1e-14)
    assert_same_model(fit, GLMNET["binomial_elastic_net"])


def test_penalty_factors_are_rescaled_to_a_mean_of_one():
    factors = np.append(np.arange(11), np.inf)
    factors /= np.where(np.isinf(factors), 1, factors).mean()
    assert_same_model(fl.lasso(X, y, 0.5, penalty_factor=factors, standardize=True), GLMNET["factors"])


def test_exclude_counts_as_a_penalty_factor_of_one():
    factors = np.where(COLUMN_NUMBERS == 2, np.inf, 1)
    assert_same_model(fl.lasso(X, y, 0.5, penalty_factor=factors, standardize=True), GLMNET["exclude"])


def test_limits_are_in_the_units_of_x():
    assert_same_model(fl.lasso(X, y, 0.1, bounds=(-0.5, 2), standardize=True), GLMNET["limits"])


def test_poisson_elastic_net_needs_no_conversion():
    fit = fl.lasso(X, np.floor(np.exp(y / 5)), 0.05, l1_ratio=0.3, family="poisson", standardize=True, tol=1e-14)
    assert_same_model(fit, GLMNET["poisson_elastic_net"])


def test_multitask_elastic_net_needs_no_conversion():
    fit = fl.lasso(X, np.c_[y, np.floor(np.exp(y / 5))], 0.5, l1_ratio=0.3, multitask=True, standardize=True, tol=1e-14)
    assert_allclose(np.c_[fit.intercept, fit.coef].ravel(), GLMNET["multitask_elastic_net"], atol=1e-6)  # ~ sqrt(tol)


def test_ridge_term_is_divided_by_the_weighted_deviation_of_y_minus_offset():
    weights = np.arange(120) % 4 + 1
    offset = np.cos(ROW_NUMBERS)
    y_std = np.sqrt(np.cov(y - offset, aweights=weights, ddof=0))
    alpha = 0.15 + 0.35 / y_std
    options = {"standardize": True, "sample_weight": weights}
    fit = fl.lasso(X, y, alpha, l1_ratio=0.15 / alpha, offset=offset, **options)
    assert_same_model(fit, GLMNET["weighted_elastic_net"])
    assert_same_model(fl.ridge(X, y - offset, weights.sum() * 0.5 / y_std, **options), GLMNET["weighted_ridge"])


def test_columns_are_scaled_by_their_centred_deviation_without_an_intercept():
    column_std = X.std(axis=0)
    options = {"fit_intercept": False, "penalty_factor": column_std, "tol": 1e-14}
    assert_same_model(fl.lasso(X + 2, y + 5, 0.5, **options), GLMNET["no_intercept"])
    assert_same_model(fl.lasso(X + 2, y > 0, 0.05, family="binomial", **options), GLMNET["no_intercept_binomial"])
    alpha = 0.15 + 0.35 / np.sqrt(np.mean((y + 5) ** 2))
    fit = fl.lasso((X + 2) / column_std, y + 5, alpha, l1_ratio=0.15 / alpha, fit_intercept=False)
    assert_allclose(fit.coef / column_std, GLMNET["no_intercept_elastic_net"][1:], rtol=1e-6)


@pytest.mark.parametrize(("loss", "shift", "factor"), [("mse", 0, 2), ("mae", 0, 2), ("class", 0, 1), ("auc", 1, -1)])
@pytest.mark.filterwarnings("ignore:The best alpha")
def test_binomial_losses_match_glmnet_after_conversion(loss, shift, factor):
    cv = fl.lasso_cv(X, y > 0, cv=FOLDS, alphas=GRID / 10, standardize=True, family="binomial", loss=loss, tol=1e-12)
    assert_allclose(shift + factor * cv.errors, GLMNET[loss], rtol=1e-6)


def test_glmnet_path_is_a_prefix_of_the_default_path():
    path = fl.lasso_path(X, y, standardize=True)
    length = len(GLMNET["lambda"])
    assert length < len(path)
    assert_allclose(path.alphas[:length], GLMNET["lambda"], rtol=1e-8)
    assert path.n_nonzero[:length].tolist() == GLMNET["df"]
    assert_allclose(path.r2[:length], GLMNET["dev_ratio"], atol=1e-8)


def test_dfmax_keeps_one_model_more_than_max_features():
    *within_limit, last = GLMNET["df_with_dfmax_3"]
    assert last > 3
    assert fl.lasso_path(X, y, standardize=True, max_features=3).n_nonzero.tolist() == within_limit


def test_default_depth_differs_only_for_square_x():
    paths = [fl.lasso_path(X[:row_count], y[:row_count], standardize=True) for row_count in (11, 12, 13)]
    assert_allclose([path.alphas[-1] / path.alphas[0] for path in paths], [1e-2, 1e-2, 1e-4])
    assert_allclose(GLMNET["depths"], [1e-2, 1e-4, 1e-4])


def test_relaxed_one_standard_error_rule_searches_all_gammas_in_glmnet():
    cv = fl.lasso_cv(X, y, cv=FOLDS, alphas=GRID, standardize=True, relax=True)
    limit = cv.errors[cv.best_index] + cv.standard_errors[cv.best_index]
    fits = [candidate.path[index] for candidate in cv.candidates for index in np.flatnonzero(candidate.errors <= limit)]
    fit = max(fits, key=lambda fit: (fit.alpha, fit.gamma))
    assert_allclose([cv.best.alpha, cv.best.gamma], GLMNET["relaxed_min"])
    assert_allclose([fit.alpha, fit.gamma], GLMNET["relaxed_1se"])
    assert cv.best_1se.gamma == cv.best.gamma
