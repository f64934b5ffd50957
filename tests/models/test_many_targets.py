"""Memory is linear in the target count, and each of many targets gets the model that it would get alone."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import fastlasso as fl
from fastlasso._results.knots import create_knot_index
from tests.memory import measure_peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")


def create_problem(row_count, column_count, target_count):
    rng = np.random.default_rng(0)
    X = rng.normal(1.0, size=(row_count, column_count)) + rng.normal(size=(row_count, 1))
    return X, X[:, :3] @ rng.normal(size=(3, target_count)) + rng.normal(size=(row_count, target_count))


def read_lars_path(X, Y):
    path = pickle.loads(pickle.dumps(fl.lars_path(X, Y)))
    return repr(path), path.n_nonzero, path[len(path) // 2], path.at(0.01)


CALLS = {
    "lasso": (lambda X, Y: fl.lasso(X, Y, 0.1), 250),
    "lasso_path": (lambda X, Y: fl.lasso_path(X, Y, 3), 250),
    "sparse_lasso_path": (lambda X, Y: fl.lasso_path(sp.csc_array(X), Y, 3), 250),
    "lasso_cv": (lambda X, Y: fl.lasso_cv(X, Y, 2, alphas=[0.1]), 250),
    "ridge": (lambda X, Y: fl.ridge(X, Y, 1.0), 250),
    "ridge_gcv": (fl.ridge_gcv, 250),
    "ols": (fl.ols, 250),
    "forward_path": (fl.forward_path, 250),
    "stagewise_path": (lambda X, Y: fl.stagewise_path(X, Y, max_steps=5), 250),
    "omp_estimator": (fl.OrthogonalMatchingPursuit(n_nonzero_coefs=3).fit, 250),
    "moments": (lambda X, Y: fl.Moments.from_chunks([(X[:9], Y[:9]), (X[9:], Y[9:])]), 250),
    "from_gram": (lambda X, Y: fl.Moments.from_gram(X.T @ X, X.T @ Y, (Y * Y).sum(axis=0), len(X)), 250),
    "lars_path": (read_lars_path, 100),
    "lars_select": (lambda X, Y: repr(fl.lars_path(X, Y).select("bic")), 60),
    "lars_cross_validate": (lambda X, Y: fl.cross_validate(fl.lars_path, X, Y, 2), 30),
}


@pytest.mark.parametrize("name", CALLS)
def test_peak_memory_is_linear_in_the_target_count(name):
    function, target_count = CALLS[name]
    X, Y = create_problem(20, 5, 4 * target_count)
    function(X, Y[:, :40])  # loads the kernels
    _, peak_bytes = measure_peak_bytes(lambda: function(X, Y))
    _, quarter_peak_bytes = measure_peak_bytes(lambda: function(X, Y[:, :target_count]))
    assert peak_bytes < 6 * quarter_peak_bytes


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray, sp.csc_array])
def test_moments_of_many_targets_give_least_squares(convert, fit_intercept):
    X, Y = create_problem(900, 6, 70)
    Y += 1e3 * np.arange(70)
    fit = fl.ols(fl.Moments.from_arrays(convert(X), Y), fit_intercept=fit_intercept)
    expected = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(X, Y)
    assert_allclose(fit.coef, expected.coef_, rtol=1e-8, atol=1e-9)
    if fit_intercept:
        assert_allclose(fit.r2, 1 - (Y - expected.predict(X)).var(axis=0) / Y.var(axis=0), atol=1e-10)


@pytest.mark.parametrize("options", [{"n_nonzero_coefs": 5}, {"tol": 20.0}])
def test_omp_estimator_on_many_targets_matches_scikit_learn(options):
    X, Y = create_problem(30, 60, 150)
    X /= np.linalg.norm(X - X.mean(axis=0), axis=0)
    actual = fl.OrthogonalMatchingPursuit(**options).fit(X, Y)
    expected = linear_model.OrthogonalMatchingPursuit(**options).fit(X, Y)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-8)
    assert_allclose(actual.intercept_, expected.intercept_, atol=1e-8)
    assert actual.n_iter_ == expected.n_iter_


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "lar"}, {"method": "stagewise"}, {"max_steps": 4}, {"bounds": (-0.2, 0.5)}, {"alpha_min": 0.05}],
    ids=str,
)
def test_lars_path_interpolates_each_target_at_all_knots(options):
    X, Y = create_problem(25, 10, 20)
    Y[:, 1] = Y[:, 0]
    Y[:, 2] = 3.0
    path = pickle.loads(pickle.dumps(fl.lars_path(X, Y, **options)))
    single_target_paths = [fl.lars_path(X, y, **options) for y in Y.T]
    fits = [[single.at(max(alpha, single.alphas[-1])) for single in single_target_paths] for alpha in path.alphas]
    coefs = np.array([[fit.coef for fit in row] for row in fits])
    intercepts = np.array([[fit.intercept for fit in row] for row in fits])
    predictions = np.einsum("ij,lkj->ilk", X, coefs) + intercepts
    knots = np.concatenate([single.alphas for single in single_target_paths])
    knots = knots[knots >= max(single.alphas[-1] for single in single_target_paths) * (1 - 1e-10)]
    assert np.abs(knots[:, None] - path.alphas).min(axis=1).max() < 1e-10
    assert_allclose(path.coefs, coefs, atol=1e-9)
    assert_allclose(path.intercepts, intercepts, atol=1e-9)
    assert_allclose(path.deviances, ((predictions - Y[:, None]) ** 2).sum(axis=0), atol=1e-7)
    assert_allclose(path.predict(X), predictions, atol=1e-9)
    assert_allclose(path.predict(da.from_array(X, chunks=(10, 10))).compute(), predictions, atol=1e-9)
    assert_array_equal(path.sparse_coefs.toarray(), path.coefs.reshape(len(path), -1))
    assert_array_equal(path.n_nonzero, path.coefs.any(axis=1).sum(axis=1))
    assert_array_equal([fit.coef for fit in path], path.coefs)
    assert_array_equal([fit.r2 for fit in path], path.r2)
    assert not path.intercepts.flags.writeable
    if options.get("method") != "stagewise":
        lower, upper = options.get("bounds", (-np.inf, np.inf))
        assert_array_equal(path.df, 1 + ((path.coefs != 0) & (lower < path.coefs) & (path.coefs < upper)).sum(axis=2))
        assert_allclose(path.select("aic", 2.0).errors, (path.deviances / 2 + 2 * path.df).sum(axis=1))


def test_expanding_a_lars_path_does_not_enlarge_its_pickle():
    path = fl.lars_path(*create_problem(25, 10, 20))
    size = len(pickle.dumps(path))
    assert path.intercepts.shape == path.deviances.shape == path.df.shape == (len(path), 20)
    assert len(pickle.dumps(path)) == size


def test_gap_of_a_model_is_the_largest_of_its_neighbouring_knots():
    rng = np.random.default_rng(0)
    alphas = [np.sort(rng.choice(200, count, replace=False))[::-1] / 7 for count in (3, 40, 9, 25)]
    gaps = [rng.random(len(knots)) for knots in alphas]
    index = create_knot_index(np.concatenate(alphas), np.array([len(knots) for knots in alphas]))
    expected = np.zeros(len(index.alphas))
    for knots, values in zip(alphas, gaps, strict=True):
        positions = np.interp(-index.alphas, -knots, np.arange(len(knots)))
        expected = np.max(
            [expected, values[np.floor(positions).astype(int)], values[np.ceil(positions).astype(int)]], 0
        )
    assert_array_equal(index.compute_maxima(np.concatenate(gaps)), expected)


def test_cross_validation_of_lars_averages_the_targets_errors():
    X, Y = create_problem(40, 10, 20)
    train = np.arange(30)
    selection = fl.cross_validate(fl.lars_path, X, Y, [(train, np.arange(30, 40))])
    fold = fl.lars_path(X[train], Y[train])
    expected = [((fold.at(alpha).predict(X[30:]) - Y[30:]) ** 2).mean() for alpha in selection.path.alphas]
    assert_allclose(selection.errors, expected, rtol=1e-9)


@pytest.mark.parametrize("target", [None, 3])
def test_plot_of_a_lars_path_ends_at_the_last_model(target):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    path = fl.lars_path(*create_problem(25, 10, 20))
    path.plot(ax=axes, target=target)
    last = np.linalg.norm(path[-1].coef, axis=0) if target is None else path[-1].coef[target]
    assert_allclose(sorted(line.get_ydata()[-1] for line in axes.lines[1:]), np.sort(last))
