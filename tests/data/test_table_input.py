"""Tables from pandas, Polars and Arrow, against the same values in arrays."""

import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold

import fastlasso as fl
from fastlasso._inputs.arrays import read_real_array
from tests.memory import measure_peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 4)).round(3)
Y = X @ [3, -2, 0, 1] + 0.1 * RNG.standard_normal(120)
FRAME = pd.DataFrame(X, columns=list("abcd"))
GRADES = np.where(Y > 0, "high", "low")
TABLES = {
    "pandas": pd.DataFrame,
    "pandas with Arrow columns": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.DataFrame,
    "Polars query": pl.LazyFrame,
    "Arrow table": pa.table,
    "Arrow batch": pa.record_batch,
}
COLUMNS = {
    "list": list,
    "objects": lambda values: np.array(values, object),
    "pandas": pd.Series,
    "pandas objects": lambda values: pd.Series(values, dtype=object),
    "pandas array": pd.array,
    "pandas index": pd.Index,
    "Polars": pl.Series,
    "Polars query": lambda values: pl.LazyFrame({"y": values}),
    "Arrow array": pa.array,
    "Arrow chunks": lambda values: pa.chunked_array([values[:50], values[50:]]),
}
FUNCTIONS = {
    "lasso": lambda X, y, **options: fl.lasso(X, y, 0.05, **options),
    "lasso_cv": lambda X, y, **options: fl.lasso_cv(X, y, 3, alphas=5, **options).best,
    "lars_path": lambda X, y, **options: fl.lars_path(X, y, **options)[-1],
    "ridge": lambda X, y, **options: fl.ridge(X, y, 1.0, **options),
    "cross_validate": lambda X, y, **options: fl.cross_validate(fl.forward_path, X, y, 3, **options).best,
}
every_table = pytest.mark.parametrize("create_table", TABLES.values(), ids=TABLES)
every_column = pytest.mark.parametrize("create_column", COLUMNS.values(), ids=COLUMNS)
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def get_columns(names="abcd"):
    return {name: FRAME[name].to_numpy() for name in names}


@every_table
@every_function
def test_table_gives_the_model_of_its_values(create_table, function):
    def compute_factors(X, y, sample_weight):
        return 1 / np.abs(fl.ols(X, y).coef)

    fit = function(create_table(get_columns()), create_table({"y": Y}), penalty_factor=compute_factors)
    expected = function(X, Y, penalty_factor=compute_factors)
    assert fit.feature_names == tuple("abcd")
    assert_allclose(fit.predict(create_table(get_columns("dbca"))), expected.predict(X))


@every_column
def test_per_row_arguments_accept_any_container(create_column):
    arguments = {"y": Y, "sample_weight": np.arange(120) % 3, "offset": X[:, 0] ** 2, "cv": np.arange(120) % 4}
    actual = fl.lasso_cv(X, alphas=5, **{name: create_column(values.tolist()) for name, values in arguments.items()})
    assert_allclose(actual.fold_errors, fl.lasso_cv(X, alphas=5, **arguments).fold_errors)


@every_function
def test_polars_queries_share_one_row_order(function):
    query = pl.LazyFrame(get_columns() | {"y": Y}).unique()
    assert function(query.drop("y"), query.select("y")).r2 > 0.99


@every_table
def test_decimal_columns_are_converted(create_table):
    columns = get_columns() | {"b": [decimal.Decimal(f"{value:.3f}") for value in X[:, 1]]}
    assert_allclose(fl.ols(create_table(columns), Y).coef, fl.ols(X, Y).coef)


@pytest.mark.parametrize("dtype", [pa.decimal32(8, 3), pa.decimal256(50, 3)], ids=str)
def test_arrow_decimal32_and_decimal256_are_converted(dtype):
    table = pa.table(get_columns() | {"b": pa.array(X[:, 1]).cast(dtype)})
    assert_allclose(fl.ols(table, Y).coef, fl.ols(X, Y).coef)


