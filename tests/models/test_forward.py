import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import orthogonal_mp

import fastlasso as fl
from tests.references.optimality import Problem, create_correlated_data
from tests.references.stepping import compute_greedy_scores, create_degenerate_problem, fit_least_squares

METHODS = ("stepwise", "omp", "matching")


def test_stepwise_agrees_with_brute_force():
    X, y = create_correlated_data(30, 12, rho=0.9)
    problem = Problem(X, y)
    selected = []
    path = fl.forward_path(X, y)
    for fit in list(path)[1:]:
        residual_norms = {
            j: np.linalg.norm(fit_least_squares(problem, [*selected, j])[1]) for j in range(12) if j not in selected
        }
        selected.append(min(residual_norms, key=residual_norms.get))
        assert_allclose(fit.coef, fit_least_squares(problem, selected)[0], atol=1e-11)
    assert path.moves == [(j, 1) for j in selected]
    assert len(selected) == 12
    assert_allclose(path.df, np.arange(13) + 1)
    assert path.alphas is None
    assert path.select("bic").best_index > 0


def test_omp_agrees_with_scikit_learn():
    X, y = create_correlated_data(80, 1500)
    X /= np.linalg.norm(X, axis=0)
    path = fl.forward_path(X, y, "omp", 50, fit_intercept=False)
    assert_allclose(path.coefs[1:], orthogonal_mp(X, y, n_nonzero_coefs=50, return_path=True).T, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_every_step_selects_the_best_column_on_degenerate_problems(method):
    for seed in range(70):
        X, y, options = create_degenerate_problem(seed)
        path = fl.forward_path(X, y, method, max_steps=45, **options)
        problem = Problem(X, y, **options)
        refitted = list(np.flatnonzero((problem.factors == 0) & (problem.lower < problem.upper)))
        for step, fit in enumerate(path):
            residual = np.sqrt(problem.weights) * problem.compute_residual(fit)
            if method != "matching" or step == 0:
                assert_allclose(residual, fit_least_squares(problem, refitted)[1], atol=1e-8)
            total_weight = options.get("sample_weight", np.ones(len(y))).sum()
            assert path.deviances[step] / total_weight == pytest.approx(residual @ residual, abs=1e-8)
            scores = compute_greedy_scores(problem, method, refitted, residual)
            if step == len(path) - 1:
                assert step == 45 or scores.max() < 1e-8, seed
            elif method == "matching":
                (column,) = np.flatnonzero((path.coefs[step + 1] != fit.coef) & (problem.factors > 0))
                assert scores[column] >= scores.max() - 1e-8, seed
            else:
                refitted.append(path.moves[step][0])
                assert scores[refitted[-1]] >= scores.max() - 1e-8, seed


def test_matching_pursuit_converges_to_least_squares():
    X, y = create_correlated_data(40, 4)
    path = fl.forward_path(X, y, "matching", max_steps=10_000)
    assert 10 < len(path) < 10_000
    assert len(path.moves) == 4
    assert path.df[-1] == 5
    assert_allclose(path[-1].coef, fl.ols(X, y).coef, atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("p", [10, 1200])
def test_selection_is_scale_invariant_and_independent_per_target(method, p):
    X, y = create_correlated_data(30, p)
    path = fl.forward_path(X, y, method, 6)
    scale = 10.0 ** np.random.default_rng(0).integers(-8, 9, p)
    assert path.n_nonzero[-1] == 6
    assert len(fl.forward_path(X, y, method, 0)) == 1
    assert_allclose(fl.forward_path(X * scale, y, method, 6).coefs * scale, path.coefs, atol=1e-10)
    two_target_path = fl.forward_path(X, np.column_stack([X[:, 3], y]), method, 6)
    assert two_target_path.moves == [[(3, 1)], path.moves]
    assert_allclose(two_target_path.coefs[:, 1], path.coefs, atol=1e-10)
    assert_allclose(two_target_path.coefs[1:, 0, 3], 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("max_features", [0, 3])
def test_unpenalised_columns_do_not_count_towards_max_features(method, max_features):
    X, y = create_correlated_data(60, 1200)
    path = fl.forward_path(X, y, method, max_features, penalty_factor=np.arange(1200) >= 32)
    assert_allclose(path[0].coef[:32], fl.ols(X[:, :32], y).coef, atol=1e-10)
    assert path.n_nonzero[-1] == 32 + max_features


@pytest.mark.parametrize("options", [{"method": "lar"}, {"max_features": -1}, {"max_steps": -1}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fl.forward_path(*create_correlated_data(10, 3), **options)
