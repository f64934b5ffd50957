"""`df` of a sparse lasso is the rank of its active columns, also when they are linearly dependent."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastlasso as fl
from fastlasso._results import dependencies


def create_problem(row_count, column_count):
    rng = np.random.default_rng(0)
    A = sp.random_array((row_count, column_count), density=6 / row_count, rng=rng, data_sampler=rng.standard_normal)
    return A.tocsc(), A @ rng.standard_normal(column_count) + 0.3 * rng.standard_normal(row_count)


def test_bic_agrees_with_dense_input_on_duplicate_columns():
    A, y = create_problem(2100, 1000)
    X = sp.hstack([A, -A])
    actual = fl.lasso_path(X, y, 30)
    expected = fl.lasso_path(A.toarray(), y, 30)
    assert actual.n_nonzero[-1] > 1.2 * expected.n_nonzero[-1]
    assert_allclose(actual.df, expected.df, atol=1)
    assert actual.select("bic", 0.09).best_index == expected.select("bic", 0.09).best_index


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_df_is_the_rank_of_the_active_columns(fit_intercept, family):
    A, y = create_problem(200, 40)
    one_hot = sp.csc_array(np.eye(4)[np.arange(200) % 4])
    X = sp.hstack([A, A[:, :10], (A[:, :20] + A[:, 20:]) / 2, one_hot]).tocsc()
    weights = np.arange(200) % 3
    y = y + np.arange(200) % 4
    options = {"fit_intercept": fit_intercept, "family": family, "sample_weight": weights, "solver": "fista"}
    path = fl.lasso_path(X, y > 1.5 if family == "binomial" else y, 8, 1e-2, **options)
    rows = X.toarray()[weights > 0]
    intercept = np.ones((len(rows), int(fit_intercept)))
    assert_array_equal(path.df[1:], [np.linalg.matrix_rank(np.c_[intercept, rows[:, fit.support]]) for fit in path][1:])


def test_duplicates_are_detected_without_a_gram(monkeypatch):
    monkeypatch.setattr(dependencies, "MAX_GRAM_COLUMNS", 0)
    A, y = create_problem(2100, 1000)
    assert_allclose(fl.lasso_path(sp.hstack([A, A]), y, 30).df, fl.lasso_path(A, y, 30).df, atol=1)


def test_pickle_keeps_df_and_holds_no_rows():
    A, y = create_problem(2100, 1000)
    path = fl.lasso_path(sp.hstack([A, A]), y, 30)
    stored = pickle.dumps(path)
    assert isinstance(pickle.loads(stored).degrees_of_freedom.gram, dependencies.ColumnBasis)
    assert not any(value.tobytes() in stored for value in A.data[:20])
    assert_array_equal(pickle.loads(stored).df, path.df)
