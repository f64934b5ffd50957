"""Ridge and least squares: the interpolation guard on every interface, the convergence status, and forced routes."""

import warnings
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model

import fastlasso as fl
from fastlasso._numerics.plan import force_plan
from fastlasso._solvers.least_squares import duplicate_rows
from fastlasso._solvers.least_squares.conjugate_gradient import ConjugateGradientSolver
from fastlasso._solvers.least_squares.lanczos import LanczosSolver
from fastlasso._solvers.least_squares.spectrum import Spectrum
from tests.references.ridge import compute_exact_gap

ALPHAS = np.geomspace(1e-8, 1e4, 25)
RESIDUAL_OPTIONS = [
    {"scoring": "neg_mean_squared_error"},
    {"scoring": "neg_mean_absolute_error"},
    {"store_cv_results": True},
    {"alpha_per_target": True},
]
FITS = {
    "ols": fl.ols,
    "zero alpha": lambda *data: fl.ridge(*data, alpha=0.0),
    "alpha": lambda *data: fl.ridge(*data, alpha=1.0),
    "path": lambda *data: fl.ridge_path(*data, alphas=[1.0])[0],
    "unpenalised": lambda *data: fl.ridge(*data, alpha=1e4, penalty_factor=[0, 0, 1]),
}


def create_noisy_problem(seed, column_count, copy_count=0, perturbation=0.0):
    """Return X and y, with 100 distinct rows followed by the copies."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((100, column_count))
    y = 0.5 * X @ rng.standard_normal(column_count) / np.sqrt(column_count) + rng.standard_normal(100)
    rows = np.c_[X, y]
    copies = rows[np.arange(copy_count) % 100] + perturbation * rng.standard_normal((copy_count, column_count + 1))
    rows = np.vstack((rows, copies))
    return rows[:, :-1], rows[:, -1]


def create_timestamps(mean_duration):
    """Return X with start and end times, and a y that depends on their difference."""
    rng = np.random.default_rng(0)
    start = 1.7e9 + rng.uniform(0, 3e7, 300)
    duration = rng.exponential(mean_duration, 300)
    X = np.c_[start, start + duration, rng.standard_normal(300)]
    return X, duration / mean_duration + X[:, 2] + 0.3 * rng.standard_normal(300)


def create_year_polynomial(first_year):
    year = np.linspace(first_year, 2020, 60)
    return year[:, None] ** np.arange(1, 7), np.sin(9 * (year - first_year) / (2020 - first_year))


def convert_to_dask(*arrays):
    return [da.from_array(array, chunks=(50, *array.shape[1:])) for array in arrays]


@pytest.mark.parametrize("options", RESIDUAL_OPTIONS)
@pytest.mark.parametrize(("copy_count", "perturbation"), [(100, 0.0), (60, 1e-6), (100, 1e-2)])
def test_estimator_options_do_not_interpolate_copies(options, copy_count, perturbation):
    X, y = create_noisy_problem(0, 110, copy_count, perturbation)
    assert fl.RidgeCV(ALPHAS, **options).fit(X, y).alpha_ > 50


@pytest.mark.parametrize(("column_count", "copy_count"), [(98, 0), (97, 0), (110, 100), (90, 200)])
def test_stored_results_do_not_change_the_selection(column_count, copy_count):
    weights = np.random.default_rng(0).integers(0, 40, 100 + copy_count)
    for seed in range(15):
        X, y = create_noisy_problem(seed, column_count, copy_count)
        sample_weight = weights if seed % 3 == 0 else None
        expected = fl.RidgeCV(ALPHAS).fit(X, y, sample_weight)
        actual = fl.RidgeCV(ALPHAS, store_cv_results=True).fit(X, y, sample_weight)
        assert actual.alpha_ == expected.alpha_
        assert_allclose(actual.best_score_, expected.best_score_, rtol=1e-5)


def test_each_target_is_guarded_separately():
    X, _ = create_noisy_problem(0, 98)
    rng = np.random.default_rng(1)
    Y = X @ rng.standard_normal((98, 200)) / 20
    Y[:, 1:] += rng.standard_normal((100, 199))
    scoring = "neg_median_absolute_error"
    actual = fl.RidgeCV(ALPHAS, alpha_per_target=True, scoring=scoring).fit(X, Y).alpha_
    unguarded = linear_model.RidgeCV(ALPHAS, alpha_per_target=True, scoring=scoring).fit(X, Y).alpha_
    assert actual[0] == ALPHAS[0]
    assert unguarded[1:].min() < 0.1 < actual[1:].min()


@pytest.mark.parametrize("options", RESIDUAL_OPTIONS)
@pytest.mark.parametrize("column_count", [20, 150])
def test_estimator_options_match_scikit_learn_without_copies(options, column_count):
    X, y = create_noisy_problem(0, column_count)
    Y = np.c_[y, X[:, :5].sum(axis=1) + 0.1 * y]
    actual = fl.RidgeCV(ALPHAS[10:], **options).fit(X, Y)
    expected = linear_model.RidgeCV(ALPHAS[10:], **options).fit(X, Y)
    assert_allclose(actual.alpha_, expected.alpha_)
    assert_allclose(actual.best_score_, expected.best_score_)


@pytest.mark.parametrize(("column_count", "copy_count", "perturbation"), [(90, 400, 0), (95, 250, 1e-4), (150, 80, 0)])
def test_dask_selects_on_distinct_rows(column_count, copy_count, perturbation):
    X, y = create_noisy_problem(0, column_count, copy_count, perturbation)
    weights = np.full(len(y), 2.0)
    weights[100:150] = 0.0  # a block without weight
    lazy_X, lazy_y, lazy_weights = convert_to_dask(X, y, weights)
    actual = fl.ridge_gcv(lazy_X, lazy_y, sample_weight=lazy_weights).best
    expected = fl.ridge_gcv(X, y, sample_weight=weights).best
    assert actual.alpha > 100
    assert_allclose(actual.coef, expected.coef, atol=1e-6)


@pytest.mark.parametrize(("column_count", "expected_pass_count"), [(5, 0), (50, 1)])
def test_dask_rows_without_copies_are_not_loaded(column_count, expected_pass_count):
    X, y = create_noisy_problem(0, column_count)
    with mock.patch.object(duplicate_rows, "collect_rows", wraps=duplicate_rows.collect_rows) as collect_rows:
        alpha = fl.ridge_gcv(*convert_to_dask(X, y)).best.alpha
    assert collect_rows.call_count == expected_pass_count
    assert_allclose(alpha, fl.ridge_gcv(X, y).best.alpha, rtol=1e-4)


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("mean_duration", [10, 1, 1e-3])
def test_moments_of_timestamps_warn_with_a_true_gap(name, mean_duration):
    X, y = create_timestamps(mean_duration)
    with pytest.warns(fl.ConvergenceWarning, match="Moments has no rows") as records:
        fit = FITS[name](fl.Moments.from_arrays(X, y))
    assert records[0].filename == __file__
    assert not fit.converged
    assert fit.gap > (1e-8 if name == "unpenalised" else compute_exact_gap(X, y, fit.alpha or 0, fit))


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("mean_duration", [10, 1])
def test_dask_resolves_timestamps(name, mean_duration):
    X, y = create_timestamps(mean_duration)
    fit = FITS[name](*convert_to_dask(X, y))
    assert fit.converged
    assert_allclose(fit.predict(X), FITS[name](X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("name", FITS)
def test_moments_of_exactly_dependent_columns_converge(name):
    rng = np.random.default_rng(0)
    X = np.eye(3)[rng.integers(0, 3, 500)] * [1, 1e3, 0.1]
    y = X[:, 0] + rng.standard_normal(500)
    fit = FITS[name](fl.Moments.from_arrays(X, y))
    assert fit.converged
    assert_allclose(fit.predict(X), FITS[name](X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize(("first_year", "expected_rank"), [(1800, 6), (1950, 6), (2000, 5)])
def test_year_polynomials_follow_the_rank_rule(first_year, expected_rank):
    X, y = create_year_polynomial(first_year)
    with warnings.catch_warnings(record=True, action="always") as records:
        fit = fl.ols(X, y)
    assert fit.rank == expected_rank
    assert compute_exact_gap(X, y, 0, fit) <= fit.gap or expected_rank < 6
    assert fit.converged == (fit.gap <= 1e-6)
    assert ["Subtract a typical value" in str(record.message) for record in records] == [True] * (not fit.converged)


@pytest.mark.parametrize(
    ("solver", "column_scale", "solver_class", "method"),
    [
        ("direct", 1, Spectrum, "compute_coordinates"),
        ("krylov", 1, LanczosSolver, "_compute_coordinates"),
        ("krylov", 1e6, ConjugateGradientSolver, "_create_systems"),
    ],
)
def test_radius_search_does_not_solve_all_targets_for_each(solver, column_scale, solver_class, method):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 8)) * np.r_[column_scale, np.ones(7)]
    Y = rng.standard_normal((60, 20))
    with mock.patch.object(solver_class, method, autospec=True, side_effect=getattr(solver_class, method)) as solve_all:
        fit = fl.ridge(X, Y, radius=0.05, solver=solver)
    assert 0 < solve_all.call_count < 5
    assert_allclose(np.linalg.norm(fit.coef, axis=1), 0.05, rtol=1e-6)


@pytest.mark.parametrize("use_iterative", [False, True])
@pytest.mark.parametrize("shape", [(40, 10), (1500, 600)])
def test_plan_selects_the_solver_for_sparse_columns(shape, use_iterative):
    rng = np.random.default_rng(0)
    X = sp.random_array(shape, density=4 / shape[1], format="csc", rng=rng)
    y = rng.standard_normal(shape[0])
    with force_plan(use_iterative=use_iterative):
        fits = [fl.ridge(X, y, 5.0), fl.ridge_path(X, y, [5.0])[0]]
    for fit in fits:
        assert (fit.n_iter > 0) == use_iterative
        assert_allclose(fit.coef, fl.ridge(X.toarray(), y, 5.0).coef, atol=1e-6)


@pytest.mark.parametrize("use_gram", [False, True])
def test_gradient_descent_agrees_on_rows_and_gram(use_gram):
    X, y = create_noisy_problem(0, 10)
    with force_plan(use_gram=use_gram):
        fit = fl.gradient_descent(X, y, 2.0, tol=1e-14)
    assert_allclose(fit.coef, fl.ridge(X, y, 2.0).coef, atol=1e-6)
