"""Memory maps give the in-memory results, without a copy of the file."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._data.row_blocks import mapped
from fastlasso._numerics import cost_model
from fastlasso._storage.dense import DenseStorage
from tests.memory import measure_peak_bytes
from tests.spies import spy_on

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

SHORT_GRID = {"alphas": 4, "eps": 0.2}
CALLS = {
    "lasso": lambda X, y: fl.lasso(X, y, 1.0).coef,
    "lasso_path": lambda X, y: fl.lasso_path(X, y, **SHORT_GRID).coefs,
    "lasso_cv": lambda X, y: fl.lasso_cv(X, y, 3, **SHORT_GRID).errors,
    "mae": lambda X, y: fl.lasso_cv(X, y, 3, loss="mae", **SHORT_GRID).errors,
    "binomial": lambda X, y: fl.lasso(X, y > y.mean(), 0.2, family="binomial", tol=1e-10).coef,
    "lars_path": lambda X, y: fl.lars_path(X, y, max_steps=4).coefs,
    "forward_path": lambda X, y: fl.forward_path(X, y, max_features=4).coefs,
    "stagewise_path": lambda X, y: fl.stagewise_path(X, y, max_steps=20).coefs,
    "ridge": lambda X, y: fl.ridge(X, y, 5.0).coef,
    "ridge_path": lambda X, y: fl.ridge_path(X, y, 3).coefs,
    "gcv": lambda X, y: fl.ridge_gcv(X, y, 3).errors,
    "loo": lambda X, y: fl.ridge_gcv(X, y, 3, "loo").errors,
    "ols": lambda X, y: fl.ols(X, y).coef,
    "gradient_descent": lambda X, y: fl.gradient_descent(X, y, 1e4, tol=1e-3).coef,
    "predict": lambda X, y: fl.ridge(X[:50], y[:50], 1.0).predict(X),
}


def save_and_map(directory, X):
    np.save(directory / "X.npy", X)
    return np.load(directory / "X.npy", mmap_mode="r")


def create_problem(n, p):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, (n, p), np.uint8)
    return X, X[:, :5] @ rng.normal(size=5) + rng.normal(size=n)


@pytest.fixture(autouse=True)
def lower_the_size_thresholds(monkeypatch):
    """Unlike a plan, this leaves the detection of a tall map under test, and arrays in memory on their usual route."""
    monkeypatch.setattr(cost_model, "_MIN_ENTRIES_FOR_ROW_BLOCKS", 0)
    monkeypatch.setattr(mapped, "_ENTRIES_PER_BLOCK", 1 << 17)


@pytest.fixture(scope="module", params=[(40_000, 150, "f4", "C"), (40_000, 150, "u1", "F"), (600, 15_000, ">f8", "C")])
def data(request, tmp_path_factory):
    n, p, dtype, order = request.param
    X, y = create_problem(n, p)
    return save_and_map(tmp_path_factory.mktemp("map"), X.astype(dtype, order)), X.astype(float), y


@pytest.mark.parametrize("call", CALLS)
def test_no_function_loads_the_map(call, data):
    X, in_memory, y = data
    expected = CALLS[call](in_memory, y)
    CALLS[call](X, y)  # compiling allocates too
    actual, peak = measure_peak_bytes(lambda: CALLS[call](X, y))
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-7)
    assert peak < in_memory.nbytes / 3


@pytest.mark.parametrize(("family", "loss"), [("binomial", "auc"), ("poisson", "deviance")])
def test_tall_map_is_cross_validated_in_blocks(family, loss, tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "_ENTRIES_PER_BLOCK", 1)
    X, y = create_problem(900, 8)
    y = y > y.mean()
    weights = np.arange(900) % 3 * (np.arange(900) > 300)
    options = {"family": family, "loss": loss, "sample_weight": weights, "offset": np.sin(np.arange(900))} | SHORT_GRID
    actual, expected = (
        fl.lasso_cv(stored_X, y, 3, tol=1e-10, **options) for stored_X in (save_and_map(tmp_path, X), X)
    )
    assert_allclose(actual.fold_errors, expected.fold_errors, rtol=1e-6)
    X = X.astype("f4")
    X[700, 3] = np.nan
    with pytest.raises(ValueError, match="row 700, column 3"):
        fl.lasso_cv(save_and_map(tmp_path, X), y, 3, **options)


def test_cross_validation_of_a_tall_map_holds_few_bytes_per_row(tmp_path):
    X, y = create_problem(1_000_000, 8)
    X = save_and_map(tmp_path, X)
    y = y.astype("f4")
    fl.lasso_cv(X[:200_000], y[:200_000])
    assert measure_peak_bytes(lambda: fl.lasso_cv(X, y))[1] < 24 * len(y)


def test_wide_path_takes_few_passes(tmp_path):
    X, y = create_problem(200, 10_000)
    method_names = ("_compute_shifted_sums", "correlate", "copy_columns", "multiply", "_accumulate_scatters")
    with contextlib.ExitStack() as stack:
        spies = [stack.enter_context(spy_on(DenseStorage, name)) for name in method_names]
        fl.lasso_path(save_and_map(tmp_path, X.astype("f4")), y)
    assert 0 < sum(spy.call_count for spy in spies) <= 25