@every_table
@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [("f4 f4", "f4"), ("f4 i2 ?", "f4"), ("i1 u1", "i2"), ("? ?", "?"), ("? u1", "u1"), ("f4 i4", "f8")],
)
def test_table_is_read_in_the_narrowest_exact_dtype(create_table, dtypes, expected):
    columns = {f"c{index}": np.array([0, 1, 1], dtype) for index, dtype in enumerate(dtypes.split())}
    array = read_real_array(create_table(columns), "X")
    assert_array_equal(array, np.column_stack(list(columns.values())).astype(expected), strict=True)


@every_table
@pytest.mark.parametrize(
    "values", [[1, None, 2], [True, None, False], [0.5, None, 1.0], [decimal.Decimal(1), None, None]]
)
def test_null_error_reports_its_location(create_table, values):
    with pytest.raises(ValueError, match=r"NaN .* row 1, column 1 \('b'\)"):
        fl.ols(create_table({"a": [1.0, 2.0, 4.0], "b": values}), [1, 2, 3])


@every_table
def test_text_column_error_reports_its_name(create_table):
    with pytest.raises(TypeError, match="'town' of X"):
        fl.ols(create_table({"a": [1.0, 2.0], "town": ["1", "2"]}), [1, 2])


def test_repeated_column_names_are_read_by_position():
    frame = FRAME.set_axis(list("aabb"), axis=1).astype("Float64")
    fit = fl.ols(frame, Y)
    assert_allclose(fit.predict(frame), fl.ols(X, Y).predict(X))
    with pytest.raises(ValueError, match="repeat: 'a', 'b'"):
        fit.predict(frame.iloc[:, ::-1])


