"""The lasso and elastic net against optimality conditions, peers and published figures."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import fastlasso as fl
from tests.references.optimality import Problem, compute_lasso_gaps, create_correlated_data, to_dense

DATASET_NAMES = (
    "diabetes diabetes64 prostate hitters golub riboflavin gasoline mice ames usps basehock smsspam we8there"
)
SHAPES = [(60, 12), (30, 1500)]  # one is solved on the full Gram, the other on a working set


@pytest.mark.parametrize("name", DATASET_NAMES.split())
def test_every_model_on_real_data_is_certified(name, load_dataset):
    X, y = load_dataset(name)
    default = fl.lasso_path(X, y)
    assert default.converged.all()
    assert compute_lasso_gaps(X, y.astype(float), default).max() <= 1e-6
    path = fl.lasso_path(X, y, eps=1e-2 if X.shape[1] >= len(y) else 1e-4)  # below this eps, rounding dominates gaps
    gaps = compute_lasso_gaps(X, y.astype(float), path)
    assert len(path) == 100
    assert gaps.max() <= 1e-6
    assert_allclose(path.gaps, gaps, atol=1e-9)
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]


@pytest.mark.parametrize("name", ["golub", "ames", "basehock", "smsspam", "we8there"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.02])
def test_standardised_elastic_net_is_optimal_on_real_data(name, l1_ratio, load_dataset):
    X, y = load_dataset(name)
    options = {"l1_ratio": l1_ratio, "standardize": True, "sample_weight": np.arange(len(y)) % 3}
    path = fl.lasso_path(X, y, 30, **options)
    problem = Problem(X, y, **options)
    assert max(problem.compute_kkt_violation(path[k]) for k in (1, 15, 29)) < 1e-5


def test_prostate_fit_matches_the_elements_of_statistical_learning(data_directory):
    with np.load(data_directory / "prostate.npz") as file:
        X = file["X"]
        y = file["y"]
        train = file["train"].astype(bool)
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    least_squares = fl.lasso(X[train], y[train], 0)
    assert np.mean((least_squares.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(0.521, abs=5e-4)
    fit = fl.lasso(X[train], y[train], 14.02 / 67, standardize=True)
    assert fit.intercept == pytest.approx(2.468, abs=5e-4)
    assert np.mean((fit.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(0.479, abs=5e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_agrees_with_scikit_learn(shape, l1_ratio, fit_intercept):
    X, y = create_correlated_data(*shape, rho=0.2)
    options = {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    fit = fl.lasso(X, y, 0.1, **options)
    reference = linear_model.ElasticNet(0.1, tol=1e-13, max_iter=10**6, **options).fit(X, y)
    assert_allclose(fit.coef, reference.coef_, atol=1e-7)
    assert fit.intercept == pytest.approx(reference.intercept_, abs=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("selection", ["cyclic", "random", "greedy"])
def test_coordinate_descent_descends_to_the_same_objective(shape, selection):
    X, y = create_correlated_data(*shape)
    options = {"l1_ratio": 0.9, "bounds": (-0.5, 0.6), "penalty_factor": np.arange(shape[1]) > 0}
    problem = Problem(X, y, **options)
    exact = fl.lasso(X, y, 0.05, **options)
    fit = fl.lasso(X, y, 0.05, solver="cd", selection=selection, **options)
    assert -1e-12 <= problem.compute_objective(fit) - problem.compute_objective(exact) <= 1e-6 * y.var() / 2
    assert len(fit.history) == fit.n_iter
    assert (np.diff(fit.history) <= 1e-12).all()
    assert fit.history[-1] == pytest.approx(problem.compute_objective(fit))
    assert_array_equal(fit.coef, fl.lasso(X, y, 0.05, solver="cd", selection=selection, **options).coef)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ["auto", "cd"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"bounds": (-1, np.inf)}, {"unpenalised": 3}])
def test_gap_bounds_the_excess_of_an_unconverged_fit(shape, solver, options):
    X, y = create_correlated_data(*shape, rho=0.9, k=12)
    if "unpenalised" in options:
        options = {"penalty_factor": np.arange(shape[1]) >= options["unpenalised"]}
    problem = Problem(X, y, **options)
    null_fit = fl.lasso(X, y, 1e9, **options)
    with pytest.warns(fl.ConvergenceWarning, match="gap of"):
        fit = fl.lasso(X, y, 1e-3, solver=solver, max_iter=1, **options)
    excess = problem.compute_objective(fit) - problem.compute_objective(fl.lasso(X, y, 1e-3, **options))
    assert not fit.converged
    assert fit.n_iter == 1
    assert 0 < excess / problem.compute_objective(null_fit) <= fit.gap < np.inf


def test_grids_are_geometric_or_sorted_from_the_argument():
    for shape, eps in zip(SHAPES, (1e-4, 1e-2), strict=True):
        X, y = create_correlated_data(*shape)
        alpha_max = np.abs((y - y.mean()) @ X).max() / len(y)
        assert_allclose(fl.lasso_path(X, y).alphas, np.geomspace(alpha_max, eps * alpha_max, 100))
        assert_allclose(fl.lasso_path(X, y, 3, 0.25, l1_ratio=0).alphas, np.array([1000, 500, 250]) * alpha_max)
        explicit_path = fl.lasso_path(X, y, [0.1, 50, 0.1, 0.5])
        assert_array_equal(explicit_path.alphas, [50, 0.5, 0.1, 0.1])
        assert_allclose(explicit_path.coefs[3], fl.lasso(X, y, 0.1).coef, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_max_features_ends_the_path_before_it_is_exceeded(shape):
    X, y = create_correlated_data(*shape)
    full_path = fl.lasso_path(X, y)
    truncated = fl.lasso_path(X, y, max_features=6)
    assert len(truncated) == np.argmax(full_path.n_nonzero > 6)
    assert_allclose(truncated.coefs, full_path.coefs[: len(truncated)], atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_warm_starts_reduce_iterations_and_give_the_same_fit(shape):
    X, y = create_correlated_data(*shape)
    cold = fl.lasso(X, y, 0.02)
    for start in (cold, cold.coef, fl.lasso_path(X, y, [1, 0.0201, 0.001])):
        warm = fl.lasso(X, y, 0.02, warm_start=start)
        assert warm.n_iter < cold.n_iter
        assert_allclose(warm.coef, cold.coef, atol=1e-9)
    random_start = np.random.default_rng(0).normal(size=shape[1])
    assert_allclose(fl.lasso(X, y, 0.02, warm_start=random_start).coef, cold.coef, atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_many_targets_equal_a_loop(shape, form):
    X, y = create_correlated_data(*shape)
    Y = np.c_[y, 5 * X[:, 7], np.ones(len(y))]
    path = fl.lasso_path(form(X), Y, 20)
    assert path.sparse_coefs.shape == (20, 3 * shape[1])
    assert path.predict(X).shape == (len(y), 20, 3)
    for k, target in enumerate(Y.T):
        single = fl.lasso_path(X, target, path.alphas)
        assert_allclose(path.coefs[:, k], single.coefs, atol=1e-9)
        assert_allclose(path.predict(X)[:, :, k], single.predict(X), atol=1e-9)
        assert_allclose(path.df[:, k], single.df)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.01])
def test_elastic_net_is_optimal_with_more_active_columns_than_rows(form, l1_ratio):
    X, y = create_correlated_data(25, 1500)
    options = {"l1_ratio": l1_ratio, "penalty_factor": np.arange(1500) > 1, "bounds": (-0.01, np.inf)}
    path = fl.lasso_path(form(X), y, 12, **options)
    problem = Problem(X, y, **options)
    assert path.n_nonzero[-1] > 250
    assert max(problem.compute_kkt_violation(fit) for fit in path) < 1e-7


@pytest.mark.parametrize("shape", [*SHAPES, (25, 1500)])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.005])
def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix(shape, l1_ratio):
    X, y = create_correlated_data(*shape)
    X[:, 1] = X[:, 0]
    for solver in ("auto", "cd"):
        path = fl.lasso_path(X, y, 6, 0.05, l1_ratio=l1_ratio, solver=solver)
        for fit, df in zip(path, path.df, strict=True):
            Z = X[:, fit.support] - X[:, fit.support].mean(axis=0)
            ridge = len(y) * fit.alpha * (1 - l1_ratio) * np.eye(Z.shape[1])
            assert df == pytest.approx(1 + np.trace(Z @ np.linalg.pinv(Z.T @ Z + ridge, 1e-12) @ Z.T), abs=1e-6)


def test_large_sparse_path_is_optimal_with_every_option():
    rng = np.random.default_rng(0)
    X = sp.random_array((3000, 2500), density=0.003, rng=rng, format="csr")
    y = X @ rng.normal(size=2500) + rng.normal(size=3000)
    options = {"penalty_factor": np.arange(2500) > 4, "bounds": (-1, np.inf), "sample_weight": rng.random(3000)}
    path = fl.lasso_path(X, y, 40, 0.01, **options)
    problem = Problem(X, y, **options)
    assert path.n_nonzero[-1] > 1500
    assert max(problem.compute_kkt_violation(path[k]) for k in (10, 25, 39)) < 1e-5


def test_offset_is_subtracted_from_y_and_required_to_predict():
    X, y = create_correlated_data(40, 5)
    fit = fl.lasso(X, y, 0.1, offset=X[:, 0])
    assert_allclose(fit.predict(X, X[:, 0]), fl.lasso(X, y - X[:, 0], 0.1).predict(X) + X[:, 0])
    with pytest.raises(ValueError, match="offset"):
        fit.predict(to_dense(X))


def test_progress_is_shown_on_request_only(capsys):
    X, y = create_correlated_data(40, 5)
    fl.lasso_path(X, y)
    assert not capsys.readouterr().err
    fl.lasso_path(X, y, progress=True)
    assert "100/100" in capsys.readouterr().err
