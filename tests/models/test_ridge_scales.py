"""Ridge and least squares on large columns, ill-conditioned columns and extreme magnitudes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._solvers.least_squares import dispatch, svd
from fastlasso._solvers.least_squares import radius as radius_search
from tests.references.ridge import compute_exact_gap, solve_exact_ridge

COLUMN_SCALES = {
    "one": lambda count: np.r_[1e4, np.ones(count - 1)],
    "one huge": lambda count: np.r_[1e12, np.ones(count - 1)],
    "several": lambda count: np.r_[np.geomspace(1e2, 1e9, 20), np.ones(count - 20)],
    "graded": lambda count: np.geomspace(1e9, 1, count),
    "mostly large": lambda count: np.r_[np.full(90, 1e7), np.ones(count - 90)],
}


@pytest.mark.parametrize("shape", [(300, 120), (150, 300)])
@pytest.mark.parametrize("kind", COLUMN_SCALES)
def test_krylov_matches_the_decomposition_with_large_columns(shape, kind, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_FACTORED_SPARSE_RANK", 0)  # no direct fallback
    rng = np.random.default_rng(0)
    X = sp.random_array(shape, density=0.1, format="csc", rng=rng)
    y = X @ rng.standard_normal(shape[1]) + rng.standard_normal(shape[0])
    X = X @ sp.diags_array(COLUMN_SCALES[kind](shape[1]))
    expected = fl.ridge_gcv(X, y, solver="direct")
    actual = fl.ridge_gcv(X, y, solver="krylov")
    reference = fl.ridge_gcv(X, y, actual.path.alphas, solver="direct")
    assert actual.estimate_errors is not None
    assert reference.errors[actual.best_index] < 1.05 * expected.errors.min()
    assert_allclose(actual.path.predict(X), reference.path.predict(X), atol=1e-4)
    assert fl.ridge_path(X, y, solver="krylov").r2[-1] > expected.best.r2 - 1e-3
    alpha = 2 * expected.best.alpha
    direct = fl.ridge(X, y, alpha, solver="direct")
    radius = np.linalg.norm(direct.coef)
    for fit in (fl.ridge(X, y, alpha, solver="krylov"), fl.ridge(X, y, radius=radius, solver="krylov")):
        assert fit.n_iter > 0
        assert_allclose(fit.alpha, alpha, rtol=1e-4)
        assert_allclose(fit.coef, direct.coef, atol=1e-5 * radius)


@pytest.mark.parametrize("solver", ["direct", "krylov"])
def test_unmet_radius_is_not_converged(solver, monkeypatch):
    monkeypatch.setattr(radius_search, "find_radius_shifts", lambda path_solver, radius: np.ones(1))
    X = np.random.default_rng(0).standard_normal((30, 4))
    with pytest.warns(fl.ConvergenceWarning):
        assert not fl.ridge(X, X[:, 0], radius=0.01, solver=solver).converged


@pytest.mark.parametrize("solver", ["direct", "krylov"])
@pytest.mark.parametrize("condition", [1e6, 1e12])
def test_gcv_finds_signal_in_small_singular_values(solver, condition):
    rng = np.random.default_rng(0)
    left_vectors = np.linalg.qr(rng.standard_normal((60, 20)))[0]
    X = (left_vectors * np.geomspace(1, 1 / condition, 20)) @ np.linalg.qr(rng.standard_normal((20, 20)))[0]
    y = left_vectors[:, :17].sum(axis=1) + 0.05 * rng.standard_normal(60)
    min_error = min(solve_exact_ridge(X, y, alpha).gcv for alpha in np.geomspace(1e-26, 1, 27))
    assert solve_exact_ridge(X, y, fl.ridge_gcv(X, y, solver=solver).best.alpha).gcv < 1.02 * min_error


def create_ill_conditioned_problem(kind, parameter):
    rng = np.random.default_rng(0)
    if kind == "timestamps":
        start = 1.7e9 + 1e7 * rng.standard_normal(60)
        duration = rng.exponential(1, 60)
        return np.c_[start, start + parameter * duration], duration + 0.1 * rng.standard_normal(60)
    year = np.linspace(1990, 2020, 60)
    return year[:, None] ** np.arange(1, parameter + 1), np.sin(0.31 * year) + 0.01 * rng.standard_normal(60)


@pytest.mark.filterwarnings("ignore::fastlasso.ConvergenceWarning")
@pytest.mark.parametrize("alpha", [1e3, 1.0, 1e-6, 0.0])
@pytest.mark.parametrize(
    "problem", [("timestamps", 1e3), ("timestamps", 1), ("timestamps", 1e-3), *(("powers", k) for k in range(2, 6))]
)
def test_gap_bounds_the_exact_excess(problem, alpha):
    X, y = create_ill_conditioned_problem(*problem)
    direct_fits = [
        fl.ridge(X, y, alpha),
        fl.ridge_path(X, y, [alpha])[0],
        fl.ridge(fl.Moments.from_arrays(X, y), alpha=alpha),
    ]
    iterative_fits = [
        fl.ridge(X, y, alpha, solver="krylov", max_iter=500),
        fl.ridge_path(sp.csc_array(X), y, [alpha], solver="krylov", max_iter=500)[0],
        fl.gradient_descent(X, y, alpha, max_iter=50),
    ]
    assert direct_fits[0].gap < 1e-3
    for fit in direct_fits + [fit for fit in iterative_fits if fit.converged]:
        assert compute_exact_gap(X, y, alpha, fit) <= fit.gap


SCALED_CALLS = {
    "ridge": lambda X, y, x_unit, y_unit: fl.ridge(X, y, x_unit**2),
    "krylov": lambda X, y, x_unit, y_unit: fl.ridge(X, y, x_unit**2, solver="krylov"),
    "standardised": lambda X, y, x_unit, y_unit: fl.ridge(X, y, 1.0, standardize=True),
    "partly standardised": lambda X, y, x_unit, y_unit: fl.ridge(
        X, y, x_unit, standardize=np.arange(X.shape[1]) < 2, penalty_factor=np.r_[[1 / x_unit] * 2, [x_unit] * 4]
    ),
    "radius": lambda X, y, x_unit, y_unit: fl.ridge(X, y, radius=0.1 * y_unit / x_unit),
    "path": lambda X, y, *_: fl.ridge_path(X, y)[70],
    "gcv": lambda X, y, *_: fl.ridge_gcv(X, y).best,
    "loo": lambda X, y, *_: fl.ridge_gcv(X, y, criterion="loo").best,
    "moments": lambda X, y, *_: fl.ridge_gcv(fl.Moments.from_arrays(X, y)).best,
    "ols": lambda X, y, *_: fl.ols(X, y),
    "line search": lambda X, y, x_unit, y_unit: fl.gradient_descent(X, y, x_unit**2),
    "fixed step": lambda X, y, x_unit, y_unit: fl.gradient_descent(X, y, x_unit**2, 0.5 / x_unit**2),
}


def create_unit_problem(row_count):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (row_count, 6))
    return X, (X[:, :3].sum(axis=1) + rng.uniform(-1, 1, row_count)) / 4


@pytest.mark.parametrize("call", SCALED_CALLS)
@pytest.mark.parametrize(("row_count", "form"), [(40, np.asarray), (5, np.asarray), (40, sp.csc_array)])
def test_extreme_magnitudes_give_the_same_model(call, row_count, form):
    X, y = create_unit_problem(row_count)
    expected = SCALED_CALLS[call](X, y, 1.0, 1.0)
    for x_unit in (1e150, 1.0, 1e-140):
        for y_unit in (1e150, 1.0, 1e-140):
            actual = SCALED_CALLS[call](form(X * x_unit), y * y_unit, x_unit, y_unit)
            assert_allclose(actual.coef / y_unit * x_unit, expected.coef, atol=1e-5)
            assert_allclose([actual.intercept / y_unit, actual.r2], [expected.intercept, expected.r2], atol=1e-5)


def test_extreme_magnitudes_scale_the_statistics():
    X, y = create_unit_problem(40)
    expected = fl.ridge_gcv(X, y, 5)
    actual = fl.ridge_gcv(X * 1e100, y * 1e-100, 5)
    assert_allclose(actual.errors * 1e200, expected.errors)
    assert_allclose(actual.path.alphas / 1e200, expected.path.alphas)
    assert_allclose(actual.path.deviances * 1e200, expected.path.deviances)
    assert_allclose(actual.path.noise_variance * 1e200, expected.path.noise_variance)
    assert_allclose(fl.ols(X * 1e100, y * 1e-100).standard_errors * 1e200, fl.ols(X, y).standard_errors)
    assert_allclose(
        fl.LinearRegression().fit(X * 1e100, y).singular_ / 1e100, fl.LinearRegression().fit(X, y).singular_
    )


@pytest.mark.parametrize(("solver", "unit"), [("direct", 1e30), ("direct", 1e150), ("krylov", 1e30), ("krylov", 1e100)])
def test_one_extreme_column_is_effectively_unpenalised(solver, unit):
    X, y = create_unit_problem(40)
    units = np.r_[unit, np.ones(5)]
    best = fl.ridge_gcv(X * units, y, solver=solver).best
    assert_allclose(best.alpha, fl.ridge_gcv(X, y, penalty_factor=units == 1).best.alpha, rtol=0.3)
    assert_allclose(best.coef * units, fl.ridge(X, y, best.alpha, penalty_factor=units == 1).coef, atol=1e-6)


def test_alphas_that_overflow_are_rejected():
    X, y = create_unit_problem(40)
    with pytest.raises(ValueError, match="alphas would overflow"):
        fl.ridge_path(X * 1e150, y, sample_weight=np.full(40, 1e11))


def test_failed_jacobi_svd_raises(monkeypatch):
    dgejsv = svd.dgejsv
    monkeypatch.setattr(svd, "dgejsv", lambda *args, **options: (*dgejsv(*args, **options)[:-1], 1))
    X, y = create_unit_problem(40)
    with pytest.raises(np.linalg.LinAlgError, match="dgejsv failed with info=1"):
        fl.ridge_path(X * np.geomspace(1, 1e12, 6), y)
