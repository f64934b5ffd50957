"""Edge-case inputs, applied to every public function and estimator."""

import copy
import functools
import inspect
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastlasso as fl
from fastlasso import estimators
from tests.references.optimality import create_correlated_data

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

FUNCTIONS = {
    "lasso": functools.partial(fl.lasso, alpha=0.05),
    "lasso radius": functools.partial(fl.lasso, radius=1.0),
    "lasso fista": functools.partial(fl.lasso, alpha=0.05, solver="fista", tol=1e-12),
    "lasso multitask": functools.partial(fl.lasso, alpha=0.05, multitask=True, tol=1e-12),
    "lasso binomial": functools.partial(fl.lasso, alpha=0.02, family="binomial", tol=1e-12),
    "lasso poisson": functools.partial(fl.lasso, alpha=0.02, family="poisson", tol=1e-12),
    "lasso_path": fl.lasso_path,
    "lasso_cv": functools.partial(fl.lasso_cv, cv=3),
    "lasso_cv relaxed": functools.partial(fl.lasso_cv, cv=3, relax=True, alphas=10),
    "lars_path": fl.lars_path,
    "stagewise_path": functools.partial(fl.stagewise_path, max_steps=200),
    "forward_path": fl.forward_path,
    "ridge": functools.partial(fl.ridge, alpha=2.0),
    "ridge radius": functools.partial(fl.ridge, radius=0.5),
    "ridge krylov": functools.partial(fl.ridge, alpha=2.0, solver="krylov"),
    "ridge_path": fl.ridge_path,
    "ridge_gcv": fl.ridge_gcv,
    "ridge_gcv loo": functools.partial(fl.ridge_gcv, criterion="loo"),
    "ols": fl.ols,
    "gradient_descent": functools.partial(fl.gradient_descent, alpha=2.0, tol=1e-13),
    "cross_validate lars": functools.partial(fl.cross_validate, fl.lars_path, cv=3),
    "cross_validate ridge": functools.partial(fl.cross_validate, fl.ridge_path, cv=3),
    "cross_validate forward": functools.partial(fl.cross_validate, fl.forward_path, cv=3),
    "basis_pursuit": fl.basis_pursuit,
}
ALL_NAMES = [*FUNCTIONS, *estimators.__all__]


def select_names(*substrings):
    return [name for name in ALL_NAMES if any(substring in name for substring in substrings)]


def exclude_names(*name_lists):
    return [name for name in ALL_NAMES if not any(name in names for names in name_lists)]


BINOMIAL = select_names("binomial", "Logistic")
POISSON = select_names("oisson")
EQUALITY_CONSTRAINED = ["basis_pursuit"]
CROSS_VALIDATED = select_names("_cv", "cross_", "LassoCV", "NetCV")
UNPENALISED = ["ols", "LinearRegression"]
DEPENDING_ON_ROW_COUNT = select_names("gcv", "RidgeCV", "IC")


def fit_model(name, X, y, **options):
    """Return the last or best model of a function or estimator, passing `options` to its constructor or `fit`."""
    if name in FUNCTIONS:
        result = FUNCTIONS[name](X, y, **options)
        model = result[-1] if isinstance(result, fl.Path) else getattr(result, "best", result)
        return SimpleNamespace(coef=model.coef, intercept=model.intercept, predict=model.predict, result=result)
    model = getattr(fl, name)()
    fit_options = {"sample_weight": options.pop("sample_weight")} if "sample_weight" in options else {}
    defaults = {"alpha": 0.05, "tol": 1e-12, "cv": 3, "n_nonzero_coefs": 3}
    skipped = {"OrthogonalMatchingPursuit": ["tol"], "RidgeCV": ["cv"], "Lars": ["n_nonzero_coefs"]}.get(name, [])
    defaults = {key: value for key, value in defaults.items() if key in model.get_params() and key not in skipped}
    model.set_params(**defaults | options)
    if name == "MultiTaskLasso" and type(y) is np.ndarray and y.ndim == 1:
        y = y[:, None]
    model.fit(X, y, **fit_options)
    predict = getattr(model, "decision_function", model.predict)
    return SimpleNamespace(coef=np.ravel(model.coef_), intercept=np.ravel(model.intercept_)[0], predict=predict)


