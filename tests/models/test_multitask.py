import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import MultiTaskElasticNet

import fastlasso as fl
from tests.references.groups import GroupProblem, compute_group_gaps
from tests.references.optimality import create_correlated_data


def create_multitask_problem(n, p, task_count, seed=0):
    rng = np.random.default_rng(seed)
    X, _ = create_correlated_data(n, p, seed)
    return X, X[:, :5] @ rng.normal(size=(5, task_count)) + rng.normal(size=(n, task_count)) + np.arange(task_count)


@pytest.mark.parametrize("solver", ["auto", "fista"])
@pytest.mark.parametrize("seed", range(16))
def test_fit_is_optimal_with_every_option(seed, solver):
    rng = np.random.default_rng(seed)
    n, p = [(60, 15), (25, 500)][seed % 2]
    X, Y = create_multitask_problem(n, p, rng.choice([2, 4, 9]), seed)
    X[:, 1] = X[:, 0]
    X[:, 2] = 0.7
    groups = rng.integers(0, p // 3, p) if seed % 4 > 1 else np.arange(p)
    options = {
        "groups": groups if seed % 4 > 1 else None,
        "sparse_group": rng.choice([0, 0, 0.3]),
        "l1_ratio": rng.choice([1, 1, 0.5, 0]),
        "standardize": bool(rng.integers(2)),
        "fit_intercept": bool(rng.integers(4)),
        "sample_weight": rng.integers(0, 4, n),
        "penalty_factor": np.r_[rng.choice([0, 1]), rng.choice([0.5, 1, 2, np.inf], p)][groups],
    }
    data = sp.csc_array(X) if seed % 3 == 0 else X
    path = fl.lasso_path(data, Y, 6, eps=0.03, multitask=True, solver=solver, tol=1e-10, **options)
    problem = GroupProblem(X, Y, **options)
    for fit in path:  # a ridge term adds its alpha to the curvature, and so to the slope that a gap allows
        assert problem.compute_kkt_violation(fit) < 1e-4 * np.sqrt(1 + fit.alpha * (1 - options["l1_ratio"]))


@pytest.mark.parametrize("l1_ratio", [1, 0.6])
def test_agrees_with_scikit_learn(l1_ratio):
    X, Y = create_multitask_problem(40, 90, 5)
    reference = MultiTaskElasticNet(0.3, l1_ratio=l1_ratio, tol=1e-13, max_iter=100_000).fit(X, Y)
    fit = fl.lasso(X, Y, 0.3, l1_ratio=l1_ratio, multitask=True, tol=1e-10)
    np.testing.assert_allclose(fit.coef, reference.coef_, atol=1e-6)
    np.testing.assert_allclose(fit.predict(X), reference.predict(X), atol=1e-6)


def test_digits_are_certified(load_dataset, data_directory):
    X = load_dataset("usps")[0]
    labels = np.load(data_directory / "usps.npz")["label"]
    Y = np.eye(10)[labels.astype(int)]
    assert compute_group_gaps(X, Y, fl.lasso_path(X, Y, 10, eps=1e-3, multitask=True)).max() <= 1e-6


def test_tasks_share_one_support():
    X, Y = create_multitask_problem(30, 400, 6)
    path = fl.lasso_path(X, Y, 30, multitask=True)
    assert (path.coefs.shape, path.intercepts.shape, path.df) == ((30, 6, 400), (30, 6), None)
    assert np.array_equal(path.coefs.all(axis=1), path.coefs.any(axis=1))
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]
    assert compute_group_gaps(X, Y, path).max() <= 1e-6
    assert len(fl.lasso_path(X, Y, 30, multitask=True, max_features=20)) == np.argmax(path.n_nonzero > 20)
    warm = fl.lasso(X, Y, path.alphas[20], multitask=True, warm_start=path)
    assert warm.n_iter <= 2
    np.testing.assert_allclose(warm.coef, path.coefs[20], atol=1e-4)


def test_one_task_is_the_lasso():
    X, y = create_correlated_data(30, 60)
    np.testing.assert_allclose(fl.lasso(X, y, 0.1, multitask=True, tol=1e-12).coef, fl.lasso(X, y, 0.1).coef, atol=1e-8)


@pytest.mark.parametrize("options", [{"solver": "cd"}, {"bounds": (0, 1)}, {"family": "poisson"}])
def test_unsupported_options_are_rejected(options):
    X, Y = create_multitask_problem(20, 6, 2)
    with pytest.raises(ValueError, match="multitask=True"):
        fl.lasso(X, np.abs(Y), 0.1, multitask=True, **options)


def test_sparse_group_one_fits_the_tasks_independently():
    X, Y = create_multitask_problem(20, 200, 5)  # between them, the tasks use more columns than there are rows
    joint = fl.lasso(X, Y, 0.02, multitask=True, sparse_group=1, tol=1e-10)
    np.testing.assert_allclose(joint.coef, fl.lasso(X, Y, 0.02).coef, atol=1e-5)
