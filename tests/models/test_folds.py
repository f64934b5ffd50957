"""Grouped and stratified folds, and folds that cannot be fitted or scored."""

import functools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlasso as fl
from fastlasso._data.row_blocks import dask_folds
from fastlasso._data.validation.group_folds import assign_groups
from tests.references.optimality import create_correlated_data

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

X, Y = create_correlated_data(60, 4)
ROWS = np.arange(60)
LABELS = ROWS // 15
PAIRS = [(label != LABELS, label == LABELS) for label in range(4)]


def to_dask(values):
    return da.from_array(values, (25, *values.shape[1:]))


def call_lasso_path(*data, **options):
    return fl.lasso_path(*data, **options)


each_form = pytest.mark.parametrize("form", [np.asarray, to_dask])
each_function = pytest.mark.parametrize(
    "function",
    [
        functools.partial(fl.lasso_cv, alphas=[0.1, 0.03]),
        functools.partial(fl.cross_validate, call_lasso_path, alphas=[0.1, 0.03]),
    ],
    ids=["lasso_cv", "cross_validate"],
)


@each_form
@each_function
@pytest.mark.parametrize("empty_pair", [(ROWS[:15], ROWS[15:]), (ROWS[15:], ROWS[:15]), (ROWS[:0], ROWS)])
def test_fold_without_training_or_test_weight_is_skipped(form, function, empty_pair):
    weights = 1.0 * (LABELS > 0)
    actual = function(form(X), form(Y), [empty_pair, *PAIRS[1:]], sample_weight=form(weights))
    assert_allclose(actual.fold_errors, function(X[15:], Y[15:], LABELS[15:]).fold_errors)


@each_form
@each_function
def test_fold_without_training_events_is_skipped(form, function):
    counts = 2.0 * (ROWS < 3)
    actual = function(form(X), form(counts), LABELS, family="poisson")
    assert_allclose(actual.fold_errors, function(X, counts, PAIRS[1:], family="poisson").fold_errors, rtol=1e-4)
    with pytest.raises(ValueError, match="only zeros"):
        function(form(X), form(0 * counts), LABELS, family="poisson")


@each_form
@pytest.mark.parametrize("seed", range(6))
def test_poisson_folds_are_stratified_by_zero_counts(form, seed):
    counts = 1.0 * np.isin(ROWS, [7, 31])
    selection = fl.lasso_cv(form(X), form(counts), 2, seed, family="poisson", alphas=[10.0])
    assert_allclose(selection.fold_errors, [[2 * np.log(30) / 30]] * 2)


@each_form
@each_function
@pytest.mark.parametrize(("rare", "common"), [("a", "b"), ("b", "a")])
def test_class_absent_from_training_rows_is_named(form, function, rare, common):
    with pytest.raises(ValueError, match=f"Class '{rare}' is absent from the training rows of fold 1"):
        function(form(X), np.where(ROWS == 20, rare, common), LABELS, family="binomial")


@each_function
def test_auc_skips_test_folds_with_one_class(function):
    y = (np.median(Y) < Y) & (LABELS > 0)
    actual = function(X, y, LABELS, family="binomial", loss="auc")
    assert_allclose(actual.fold_errors, function(X, y, PAIRS[1:], family="binomial", loss="auc").fold_errors)
    with pytest.raises(ValueError, match="both classes"):
        function(X, y, 60, family="binomial", loss="auc")


@pytest.mark.parametrize("group_count", [200, 12_000])
def test_group_folds_are_disjoint_balanced_stratified_and_seeded(group_count):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(group_count), rng.geometric(0.2, group_count))
    strata = 1.0 * (rng.random(group_count) < 0.2)[groups, None]
    weights = np.ones(len(groups))
    folds = assign_groups(5, 0, groups, weights, strata)
    assert len(set(zip(groups, folds, strict=True))) == group_count
    assert_allclose(np.bincount(folds), len(groups) / 5, rtol=0.03)
    assert_allclose(np.bincount(folds, strata[:, 0]), strata.sum() / 5, rtol=0.05)
    assert_array_equal(assign_groups(5, 0, groups, weights, strata), folds)
    assert (assign_groups(5, 1, groups, weights, strata) != folds).any()


@each_form
@each_function
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_count_of_folds_with_groups(form, function, family):
    y = Y if family == "gaussian" else 1.0 * (np.median(Y) < Y)
    groups = ROWS % 11
    folds = assign_groups(5, 3, groups, np.ones(60), None if family == "gaussian" else y[:, None])
    expected = function(X, y, folds, family=family)
    for labels in (groups, form(groups), pd.Series(list("abcdefghijk"))[groups].to_list()):
        actual = function(form(X), form(y), 5, seed=3, cv_groups=labels, family=family)
        assert actual.fold_errors.shape == (5, 2)
        assert_allclose(actual.fold_errors, expected.fold_errors, rtol=1e-4)


def test_groups_are_not_split_on_large_dask_data(monkeypatch):
    monkeypatch.setattr(dask_folds, "_MAX_GLOBAL_ROWS", 0)
    monkeypatch.setattr(dask_folds, "_MAX_BUFFERED_ENTRIES", 0)
    actual = fl.lasso_cv(to_dask(X), to_dask(Y), 5, cv_groups=ROWS % 11, sample_weight=to_dask(np.ones(60)))
    assert_allclose(actual.fold_errors, fl.lasso_cv(X, Y, 5, cv_groups=ROWS % 11).fold_errors)


@each_form
@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (LABELS, "cv=5 folds need as many groups of positive weight, but cv_groups has 4"),
        (ROWS[1:], "cv_groups must have one group label for each of X's 60 rows"),
        (np.where(ROWS == 9, np.nan, ROWS), "cv_groups has no group label at row 9"),
        (pd.Series(["a", None] * 30, dtype="string"), "cv_groups has no group label at row 1"),
    ],
)
def test_invalid_groups_are_rejected(form, groups, message):
    with pytest.raises(ValueError, match=message):
        fl.lasso_cv(form(X), form(Y), 5, cv_groups=groups)


@pytest.mark.filterwarnings("ignore:The best alpha")
def test_a_fold_whose_first_model_exceeds_max_features_is_scored_with_its_null_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 100))
    y = rng.normal(size=60)
    labels = np.arange(60) % 5
    selection = fl.lasso_cv(X, y, cv=labels, max_features=0)
    expected = [np.mean((y[labels == fold] - y[labels != fold].mean()) ** 2) for fold in range(5)]
    assert_allclose(selection.fold_errors[:, 0], expected)
