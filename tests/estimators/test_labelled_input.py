"""The estimators on tables: scikit-learn's rules, with a warning where labels and positions disagree."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import fastlasso as fl

RNG = np.random.default_rng(0)
X = RNG.standard_normal((90, 3))
Y = X @ [3, -2, 1] + RNG.standard_normal(90)
FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize("argument", ["y", "sample_weight"])
@pytest.mark.parametrize("estimator", [fl.Lasso(0.1), fl.LassoCV(), fl.RidgeCV(cv=3), fl.ForwardSelection(2)], ids=repr)
def test_permuted_index_pairs_by_position_and_warns(estimator, argument):
    arguments = {"y": Y, "sample_weight": Y**2}
    expected = clone(estimator).fit(FRAME, **arguments)
    labelled = arguments | {argument: pd.Series(arguments[argument], FRAME.index[::-1])}
    with pytest.warns(UserWarning, match=f"index of {argument} ") as record:
        actual = clone(estimator).fit(FRAME, **labelled)
    assert [warning.filename for warning in record] == [__file__]
    assert_allclose(actual.coef_, expected.coef_)
    with pytest.warns(UserWarning, match=f"index of {argument} "):
        assert_allclose(actual.score(FRAME, **labelled), expected.score(FRAME, **arguments))


@pytest.mark.parametrize("estimator", [fl.LogisticLasso(), fl.PoissonLasso()], ids=repr)
def test_permuted_offset_warns_at_predict(estimator):
    model = clone(estimator).fit(FRAME, Y > 0, offset=X[:, 0])
    with pytest.warns(UserWarning, match="index of offset"):
        actual = model.predict(FRAME, pd.Series(X[:, 0], FRAME.index[::-1]))
    assert_allclose(actual, model.predict(FRAME, X[:, 0]))


@pytest.mark.parametrize("create_table", [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("estimator", [fl.Lasso(0.1), fl.LassoCV(), fl.RidgeCV(cv=3), fl.LogisticLassoCV()], ids=repr)
def test_polars_and_arrow_tables_match_arrays(create_table, estimator):
    table = create_table(FRAME.to_dict("list"))
    y = (Y > 0) * 1
    model = clone(estimator).fit(table, pa.array(y))
    assert model.feature_names_in_.tolist() == list("abc")
    assert_allclose(model.score(table, pa.array(y)), clone(estimator).fit(X, y).score(X, y))


def test_integer_labels_are_matched():
    frame = pd.DataFrame(X)
    for fitted, other in [(frame, frame[[2, 0, 1]]), (frame[[2, 0, 1]], frame)]:
        model = fl.Ridge().fit(fitted, Y)
        assert_allclose(model.predict(other), model.predict(fitted.to_numpy()))


def test_reordered_dask_columns_are_rejected():
    frame = dd.from_pandas(FRAME, npartitions=2)
    with pytest.raises(ValueError, match="same order"):
        fl.Ridge().fit(frame, Y).predict(frame[list("cab")])


def test_classes_are_sorted_whatever_the_category_order():
    labels = pd.Series(pd.Categorical(np.where(Y > 0, "high", "low"), ["low", "high"], ordered=True))
    model = fl.LogisticLasso().fit(X, labels)
    assert model.classes_.tolist() == ["high", "low"]
    assert model.score(X, labels) > 0.85
