"""ridge_gcv near interpolation: repeated rows, and nearly square X."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._solvers.least_squares import direct
from tests.references.ridge import solve_exact_ridge

ALPHAS = np.geomspace(1e4, 1e-8, 25)
SELECTORS = {
    "gcv": lambda X, y: fl.ridge_gcv(X, y).best,
    "loo": lambda X, y: fl.ridge_gcv(X, y, criterion="loo").best,
    "list": lambda X, y: fl.ridge_gcv(X, y, ALPHAS).best,
    "loo list": lambda X, y: fl.ridge_gcv(X, y, ALPHAS, "loo").best,
    "count": lambda X, y: fl.ridge_gcv(X, y, 40).best,
    "moments": lambda X, y: fl.ridge_gcv(fl.Moments.from_arrays(X, y)).best,
    "krylov": lambda X, y: fl.ridge_gcv(sp.csc_array(X), y, solver="krylov").best,
}


def create_problem(seed, column_count, noise=1.0, copy_count=0, perturbation=0.0):
    """Return X, y and the true coefficients, for 100 distinct rows followed by the copies."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((100, column_count))
    coef = 0.5 * rng.standard_normal(column_count) / np.sqrt(column_count)
    data = np.c_[X, X @ coef + noise * rng.standard_normal(100)]
    copies = data[np.arange(copy_count) % 100] + perturbation * rng.standard_normal((copy_count, column_count + 1))
    data = np.vstack((data, copies))
    return data[:, :-1], data[:, -1], coef


def compute_risk_ratio(fit, X, y, coef):
    """Return the expected squared error on a new row, over that of the oracle alpha."""
    oracle_risk = 1 + ((fl.ridge_path(X, y, ALPHAS).coefs - coef) ** 2).sum(axis=1).min()
    return (1 + ((fit.coef - coef) ** 2).sum()) / oracle_risk


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize(("copy_count", "perturbation"), [(1, 0), (1, 1e-8), (30, 1e-3), (100, 0), (200, 1e-6)])
def test_copies_do_not_select_interpolation(selector, copy_count, perturbation):
    for seed in range(3):
        X, y, coef = create_problem(seed, 110, copy_count=copy_count, perturbation=perturbation)
        assert compute_risk_ratio(SELECTORS[selector](X, y), X, y, coef) < 1.3


@pytest.mark.parametrize("selector", ["gcv", "loo", "list", "moments"])
@pytest.mark.parametrize("column_count", [98, 99])
def test_nearly_square_matrix_does_not_select_interpolation(selector, column_count):
    for seed in range(40):
        X, y, coef = create_problem(seed, column_count)
        assert compute_risk_ratio(SELECTORS[selector](X, y), X, y, coef) < 1.5


@pytest.mark.parametrize("criterion", ["gcv", "loo"])
def test_exact_copies_equal_summed_weights_with_several_targets(criterion):
    X, y, _ = create_problem(0, 110, copy_count=40)
    Y = np.c_[y, y**2]
    weights = np.random.default_rng(0).integers(0, 4, 140)
    actual = fl.ridge_gcv(X, Y, criterion=criterion, sample_weight=weights)
    summed_weights = np.bincount(np.arange(140) % 100, weights)
    expected = fl.ridge_gcv(X[:100], Y[:100], criterion=criterion, sample_weight=summed_weights)
    assert_allclose(actual.best.alpha, expected.best.alpha, rtol=1e-5)
    errors = fl.ridge_gcv(X, Y, actual.path.alphas, criterion, sample_weight=weights).errors
    assert_allclose(actual.errors, errors)
    assert actual.best_index == errors.argmin()
    assert actual.path.n_samples == np.count_nonzero(weights)


def test_near_copies_stay_in_the_fitted_model():
    X, y, _ = create_problem(0, 110, copy_count=30, perturbation=1e-2)
    best = fl.ridge_gcv(X, y).best
    assert_allclose(best.coef, fl.ridge(X, y, best.alpha).coef, atol=1e-12)


@pytest.mark.parametrize("criterion", ["gcv", "loo"])
def test_explicit_alphas_keep_the_formula_on_all_rows(criterion):
    X, y, _ = create_problem(1, 20)
    rows = np.r_[:12, :12]
    alphas = [30.0, 1.0, 1e-8]
    selection = fl.ridge_gcv(X[rows], y[rows], alphas, criterion)
    expected = [getattr(solve_exact_ridge(X[rows], y[rows], alpha), criterion) for alpha in alphas]
    assert_allclose(selection.errors, expected, rtol=1e-5)
    assert selection.errors.argmin() == 2
    assert selection.best_index == fl.ridge_gcv(X[:12], y[:12], np.divide(alphas, 2), criterion).best_index == 0


@pytest.mark.parametrize("alphas", [None, ALPHAS])
@pytest.mark.parametrize("criterion", ["gcv", "loo"])
def test_estimator_does_not_select_interpolation(alphas, criterion):
    X, y, _ = create_problem(0, 110, copy_count=100)
    assert fl.RidgeCV(alphas, criterion=criterion).fit(X, y).alpha_ > 50


@pytest.mark.parametrize("selector", ["gcv", "loo", "list", "moments"])
@pytest.mark.parametrize("column_count", [20, 95, 98])
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("max_scale", [1, 1e3])
def test_low_noise_selects_a_small_alpha(selector, column_count, noise, max_scale):
    X, y, coef = create_problem(0, column_count, noise)
    scales = np.geomspace(1, max_scale, column_count)
    assert ((SELECTORS[selector](X * scales, y).coef * scales - coef) ** 2).sum() < 1e-3


@pytest.mark.parametrize("replicate_count", [3, 10, 50])
def test_noise_free_factor_is_fitted_exactly(replicate_count):
    rng = np.random.default_rng(0)
    X = np.eye(10)[rng.integers(0, 10, 10 * replicate_count)]
    assert fl.ridge_gcv(X, X @ rng.standard_normal(10)).best.r2 > 1 - 1e-6


def test_basehock_needs_one_eigendecomposition(load_dataset, monkeypatch):
    monkeypatch.delattr(direct, "create_svd_solver")
    assert_allclose(fl.ridge_gcv(*load_dataset("basehock")).best.alpha, 71.0, rtol=0.02)  # 71.04 without the 3 copies
