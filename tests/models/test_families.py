"""A new family needs only a kernel, a class and a registration."""

import math
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import GammaRegressor
from sklearn.metrics import mean_gamma_deviance

import fastlasso as fl
from fastlasso._families.base import Family
from fastlasso._families.registry import FAMILIES
from fastlasso._kernels.losses.rows import HESSIAN_WEIGHT_SUM, LOSS, MAX_VARIANCE, RESIDUAL_SUM


@numba.njit
def evaluate_gamma_loss(rows, intercepts, predictors, hessian_weights, sums):
    for model in range(len(intercepts)):
        for i in range(len(rows.y)):
            log_mean = max(predictors[model, i] + intercepts[model] + rows.offset[i], -300.0)
            ratio = rows.y[i] * math.exp(-log_mean)
            variance = max(ratio, rows.min_variance)
            predictors[model, i] = rows.weights[i] * (ratio - 1.0)
            hessian_weights[model, i] = rows.weights[i] * variance
            sums[model, LOSS] += rows.weights[i] * (ratio + log_mean)
            sums[model, RESIDUAL_SUM] += predictors[model, i]
            sums[model, HESSIAN_WEIGHT_SUM] += hessian_weights[model, i]
            if rows.weights[i] > 0.0:
                sums[model, MAX_VARIANCE] = max(sums[model, MAX_VARIANCE], variance)


class Gamma(Family):
    """l = y exp(-eta) + eta. Its log link is not canonical."""

    name = "gamma"
    evaluate_loss = staticmethod(evaluate_gamma_loss)

    def check_range(self, targets):
        if targets.min() <= 0:
            raise ValueError("family='gamma' needs y > 0.")

    def compute_null_intercept(self, y_mean):
        return math.log(y_mean)

    def compute_mean(self, linear_predictor):
        return np.exp(linear_predictor)

    def compute_losses(self, y, linear_predictor):
        return y * np.exp(-linear_predictor) + linear_predictor

    def compute_saturated_losses(self, y):
        return 1 + np.log(y)


@pytest.fixture
def gamma_data(monkeypatch):
    monkeypatch.setitem(FAMILIES, Gamma.name, Gamma())
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 15))
    return X, rng.gamma(4.0, np.exp(2 + 0.6 * X[:, 0] - 0.4 * X[:, 1]) / 4.0)


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
def test_a_registered_family_has_an_optimal_path(gamma_data, form):
    X, y = gamma_data
    path = fl.lasso_path(form(X), y, 30, 0.01, family="gamma", tol=1e-10)
    assert path.family == "gamma"
    assert path.converged.all()
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]
    for fit in path:
        mean = fit.predict(X)
        residuals = y / mean - 1
        gradient = residuals @ X / len(y)
        assert_allclose(residuals.mean(), 0, atol=1e-8)
        assert_allclose(gradient[fit.support], fit.alpha * np.sign(fit.coef[fit.support]), atol=1e-8)
        assert np.abs(gradient).max() <= fit.alpha + 1e-8
    assert_allclose(path.deviances[-1], len(y) * mean_gamma_deviance(y, mean))


def test_a_registered_family_matches_scikit_learn(gamma_data):
    X, y = gamma_data
    expected = GammaRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, y)
    actual = fl.lasso(X, y, 0.1, l1_ratio=0, family="gamma", tol=1e-10)
    assert_allclose(actual.coef, expected.coef_, atol=1e-6)


def test_a_registered_family_is_cross_validated_by_its_deviance(gamma_data):
    X, y = gamma_data
    labels = np.arange(len(y)) % 4
    selection = fl.lasso_cv(X, y, labels, alphas=[0.3, 0.1, 0.02], family="gamma", tol=1e-10)
    fold_errors = []
    for label in range(4):
        is_test = labels == label
        path = fl.lasso_path(X[~is_test], y[~is_test], [0.3, 0.1, 0.02], family="gamma", tol=1e-10)
        fold_errors.append([mean_gamma_deviance(y[is_test], mean) for mean in path.predict(X[is_test]).T])
    assert_allclose(selection.errors, np.mean(fold_errors, axis=0), rtol=1e-6)


def test_a_registered_family_checks_its_response_and_metrics(gamma_data):
    X, y = gamma_data
    with pytest.raises(ValueError, match="y > 0"):
        fl.lasso(X, -y, 0.1, family="gamma")
    with pytest.raises(ValueError, match="loss='auc' is for family='binomial', not 'gamma'"):
        fl.lasso_cv(X, y, family="gamma", loss="auc")


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_a_family_compiles_no_kernel_of_another():
    code = (
        "import numpy as np, fastlasso as fl\n"
        "from fastlasso._kernels.losses import binomial, poisson\n"
        "fl.lasso(np.eye(4), [0, 1, 2, 5], 0.1, family='poisson')\n"
        "print(len(binomial.evaluate_binomial_loss.signatures), len(poisson.evaluate_poisson_loss.signatures))"
    )
    directory = Path(fl.__file__).parent.parent
    result = subprocess.run([sys.executable, "-c", code], cwd=directory, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["0", "1"]