def test_arrays_and_sparse_matrices_do_not_load_narwhals():
    code = """
import sys, numpy as np, scipy.sparse as sp, fastlasso as fl
X = np.random.default_rng(0).random((30, 3))
for matrix in (X, X.tolist(), sp.csr_array(X)):
    fl.lasso_cv(matrix, X[:, 0] > 0.5, 3, alphas=3, family="binomial", penalty_factor=[1, 1, 2]).predict(matrix)
fl.lasso(fl.Moments.from_chunks([(X, X[:, 0])] * 2), alpha=0.1, warm_start=fl.ols(X, X[:, 0]))
assert "narwhals" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


# Row labels


@every_function
@pytest.mark.parametrize("argument", ["y", "sample_weight"])
def test_permuted_index_is_rejected(function, argument):
    with pytest.raises(ValueError, match=f"index of {argument} "):
        function(FRAME[::-1], **{"y": Y, argument: pd.Series(Y**2)})


@pytest.mark.parametrize(
    ("argument", "call"),
    [
        ("offset", lambda X, values: fl.lasso(X, Y, 0.1, offset=values)),
        ("offset", lambda X, values: fl.lasso_path(X, Y, 3).predict(X, offset=values)),
        ("cv", lambda X, values: fl.lasso_cv(X, Y, values)),
        ("cv", lambda X, values: fl.cross_validate(fl.ridge_path, X, Y, values)),
        ("cv_groups", lambda X, values: fl.lasso_cv(X, Y, GroupKFold(3), cv_groups=values)),
        ("y", lambda X, values: fl.Moments.from_chunks([(X, values.to_frame())])),
        ("sample_weight", lambda X, values: fl.Moments.from_chunks([(X, Y, values)])),
    ],
)
def test_every_per_row_argument_has_its_index_checked(argument, call):
    with pytest.raises(ValueError, match=f"index of {argument} "):
        call(FRAME.sort_values("a"), pd.Series(np.arange(120) % 4))


@pytest.mark.parametrize(
    "index",
    [np.arange(120) + 5, pd.array(range(120), "Int64"), pd.MultiIndex.from_product([range(60), [0, 1]]), ["a"] * 120],
)
def test_equal_or_unrelated_index_pairs_by_position(index):
    assert_allclose(fl.ols(FRAME, pd.Series(Y, index)).coef, fl.ols(X, Y).coef)


# Column labels


@pytest.mark.parametrize("fitted_order", [[0, 1, 2, 3], [3, 1, 0, 2]])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 3, 1, 0], [3, 0, 1]])
def test_integer_labels_are_matched(fitted_order, order):
    frame = pd.DataFrame(X)
    path = pickle.loads(pickle.dumps(fl.lasso_path(frame[fitted_order], Y, [0.5, 0.1])))
    assert path[1].feature_names == (None if fitted_order == [0, 1, 2, 3] else ("3", "1", "0", "2"))
    assert_allclose(path.predict(frame[order]), path.predict(X[:, fitted_order]))
    assert_allclose(path[1].predict(frame[order]), path[1].predict(X[:, fitted_order]))


def test_columns_pair_by_position_without_comparable_labels():
    expected = fl.ols(X, Y).predict(X)
    assert_allclose(fl.ols(X, Y).predict(pd.DataFrame(X, columns=[3, 2, 1, 0])), expected)
    assert_allclose(fl.ols(pd.DataFrame(X), Y).predict(FRAME), expected)
    assert_allclose(fl.ols(FRAME, Y).predict(pd.DataFrame(X)), expected)


def test_renumbered_columns_are_rejected():
    fit = fl.lasso(pd.DataFrame(X, columns=[1, 2, 3, 4]), Y, 0.1, penalty_factor={4: np.inf})
    with pytest.raises(ValueError, match=r"lacks columns.*'4'"):
        fit.predict(pd.DataFrame(X))


@every_table
def test_predict_needs_only_the_used_columns(create_table):
    fit = fl.lasso(FRAME, Y, 0.1)
    assert fit.selected == ["a", "b", "d"]
    for columns in (get_columns("dab"), get_columns() | {"c": GRADES.tolist()}):
        assert_allclose(fit.predict(create_table(columns)), fit.predict(X))
    assert_allclose(fl.lasso(FRAME, Y, 99).predict(create_table({"e": GRADES.tolist()})), np.full(120, Y.mean()))
    with pytest.raises(ValueError, match=r"lacks columns.*'d'"):
        fit.predict(create_table(get_columns("abc")))
    with pytest.raises(ValueError, match=r"inf .* row 0, column 3 \('d'\)"):
        fit.predict(create_table(get_columns("ab") | {"d": np.full(120, np.inf)}))


@pytest.mark.parametrize("create_keyed", [dict, pd.Series])
@pytest.mark.parametrize(
    ("option", "keyed", "positional"),
    [
        ("penalty_factor", {"d": np.inf, "b": 0}, [1, 0, 1, np.inf]),
        ("standardize", {"b": True}, [False, True, False, False]),
        ("groups", {"d": "g", "c": "g"}, [0, 1, 2, 2]),
        ("warm_start", {"d": 5, "a": -1}, [-1, 0, 0, 5]),
    ],
)
def test_keyed_option_may_list_some_columns(create_keyed, option, keyed, positional):
    options = {"solver": "ista", "tol": 1e-3}
    expected = fl.lasso(X, Y, 0.3, **options, **{option: positional})
    assert_allclose(fl.lasso(FRAME, Y, 0.3, **options, **{option: create_keyed(keyed)}).history, expected.history)
    with pytest.raises(ValueError, match=f"{option} has keys .*'D'"):
        fl.lasso(FRAME, Y, 0.3, **{option: create_keyed(keyed | {"D": keyed.get("d", True)})})


def test_bounds_may_be_keyed_by_name():
    fit = fl.lasso(FRAME, Y, 0.01, bounds=({"b": -1}, pd.Series({"a": 2})))
    assert_allclose(fit.coef[:2], [2, -1])
    assert fit.coef[3] > 0.5


def test_options_may_be_keyed_by_integer_labels():
    for frame in (pd.DataFrame(X), pd.DataFrame(X)[[3, 2, 1, 0]]):
        for factors in ({0: np.inf}, pd.Series([1, np.inf, 1, 1], [1, 0, 3, 2])):
            assert fl.lasso(frame, Y, 0.1, penalty_factor=factors).coef[frame.columns.get_loc(0)] == 0


def test_series_without_labels_is_positional():
    assert fl.lasso(FRAME, Y, 0.1, penalty_factor=pd.Series([np.inf, 1, 1, 1])).coef[0] == 0
    with pytest.raises(ValueError, match="key that repeats"):
        fl.lasso(FRAME, Y, 0.1, penalty_factor=pd.Series([1, 2], ["a", "a"]))


@pytest.mark.parametrize("names", ["dcba", "bda"])
def test_warm_start_is_matched_by_name(names):
    path = fl.lasso_path(FRAME[list(names)], Y, [0.5, 0.1])
    start = [path[1].to_frame()["coef"].get(name, 0.0) for name in "abcd"]
    expected = fl.lasso(X, Y, 0.05, solver="ista", warm_start=start).history
    for warm_start in (path, path[1]):
        assert_allclose(fl.lasso(FRAME, Y, 0.05, solver="ista", warm_start=warm_start).history, expected)


@pytest.mark.parametrize("labels", [list("abcd"), range(4)])
@pytest.mark.parametrize("step", [1, -1])
def test_moments_match_features_and_targets_by_name(labels, step):
    features = pd.DataFrame(X, columns=labels)
    targets = pd.DataFrame(np.c_[Y, X[:, 2] - Y], columns=labels[:2])
    chunks = [(features[:50], targets[:50]), (features.iloc[50:, ::-1], targets.iloc[50:, ::-1])][::step]
    expected = fl.ols(features.iloc[:, ::step], targets.iloc[:, ::step])
    for moments in (fl.Moments.from_chunks(chunks), sum(fl.Moments.from_arrays(*chunk) for chunk in chunks)):
        fit = fl.ols(pickle.loads(pickle.dumps(moments)))
        assert moments.feature_names == fit.feature_names == expected.feature_names
        assert_allclose(fit.predict(features.iloc[:, ::-1]), expected.predict(features))


@every_table
def test_moments_reject_other_targets(create_table):
    chunks = [(create_table(get_columns()), create_table({"u": Y, name: -Y})) for name in "vw"]
    with pytest.raises(ValueError, match=r"different target names.*'v', 'w'"):
        fl.Moments.from_chunks(chunks)


def test_from_gram_matches_labels():
    targets = pd.DataFrame({"u": Y, "v": X[:, 2] - Y + 1})
    products = (FRAME.T @ FRAME)[::-1], (FRAME.T @ targets)[::-1], (targets.T @ targets).iloc[::-1, ::-1]
    moments = fl.Moments.from_gram(*products, 120, FRAME.mean()[::-1], targets.mean()[::-1])
    assert_allclose(fl.ols(moments).predict(FRAME), fl.ols(FRAME, targets).predict(FRAME))


# Class labels


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
@pytest.mark.parametrize("create", [list, tuple, COLUMNS["objects"], pd.Series, pd.Categorical])
def test_missing_label_is_rejected(create, missing):
    labels = create(["yes" if index % 7 != 5 else missing for index in range(120)])
    for call in (lambda: fl.lasso(X, labels, 0.1, family="binomial"), lambda: fl.LogisticLasso().fit(X, labels)):
        with pytest.raises(ValueError, match="missing label at row 5"):
            call()
    with pytest.raises(ValueError, match="label at row 5"):
        fl.lasso_cv(X, Y, labels)


@pytest.mark.parametrize("create", [*COLUMNS.values(), lambda values: pa.array(values).dictionary_encode()])
@pytest.mark.parametrize("label", ["yes", True, 3])
def test_null_label_is_rejected(create, label):
    with pytest.raises(ValueError, match="missing label at row 5"):
        fl.lasso(X, create([label if index % 7 != 5 else None for index in range(120)]), 0.1, family="binomial")


@every_column
@pytest.mark.parametrize("values", [(0.2, 0.7), (0, 1), (False, True), (-1, 1), ("no", "yes")])
def test_binomial_targets_accept_any_container(create_column, values):
    y = np.array(values)[(Y > 0) * 1]
    fit = fl.lasso(X, create_column(y.tolist()), 0.05, family="binomial")
    assert fit.classes == (None if values == (0.2, 0.7) else values)
    assert_allclose(fit.coef, fl.lasso(X, y, 0.05, family="binomial").coef)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Categorical(GRADES, ["low", "unused", "high"], ordered=True),
        pd.DataFrame({"y": pd.Categorical(GRADES, ["low", "high"], ordered=True)}),
        pl.Series(GRADES, dtype=pl.Enum(["low", "high"])),
        pa.DictionaryArray.from_arrays((Y > 0) * 1, ["low", "high"], ordered=True),
        pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays((Y > 0) * 1, ["low", "high"], ordered=True)),
    ],
)
def test_ordered_categories_order_the_classes(labels):
    fit = fl.lasso(X, labels, 0.05, family="binomial")
    assert fit.classes == ("low", "high")
    assert_allclose(fit.coef, fl.lasso(X, Y > 0, 0.05, family="binomial").coef)


def test_only_ordered_categories_override_the_sort_order():
    fit = fl.lasso(X, pd.Categorical((Y > 0) * 1, [1, 0], ordered=True), 0.05, family="binomial")
    assert fit.classes == (1, 0)
    assert fit.coef[0] < 0
    assert fl.lasso(X, pd.Categorical(GRADES, ["low", "high"]), 0.05, family="binomial").classes == ("high", "low")


# Sparse frames


@pytest.mark.parametrize("fill_value", [None, 0.0, 1.0, np.nan])
def test_dense_column_leaves_a_sparse_frame_sparse(fill_value):
    rng = np.random.default_rng(0)
    frame = pd.get_dummies(rng.integers(0, 500, 5000), sparse=True)
    age = rng.integers(0, 5, 5000).astype(float)
    frame["age"] = age if fill_value is None else pd.arrays.SparseArray(age, fill_value=fill_value)
    y = age + rng.standard_normal(5000)
    fit = fl.lasso(frame, y, 1e-3)
    _, peak_bytes = measure_peak_bytes(lambda: fl.lasso(frame, y, 1e-3))
    assert peak_bytes < 8 * frame.size / 2
    assert_allclose(fit.predict(frame), fl.lasso(frame.to_numpy(float), y, 1e-3).predict(frame.to_numpy(float)))


def test_nan_fill_value_is_a_missing_value():
    frame = pd.DataFrame({"a": [1.0, np.nan, 2.0]}).astype(pd.SparseDtype(float))
    with pytest.raises(ValueError, match=r"'a' of X has NaN .* row 1.*fillna\(0\)"):
        fl.ols(frame, [1, 2, 3])
    assert_allclose(fl.ols(frame.fillna(0), [1, 0, 2]).coef, [1])


# Messages


@pytest.mark.parametrize("row", [X[0], X[0].tolist(), FRAME.iloc[0]])
def test_predict_on_a_vector_suggests_a_reshape(row):
    with pytest.raises(ValueError, match=r"one row, pass X.reshape\(1, -1\)"):
        fl.ols(FRAME, Y).predict(row)
    with pytest.raises(ValueError, match=r"one feature, pass X.reshape\(-1, 1\)"):
        fl.ols(FRAME[["a"]], Y).predict(row)


@every_column
def test_text_labels_suggest_the_binomial_family(create_column):
    with pytest.raises(TypeError, match='family="binomial"'):
        fl.lasso(X, create_column(GRADES.tolist()), 0.1)
