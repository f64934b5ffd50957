"""Edge-case inputs of the lasso, on the full Gram and on a working set."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastlasso as fl
from fastlasso._inputs import arrays
from tests.memory import measure_peak_bytes
from tests.references.optimality import Problem, create_correlated_data
from tests.references.ridge import solve_exact_ridge


@pytest.fixture(params=[(40, 8), (24, 1400)], ids=["tall", "wide"])
def data(request):
    X, y = create_correlated_data(*request.param)
    return np.round(X * 8) / 8, y


@pytest.fixture(params=[np.asarray, np.asfortranarray, sp.csr_array], ids=["C", "F", "sparse"])
def form(request):
    return request.param


def assert_same_path(actual, expected, atol=1e-8):
    assert_allclose(actual.alphas, expected.alphas, rtol=1e-9)
    assert_allclose(actual.coefs, expected.coefs, atol=atol)
    assert_allclose(actual.intercepts, expected.intercepts, atol=atol)


@pytest.mark.parametrize("solver", ["auto", "cd"])
def test_tied_columns_get_equal_coefficients(solver):
    assert_allclose(fl.lasso(np.eye(3), [2, 2, 2], 0.01, fit_intercept=False, solver=solver).coef, 1.97, rtol=1e-14)


def test_block_diagonal_copies_have_equal_paths():
    X, y = create_correlated_data(8, 8, seed=3, rho=0.9)
    single = fl.lasso_path(X, y, eps=1e-5, fit_intercept=False)
    double = fl.lasso_path(sp.block_diag([sp.coo_array(X)] * 2), np.r_[y, y], eps=1e-5, fit_intercept=False)
    assert (np.diff(single.n_nonzero) < 0).any()
    assert_allclose(double.coefs, np.tile(single.coefs, 2), atol=1e-8)


def test_path_is_optimal_with_dependent_columns(data, form):
    X, y = data
    X = np.c_[X, X[:, 0], -X[:, 1], np.eye(3)[np.arange(len(y)) % 3], X[:, 2] + X[:, 3]]
    problem = Problem(X, y)
    assert max(problem.compute_kkt_violation(fit) for fit in fl.lasso_path(form(X), y, eps=1e-6)) < 1e-9


@pytest.mark.parametrize("unit", [1e-8, 1e8, 1e-100, 1e100])
@pytest.mark.parametrize("solver", ["auto", "cd"])
def test_results_are_equivariant_to_scaling(data, unit, solver):
    X, y = data
    expected = fl.lasso(X, y, 0.05, solver=solver).coef
    assert_allclose(fl.lasso(X, y * unit, 0.05 * unit, solver=solver).coef / unit, expected, atol=1e-8)
    assert_allclose(fl.lasso(X * unit, y, 0.05 * unit, solver=solver).coef * unit, expected, atol=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
def test_shifts_do_not_change_coefficients(data, form, standardize):
    X, y = data
    y = np.round(y * 64) / 64
    actual = fl.lasso_path(form(X + 1e9 * (np.arange(X.shape[1]) % 2)), y + 1e9, standardize=standardize)
    assert_allclose(actual.coefs, fl.lasso_path(X, y, standardize=standardize).coefs, atol=1e-8)


def test_constant_column_is_ignored(data, form):
    X, y = data
    options = {"sample_weight": np.random.default_rng(0).random(len(y)), "standardize": True}
    actual = fl.lasso_path(form(np.c_[np.full(len(y), 0.7), X]), y, **options)
    assert not actual.coefs[:, 0].any()
    assert_allclose(actual.coefs[:, 1:], fl.lasso_path(X, y, **options).coefs, atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "cd"])
def test_degenerate_data_gives_the_null_model(data, form, solver):
    X, y = data
    for case_X, case_y in [(X, np.full(len(y), 0.7)), (0 * X, y), (X[:1], y[:1])]:
        path = fl.lasso_path(form(case_X), case_y, standardize=True, solver=solver)
        assert not path.coefs.any()
        assert not path.gaps.any()
        assert_allclose(path.intercepts, case_y.mean())
        assert np.isfinite([path.alphas, path.r2, path.df]).all()
        assert not fl.lasso(form(case_X), case_y, 0, solver=solver).coef.any()


@pytest.mark.parametrize("unit", [1.0, 1e11])
def test_weights_are_repeated_rows(data, form, unit):
    X, y = data
    counts = np.arange(len(y)) % 4
    repeated = fl.lasso_path(np.repeat(X, counts, axis=0), np.repeat(y, counts), standardize=True)
    assert_same_path(fl.lasso_path(form(X), y, sample_weight=counts * unit, standardize=True), repeated)


def test_zero_and_infinite_penalty_factors_include_and_exclude_columns(data, form):
    X, y = data
    factors = np.resize([0, np.inf, 0, 2, *[1] * X.shape[1]], X.shape[1])
    path = fl.lasso_path(form(X), y, penalty_factor=factors)
    problem = Problem(X, y, penalty_factor=factors)
    assert list(path[0].support) == [0, 2]
    assert path.n_nonzero[1] > 2
    assert not path.coefs[:, 1].any()
    assert_allclose(path[0].coef[[0, 2]], np.linalg.lstsq(np.c_[X[:, [0, 2]], np.ones(len(y))], y)[0][:2])
    assert max(problem.compute_kkt_violation(fit) for fit in path) < 1e-9
    assert not fl.lasso_path(form(X), y, penalty_factor=np.inf).coefs.any()
    unpenalised = fl.lasso_path(form(X), y, penalty_factor=np.zeros(X.shape[1]))
    assert Problem(X, y, penalty_factor=np.zeros(X.shape[1])).compute_kkt_violation(unpenalised[0]) < 1e-10


def test_non_negative_grid_starts_at_the_largest_positive_correlation(data, form):
    X, _ = data
    y = X[:, 1] - 1.5 * X[:, 0]
    correlations = (y - y.mean()) @ X / len(y)
    path = fl.lasso_path(form(X), y, bounds=(0, None))
    problem = Problem(X, y, bounds=(0, np.inf))
    assert path.alphas[0] == pytest.approx(correlations.max())
    assert correlations.max() < -correlations.min()
    assert max(problem.compute_kkt_violation(fit) for fit in path) < 1e-9


def test_alpha_zero_is_least_squares(form):
    X, y = create_correlated_data(12, 11, rho=0.99)
    exact = solve_exact_ridge(X, y, 0)
    expected = np.append(exact.coef, exact.intercept)
    for fit in (fl.lasso(form(X), y, 0), fl.lasso_path(form(X), y, [1, 0])[1]):
        assert_allclose(np.append(fit.coef, fit.intercept), expected, rtol=1e-11, atol=1e-12 * np.abs(expected).max())


def test_noncanonical_sparse_storage_is_accepted_and_not_modified():
    rows = np.array([3, 0, 0, 2, 1, 3, 1], np.int64)
    values = np.array([2, 1, 4, 0, 7, 5, 3], np.uint8)
    X = sp.csc_array((values, rows, np.array([0, 4, 6, 7], np.int64)), (4, 3))
    y = [1.0, 4, 2, 8]
    expected = fl.lasso_path(X.toarray().astype(float), y)
    for matrix in (X, X.T.tocoo().T, sp.csr_matrix((values, rows, X.indptr), (3, 4)).T):
        original = copy.deepcopy(matrix)
        assert_same_path(fl.lasso_path(matrix, y), expected)
        assert_array_equal(matrix.data, original.data)
    assert_array_equal(X.indices, [3, 0, 0, 2, 1, 3, 1])


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_every_sparse_format_gives_the_dense_path(kind, dtype):
    X, y = create_correlated_data(20, 6)
    X = np.abs(np.round(X)).astype(dtype)
    for container in ("array", "matrix"):
        assert_same_path(fl.lasso_path(getattr(sp, f"{kind}_{container}")(X), y), fl.lasso_path(X.astype(float), y))


@pytest.mark.parametrize("l1_ratio", [1.0, 0.9])
def test_very_wide_long_path_takes_little_memory(l1_ratio):
    rng = np.random.default_rng(0)
    coordinates = rng.integers(200, size=20_000), rng.integers(500_000, size=20_000)
    X = sp.csr_array((rng.normal(size=20_000), coordinates), (200, 500_000))
    y = rng.normal(size=200)
    fl.lasso_path(X[:, :50_000], y, 1000, l1_ratio=l1_ratio)  # compiles
    path, peak = measure_peak_bytes(lambda: fl.lasso_path(X, y, 10_000, l1_ratio=l1_ratio))
    assert path.gaps.max() <= 1e-6
    assert peak < 40 * path.sparse_coefs.nnz + 100 * 500_000
    fit = path[7000]
    assert_allclose(fit.predict(X), fl.lasso(X, y, fit.alpha, l1_ratio=l1_ratio).predict(X), atol=1e-4)
    with pytest.raises(MemoryError, match=r"40\.0 GB.*sparse_coefs"):
        _ = path.coefs


CONVERTERS = {
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "big-endian": lambda X: X.astype(">f8"),
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16, order="F"),
    "uint8": lambda X: X.astype(np.uint8),
    "objects": lambda X: X.astype(object),
    "lists": lambda X: X.tolist(),
    "masked": np.ma.array,
    "pandas": pd.DataFrame,
    "sparse pandas": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0.0)),
    "polars": lambda X: pl.from_numpy(X, orient="row"),
}


@pytest.mark.parametrize("kind", CONVERTERS)
@pytest.mark.parametrize("is_tiled", [False, True])
def test_every_array_type_gives_the_same_path(data, kind, is_tiled, monkeypatch):
    X, y = data
    X = X * 8 + 100
    expected = fl.lasso_path(X, y, 20)
    stored_X = CONVERTERS[kind](X.copy())
    monkeypatch.setattr(arrays, "_MIN_UNCOPIED_SIZE", 0 if is_tiled else 10**9)
    path = fl.lasso_path(stored_X, y, 20)
    assert_same_path(path, expected)
    assert_allclose(path.predict(stored_X), expected.predict(X))
    assert_array_equal(np.asarray(stored_X, float), X)


@pytest.mark.parametrize("convert", [list, pd.Series, pl.Series, pd.DataFrame, lambda y: y[:, None]])
def test_every_target_container_gives_the_same_fit(convert):
    X, y = create_correlated_data(20, 4)
    assert_array_equal(fl.lasso(X, convert(y), 0.1).coef, fl.lasso(X, y, 0.1).coef)


def test_frames_with_bool_and_nullable_columns_match_by_name():
    X, y = create_correlated_data(30, 3)
    X[:, 1] = X[:, 1] > 0
    X[:, 2] = np.round(X[:, 2])
    frame = pd.DataFrame(X, columns=list("abc")).astype({"a": "Float64", "b": "boolean", "c": "Int64"})
    polars_frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0, "c": X[:, 2].astype(int)})
    for fit in (fl.lasso(frame, y, 0.001), fl.lasso(polars_frame, y, 0.001)):
        assert fit.selected == ["a", "b", "c"]
        for reordered in (frame[["c", "a", "b"]].assign(note="text"), polars_frame.select("b", "c", "a")):
            assert_allclose(fit.predict(reordered), fl.lasso(X, y, 0.001).predict(X))
        with pytest.raises(ValueError, match=r"lacks columns.*'b'"):
            fit.predict(frame[["a", "c"]])
    by_name = fl.lasso(frame, y, 0.1, penalty_factor=pd.Series({"c": np.inf, "a": 0, "b": 1}))
    assert_allclose(by_name.coef, fl.lasso(X, y, 0.1, penalty_factor=[0, 1, np.inf]).coef)


@pytest.mark.parametrize(("value", "value_text"), [(np.nan, "NaN"), (-np.inf, "-inf")])
def test_non_finite_value_error_reports_its_location(data, form, value, value_text):
    X, y = data
    fit = fl.lasso(X, y, 0.1)
    X = X.copy()
    X[5, 3] = value
    for call in (lambda: fl.lasso_path(form(X), y, sample_weight=np.arange(len(y)) != 5), lambda: fit.predict(form(X))):
        with pytest.raises(ValueError, match=f"X has {value_text}.*row 5, column 3"):
            call()


X3 = np.array([[1.0, 2], [3, 5], [4, 4]])
Y3 = [1.0, 2, 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1, np.nan, 2]}, "y has NaN.*row 1"),
        ({"y": [1, 2]}, "3 rows but y has 2"),
        ({"y": None}, "y is missing"),
        ({"y": list("abc")}, "y holds text"),
        ({"X": np.ma.masked_equal(X3, 5)}, "masked value at row 1, column 1"),
        ({"X": X3 * 1j}, "complex"),
        ({"X": sp.csr_array(X3 * 1j)}, "complex"),
        ({"X": X3.astype(str)}, "X holds text"),
        ({"X": [[1, 2], [3], [4, 4]]}, "not rectangular"),
        ({"X": X3[:, 0]}, "2-dimensional"),
        ({"X": X3[:0], "y": []}, "no rows"),
        ({"X": X3 * 1e200}, "overflow"),
        ({"X": X3 * 1e-200}, "underflow"),
        ({"X": sp.csr_array(([1.0], [7], [0, 1, 1, 1]), (3, 2))}, "not a valid sparse matrix"),
        ({"X": pd.DataFrame({"a": Y3, "town": list("xyz")})}, "'town'"),
        ({"X": pl.DataFrame({"a": Y3, "town": list("123")})}, "'town'"),
        ({"X": pd.DataFrame({"a": pd.array([1, None, 2], "Int64")})}, r"row 1, column 0 \('a'\)"),
        ({"X": pl.DataFrame({"a": [True, None, False]})}, r"row 1, column 0 \('a'\)"),
        ({"alphas": [1, -1]}, "alphas.*position 1"),
        ({"alphas": 0.5}, "count or a list"),
        ({"alphas": 10**13}, "cannot fit in memory"),
        ({"alphas": [1.0], "eps": 0.1}, "eps"),
        ({"eps": 0}, "eps"),
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"sample_weight": [1, -1, 1]}, "negative at row 1"),
        ({"sample_weight": [0, 0, 0]}, "all zero"),
        ({"penalty_factor": [1, -1]}, "negative at column 1"),
        ({"penalty_factor": [1, 1, 1]}, "2 columns"),
        ({"bounds": (1, 2)}, "contain 0"),
        ({"standardize": "yes"}, "standardize"),
        ({"solver": "newton"}, "solver must be one of"),
        ({"selection": "random"}, "solver='cd'"),
        ({"warm_start": [1, 2, 3]}, "warm_start"),
        ({"family": "gamma"}, "family"),
        ({"lamda": 1}, "lamda"),
    ],
)
def test_invalid_input_is_rejected(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fl.lasso_path(**{"X": X3, "y": Y3} | arguments)
