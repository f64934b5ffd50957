"""Moments give the results of the rows that they summarise."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl

CALLS = {
    "lasso": lambda *data, **options: fl.lasso(*data, alpha=0.05, l1_ratio=0.7, standardize=True, **options),
    "lasso_path": lambda *data, **options: fl.lasso_path(*data, **options)[60],
    "bic": lambda *data, **options: fl.lasso_path(*data, **options).select("bic").best,
    "radius": lambda *data, **options: fl.lasso(*data, radius=0.8, **options),
    "groups": lambda *data, **options: fl.lasso(*data, alpha=0.1, groups=np.arange(8) // 2, tol=1e-12, **options),
    "fista": lambda *data, **options: fl.lasso(*data, alpha=0.1, solver="fista", **options),
    "lars_path": lambda *data, **options: fl.lars_path(*data, **options).select("aic").best,
    "forward_path": lambda *data, **options: fl.forward_path(*data, **options)[4],
    "stagewise_path": lambda *data, **options: fl.stagewise_path(*data, max_steps=50, **options)[-1],
    "ridge": lambda *data, **options: fl.ridge(*data, alpha=3.0, **options),
    "ridge radius": lambda *data, **options: fl.ridge(*data, radius=0.5, **options),
    "ridge_path": lambda *data, **options: fl.ridge_path(*data, **options)[50],
    "ridge_gcv": lambda *data, **options: fl.ridge_gcv(*data, **options).best,
    "ols": fl.ols,
    "gradient_descent": fl.gradient_descent,
}


def create_problem(n=120, p=8, target_count=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=p)
    shape = () if target_count is None else (target_count,)
    return X, X[:, :3] @ rng.normal(size=(3, *shape)) + rng.normal(size=(n, *shape)) + 2, rng.integers(0, 4, n)


def assert_same_fit(actual, expected, tol=1e-7):
    assert_allclose(actual.coef, expected.coef, atol=tol)
    assert_allclose(actual.intercept, expected.intercept, atol=tol)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("intercept", [True, False])
def test_moments_match_the_rows(call, intercept):
    X, y, weights = create_problem()
    moments = sum(fl.Moments.from_arrays(X[k::3], y[k::3], weights[k::3]) for k in range(3))
    expected = CALLS[call](X, y, sample_weight=weights, fit_intercept=intercept)
    assert_same_fit(CALLS[call](moments, fit_intercept=intercept), expected)


def test_chunks_may_be_empty_zero_weight_sparse_or_single_rows():
    X, y, weights = create_problem(target_count=2)
    X[:, 4] = 0.7
    weights[10:20] = 0
    spans = [slice(10, 20), slice(0, 0), slice(0, 1), slice(1, 10), slice(20, None)]
    chunks = ((sp.csr_array(X[span]) if k % 2 else X[span], y[span], weights[span]) for k, span in enumerate(spans))
    moments = fl.Moments.from_chunks(chunks)
    assert (moments.n_samples, moments.weight, moments.n_targets) == (np.count_nonzero(weights), weights.sum(), 2)
    assert_allclose(moments.covariance, np.cov(X.T, aweights=weights, ddof=0), atol=1e-13)
    assert_allclose(moments.y_mean, np.average(y, axis=0, weights=weights))
    assert not moments.covariance[4].any()
    assert_same_fit(fl.lasso(moments, alpha=0.1), fl.lasso(X, y, 0.1, sample_weight=weights))


def test_large_shifts_preserve_accuracy():
    X, y, _ = create_problem()
    X = np.round(X * 1024) / 1024
    moments = fl.Moments.from_chunks((X[k : k + 7] + 1e9, y[k : k + 7]) for k in range(0, len(X), 7))
    assert_allclose(fl.ols(moments).coef, fl.ols(X, y).coef, atol=1e-6)


def test_names_are_kept_and_matched():
    X, y, _ = create_problem(p=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    reader = pd.read_csv(io.StringIO(frame.assign(y=y).to_csv(index=False)), chunksize=25)
    streamed = fl.Moments.from_chunks((chunk.drop(columns="y"), chunk["y"]) for chunk in reader)
    summed = fl.Moments.from_arrays(frame[:50], y[:50]) + fl.Moments.from_arrays(frame[50:][list("cab")], y[50:])
    for moments in (streamed, pickle.loads(pickle.dumps(summed))):
        assert fl.ols(moments).feature_names == ("a", "b", "c")
        assert_same_fit(fl.ols(moments), fl.ols(X, y))
    with pytest.raises(ValueError, match=r"different feature names.*'c', 'd'"):
        summed + fl.Moments.from_arrays(frame.rename(columns={"c": "d"}), y)
    with pytest.raises(ValueError, match=r"3 columns.*2 columns"):
        summed + fl.Moments.from_arrays(X[:, :2], y)


def test_moments_are_immutable():
    moments = fl.Moments.from_arrays(*create_problem())
    original_bytes = pickle.dumps(moments)
    for call in CALLS.values():
        call(moments)
    assert pickle.dumps(moments) == original_bytes
    with pytest.raises(AttributeError):
        moments.n_features = 1
    with pytest.raises(ValueError, match="read-only"):
        moments.covariance[0, 0] = 1


@pytest.mark.parametrize("target_count", [None, 2])
def test_from_gram_matches_the_rows(target_count):
    X, y, _ = create_problem(target_count=target_count)
    X[:, 4] = 0.7
    X[:, 5] = X[:, 0]
    means = (X.mean(axis=0), y.mean(axis=0))
    Xc = X - X.mean(axis=0)
    yc = y - y.mean(axis=0)
    uncentred_products = (X.T @ X, X.T @ y, y.T @ y, len(X))
    Xc[:, 4] = 0
    centred = fl.Moments.from_gram(Xc.T @ Xc, Xc.T @ yc, (yc * yc).sum(axis=0), len(X), *means, centred=True)
    for moments in (fl.Moments.from_gram(*uncentred_products, *means), centred):
        assert_same_fit(fl.ridge(moments, alpha=2, standardize=True), fl.ridge(X, y, 2, standardize=True))
    without_means = fl.Moments.from_gram(*uncentred_products) + fl.Moments.from_arrays(X, y)
    assert_same_fit(fl.ridge(without_means, alpha=2, fit_intercept=False), fl.ridge(X, y, 1, fit_intercept=False))
    with pytest.raises(ValueError, match="fit_intercept=False"):
        fl.ridge(without_means, alpha=2)


def test_from_gram_accepts_exact_fits_of_wide_data_in_single_precision():
    X, y, _ = create_problem(n=10, p=30)
    X = X.astype("f4")
    y = y.astype("f4")
    moments = fl.Moments.from_gram(X.T @ X, X.T @ y, y @ y, 10, X.mean(axis=0), y.mean())
    assert_same_fit(fl.lasso(moments, alpha=0.1), fl.lasso(X, y, 0.1), 1e-4)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"XtX": [[2, 1], [0, 2]]}, "XtX is not symmetric"),
        ({"XtX": [[1, 2], [2, 1]]}, "XtX is not positive semi-definite"),
        ({"XtX": [[-1e-20, 0], [0, 1]]}, "XtX is not positive semi-definite"),
        ({"XtX": [1, 2]}, "XtX must be a square"),
        ({"Xty": [1, np.nan]}, "Xty holds NaN"),
        ({"Xty": [1, 2, 3]}, "Xty must have shape"),
        ({"yty": 0.1}, "yty is too small"),
        ({"yty": [1, 2]}, "yty must hold"),
        ({"n": 0}, "n must be at least 1"),
        ({"x_mean": [0, 0]}, "both x_mean and y_mean"),
        ({"x_mean": [9, 9], "y_mean": 0}, "centred=True"),
    ],
)
def test_inconsistent_products_are_rejected(overrides, message):
    with pytest.raises(ValueError, match=message):
        fl.Moments.from_gram(**{"XtX": [[2, 1], [1, 2]], "Xty": [1, 1], "yty": 5, "n": 4} | overrides)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda moments: fl.lasso(moments, 0.1), "already holds y"),
        (lambda moments: fl.lasso_path(moments, sample_weight=np.ones(120)), "no rows for sample_weight"),
        (lambda moments: fl.lasso_path(moments, offset=np.ones(120)), "no rows for an offset"),
        (lambda moments: fl.lasso_path(moments, family="poisson"), "needs the rows"),
        (lambda moments: fl.lasso_cv(moments), "holds out rows"),
        (lambda moments: fl.ridge_gcv(moments, criterion="loo"), "needs the rows"),
        (lambda moments: fl.ols(moments, solver="qr"), "needs the rows"),
    ],
)
def test_operations_that_need_rows_are_rejected(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(fl.Moments.from_arrays(*create_problem()))


def test_stream_errors_report_the_global_row_index():
    X, y, _ = create_problem()
    X[77, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*row 77, column 2"):
        fl.Moments.from_chunks((X[k : k + 30], y[k : k + 30]) for k in range(0, 120, 30))
    with pytest.raises(ValueError, match="no rows"):
        fl.Moments.from_chunks([])
    with pytest.raises(TypeError, match="Each chunk"):
        fl.Moments.from_chunks([X])
