import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import fastlasso as fl
from fastlasso._solvers.quadratic.group_iteration import GramIteration
from tests.references.groups import GroupProblem, compute_group_gaps
from tests.references.optimality import create_correlated_data
from tests.spies import spy_on

X, y = create_correlated_data(40, 12)
GROUPS = np.arange(12) // 3


def create_random_problem(seed):
    """Return non-contiguous, unequal groups with a duplicate column and a constant one, and random options."""
    rng = np.random.default_rng(seed)
    n, p = [(60, 15), (25, 600)][seed % 2]
    X, y = create_correlated_data(n, p, seed, rho=rng.choice([0.2, 0.9]))
    groups = rng.integers(0, p // 3, p)
    X[:, 1] = -X[:, 0]
    X[:, 2] = 0.7
    groups[:3] = 1
    options = {
        "groups": groups,
        "sparse_group": rng.choice([0, 0, 0.3, 1]),
        "l1_ratio": rng.choice([1, 1, 0.5, 0]),
        "standardize": bool(rng.integers(2)),
        "fit_intercept": bool(rng.integers(4)),
        "sample_weight": rng.integers(0, 4, n),
        "penalty_factor": np.r_[rng.choice([0, 1]), 1, rng.choice([0.5, 1, 2, np.inf], p)][groups],
    }
    return X * rng.choice([0.5, 1, 3], p), y, options


@pytest.mark.parametrize("solver", ["auto", "fista"])
@pytest.mark.parametrize("seed", range(24))
def test_fit_is_optimal_with_every_option(seed, solver):
    X, y, options = create_random_problem(seed)
    path = fl.lasso_path(sp.csc_array(X) if seed % 3 == 0 else X, y, 6, eps=0.02, solver=solver, tol=1e-10, **options)
    problem = GroupProblem(X, y, **options)
    assert max(map(problem.compute_kkt_violation, path)) < 1e-4


def create_word_counts(seed, n, p, target_count):
    """Return counts of rare words. Many occur only in the same row, so their columns are duplicates."""
    rng = np.random.default_rng(seed)
    X = sp.random_array((n, p), density=2 / n, format="csc", rng=rng).ceil()
    return rng, X, X @ rng.normal(size=(p, target_count)) + rng.normal(size=(n, target_count))


@pytest.mark.parametrize("target_count", [1, 3, 11])
@pytest.mark.parametrize("seed", range(4))
def test_many_sparse_columns_need_no_gram(seed, target_count):
    rng, X, y = create_word_counts(seed, 500, 2000, target_count)
    options = {"groups": rng.integers(0, 700, 2000), "standardize": seed > 0, "fit_intercept": seed != 1}
    options |= {
        "sample_weight": rng.integers(0, 4, 500),
        "sparse_group": 0.3 * (seed == 2),
        "l1_ratio": 1 - seed // 3 / 2,
    }
    with spy_on(GramIteration, "__init__") as create_gram_iteration:
        path = fl.lasso_path(X, y, 12, eps=0.03, multitask=target_count > 1, tol=1e-9, **options)
    assert max(map(GroupProblem(X, y, **options).compute_kkt_violation, path)) < 1e-4
    gram_sizes = [call.args[2].shape[1] for call in create_gram_iteration.call_args_list]
    assert max(gram_sizes, default=0) < path.n_nonzero[-1]


def test_duplicate_columns_do_not_shorten_newton_steps():
    _, X, y = create_word_counts(0, 120, 400, 4)
    X = X[:, X.count_nonzero(axis=0) > 0].toarray()
    X /= X.std(axis=0)
    path = fl.lasso_path(X, y, 50, multitask=True)
    assert compute_group_gaps(X, y, path).max() <= 1e-6
    assert path.n_iter.mean() < 6


@pytest.mark.filterwarnings("ignore::fastlasso.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(24))
def test_gap_bounds_the_excess_of_an_unconverged_fit(seed):
    X, y, options = create_random_problem(seed)
    problem = GroupProblem(X, y, **options)
    best = fl.lasso(X, y, 0.05, tol=1e-12, **options)
    null_objective = problem.compute_objective(fl.lasso(X, y, 1e12, **options))
    for max_iter in [1, 5, 40]:
        fit = fl.lasso(X, y, 0.05, solver="fista", max_iter=max_iter, **options)
        assert problem.compute_objective(fit) - problem.compute_objective(best) <= (fit.gap + 1e-12) * null_objective


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(6))
def test_binomial_and_poisson_fits_are_optimal(seed, family):
    X, y, options = create_random_problem(seed)
    y = (y > np.median(y)) * 1.0 if family == "binomial" else np.round(np.abs(y))
    options |= {"family": family, "penalty_factor": None}
    problem = GroupProblem(X, y, **options)
    for solver in ["auto", "fista"]:
        assert (
            max(map(problem.compute_kkt_violation, fl.lasso_path(X, y, 6, eps=0.05, solver=solver, **options))) < 1e-4
        )


@pytest.mark.parametrize("name", ["golub", "smsspam", "usps", "ames"])
def test_real_data_is_certified(load_dataset, data_directory, name):
    X, y = load_dataset(name)
    groups = np.arange(X.shape[1]) // 5
    if name == "ames":
        groups = [label.split("=")[0] for label in np.load(data_directory / "ames.npz")["names"]]
        assert 60 < len(set(groups)) < 80
    path = fl.lasso_path(X, y, 12, eps=1e-6 if name == "ames" else 1e-2, groups=groups)
    assert path.n_nonzero[-1] > 20
    assert compute_group_gaps(X, y, path, groups).max() <= 1e-6


@pytest.mark.parametrize("shape", [(50, 10), (20, 300)])
def test_singleton_groups_and_sparse_group_one_equal_the_lasso(shape):
    X, y = create_correlated_data(*shape)
    lasso = fl.lasso_path(X, y, 15)
    columns = np.arange(shape[1])
    for options in [{"groups": columns}, {"groups": columns // 4, "sparse_group": 1}]:
        path = fl.lasso_path(X, y, 15, tol=1e-12, **options)
        np.testing.assert_allclose(path.alphas, lasso.alphas, rtol=1e-12)
        np.testing.assert_allclose(path.coefs, lasso.coefs, atol=1e-7)


def test_orthonormal_columns_give_the_closed_form():
    basis = np.linalg.qr(X)[0] * np.sqrt(len(X))
    targets = (basis.T @ y / len(y)).reshape(4, 3)
    expected = targets * np.maximum(1 - 0.3 * np.sqrt(3) / np.linalg.norm(targets, axis=1, keepdims=True), 0)
    fit = fl.lasso(basis, y, 0.3, groups=GROUPS, fit_intercept=False)
    np.testing.assert_allclose(fit.coef, expected.ravel(), atol=1e-12)
    assert 0 < len(fit.support) < 12


@pytest.mark.parametrize("sparse_group", [0, 0.4, 0.99])
def test_grid_starts_exactly_where_the_first_group_enters(sparse_group):
    options = {"groups": GROUPS, "sparse_group": sparse_group, "standardize": True, "tol": 1e-14}
    first_fit = fl.lasso_path(X, y, 1, **options)[0]
    assert not first_fit.coef.any()
    assert fl.lasso(X, y, first_fit.alpha * (1 - 1e-6), **options).coef.any()


def test_alpha_zero_is_least_squares():
    np.testing.assert_allclose(fl.lasso(X, y, 0, groups=GROUPS).coef, fl.ols(X, y).coef, atol=1e-10)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_results_are_equivariant_to_scaling(unit):
    expected = fl.lasso(X, y, 0.1, groups=GROUPS).coef
    np.testing.assert_allclose(fl.lasso(X, unit * y, 0.1 * unit, groups=GROUPS).coef / unit, expected, atol=1e-6)
    np.testing.assert_allclose(fl.lasso(unit * X, y, 0.1 * unit, groups=GROUPS).coef * unit, expected, atol=1e-6)


def test_degenerate_data_gives_the_null_model():
    for data, target in [(X, np.ones(40)), (0 * X, y), (X[:1], y[:1])]:
        path = fl.lasso_path(data, target, 3, groups=GROUPS)
        assert not path.coefs.any()
        assert not path.gaps.any()


def test_group_labels_may_be_any_hashable_values():
    expected = fl.lasso(X, y, 0.1, groups=GROUPS).coef
    frame = pd.DataFrame(X, columns=list("abcdefghijkl"))
    mixed = [["1", 1, (1, 2), 2.5][g] for g in GROUPS]
    by_name = dict(reversed(list(zip(frame.columns, mixed, strict=True))))
    for labels in [mixed, by_name, pd.Series(by_name), GROUPS.astype(str), pd.Categorical(-GROUPS), GROUPS / 2]:
        np.testing.assert_allclose(fl.lasso(frame, y, 0.1, groups=labels).coef, expected, atol=1e-6)


def test_warm_start_and_max_features_preserve_the_path():
    X, y = create_correlated_data(30, 500)
    groups = np.arange(500) % 100
    path = fl.lasso_path(X, y, 20, groups=groups)
    for start in [path, np.random.default_rng(0).normal(size=500) * (np.arange(500) < 30)]:
        fit = fl.lasso(X, y, path.alphas[10], groups=groups, warm_start=start)
        np.testing.assert_allclose(fit.coef, path.coefs[10], atol=1e-4)
    truncated = fl.lasso_path(X, y, 20, groups=groups, max_features=30)
    assert len(truncated) == np.argmax(path.n_nonzero > 30)
    assert truncated.df is None


def test_targets_are_fitted_independently():
    two_target_fit = fl.lasso(X, np.c_[y, y[::-1]], 0.1, groups=GROUPS)
    np.testing.assert_allclose(two_target_fit.coef[1], fl.lasso(X, y[::-1], 0.1, groups=GROUPS).coef, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": GROUPS[1:]}, "one label for each of X's 12 columns"),
        ({"groups": 3}, "a label for each column"),
        ({"groups": [[0]] * 12}, "hashable"),
        ({"groups": np.where(GROUPS == 2, np.nan, GROUPS)}, "missing at column 6"),
        ({"groups": [0] * 11 + [pd.NA]}, "missing at column 11"),
        ({"groups": GROUPS, "penalty_factor": [1] * 11 + [np.inf]}, "column 9 has 1 and column 11 has inf"),
        ({"groups": GROUPS, "bounds": (0, None)}, "bounds cannot be combined with groups"),
        ({"groups": GROUPS, "solver": "cd"}, "does not support groups"),
        ({"groups": GROUPS, "sparse_group": 1.5}, "at most 1"),
        ({"sparse_group": 0.5}, "needs groups"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fl.lasso(X, y, 0.1, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shape", [(60, 12), (30, 500)])
@pytest.mark.parametrize("multitask", [False, True])
def test_cross_validation_equals_refitting_each_fold(shape, multitask):
    X, y = create_correlated_data(*shape)
    y = np.c_[y, y + X[:, 7]] if multitask else y
    folds = np.arange(len(y)) % 3
    options = {"groups": np.arange(shape[1]) // 4, "multitask": multitask, "standardize": True, "tol": 1e-10}
    alphas = [1, 0.3, 0.1, 0.03]
    errors = []
    for is_test in (folds == k for k in range(3)):
        path = fl.lasso_path(X[~is_test], y[~is_test], alphas, **options)
        errors.append([np.mean((fit.predict(X[is_test]) - y[is_test]) ** 2) for fit in path])
    selection = fl.lasso_cv(X, y, cv=folds, alphas=alphas, **options)
    np.testing.assert_allclose(selection.errors, np.mean(errors, axis=0), rtol=1e-6)
