"""With a numerically singular Gram, the gap is still an upper bound and the coefficients are still accurate."""

import itertools

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._data.factory import create_design
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._numerics.plan import force_plan
from fastlasso._penalties.elastic_net import ElasticNetPenalty
from fastlasso._solvers.refinement.solver import FactoredSolver
from tests.references.extended_precision import ExactProblem
from tests.references.ill_conditioned import COLUMN_KINDS, PENALTY_KINDS, create_problem
from tests.references.ridge import solve_exact_ridge

FAMILIES = ("gaussian", "binomial", "poisson")
MODELS = [
    pair for pair in itertools.product(FAMILIES, PENALTY_KINDS) if pair[1] != "multitask" or pair[0] == "gaussian"
]
REFERENCE_ERROR = 1e-15


def create_timestamps(row_count=200):
    """Return start and end times and an unrelated column, and a response that depends on the duration."""
    rng = np.random.default_rng(0)
    start = 1.7e9 + 1e7 * rng.standard_normal(row_count)
    end = start + rng.exponential(1, row_count)
    return np.c_[start, end, rng.standard_normal(row_count)], end - start + 0.1 * rng.standard_normal(row_count)


def create_quartic():
    year = np.linspace(1990, 2020, 60)
    noise = 0.01 * np.random.default_rng(0).standard_normal(60)
    return year[:, None] ** np.arange(1, 5), np.sin(0.31 * (year - 1990)) + noise


def compute_exact_rss(X, y):
    centred = X - X[0]
    residuals = y - centred @ solve_exact_ridge(X, y, 0).coef
    return len(y) * residuals.var()


@pytest.mark.parametrize(("family", "penalty_kind"), MODELS)
def test_gap_bounds_the_excess_in_extended_precision(family, penalty_kind):
    first_seed = MODELS.index((family, penalty_kind)) * len(COLUMN_KINDS)
    for seed in range(first_seed, first_seed + len(COLUMN_KINDS)):
        X, y, options = create_problem(seed, family, penalty_kind)
        alpha = np.random.default_rng(seed).choice([0, 1e-10, 1e-6, 1e-3, 1e-2, 0.1])
        fit = fl.lasso(sp.csc_array(X) if seed % 3 == 0 else X, y, alpha, **options)
        assert fit.converged, seed
        assert ExactProblem(X, y, **options).compute_relative_excess(fit) <= fit.gap + REFERENCE_ERROR, seed


@pytest.mark.filterwarnings("ignore::fastlasso.ConvergenceWarning")
@pytest.mark.parametrize(("family", "penalty_kind"), MODELS)
def test_gap_of_an_unconverged_fit_is_a_bound(family, penalty_kind):
    first_seed = 2 * MODELS.index((family, penalty_kind))
    for seed, solver in zip(range(first_seed, first_seed + 2), ("auto", "fista"), strict=True):
        X, y, options = create_problem(seed, family, penalty_kind)
        fit = fl.lasso(X, y, 1e-4, solver=solver, max_iter=3, **options)
        assert ExactProblem(X, y, **options).compute_relative_excess(fit) <= fit.gap + REFERENCE_ERROR, seed


