import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import fastlasso as fl
from tests.references.optimality import Problem, create_correlated_data
from tests.references.stepping import create_degenerate_problem


def test_radius_gives_the_optimal_model_of_that_norm():
    for seed in range(60):
        X, y, options = create_degenerate_problem(seed)
        problem = Problem(X, y, **options)
        for radius in (0.0, 0.7, 1e9):
            fit = fl.lasso(X, y, radius=radius, **options)
            norm = np.abs(fit.coef) @ (problem.factors * problem.scale)
            assert problem.compute_kkt_violation(fit) < 1e-9, seed
            assert norm == pytest.approx(radius, abs=1e-12) or (norm < radius and fit.alpha == 0)


def test_each_target_meets_the_radius():
    X, y = create_correlated_data(30, 10)
    fit = fl.lasso(X, np.column_stack([y, 3 * y]), radius=1.5)
    assert fit.alpha is None
    assert_allclose(fit.coef, [fl.lasso(X, y, radius=1.5).coef, 3 * fl.lasso(X, y, radius=0.5).coef], atol=1e-12)


def test_invalid_radius_is_rejected():
    X, y = create_correlated_data(10, 3)
    for options in ({}, {"alpha": 1, "radius": 1}):
        with pytest.raises(TypeError, match="exactly one of alpha and radius"):
            fl.lasso(X, y, **options)
    for options in ({"radius": -1}, {"radius": 1, "solver": "cd"}):
        with pytest.raises(ValueError, match="radius"):
            fl.lasso(X, y, **options)


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
def test_basis_pursuit_recovers_sparse_vectors(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2000))
    true_coef = np.zeros((2, 2000))
    true_coef[0, :20] = rng.normal(size=20)
    true_coef[1, 50:75] = 1.0
    fit = fl.basis_pursuit(form(X), X @ true_coef.T)
    assert_allclose(fit.coef, true_coef, atol=1e-12)
    assert np.array_equal(fit.coef != 0, true_coef != 0)
    assert not fit.intercept.any()


@pytest.mark.parametrize("seed", range(8))
def test_basis_pursuit_agrees_with_linear_programming(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (12, 40))
    factors = rng.choice([1.0, 2.0], 40)
    X[-1] = X[0] + X[1]
    y = X @ rng.integers(0, 3, 40)
    positive = seed % 2
    fit = fl.basis_pursuit(X, y, penalty_factor=factors, bounds=(0, None) if positive else None)
    program = linprog(np.tile(factors, 2), A_eq=np.hstack([X, -X * (not positive)]), b_eq=y)
    assert_allclose(X @ fit.coef, y, atol=1e-10)
    assert factors @ np.abs(fit.coef) == pytest.approx(program.fun, rel=1e-9)


def test_basis_pursuit_raises_only_if_infeasible():
    X, y = create_correlated_data(10, 3)
    with pytest.raises(ValueError, match="no solution"):
        fl.basis_pursuit(X, y)
    assert fl.basis_pursuit(X, y, sample_weight=np.arange(10) < 3).predict(X[:3]) == pytest.approx(y[:3])
    assert not fl.basis_pursuit(X, np.zeros(10)).coef.any()
