"""The binomial and Poisson families."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy
from sklearn import linear_model, metrics

import fastlasso as fl
from fastlasso._solvers.newton import matrix_free
from tests.references.optimality import Problem, create_correlated_data
from tests.spies import spy_on

FAMILIES = ["binomial", "poisson"]


def create_response(family, y):
    y = (y - y.mean()) / y.std()
    return 1.0 * (y > 0) if family == "binomial" else np.random.default_rng(0).poisson(np.exp(0.5 + 0.7 * y))


def compute_reference_gap(problem, fit):
    """Return primal minus dual, at the residual centred by the variances and rescaled until feasible."""
    X = problem.X
    y = problem.y
    residual = problem.compute_residual(fit)
    variance = (y - residual) * (1 - y + residual if problem.family == "binomial" else 1)
    residual -= variance * residual.sum() / variance.sum()
    mean = y - residual * min(1, fit.alpha * len(y) / np.abs(residual @ X).max())
    conjugate = xlogy(mean, mean) + (xlogy(1 - mean, 1 - mean) if problem.family == "binomial" else -mean)
    return problem.compute_objective(fit) + conjugate.mean()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", ["golub", "smsspam", "usps", "ames"])
def test_real_data_is_certified(name, family, load_dataset):
    X, y = load_dataset(name)
    y = create_response(family, y.astype(float))
    path = fl.lasso_path(X, y, 30, 1e-2, family=family)
    problem = Problem(X, y, family=family)
    null_loss = path.null_deviance / (2 * len(y))
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]
    for fit in (path[1], path[15], path[29]):
        assert compute_reference_gap(problem, fit) / null_loss <= fit.gap + 1e-11 <= 1e-6


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(6))
def test_many_sparse_columns_are_solved_matrix_free(family, seed):
    rng = np.random.default_rng(seed)
    n = 2500
    p = 2000
    X = sp.random_array((n, p), density=4e-3, format="csc", rng=rng)
    y = create_response(family, X @ rng.normal(size=p) + rng.normal(size=n))
    options = [
        {},
        {"fit_intercept": False, "offset": rng.normal(size=n) / 3},
        {"l1_ratio": 0.5, "standardize": True},
        {"bounds": (-0.3, 1.0), "sample_weight": rng.integers(0, 4, n)},
        {"penalty_factor": np.r_[0, 0, rng.choice([0.5, 1, np.inf], p - 2, p=[0.45, 0.45, 0.1])]},
        {"tol": 1e-11},
    ][seed] | {"family": family}
    with spy_on(matrix_free.MatrixFreeSolver, "propose_steps") as propose_steps:
        path = fl.lasso_path(X, y, 20, 0.02, **options)
    assert propose_steps.called
    assert path.converged.all()
    assert max(map(Problem(X, y, **options).compute_kkt_violation, [path[10], path[19]])) < 1e-5


def test_rounding_in_a_long_sum_does_not_stop_the_line_search():
    rng = np.random.default_rng(0)
    n = 300_000
    X = sp.random_array((n, 3), density=1e-3, format="csc", rng=rng).ceil()
    y = X @ [4, -4, 3] + rng.normal(size=n) > 1
    path = fl.lasso_path(X, y, 30, family="binomial", tol=1e-9)
    assert path.converged.all()
    assert path.n_iter.max() < 15


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(80, 10), (30, 500)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("solver", ["auto", "cd"])
def test_fit_is_optimal_with_every_option(family, shape, form, solver):
    X, y = create_correlated_data(*shape)
    rng = np.random.default_rng(0)
    y = create_response(family, y)
    options = {"family": family, "l1_ratio": 0.7, "standardize": True, "bounds": (-0.2, 0.5)}
    options |= {
        "sample_weight": rng.random(len(y)),
        "offset": rng.random(len(y)),
        "penalty_factor": np.arange(shape[1]) > 0,
    }
    problem = Problem(X + 3, y, **options)
    path = fl.lasso_path(form(X + 3), y, 10, 0.02, solver=solver, **options)
    assert max(map(problem.compute_kkt_violation, path)) < 1e-5


def test_alpha_zero_is_maximum_likelihood():
    X, y = create_correlated_data(300, 4, rho=0.2)
    y = y + 2 * np.random.default_rng(1).normal(size=300)
    references = (
        linear_model.LogisticRegression(alpha=1e-15, solver="newton-cholesky", tol=1e-12),
        linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12),
    )
    for family, reference in zip(FAMILIES, references, strict=True):
        target = create_response(family, y)
        assert_allclose(fl.lasso(X, target, 0, family=family).coef, reference.fit(X, target).coef_.ravel(), atol=1e-8)


def test_binomial_accepts_any_two_labels_or_proportions():
    X, y = create_correlated_data(60, 5)
    expected = fl.lasso(X, y > 3, 0.02, family="binomial")
    text_labels = np.where(y > 3, "spam", "ham")
    for labels in (
        text_labels,
        list(text_labels),
        pd.Series(text_labels),
        pd.Series(text_labels, dtype="category"),
        np.where(y > 3, 7, -1),
    ):
        fit = fl.lasso(X, labels, 0.02, family="binomial")
        assert_allclose(fit.coef, expected.coef)
        assert fit.classes in [("ham", "spam"), (-1, 7)]
    assert_allclose(expected.predict(X), expit(expected.predict(X, kind="link")))
    duplicated_rows_fit = fl.lasso(np.r_[X, X], np.r_[y > 3, y > 4], 0.02, family="binomial", tol=1e-10)
    proportions_fit = fl.lasso(X, ((y > 3) * 1.0 + (y > 4)) / 2, 0.02, family="binomial", sample_weight=2, tol=1e-10)
    assert_allclose(proportions_fit.coef, duplicated_rows_fit.coef, atol=1e-7)


@pytest.mark.parametrize("is_quasi_separated", [False, True])
def test_separable_classes_need_a_penalty_or_bounds(is_quasi_separated):
    x = np.r_[np.linspace(-3, -0.1, 20), np.linspace(0.1, 3, 20), [0, 0] * is_quasi_separated]
    X = np.c_[x, np.cos(7 * x)]
    y = np.r_[np.zeros(20), np.ones(20), [0, 1] * is_quasi_separated]
    for alpha in (1e-2, 1e-6, 1e-9):
        fit = fl.lasso(X, y, alpha, family="binomial")
        assert fit.gap <= 1e-6
        assert Problem(X, y, family="binomial").compute_kkt_violation(fit) < 1e-6
    with pytest.raises(ValueError, match="separation"):
        fl.lasso(X, y, 0, family="binomial")
    assert fl.lasso(X, y, 0, family="binomial", bounds=(-5, 5)).coef[0] == 5


def test_poisson_is_optimal_with_a_large_feature_range():
    rng = np.random.default_rng(0)
    X = np.c_[np.linspace(0, 4000, 200), rng.normal(size=200)]
    y = rng.poisson(np.exp(X[:, 0] / 300))
    problem = Problem(X, y, family="poisson")
    assert problem.compute_kkt_violation(fl.lasso(X, y, 0.1, family="poisson")) < 1e-7
    assert problem.compute_kkt_violation(fl.lasso(X, y, 0.1, family="poisson", warm_start=[1.0, 1.0])) < 1e-7
    assert max(problem.compute_kkt_violation(fit) for fit in fl.lasso_path(X, y, family="poisson")) < 1e-5


@pytest.mark.parametrize("family", FAMILIES)
def test_deviances_criteria_and_unconverged_gap_match_references(family):
    X, y = create_correlated_data(80, 10)
    y = create_response(family, y)
    path = fl.lasso_path(X, y, 8, 0.01, family=family)
    mean_deviance = metrics.mean_poisson_deviance if family == "poisson" else lambda y, m: 2 * metrics.log_loss(y, m)
    deviances = np.array([80 * mean_deviance(y, mean) for mean in path.predict(X).T])
    assert_allclose(path.r2, 1 - deviances / deviances[0], atol=1e-9)
    assert_allclose(path.select("aic").errors, deviances + 2 * (path.n_nonzero + 1))
    with pytest.warns(fl.ConvergenceWarning):
        unconverged = fl.lasso(X, y, path.alphas[-1], family=family, max_iter=2)
    problem = Problem(X, y, family=family)
    assert (
        0
        < (problem.compute_objective(unconverged) - problem.compute_objective(path[-1])) / (deviances[0] / 160)
        <= unconverged.gap
    )


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("binomial", [0, 1, 2, 1], "3 distinct"),
        ("binomial", [1, 1, 1, 1], "one class"),
        ("binomial", ["a", None, "b", "a"], "missing label at row 1"),
        ("binomial", pd.array([True, None, False, True], "boolean"), "missing label at row 1"),
        ("poisson", [1, -1, 0, 2], "negative at row 1"),
        ("poisson", [0, 0, 0, 0], "only zeros"),
    ],
)
def test_invalid_response_is_rejected(family, y, message):
    with pytest.raises(ValueError, match=message):
        fl.lasso(np.eye(4), y, 0.1, family=family)
