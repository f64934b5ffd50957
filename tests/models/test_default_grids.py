"""A default grid extends to the signal for any column scales, and is unchanged where the scales are similar."""

import warnings

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

TALL = (300, 8)
WIDE = (80, 300)


def create_problem(shape, family="gaussian"):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    linear_predictor = X[:, :3] @ [3, -2, 1]
    if family == "binomial":
        return X, linear_predictor + rng.logistic(size=len(X)) > 0
    return X, rng.poisson(
        np.exp(linear_predictor / 3)
    ) if family == "poisson" else linear_predictor + rng.standard_normal(len(X))


def scale_columns(X, columns, scale):
    scaled = X.copy()
    scaled[:, columns] *= scale
    return scaled


def get_alpha_ratio(path):
    return path.alphas[-1] / path.alphas[0]


def assert_similar_error(actual, expected):
    assert actual.errors.min() < expected.errors.min() + expected.standard_errors[expected.best_index]


@pytest.mark.parametrize("shape", [TALL, WIDE, (25, 6)])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize(("columns", "scale"), [([4], 1e6), ([0], 1e6), ([0, 4, 5], [1e9, 1e3, 1e12]), ([4], 300)])
def test_large_columns_do_not_raise_the_cross_validated_error(shape, family, columns, scale):
    X, y = create_problem(shape, family)
    factors = np.ones(shape[1])
    factors[columns] = 1 / np.asarray(scale)
    alphas = fl.lasso_path(X, y, family=family).alphas
    expected = fl.lasso_cv(X, y, 5, family=family, alphas=alphas, penalty_factor=factors)
    assert_similar_error(fl.lasso_cv(scale_columns(X, columns, scale), y, 5, family=family), expected)


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize(("columns", "scale"), [([4], 1e6), ([0], 1e-7), ([0, 1], [1e-4, 1e-9])])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0.5},
        {"l1_ratio": 0},
        {"groups": np.arange(8) // 2},
        {"groups": np.arange(8) % 4, "sparse_group": 0.5},
        {"bounds": (-1e10, None)},
        {"penalty_factor": [1, 2, 0, 1, 3, np.inf, 1, 1]},
        {"standardize": np.arange(8) > 5},
        {"solver": "lars"},
        {"fit_intercept": False},
    ],
)
def test_path_reaches_the_least_squares_fit(form, columns, scale, options):
    X, y = create_problem(TALL)
    path = fl.lasso_path(form(scale_columns(X, columns, scale)), y, **options)
    assert len(path) == 100
    assert_allclose(np.diff(np.log(path.alphas)), np.log(get_alpha_ratio(path)) / 99)
    assert path.r2[-1] > fl.ols(X, y).r2 - 0.003


@pytest.mark.parametrize("multitask", [False, True])
def test_path_reaches_the_signal_of_every_target(multitask):
    X, y = create_problem(TALL)
    path = fl.lasso_path(scale_columns(X, [4], 1e6), np.c_[X[:, 4], y], multitask=multitask)
    assert path.r2[-1].min() > 0.9


def test_column_that_is_uncorrelated_with_y_is_reached():
    X, _ = create_problem(TALL)
    y = X[:, 0]
    assert fl.lasso_path(np.c_[y + X[:, 1], 1e-7 * X[:, 1]], y).r2[-1] > 0.999


def test_dominant_large_column_does_not_exclude_the_others():
    X, y = create_problem(TALL)
    X = scale_columns(X, [4], 1e5)
    assert_allclose(fl.lasso_path(X, y + X[:, 4])[-1].coef[:3], [3, -2, 1], atol=0.2)


def test_many_weak_columns_are_reached_after_many_large_ones():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 200))
    y = X[:, 100:].sum(axis=1) + rng.standard_normal(3000)
    assert fl.lasso_path(scale_columns(X, slice(100), 1e6), y).r2[-1] > 0.98


def test_tiny_penalty_factor_counts_as_a_large_column():
    X, y = create_problem(TALL)
    assert fl.lasso_path(X, y, penalty_factor=np.where(np.arange(8) == 4, 1e-7, 1)).select("bic").best.r2 > 0.9


def test_moments_and_dask_give_the_same_grid_from_one_pass():
    X, y = create_problem(TALL)
    X = scale_columns(X, [4], 1e6)
    reads = []

    def record_read(block):
        reads.append(block.shape)
        return block

    lazy = da.from_array(X, (100, -1)).map_blocks(record_read, meta=X[:0])
    expected = fl.lasso_path(X, y).alphas
    assert_allclose(fl.lasso_path(fl.Moments.from_chunks([(X, y)])).alphas, expected)
    assert_allclose(fl.lasso_cv(lazy, y).path.alphas[:100], expected)
    assert len(reads) == 3
    assert fl.lasso_path(lazy, y > 0, 10, family="binomial").r2[-1] > 0.5


@pytest.mark.parametrize(("shape", "alpha_ratio"), [(TALL, 1e-4), (WIDE, 1e-2)])
def test_standardised_data_and_explicit_eps_keep_their_grid(shape, alpha_ratio):
    X, _ = create_problem(shape)
    y = X[:, :3] @ [1e5, 10, 1]
    scaled = scale_columns(X, [4], 1e6)
    assert_allclose(get_alpha_ratio(fl.lasso_path(X, y)), alpha_ratio)
    assert_allclose(get_alpha_ratio(fl.lasso_path(scaled, y, standardize=True)), alpha_ratio)
    assert_allclose(get_alpha_ratio(fl.lasso_path(scaled, y, penalty_factor=scaled.std(axis=0))), alpha_ratio)
    assert_allclose(get_alpha_ratio(fl.lasso_path(scaled, y, eps=alpha_ratio)), alpha_ratio)


def test_max_features_ends_an_adapted_grid():
    X, y = create_problem(TALL)
    assert fl.lasso_path(scale_columns(X, [4], 1e6), y, max_features=3)[-1].support.tolist() == [0, 1, 4]


def test_word_counts_keep_their_grid():
    rng = np.random.default_rng(0)
    X = sp.csc_array(rng.poisson(3 / np.arange(1, 2001), (1000, 2000)).astype(float))
    y = X[:, :300] @ rng.standard_normal(300) + 3 * rng.standard_normal(1000)
    assert_allclose(get_alpha_ratio(fl.lasso_path(X, y)), 1e-2)


def test_public_data_in_raw_units(load_dataset):
    X, y = load_dataset("ames")
    assert fl.lasso_cv(X, y).errors.min() < 1.01 * fl.lasso_cv(X, y, eps=1e-8).errors.min()
    assert_allclose([get_alpha_ratio(fl.lasso_path(*load_dataset(name))) for name in ("basehock", "smsspam")], 1e-2)


def test_flat_error_curve_is_neither_extended_nor_reported():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 3))
    noise = rng.standard_normal(50)
    noise -= fl.ols(X, noise).predict(X)  # least squares then gives the true model, so the last alpha is the best
    y = np.concatenate([X.sum(axis=1) + scale * noise for scale in (1, 2, 3, 4)])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        selection = fl.lasso_cv(np.tile(X, (4, 1)), y, np.arange(200) // 50)
    assert selection.best_index == 99
    assert len(selection.path) == 100
