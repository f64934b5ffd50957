"""Problems on which rounding error or early termination can give a wrong result or an invalid gap."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from tests.references.optimality import Problem
from tests.references.ridge import solve_exact_ridge


def create_polynomial_problem(degree):
    rng = np.random.default_rng(0)
    x = rng.random(80)
    return x[:, None] ** np.arange(1, degree + 1), np.sin(9 * x) + 0.1 * rng.normal(size=80)


@pytest.mark.parametrize("degree", [10, 12])
@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0},
        {"alpha": 1, "penalty_factor": 0},
        {"alpha": 0, "bounds": (-1e30, 1e30)},
        {"alpha": 0, "solver": "lars"},
        {"alpha": 0, "multitask": True},
        {"alpha": 1e-20},
    ],
)
def test_unpenalised_polynomial_is_least_squares(degree, options):
    X, y = create_polynomial_problem(degree)
    fit = fl.lasso(X, np.c_[y, -y], **options)
    assert_allclose(fit.coef, np.outer([1, -1], solve_exact_ridge(X, y, 0).coef), rtol=1e-5)
    assert_allclose(fit.predict(X)[:, 0], fl.ols(X, y).predict(X), atol=1e-6)


def test_each_polynomial_model_minimises_the_objective_at_its_alpha():
    X, y = create_polynomial_problem(12)
    path = fl.lasso_path(X, y, 30, 1e-14)
    problem = Problem(X, y)
    losses = [problem.weights @ problem.compute_residual(fit) ** 2 / 2 for fit in [*path, fl.ols(X, y)]]
    objectives = losses + np.outer(path.alphas, np.abs([*path.coefs, fl.ols(X, y).coef]).sum(axis=1))
    assert (objectives.diagonal() <= objectives.min(axis=1) + 1e-9).all()
    assert_allclose(path.deviances, 160 * np.array(losses[:-1]), rtol=1e-6)
    assert path.df[-1] == 13


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_gap_covers_an_unconverged_intercept_when_events_are_rare(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    y = np.arange(3000) < 3
    offset = rng.normal(size=3000) / 2
    options = {"family": family, "offset": offset}
    best = fl.lasso(X, y, 1.0, tol=1e-14, **options)
    problem = Problem(X, y, **options)
    with pytest.warns(fl.ConvergenceWarning):
        unconverged = fl.lasso(X, y, 1.0, tol=1e-14, max_iter=1, **options)
    null_loss = fl.lasso_path(X, y, 1, **options).null_deviance / 6000
    assert (
        1e-12 < problem.compute_objective(unconverged) - problem.compute_objective(best) <= unconverged.gap * null_loss
    )


def test_leave_one_out_is_accurate_with_large_shifts_and_unequal_weights():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = np.round(rng.normal(size=(8, 3)) * 1024) / 1024 * (rng.random((8, 3)) < 0.4)
        y = rng.normal(size=8)
        weights = 10 ** rng.uniform(-4, 3, 8)
        selection = fl.ridge_gcv(X + 2**30, y, [1e-3], "loo", sample_weight=weights)
        assert selection.errors[0] == pytest.approx(solve_exact_ridge(X, y, 1e-3, sample_weight=weights).loo, rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", "krylov"])
def test_large_sparse_ridge_gives_the_dense_answer(solver):
    rng = np.random.default_rng(0)
    X = sp.random_array((3000, 1200), density=0.02, rng=rng)
    y = rng.normal(size=3000)
    expected = fl.ridge(X.toarray(), y, 1.0).coef
    for fit in (fl.ridge(X, y, 1.0, solver=solver), fl.ridge_path(X, y, [1.0], solver=solver)[0]):
        assert_allclose(fit.coef, expected, atol=1e-7)


@pytest.mark.parametrize("radius_fraction", [0.9, 1 - 1e-6, 1.01])
def test_ridge_radius_is_met_with_a_duplicate_row(radius_fraction):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, 12))[[0, 1, 2, 3, 4, 5, 5]]
    y = rng.normal(size=7)
    least_squares_norm = np.linalg.norm(fl.ols(X, y).coef)
    fit = fl.ridge(X, y, radius=radius_fraction * least_squares_norm)
    assert np.linalg.norm(fit.coef) == pytest.approx(min(radius_fraction, 1) * least_squares_norm, rel=1e-8)
    assert (fit.alpha == 0) == (radius_fraction > 1)


def test_leave_one_out_is_accurate_with_a_shifted_duplicate_column_and_no_intercept():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = (rng.random((11, 6)) < 0.15)[:, [0, 1, 2, 3, 4, 5, 0]] + 2.0**20
        y = rng.normal(size=11)
        options = {"fit_intercept": False, "standardize": rng.random(7) < 0.5}
        selection = fl.ridge_gcv(X, y, [1e-8], "loo", **options)
        exact = solve_exact_ridge(X, y, 1e-8, False, None, np.where(options["standardize"], (X**2).mean(axis=0), 1))
        assert selection.errors[0] == pytest.approx(exact.loo, rel=1e-4), seed
        if np.linalg.matrix_rank(X - 2.0**20) == 6:  # with more dependences, their rounding decides the split
            assert np.linalg.norm(selection.best.coef - exact.coef) < 1e-4 * np.linalg.norm(exact.coef), seed


def test_interpolating_unpenalised_columns_give_zero_poisson_gap():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3, 6))
        y = rng.integers(1, 60, 3)
        path = fl.lasso_path(X, y, 3, family="poisson", penalty_factor=[0, 0, 1, 1, 1, 1], tol=1e-12)
        assert not path.gaps.any()
        assert_allclose(path[-1].predict(X), y, rtol=1e-6)


def test_ridge_is_accurate_with_dependent_unpenalised_columns_and_duplicate_rows():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = np.tile(rng.normal(size=(6, 9)), (3, 1))
        y = np.tile(rng.normal(size=6), 3)
        X[:, 0] = X[:, 1] + X[:, 2]
        factors = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1.0])
        expected = X[:, 1:] @ solve_exact_ridge(X[:, 1:], y, 1.0, False, None, factors[1:]).coef
        assert_allclose(
            fl.ridge(X, y, 1.0, fit_intercept=False, penalty_factor=factors).predict(X), expected, atol=1e-8
        )


@pytest.mark.filterwarnings("ignore::fastlasso.ConvergenceWarning")
def test_lanczos_does_not_diverge_on_singular_data_near_alpha_zero():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        X = (rng.normal(size=(6, 9)) + 100 * rng.integers(2, size=9)) * 10 ** rng.uniform(8, 8 + seed % 7, 9)
        X = X[[0, 1, 2, 3, 4, 5, 0, 1]]
        y = rng.normal(size=8)
        path = fl.ridge_path(X, y, [1e17, 7.0], solver="krylov", max_iter=300, fit_intercept=seed % 2 == 0)
        assert np.mean((y - path[1].predict(X)) ** 2) <= np.mean(y**2), seed