@pytest.mark.filterwarnings("ignore::fastlasso.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(14))
def test_moments_give_a_valid_gap_or_do_not_converge(seed):
    X, y, options = create_problem(seed, "gaussian", PENALTY_KINDS[seed // 2])
    exact = ExactProblem(X, y, **options)
    moments = fl.Moments.from_arrays(X, y, options.pop("sample_weight", None))
    fit = fl.lasso(moments, alpha=(0, 1e-3)[seed % 2], **options)
    assert not fit.converged or exact.compute_relative_excess(fit) <= fit.gap + REFERENCE_ERROR


@pytest.mark.parametrize("options", [{}, {"groups": [0, 1, 2]}, {"solver": "lars"}, {"penalty_factor": [0, 0, 1]}])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, lambda X: da.from_array(X, chunks=(70, -1))])
def test_duration_is_recovered_from_timestamps(options, convert):
    X, y = create_timestamps()
    assert_allclose(fl.lasso(convert(X), y, 1e-3, **options).coef, [-1, 1, 0], atol=0.03)


@pytest.mark.parametrize("family", FAMILIES)
def test_columns_outside_the_factor_are_checked(family):
    X, y = create_timestamps()
    rng = np.random.default_rng(1)
    others = rng.standard_normal((200, 300))
    signal = y + others[:, 0] - 1
    y = {"gaussian": signal, "binomial": signal > rng.logistic(size=200), "poisson": rng.poisson(np.exp(signal / 2))}
    actual = fl.lasso(np.c_[X[:, :2], others], y[family], 0.03, family=family, penalty_factor=np.r_[0, 0, np.ones(300)])
    equivalent = np.c_[X[:, 0], X[:, 1] - X[:, 0], others]
    expected = fl.lasso(equivalent, y[family], 0.03, family=family, penalty_factor=np.r_[0, 0, np.ones(300)], tol=1e-10)
    assert_allclose(actual.coef[1:], expected.coef[1:], atol=1e-4)


@pytest.mark.parametrize("relax", [False, True])
def test_fold_errors_equal_those_of_refits(relax):
    X, y = create_timestamps()
    labels = np.arange(200) % 4
    selection = fl.lasso_cv(X, y, labels, alphas=[1e-2, 1e-4, 0], relax=relax)
    if relax:
        selection = selection.candidates[-1]  # gamma = 0
    for fold, errors in enumerate(selection.fold_errors):
        path = fl.lasso_path(X[labels != fold], y[labels != fold], selection.path.alphas)
        for fit, error in zip(path, errors, strict=True):
            columns = fit.support if relax else slice(None)
            model = fl.ols(X[labels != fold][:, columns], y[labels != fold]) if relax else fit
            residuals = y[labels == fold] - model.predict(X[labels == fold][:, columns])
            assert error == pytest.approx(np.mean(residuals**2), rel=1e-4)


def test_binomial_fit_does_not_depend_on_the_polynomial_basis():
    x = np.linspace(0, 1, 300)
    y = np.random.default_rng(1).random(300) < 1 / (1 + np.exp(-2 * np.sin(15 * x)))
    monomials = x[:, None] ** np.arange(1, 13)
    legendre = np.polynomial.legendre.legvander(2 * x - 1, 12)[:, 1:]
    expected = fl.lasso(legendre, y, 0, family="binomial").predict(legendre)
    assert_allclose(fl.lasso(monomials, y, 0, family="binomial").predict(monomials), expected, atol=1e-5)


@pytest.mark.parametrize("create", [create_timestamps, create_quartic])
@pytest.mark.parametrize(
    ("function", "method"),
    [
        *((fl.lars_path, method) for method in ("lar", "lasso", "stagewise")),
        (fl.forward_path, "stepwise"),
        (fl.forward_path, "omp"),
    ],
)
def test_stepwise_path_ends_at_least_squares(create, function, method):
    X, y = create()
    path = function(X, y, method)
    assert path.deviances[-1] == pytest.approx(compute_exact_rss(X, y), rel=1e-4)
    assert_allclose(path[-1].coef, solve_exact_ridge(X, y, 0).coef, rtol=1e-4)


def test_forward_selection_takes_the_second_timestamp_before_noise():
    X, y = create_timestamps()
    assert fl.forward_path(X, y + 3e-7 * X[:, 0], max_features=2)[-1].support.tolist() == [0, 1]
    assert fl.Lars().fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("seed", range(14))
def test_every_knot_and_segment_of_the_lasso_has_a_valid_gap(seed):
    X, y, options = create_problem(seed, "gaussian", ("lasso", "bounds", "unpenalised columns")[seed % 3])
    exact = ExactProblem(X, y, **options)
    del options["family"]
    path = fl.lars_path(X, y, **options)
    for fit in (path[-1], path[len(path) // 2], path.at(path.alphas[-2:].mean())):
        assert exact.compute_relative_excess(fit) <= fit.gap + REFERENCE_ERROR


@pytest.mark.parametrize("create", [create_timestamps, create_quartic])
@pytest.mark.parametrize("function", [fl.lasso_path, fl.lars_path, fl.forward_path, fl.ridge_path])
def test_noise_variance_is_that_of_least_squares(create, function):
    X, y = create()
    expected = compute_exact_rss(X, y) / (len(y) - X.shape[1] - 1)
    assert function(X, y).noise_variance == pytest.approx(expected, rel=1e-4)


def test_moments_of_timestamps_warn_and_have_no_noise_variance():
    moments = fl.Moments.from_arrays(*create_timestamps())
    with pytest.warns(fl.ConvergenceWarning, match="Moments has no rows"):
        assert fl.forward_path(moments).noise_variance is None


@pytest.mark.parametrize("family", FAMILIES)
def test_one_large_column_among_many_sparse_ones_is_certified(family):
    rng = np.random.default_rng(0)
    X = sp.random_array((1500, 800), density=0.01, rng=rng)
    signal = X @ rng.standard_normal(800)
    y = {"gaussian": signal, "binomial": signal > rng.logistic(size=1500), "poisson": rng.poisson(np.exp(signal / 4))}
    large = rng.standard_normal((1500, 1))
    actual = fl.lasso(sp.hstack([X, 1e11 * large]), y[family], 3e-4, family=family)
    expected = fl.lasso(sp.hstack([X, large]), y[family], 3e-4, family=family, penalty_factor=np.r_[np.ones(800), 0])
    assert actual.r2 == pytest.approx(expected.r2, abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("convert", "shift"),
    [
        (lambda X, y: (X, y), 2.0**30),
        (lambda X, y: (da.from_array(X, chunks=(3, -1)), da.from_array(y, chunks=3)), 2.0**30),
        (lambda X, y: (fl.Moments.from_arrays(X, y), None), 0.0),
    ],
    ids=["array", "dask", "moments"],
)
def test_unpenalised_columns_that_interpolate_give_a_converged_null_model(convert, shift, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6, 12))
    y = rng.normal(size=6) + shift
    with force_plan(use_gram=False):
        fit = fl.lasso(*convert(X, y), 0.1, penalty_factor=np.arange(12) >= 5, tol=1e-10)
    assert fit.converged
    assert not fit.coef[5:].any()
    assert_allclose(fit.predict(X) - y, 0, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The best")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("path_function", [fl.ridge_path, fl.lars_path, fl.forward_path])
def test_dask_folds_are_refined_on_their_rows(path_function, fit_intercept):
    X, y = create_timestamps()
    options = {"cv": np.arange(len(y)) % 3, "fit_intercept": fit_intercept}
    if path_function is fl.ridge_path:
        options["alphas"] = [10.0, 0.1]
    expected = fl.cross_validate(path_function, X, y, **options)
    actual = fl.cross_validate(path_function, da.from_array(X, chunks=(70, -1)), y, **options)
    assert_allclose(actual.errors.min(), expected.errors.min(), rtol=1e-5)


def test_newton_stops_when_timestamps_have_destroyed_its_hessian():
    rng = np.random.default_rng(28)
    X = sp.random_array((400, 100), density=0.01, rng=rng).toarray()
    y = X @ rng.normal(size=100) + rng.logistic(size=400) > 0
    X[:, 0] = 1.7e9 + 3e6 * rng.normal(size=400)
    X[:, 1] = X[:, 0] + 600 * rng.random(400)
    options = {"standardize": True, "fit_intercept": False, "penalty_factor": np.arange(100) >= 2}
    path = fl.lasso_path(sp.csc_array(X), y, 30, family="binomial", **options)
    assert path.converged.all()
    assert path.n_iter.max() < 200


@pytest.mark.parametrize("seed", range(5))
def test_separation_is_found_on_the_qr_factor(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 30))
    X[:, 0] = 1.7e9 + 3e6 * X[:, 0]
    X[:, 1] = X[:, 0] + 600 + 100 * X[:, 1]
    counts = np.append([2, 1], np.zeros(23))
    design = create_design(X, counts, None, True, "poisson")
    bounds = np.full(30, np.inf)
    penalty = ElasticNetPenalty(PenaltyParameters(np.ones(30), np.zeros(30), -bounds, bounds, X.std(axis=0)))
    solver = FactoredSolver(design, np.arange(1), np.arange(30), penalty, 1e-12)
    with pytest.raises(ValueError, match="Perfect separation"):
        solver.solve(0.0, [(np.zeros((1, 30)), np.zeros(1))])
