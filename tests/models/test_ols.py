import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from tests.references import nist
from tests.references.ridge import solve_exact_ridge

SOLVERS = ["auto", "normal", "qr", "svd"]


def create_problem(n, p):
    rng = np.random.default_rng(0)
    X = np.round((rng.standard_normal((n, p)) + 1) * 1024) / 1024  # so that sums of columns are exact
    return X, X[:, 0] + rng.standard_normal(n)


@pytest.mark.parametrize("name", nist.NAMES)
@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
def test_fit_matches_nist_certified_values(data_directory, name, solver):
    X, y, has_intercept, estimates, errors = nist.read_dataset(data_directory, name)
    fit = fl.ols(X, y, solver, fit_intercept=has_intercept)
    first_index = 1 - has_intercept
    assert fit.rank == X.shape[1]
    assert nist.count_correct_digits(np.r_[fit.intercept, fit.coef][first_index:], estimates) >= (
        7 if name == "Filip" else 13
    )
    actual = np.r_[fit.intercept_standard_error or 0.0, fit.standard_errors][first_index:]
    assert nist.count_correct_digits(actual, errors) >= (7 if name == "Filip" else 9)


def test_normal_equations_reject_filip(data_directory):
    with pytest.raises(ValueError, match="ill-conditioned"):
        fl.ols(*nist.read_dataset(data_directory, "Filip")[:2], "normal")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 5), (12, 11), (8, 20), (9000, 4)])
def test_weighted_fits_are_exact(solver, form, fit_intercept, shape):
    X, y = create_problem(*shape)
    options = {"sample_weight": np.arange(1, len(y) + 1) % 13, "fit_intercept": fit_intercept}
    fit = fl.ols(form(X), y, solver, **options)
    exact = solve_exact_ridge(X, y, 0, **options)
    assert_allclose([fit.intercept, *fit.coef], [exact.intercept, *exact.coef], atol=1e-12, rtol=1e-11)
    assert fit.rank == round(exact.df) - fit_intercept
    assert fit.gap < 1e-20


@pytest.mark.parametrize("solver", SOLVERS)
def test_standard_errors_of_multiple_targets_match_the_formula(solver):
    X, y = create_problem(40, 5)
    Y = np.c_[y, y**2]
    weights = np.arange(40) % 4
    Z = np.c_[np.ones(40), X]
    fit = fl.ols(X, Y, solver, sample_weight=weights)
    inverse = np.linalg.inv((Z.T * weights) @ Z)
    assert_allclose(np.c_[fit.intercept, fit.coef], (inverse @ (Z.T * weights) @ Y).T)
    variance = weights @ (Y - fit.predict(X)) ** 2 / (30 - 6)
    expected = np.sqrt(np.outer(variance, inverse.diagonal()))
    assert_allclose(np.c_[fit.intercept_standard_error, fit.standard_errors], expected)
    assert fl.ols(X[:6], y[:6], solver).standard_errors is None


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", ["shifted copy", "one-hot", "scaled copy", "repeated row"])
def test_singular_data_gives_the_minimum_norm(solver, kind):
    X, y = create_problem(*((8, 20) if kind == "repeated row" else (30, 6)))
    if kind == "one-hot":
        X[:, :3] = np.arange(30)[:, None] % 3 == np.arange(3)
    elif kind == "repeated row":
        X[1] = X[0]
    else:
        X[:, 2] = X[:, 1] + 5 if kind == "shifted copy" else X[:, 1] * 2.0**20
    fit = fl.ols(X, y, solver)
    exact = solve_exact_ridge(X, y, 0)
    assert fit.rank == round(exact.df) - 1
    assert_allclose(fit.coef, exact.coef, atol=1e-12, rtol=1e-9)
    unit_standard_errors = np.linalg.norm([solve_exact_ridge(X, unit, 0).coef for unit in np.eye(len(y))], axis=0)
    assert_allclose(
        fit.standard_errors, unit_standard_errors * np.sqrt(exact.rss / (len(y) - exact.df)), rtol=1e-6, atol=1e-12
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_rounded_shift_is_still_a_dependence(solver):
    X = np.random.default_rng(0).standard_normal((50, 3))
    X[:, 2] = X[:, 1] + 5
    fit = fl.ols(X, X[:, 0] + 2 * X[:, 1], solver)
    assert fit.rank == 2
    assert_allclose(fit.coef, 1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_scale_and_offset_do_not_decide_the_rank(solver):
    X, y = create_problem(30, 4)
    scale = np.array([1, 1e-9, 1e9, 1])
    fit = fl.ols(X * scale + [0, 0, 0, 1e9], y, solver)
    assert fit.rank == 4
    assert_allclose(fit.coef * scale, fl.ols(X, y).coef, rtol=1e-12)


def test_near_dependence_below_the_precision_of_the_gram_keeps_full_rank():
    X, y = create_problem(30, 4)
    X[:, 1] = X[:, 0] + 1e-9 * X[:, 1]
    fit = fl.ols(X, y)
    assert fit.rank == 4
    assert_allclose(fit.coef, solve_exact_ridge(X, y, 0).coef, rtol=1e-10)


def test_empty_sparse_columns_are_excluded():
    X, y = create_problem(30, 4)
    X[:, 3] += 1e6
    fit = fl.ols(sp.hstack([sp.csc_array((30, 100_000)), sp.csc_array(X)]), y)
    expected = fl.ols(X, y)
    assert list(fit.support) == list(range(100_000, 100_004))
    assert fit.rank == 4
    assert_allclose([fit.intercept, *fit.coef[-4:]], [expected.intercept, *expected.coef])
    assert_allclose(fit.standard_errors[-4:], expected.standard_errors)


def test_ames_is_singular(load_dataset):
    X, y = load_dataset("ames")
    fit = fl.ols(X, y)
    svd_fit = fl.ols(X, y, "svd")
    assert (
        fit.rank
        == svd_fit.rank
        == np.linalg.matrix_rank((X - X.mean(axis=0, dtype=float)) / X.std(axis=0, dtype=float))
    )
    assert_allclose(fit.coef, svd_fit.coef, rtol=1e-6, atol=1e-9 * np.abs(fit.coef).max())


@pytest.mark.parametrize("solver", SOLVERS)
def test_degenerate_data_gives_the_null_model(solver):
    X, y = create_problem(10, 3)
    for data, target in ((X, np.full(10, 0.7)), (0 * X, y), (X[:1], y[:1])):
        fit = fl.ols(data, target, solver)
        assert not fit.coef.any()
        assert fit.gap == 0
        assert_allclose(fit.intercept, target.mean())


def test_invalid_input_is_rejected():
    with pytest.raises(ValueError, match="solver"):
        fl.ols(*create_problem(10, 3), "lu")
    with pytest.raises(ValueError, match="GB"):
        fl.ols(sp.eye(50_000), np.ones(50_000))
