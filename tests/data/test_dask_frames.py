"""Dask frames: one row order for all arguments, and reads of the used columns only."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import fastlasso as fl

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

RNG = np.random.default_rng(0)
FEATURES = list("abc")
TABLE = pd.DataFrame(RNG.standard_normal((600, 5)), columns=[*FEATURES, "noise", "unused"]).assign(
    y=lambda table: table[FEATURES] @ np.array([3, -2, 1]) + table["noise"],
    grade=lambda table: pd.Categorical(np.where(table["y"] > 0, "high", "low"), ["low", "high"], ordered=True),
    visits=lambda table: np.floor(np.exp(table["y"] / 5)),
    weight=RNG.integers(1, 4, 600),
    key=RNG.integers(0, 20, 600),
    fold=np.arange(600) % 3,
)


@pytest.fixture(autouse=True)
def use_threads():
    with dask.config.set(scheduler="threads", num_workers=2):
        yield


def create_frame():
    return dd.from_pandas(TABLE, npartitions=4)


def shuffle_on_disk():
    return create_frame().shuffle("key", ignore_index=True, shuffle_method="disk")


def permute_in_each_run():
    return create_frame().map_partitions(lambda part: part.sample(frac=1, ignore_index=True), meta=TABLE[:0])


def merge_on_disk():
    left = create_frame()[FEATURES].assign(row=create_frame()["unused"])
    right = create_frame().drop(columns=FEATURES).repartition(npartitions=3)
    return left.merge(right, left_on="row", right_on="unused", shuffle_method="disk", broadcast=False)


def get_target_name(estimator):
    if is_classifier(estimator):
        return "grade"
    return "visits" if isinstance(estimator, fl.PoissonLasso) else "y"


@pytest.mark.parametrize("create", [shuffle_on_disk, permute_in_each_run, merge_on_disk])
@pytest.mark.parametrize(
    "estimator",
    [
        fl.Lasso(0.01),
        fl.Ridge(positive=True),
        fl.RidgeCV(criterion="gcv"),
        fl.LinearRegression(),
        fl.Lars(fit_path=False),
        fl.OrthogonalMatchingPursuit(n_nonzero_coefs=2),
        fl.LassoCV(alphas=[1.0, 0.01], cv=3),
        fl.LogisticLasso(tol=1e-10),
        fl.PoissonLasso(tol=1e-10),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimators_pair_the_rows_of_a_reordered_frame(create, estimator):
    frame = create()
    lazy, local = ([table[FEATURES], table[get_target_name(estimator)]] for table in (frame, TABLE))
    actual = clone(estimator).fit(*lazy, sample_weight=frame["weight"])
    expected = clone(estimator).fit(*local, sample_weight=TABLE["weight"])
    assert_allclose(actual.coef_, expected.coef_, atol=1e-4)
    assert_allclose(expected.score(*lazy, frame["weight"]), expected.score(*local, TABLE["weight"]))


@pytest.mark.parametrize(
    "estimator",
    [fl.RidgeCV(cv=3), fl.LogisticLassoCV(alphas=[0.1, 0.01], cv=2), fl.LassoLars(0.01, jitter=1e-9), fl.LassoLarsIC()],
    ids=lambda estimator: type(estimator).__name__,
)
def test_row_indexing_estimators_accept_a_shuffled_frame(estimator):
    frame = shuffle_on_disk()
    name = get_target_name(estimator)
    actual = clone(estimator).fit(frame[FEATURES], frame[name])
    assert_allclose(actual.coef_, clone(estimator).fit(TABLE[FEATURES], TABLE[name]).coef_, atol=0.03)


@pytest.mark.parametrize("estimator", [fl.Ridge([1.0, 2.0]), fl.Lars(), fl.MultiTaskLasso(0.1)], ids=repr)
def test_multiple_lazy_targets_stay_aligned(estimator):
    lazy, local = ([table[FEATURES], table[["y", "visits"]]] for table in (permute_in_each_run(), TABLE))
    actual = clone(estimator).fit(*lazy)
    expected = clone(estimator).fit(*local)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-4)
    assert_allclose(expected.score(*lazy), expected.score(*local))


@pytest.mark.parametrize("create", [shuffle_on_disk, permute_in_each_run, merge_on_disk])
@pytest.mark.parametrize("validate", [fl.lasso_cv, lambda *a, **k: fl.cross_validate(fl.ridge_path, *a, **k)])
def test_fold_labels_follow_their_rows(create, validate):
    actual, expected = (
        validate(table[FEATURES], table["y"], table["fold"], sample_weight=table["weight"], alphas=[1.0, 0.1])
        for table in (create(), TABLE)
    )
    assert_allclose(actual.fold_errors, expected.fold_errors)


def test_target_from_the_index_shares_the_shuffle():
    frame = dd.from_pandas(TABLE.set_index("y"), npartitions=4).shuffle("key", shuffle_method="disk")
    tasks = []
    with Callback(pretask=lambda key, *_: tasks.append(str(key))):
        fit = fl.ols(frame[FEATURES], frame.index.to_series())
    assert sum("barrier" in key for key in tasks) == 1
    assert_allclose(fit.coef, fl.ols(TABLE[FEATURES], TABLE["y"]).coef)


@pytest.mark.parametrize("transform", [lambda frame: frame, lambda frame: frame[frame["a"] > -1].shuffle("b")])
@pytest.mark.parametrize(
    "call",
    [
        lambda frame: fl.ols(frame[FEATURES], frame["y"]),
        lambda frame: fl.lasso_cv(frame[FEATURES], frame["y"], frame["fold"]),
        lambda frame: fl.Lasso().fit(frame[FEATURES], frame["y"]).score(frame[FEATURES], frame["y"]),
        lambda frame: fl.ols(TABLE[FEATURES], TABLE["y"]).predict(frame).compute(),
    ],
)
def test_parquet_reads_only_the_used_columns(tmp_path, monkeypatch, transform, call):
    create_frame().to_parquet(tmp_path)
    columns = set()
    read_partition = ArrowDatasetEngine.read_partition

    def record_columns(*args, **kwargs):
        partition = read_partition(*args, **kwargs)
        columns.update(partition.columns)
        return partition

    monkeypatch.setattr(ArrowDatasetEngine, "read_partition", record_columns)
    call(transform(dd.read_parquet(tmp_path)))
    assert set(FEATURES) <= columns <= {*FEATURES, "y", "fold"}


def test_parquet_category_order_sets_the_classes(tmp_path):
    create_frame().to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    fit = fl.lasso(frame[FEATURES], frame["grade"], 0.05, family="binomial")
    assert fit.classes == ("low", "high")
    assert fit.coef[0] > 0


def test_pandas_target_in_another_order_is_rejected():
    table = TABLE[::-1]
    with pytest.raises(ValueError, match="index of y"):
        fl.ols(dd.from_pandas(table, npartitions=2)[FEATURES], table["y"])  # from_pandas sorts by index


def test_rows_stay_aligned_after_a_peer_to_peer_shuffle():
    cluster = LocalCluster(n_workers=2, processes=False, host="tcp://127.0.0.1", dashboard_address=None)
    with dask.config.set(scheduler=None), cluster, Client(cluster):
        frame = create_frame().shuffle("key", ignore_index=True, shuffle_method="p2p")
        for estimator in (fl.Lasso(0.01), fl.LassoCV(alphas=[1.0, 0.01], cv=3)):
            expected = clone(estimator).fit(TABLE[FEATURES], TABLE["y"]).score(TABLE[FEATURES], TABLE["y"])
            assert_allclose(estimator.fit(frame[FEATURES], frame["y"]).score(frame[FEATURES], frame["y"]), expected)
