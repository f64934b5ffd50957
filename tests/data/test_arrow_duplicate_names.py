"""Duplicate column names in an Arrow table raise an error that lists them."""

import numpy as np
import pyarrow as pa
import pytest

import fastlasso as fl

X = np.random.default_rng(0).normal(size=(20, 3))
Y = X.sum(axis=1)

CALLS = {
    "X": lambda table: fl.lasso(table, Y, 0.1),
    "y": lambda table: fl.lasso(X, table, 0.1),
    "cross-validation": lambda table: fl.lasso_cv(table, Y, 3),
    "moments": lambda table: fl.Moments.from_arrays(table, Y),
    "predict by position": lambda table: fl.ols(X, Y).predict(table),
    "predict by name": lambda table: fl.ols(pa.table({"b": X[:, 1]}), Y).predict(table),
    "estimator fit": lambda table: fl.Lasso().fit(table, Y),
    "estimator predict": lambda table: fl.Lasso().fit(X, Y).predict(table),
}


@pytest.mark.parametrize("container", [pa.Table, pa.RecordBatch])
@pytest.mark.parametrize("name", CALLS)
def test_the_error_lists_the_duplicate_names(name, container):
    table = container.from_arrays(list(X.T), names=["a", "b", "a"])
    with pytest.raises(ValueError, match=r"unique column names, but these repeat: 'a'\. Rename"):
        CALLS[name](table)
