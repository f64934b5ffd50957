import math
import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._solvers.least_squares import line_search
from tests.references.ridge import solve_exact_ridge

STEP_RULES = ["exact", "fibonacci", "golden", "quadratic", "wolfe"]


def create_problem(n=40, p=6):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) * np.linspace(1, 2, p) + 1
    return X, X[:, 0] + rng.standard_normal(n)


@pytest.mark.parametrize("step", [*STEP_RULES, 0.02])
@pytest.mark.parametrize(("shape", "form"), [((40, 6), np.asarray), ((8, 30), np.asarray), ((8, 30), sp.csr_array)])
@pytest.mark.parametrize("alpha", [0, 5])
def test_every_step_rule_converges_to_ridge(step, shape, form, alpha):
    X, y = create_problem(*shape)
    weights = np.arange(len(y)) % 3 + 1
    fit = fl.gradient_descent(form(X), y, alpha, step, 1e-14, sample_weight=weights)
    exact = solve_exact_ridge(X, y, alpha, True, weights)
    assert_allclose([fit.intercept, *fit.coef], [exact.intercept, *exact.coef], atol=1e-5)
    assert len(fit.history) == fit.n_iter
    assert (np.diff(fit.history) <= 0).all()
    assert_allclose(fit.history[-1], (exact.rss + alpha * exact.coef @ exact.coef) / (2 * weights.sum()), atol=1e-12)


def test_fixed_step_matches_the_update_formula_and_reports_its_exact_gap():
    X, y = create_problem()
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    coef = np.zeros(6)
    for _ in range(2):
        coef += 0.1 * (Z.T @ (y - Z @ coef) - 3 * coef) / 40
    with pytest.warns(fl.ConvergenceWarning, match="gap"):
        fit = fl.gradient_descent(X, y, 3, 0.1, max_iter=2, standardize=True)
    assert not fit.converged
    assert_allclose(fit.coef * X.std(axis=0), coef)
    best = solve_exact_ridge(Z, y, 3)
    assert_allclose(fit.gap, (80 * fit.history[-1] - best.rss - 3 * best.coef @ best.coef) / (40 * y.var()))


@pytest.mark.parametrize("shape", [(40, 6), (20, 150)])
def test_divergence_error_reports_the_largest_stable_step(shape):
    X, y = create_problem(*shape)
    limit = 2 / np.linalg.eigvalsh(np.cov(X.T, bias=True))[-1]
    with pytest.raises(ValueError, match="diverges") as error:
        fl.gradient_descent(X, y, step=1.01 * limit)
    assert_allclose(float(re.search(r"under (\S+)\. ", str(error.value))[1]), limit, rtol=1e-5)
    assert fl.gradient_descent(X, y, step=0.99 * limit).converged


@pytest.mark.parametrize("shape", [(40, 6), (8, 30)])
def test_penalty_factors_and_multiple_targets_match_exact_ridge(shape):
    X, y = create_problem(*shape)
    options = {"penalty_factor": np.r_[0, np.inf, np.arange(1, shape[1] - 1)], "standardize": True}
    fit = fl.gradient_descent(X, np.c_[y, y**2, 0 * y], 2, tol=1e-16, **options)
    assert_allclose(
        fit.coef, [solve_exact_ridge(X, target, 2, **options).coef for target in (y, y**2, 0 * y)], atol=1e-6
    )


@pytest.mark.parametrize("step", STEP_RULES)
def test_results_are_equivariant_to_scaling(step):
    X, y = create_problem()
    assert_allclose(
        fl.gradient_descent(X * 1e8, y * 1e-8, step=step, tol=1e-16).coef * 1e16, fl.ols(X, y).coef, atol=1e-6
    )


def test_degenerate_data_gives_the_null_model():
    X, y = create_problem()
    for data, target in ((X, np.ones(40)), (0 * X, y), (X[:1], y[:1])):
        fit = fl.gradient_descent(data, target)
        assert not fit.coef.any()
        assert fit.n_iter == 0
        assert fit.converged


@pytest.mark.parametrize("initial_step", [1e-6, 1.0, 50.0])
def test_line_searches_minimise_a_non_quadratic_function(initial_step):
    def compute_objective(t):
        return math.expm1(t) - 5 * t

    for search in (line_search.search_golden_section, line_search.search_fibonacci):
        assert_allclose(search(compute_objective, initial_step), math.log(5), rtol=1e-3)
    assert compute_objective(line_search.search_quadratic(compute_objective, initial_step)) < 0.7 * compute_objective(
        math.log(5)
    )
    step = line_search.search_wolfe(compute_objective, lambda t: math.exp(t) - 5, initial_step)
    assert compute_objective(step) <= -4e-4 * step
    assert abs(math.exp(step) - 5) <= 0.4


@pytest.mark.parametrize("options", [{"step": "newton"}, {"step": 0}, {"alpha": -1}, {"tol": 0}, {"max_iter": 0}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fl.gradient_descent(*create_problem(), **options)