def has_option(name, option):
    if name in FUNCTIONS:
        return name in CROSS_VALIDATED or option in inspect.signature(FUNCTIONS[name]).parameters
    return option in getattr(fl, name)().get_params() or option in inspect.signature(getattr(fl, name).fit).parameters


def select_with_option(option, *excluded):
    return [name for name in exclude_names(*excluded) if has_option(name, option)]


def create_problem(name):
    """Return X of small integers, which every dtype represents exactly, and a y that suits the model."""
    X, y = create_correlated_data(36, 5, seed=1)
    X = np.round(X * 2).clip(-4, 4) + 4
    y = np.round(y * 8) / 8
    if name in EQUALITY_CONSTRAINED:
        return X, X @ [1, 0, -2, 0, 0]
    if name in BINOMIAL:
        return X, (np.arange(36) % 7 == 0) != (y > 3)
    if name in POISSON:
        return X, np.round(np.abs(y))
    return X, y


def assert_same_model(actual, expected, columns=slice(None)):
    assert_allclose(actual.coef[columns], expected.coef, atol=2e-5)
    assert_allclose(actual.intercept, expected.intercept, atol=2e-4)


def create_noncanonical_csc(X):
    """Return X as CSC with int64 indices, unsorted rows, duplicate entries and explicit zeros."""
    n, p = X.shape
    halves = np.vstack((X // 2, X - X // 2)).astype(np.uint8)
    rows = np.tile(np.arange(2 * n, dtype=np.int64)[::-1] % n, p)
    return sp.csc_array((halves[::-1].T.ravel(), rows, np.arange(p + 1, dtype=np.int64) * 2 * n), X.shape)


@pytest.mark.parametrize("name", ALL_NAMES)
def test_every_storage_gives_the_same_model_and_is_not_modified(name):
    X, y = create_problem(name)
    expected = fit_model(name, X, y)
    matrix = create_noncanonical_csc(X)
    original = copy.deepcopy(matrix)
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    read_only = np.broadcast_to(X, X.shape)
    for stored_X in (matrix, strided, read_only, X.astype(">f8"), X.astype("f4"), X.astype("u1"), X.tolist()):
        actual = fit_model(name, stored_X, np.broadcast_to(y, y.shape))
        assert_same_model(actual, expected)
        assert_allclose(actual.predict(stored_X), expected.predict(X), atol=2e-4)
    assert_array_equal(strided, X)
    assert_array_equal([matrix.data, matrix.indices], [original.data, original.indices])
    targets = [y[:, None]] if name == "MultiTaskLasso" else [y[:, None], pd.Series(y), y.tolist()]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A column-vector y")
        for target in targets:
            assert_same_model(fit_model(name, X, target), expected)


@pytest.mark.parametrize("name", ALL_NAMES)
def test_frames_with_bool_and_nullable_columns_match_arrays(name):
    X, y = create_problem(name)
    X[:, 1] = X[:, 1] > 4
    frame = pd.DataFrame(X, columns=list("abcde")).astype({"a": "Float64", "b": "boolean", "c": "Int64"})
    polars_frame = pl.from_numpy(X, list("abcde"), orient="row").cast({"b": pl.Boolean})
    for stored_X in (frame, polars_frame):
        actual = fit_model(name, stored_X, y)
        reordered = stored_X[list("edcab")]
        assert_allclose(
            actual.predict(reordered if name in FUNCTIONS else stored_X), fit_model(name, X, y).predict(X), atol=2e-4
        )
        if name not in FUNCTIONS:  # scikit-learn's checks require this of an estimator
            with pytest.raises(ValueError, match="same order"):
                actual.predict(reordered)


@pytest.mark.parametrize("name", exclude_names(EQUALITY_CONSTRAINED))
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_column_shifts_do_not_change_coefficients(name, form):
    X, y = create_problem(name)
    assert_allclose(fit_model(name, form(X + 1e9 * (np.arange(5) % 2)), y).coef, fit_model(name, X, y).coef, atol=2e-5)


@pytest.mark.parametrize("name", select_with_option("standardize") + UNPENALISED)
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_coefficients_scale_inversely_with_x(name, unit):
    X, y = create_problem(name)
    options = {} if name in UNPENALISED else {"standardize": True}
    assert_allclose(
        fit_model(name, X * unit, y, **options).coef * unit, fit_model(name, X, y, **options).coef, atol=2e-5
    )


@pytest.mark.parametrize(
    "name",
    exclude_names(
        BINOMIAL,
        POISSON,
        select_names("lasso ", "radius", "Net"),
        ["lasso", "Lasso", "LassoLars"],
        select_names("pLa", "kLa"),
    ),
)
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_coefficients_scale_with_y_without_an_explicit_alpha(name, unit):
    X, y = create_problem(name)
    assert_allclose(fit_model(name, X, y * unit).coef / unit, fit_model(name, X, y).coef, atol=2e-5)


@pytest.mark.parametrize("name", exclude_names(EQUALITY_CONSTRAINED))
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_constant_column_changes_nothing(name, form):
    X, y = create_problem(name)
    options = {"sample_weight": np.random.default_rng(0).random(len(y)) + 0.1, "standardize": True}
    options = {key: value for key, value in options.items() if has_option(name, key)}
    actual = fit_model(name, form(np.c_[np.full(len(y), 0.7), X]), y, **options)
    assert actual.coef[0] == 0
    assert_same_model(actual, fit_model(name, X, y, **options), slice(1, None))


@pytest.mark.parametrize("name", ALL_NAMES)
def test_dependent_columns_and_ties_preserve_the_fit(name):
    X, y = create_problem(name)
    extended_X = np.c_[X, X[:, 0], -X[:, 1], X[:, 2] + 5, np.eye(3)[np.arange(len(y)) % 3]]
    predicted = np.ravel(fit_model(name, extended_X, y).predict(extended_X))
    assert np.corrcoef(predicted, y)[0, 1] > 0.9 * np.corrcoef(np.ravel(fit_model(name, X, y).predict(X)), y)[0, 1]


@pytest.mark.parametrize("name", exclude_names(EQUALITY_CONSTRAINED))
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_degenerate_data_gives_the_null_model(name, form):
    X, y = create_problem(name)
    cases = [(0 * X, y)]
    if name not in BINOMIAL:
        cases.append((X, np.full(len(y), 0.7)))
        if name not in [*CROSS_VALIDATED, "LassoLarsIC"]:
            cases.append((X[:1], y[:1] + 1))
    for case_X, case_y in cases:
        actual = fit_model(name, form(case_X), case_y)
        mean = case_y.mean()
        link = np.log(mean / (1 - mean)) if name in BINOMIAL else np.log(mean) if name in POISSON else mean
        assert not actual.coef.any()
        assert actual.intercept == pytest.approx(link)
        assert "nan" not in repr(getattr(actual, "result", "")).lower()


@pytest.mark.parametrize("name", select_with_option("sample_weight", CROSS_VALIDATED, DEPENDING_ON_ROW_COUNT))
def test_weights_are_repeated_rows(name):
    X, y = create_problem(name)
    counts = np.arange(len(y)) % 4
    expected = fit_model(name, np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_same_model(fit_model(name, sp.csr_array(X), y, sample_weight=counts), expected)


@pytest.mark.parametrize(
    "name", select_with_option("sample_weight", ["ridge", "ridge krylov", "gradient_descent"], select_names("Ridge"))
)
def test_large_weights_equal_rescaled_weights(name):
    X, y = create_problem(name)
    counts = 1 + np.arange(len(y)) % 4
    assert_same_model(fit_model(name, X, y, sample_weight=counts * 1e11), fit_model(name, X, y, sample_weight=counts))


@pytest.mark.parametrize("name", select_with_option("penalty_factor", EQUALITY_CONSTRAINED))
def test_zero_and_infinite_penalty_factors_include_and_exclude_columns(name):
    X, y = create_problem(name)
    assert not fit_model(name, X, y, penalty_factor=np.inf).coef.any()
    actual = fit_model(name, X, y, penalty_factor=[np.inf, 0, 1, 1, 1])
    assert actual.coef[0] == 0
    assert actual.coef[1] != 0
    assert_same_model(actual, fit_model(name, X[:, 1:], y, penalty_factor=[0, 1, 1, 1]), slice(1, None))
    if name not in BINOMIAL + POISSON:
        assert_same_model(fit_model(name, X[:, :3], y, penalty_factor=0), fl.ols(X[:, :3], y))


@pytest.mark.parametrize(
    "name", select_with_option("alpha", BINOMIAL, POISSON, select_names("radius", "descent", "fista"), CROSS_VALIDATED)
)
def test_alpha_zero_is_least_squares(name):
    X, y = create_correlated_data(12, 11, rho=0.9)
    assert_allclose(fit_model(name, X, y, alpha=0).coef, np.linalg.solve(np.c_[X, np.ones(12)], y)[:-1], rtol=1e-8)


@pytest.mark.parametrize(
    "name", [*select_with_option("max_iter", select_names("radius", "idge", "Lars", "cross_")), "ridge krylov"]
)
def test_iteration_limit_warns(name):
    X, y = create_correlated_data(40, 30, rho=0.99, k=30)
    y = y > 3 if name in BINOMIAL else np.abs(y)
    small_alpha = {"alpha": 1e-4} if has_option(name, "alpha") and name not in CROSS_VALIDATED else {"alphas": [1e-4]}
    with pytest.warns(fl.ConvergenceWarning, match="gap"):
        fit_model(name, X, y, max_iter=1, **small_alpha)


def replace_entry(values, index, value):
    values = values.astype(object if isinstance(value, str) else float)
    values[index] = value
    return values


INVALID_DATA = {
    "NaN in X": (lambda X, y: (replace_entry(X, (5, 3), np.nan), y), "X has NaN.*row 5, column 3"),
    "inf in sparse X": (lambda X, y: (sp.csr_array(replace_entry(X, (5, 3), np.inf)), y), "X has inf.*row 5, column 3"),
    "masked": (lambda X, y: (np.ma.masked_invalid(replace_entry(X, (5, 3), np.nan)), y), "masked.*row 5, column 3"),
    "NaN in y": (lambda X, y: (X, replace_entry(y, 5, np.nan)), "y has.*row 5"),
    "text": (lambda X, y: (replace_entry(X, (5, 3), "a"), y), "X has text.*row 5, column 3"),
    "complex": (lambda X, y: (X * 1j, y), "(?i)complex"),
    "lengths": (lambda X, y: (X, y[1:]), "36.*35|35.*36"),
    "no rows": (lambda X, y: (X[:0], y[:0]), "no rows|0 sample"),
    "no columns": (lambda X, y: (X[:, :0], y), "no columns|0 feature"),
    "overflow": (lambda X, y: (X * 1e200, y), "overflow"),
}
INVALID_OPTIONS = [
    ("sample_weight", -np.arange(36.0), "negative at row"),
    ("sample_weight", np.zeros(36), "all zero"),
    ("sample_weight", np.full(36, np.nan), "sample_weight has NaN"),
    ("sample_weight", np.ones(35), "35"),
    ("penalty_factor", -1, "penalty_factor is negative"),
    ("penalty_factor", np.nan, "penalty_factor"),
    ("standardize", "yes", "standardize"),
    ("fit_intercept", "no", "fit_intercept"),
    ("alpha", -1, "alpha"),
    ("alpha", np.nan, "alpha"),
    ("alphas", [1, -1], "alphas"),
]


@pytest.mark.parametrize("name", ALL_NAMES)
def test_invalid_input_is_rejected(name):
    X, y = create_problem(name)
    for corrupt, message in INVALID_DATA.values():
        with pytest.raises((ValueError, TypeError), match=message):
            fit_model(name, *corrupt(X, y))
    accepted_options = [
        (option, value, message) for option, value, message in INVALID_OPTIONS if has_option(name, option)
    ]
    for option, value, message in [*accepted_options, ("lamda", 1, "lamda")]:
        with pytest.raises((ValueError, TypeError), match=message):
            fit_model(name, X, y, **{option: value})


@pytest.mark.parametrize("name", BINOMIAL)
def test_separable_classes_give_finite_coefficients(name):
    X, _ = create_problem(name)
    actual = fit_model(name, X, X[:, 0] > 4)
    assert np.isfinite(actual.coef).all()
    assert np.abs(actual.coef).argmax() == 0


@pytest.mark.parametrize("name", POISSON)
def test_poisson_recovers_the_slope_of_a_large_feature(name):
    x = np.linspace(0, 4000, 50)
    assert_allclose(fit_model(name, x[:, None], np.exp(x / 1000)).coef, 1e-3, rtol=1e-4)
