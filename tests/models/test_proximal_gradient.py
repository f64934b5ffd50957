import numpy as np
import pytest
import scipy.sparse as sp

import fastlasso as fl
from tests.references.optimality import Problem, compute_lasso_gaps, create_correlated_data

METHODS = ["fista", "ista"]
SOLVERS = [{"solver": name} for name in ["auto", *METHODS]]
SOLVERS += [{"solver": "cd", "selection": order} for order in ["cyclic", "random", "greedy"]]


@pytest.mark.parametrize(
    "name", ["diabetes", "diabetes64", "prostate", "hitters", "golub", "riboflavin", "ames", "usps", "smsspam"]
)
def test_every_solver_reaches_the_certified_objective(load_dataset, name):
    X, y = load_dataset(name)
    alphas = fl.lasso_path(X, y, 1).alphas[0] * np.array([0.3, 0.05])
    for solver in SOLVERS:
        path = fl.lasso_path(X, y, alphas, **solver)
        assert compute_lasso_gaps(X, y, path).max() <= 1e-6, solver


@pytest.mark.parametrize("solver", METHODS)
@pytest.mark.parametrize("seed", range(12))
def test_options_give_the_exact_solvers_objective(solver, seed):
    rng = np.random.default_rng(seed)
    n, p = [(60, 8), (30, 400)][seed % 2]
    X, y = create_correlated_data(n, p, seed, rho=0.2)
    X[:, -1] = 0.7
    options = {
        "l1_ratio": rng.choice([1, 0.5, 0]),
        "standardize": bool(seed % 3),
        "sample_weight": rng.integers(0, 4, n),
        "penalty_factor": np.r_[0, rng.choice([0.5, 1, np.inf], p - 1)],
        "bounds": (rng.choice([0, -0.1, -np.inf], p), rng.choice([0.2, np.inf], p)),
    }
    problem = Problem(X, y, **options)
    data = sp.csr_array(X) if seed % 4 > 1 else X
    fit = fl.lasso(data, y, 0.2, solver=solver, tol=1e-10, **options)
    min_objective, null_objective = (
        problem.compute_objective(fl.lasso(X, y, alpha, **options)) for alpha in (0.2, 1e12)
    )
    assert problem.compute_objective(fit) == pytest.approx(min_objective, abs=1e-10 * null_objective)
    assert problem.compute_kkt_violation(fit) < 1e-4
    assert fit.history[-1] == pytest.approx(problem.compute_objective(fit), rel=1e-10)
    assert len(fit.history) == fit.n_iter


@pytest.mark.parametrize("shape", [(80, 30), (40, 600)])
def test_ista_is_monotone_and_fista_needs_fewer_iterations(shape):
    X, y = create_correlated_data(*shape, rho=0.9)
    ista, fista = (fl.lasso(X, y, 0.02, solver=solver) for solver in ["ista", "fista"])
    assert np.diff(ista.history).max() <= 1e-13 * ista.history[0]
    assert 3 * fista.n_iter < ista.n_iter


@pytest.mark.parametrize("solver", METHODS)
def test_columns_units_do_not_change_the_steps(solver):
    X, y = create_correlated_data(80, 10)
    units = 2.0 ** np.arange(-25, 25, 5)
    unscaled, scaled = (fl.lasso(data, y, 0.02, standardize=True, solver=solver) for data in (X, X * units))
    np.testing.assert_allclose(scaled.history, unscaled.history, rtol=1e-10)
    np.testing.assert_allclose(scaled.coef * units, unscaled.coef, atol=1e-10)


@pytest.mark.parametrize("solver", METHODS)
def test_path_starts_empty_and_the_iteration_limit_warns(solver):
    X, y = create_correlated_data(50, 20, rho=0.95)
    assert fl.lasso_path(X, y, 3, eps=0.1, solver=solver).n_nonzero[0] == 0
    with pytest.warns(fl.ConvergenceWarning):
        fit = fl.lasso(X, y, 1e-3, solver=solver, max_iter=2)
    assert (fit.converged, fit.n_iter) == (False, 2)
