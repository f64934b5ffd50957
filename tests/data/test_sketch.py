"""A sketched gradient pass gives the same screening decisions as an exact pass."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._data import sketch
from fastlasso._data.design import GradientRequest, ScreeningThresholds
from fastlasso._data.factory import create_design
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._numerics.plan import force_plan


def create_wide_problem(seed, n=60, p=3000):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 3) * rng.uniform(0.2, 5, p)
    return rng, X, X[:, :8] @ rng.normal(size=8) + rng.normal(size=n)


@pytest.mark.parametrize("request_count", [1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_gradient_is_exact_unless_below_its_threshold(seed, request_count):
    rng, X, y = create_wide_problem(seed)
    sample_weight = rng.integers(0, 4, len(y)).astype(float)
    path = fl.lasso_path(X, y, sample_weight=sample_weight)
    coefs = path.coefs[70:86]
    alphas = path.alphas[70:86]
    design = create_design(X, y, sample_weight, True)
    working_set = design.create_working_set()
    p = X.shape[1]
    working_set.update_columns(None, np.flatnonzero(coefs.any(axis=0)))
    column_std = np.sqrt(design.summary.x_variance)
    parameters = PenaltyParameters(
        rng.uniform(0.95, 1.5, p), np.zeros(p), np.full(p, -np.inf), np.full(p, np.inf), column_std
    )
    request = GradientRequest(working_set, coefs[:, working_set.columns].copy(), 0)

    exact = design.compute_gradients([request])[0].gradient.copy()
    request = request._replace(thresholds=ScreeningThresholds(parameters, alphas))
    with force_plan(use_sketch=True):
        results = design.compute_gradients([request] * request_count)
    for result in results:
        is_approximate = np.abs(result.gradient - exact) > 1e-11 * column_std[:, None] * y.std()
        is_below_threshold = np.maximum(np.abs(exact), np.abs(result.gradient)) < parameters.l1[:, None] * alphas
        assert is_approximate.any()
        assert is_below_threshold[is_approximate].all()
        assert not is_approximate[working_set.columns].any()


@pytest.mark.parametrize("function", [fl.lasso_path, fl.lasso_cv])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True, "l1_ratio": 0.5},
        {"bounds": (0, 0.3)},
        {"family": "binomial"},
        {"fit_intercept": False},
    ],
    ids=str,
)
def test_results_do_not_depend_on_the_sketch(function, options):
    rng, X, y = create_wide_problem(7)
    y = y > np.median(y) if "family" in options else y
    results = []
    options = options | {"sample_weight": rng.uniform(0.1, 2, len(y)), "penalty_factor": rng.uniform(0.5, 2, 3000)}
    for use_sketch in (False, True):
        with force_plan(use_sketch=use_sketch):
            results.append(function(X, y, tol=1e-11, **options))
    if function is fl.lasso_cv:
        assert_allclose(results[1].errors, results[0].errors, rtol=1e-5)
        results = [result.path for result in results]
    assert_allclose(results[1].coefs, results[0].coefs, atol=1e-5)
    assert results[1].gaps.max() <= 1e-11


@pytest.mark.parametrize(("eigenvalue", "info"), [(0.0, 1), (np.nan, 0)])
def test_failed_eigendecomposition_falls_back_to_the_exact_pass(eigenvalue, info, monkeypatch):
    _, X, y = create_wide_problem(0)
    expected = fl.lasso_path(X, y, tol=1e-11)
    dsyevd = mock.Mock(side_effect=lambda gram: (np.full(len(gram), eigenvalue), np.zeros(gram.shape), info))
    monkeypatch.setattr(sketch, "dsyevd", dsyevd)
    with force_plan(use_sketch=True):
        assert_allclose(fl.lasso_path(X, y, tol=1e-11).coefs, expected.coefs, atol=1e-5)
    assert dsyevd.called
