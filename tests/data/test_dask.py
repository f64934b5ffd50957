"""Dask collections give the in-memory results, with bounded passes and network traffic."""

import os
import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._data.row_blocks import dask_folds
from fastlasso._data.row_blocks.dask_blocks import DaskBlocks
from fastlasso._families.gaussian import GAUSSIAN

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def create_problem(n=200, p=12, family="gaussian", target_count=None):
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(1, 1, (n, p)) * 256) / 256 * (rng.random((n, p)) < 0.7)
    shape = () if target_count is None else (target_count,)
    linear_predictor = (X[:, :4] - 0.7) @ rng.normal(size=(4, *shape)) / 2
    if family == "gaussian":
        return X, linear_predictor + rng.normal(size=linear_predictor.shape) + 3
    if family == "poisson":
        return X, rng.poisson(np.exp(linear_predictor))
    return X, rng.random(linear_predictor.shape) < 1 / (1 + np.exp(-linear_predictor))


def hide_chunk_sizes(array):
    """Return the same blocks with unknown row counts."""
    return array.map_blocks(lambda block: block, chunks=((np.nan,) * array.numblocks[0], *array.chunks[1:]))


class ReadCounter:
    """A Dask array whose first block counts how often it is computed."""

    def __init__(self, values, chunks):
        self.count = 0
        self.array = da.from_array(values, chunks).map_blocks(
            lambda *a, block_id=None: self._read(*a, block_id), meta=values[:0]
        )

    def _read(self, block, block_id):
        if not any(block_id):
            self.count += 1
        return block

    def __dask_tokenize__(self):
        return id(self)


def to_dask_frame(X):
    return dd.from_pandas(pd.DataFrame(X).add_prefix("c"), npartitions=3)


FORMS = {
    "rows": lambda X, y: (da.from_array(X, (70, -1)), da.from_array(y, 70)),
    "grid": lambda X, y: (da.from_array(X.astype("f4"), (45, X.shape[1] // 3 + 1)), da.from_array(y, 17)),
    "ragged, NumPy y": lambda X, y: (da.from_array(X, ((0, 1, 20, 0, len(X) - 21), -1)), y),
    "sparse": lambda X, y: (da.from_array(X, (35, X.shape[1] // 2)).map_blocks(sp.csr_array), da.from_array(y)),
    "unknown": lambda X, y: (hide_chunk_sizes(da.from_array(X, (35, -1))), hide_chunk_sizes(da.from_array(y, 35))),
    "unknown y": lambda X, y: (da.from_array(X, (35, -1)), dd.from_pandas(pd.Series(y), npartitions=4)),
    "frame": lambda X, y: (to_dask_frame(X), dd.from_pandas(pd.Series(y), npartitions=3)),
    "frame, list y": lambda X, y: (to_dask_frame(X), list(y)),
}


def assert_same_path(actual, expected, tol=1e-8):
    assert_allclose(actual.alphas, expected.alphas, rtol=1e-7)
    assert_allclose(actual.coefs, expected.coefs, atol=tol)
    assert_allclose(actual.intercepts, expected.intercepts, atol=10 * tol)
    assert_allclose(actual.deviances, expected.deviances, rtol=10 * tol)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(200, 12), (50, 1500)])
def test_every_form_matches_the_in_memory_path(form, shape):
    X, y = create_problem(*shape)
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    weights[0] = 0
    X[:, 5] = 0.75
    options = {"alphas": 20, "sample_weight": weights, "standardize": True}
    assert_same_path(fl.lasso_path(*FORMS[form](X, y), **options), fl.lasso_path(X, y, **options))


@pytest.mark.parametrize("form", ["rows", "sparse"])
@pytest.mark.parametrize("shape", [(200, 12), (50, 1500)])
def test_large_shift_and_constant_column_match_the_in_memory_path(form, shape):
    X, y = create_problem(*shape)
    X[:, 5] = 0.7
    weights = np.random.default_rng(1).random(len(y))
    shifted_X = X + 1e9 * (np.arange(X.shape[1]) == 0)
    path = fl.lasso_path(*FORMS[form](shifted_X, y), 10, sample_weight=da.from_array(weights, 9), standardize=True)
    assert_allclose(path.coefs, fl.lasso_path(X, y, 10, sample_weight=weights, standardize=True).coefs, atol=1e-6)


@pytest.mark.parametrize("shape", [(200, 12), (50, 1500)])
@pytest.mark.parametrize("intercept", [True, False])
def test_targets_with_an_offset_and_unpenalised_columns_match_in_memory(shape, intercept):
    X, y = create_problem(*shape, target_count=2)
    factors = np.r_[0.0, np.ones(X.shape[1] - 1)]
    offset = np.sin(np.arange(len(y)))
    options = {"alphas": 10, "penalty_factor": factors, "l1_ratio": 0.8, "fit_intercept": intercept}
    path = fl.lasso_path(*FORMS["grid"](X, y), offset=da.from_array(offset, 33), **options)
    assert_same_path(path, fl.lasso_path(X, y, offset=offset, **options))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize(
    ("form", "shape", "intercept"),
    [("rows", (200, 12), True), ("sparse", (70, 300), True), ("sparse", (100, 12), False), ("frame", (90, 6), True)],
)
def test_glm_paths_match_in_memory_paths(family, form, shape, intercept):
    X, y = create_problem(*shape, family)
    options = {"family": family, "offset": np.sin(np.arange(len(y))), "tol": 1e-11, "fit_intercept": intercept}
    assert_same_path(fl.lasso_path(*FORMS[form](X, y), 4, 0.2, **options), fl.lasso_path(X, y, 4, 0.2, **options), 1e-6)


def test_glm_with_a_separate_hessian_pass(monkeypatch):
    monkeypatch.setattr("fastlasso._data.row_blocks.design.BlockDesign.pass_seconds", 0.0)
    X, y = create_problem(family="binomial")
    expected = fl.lasso(X, y, 0.0, family="binomial")
    assert_allclose(fl.lasso(*FORMS["rows"](X, y), 0.0, family="binomial").coef, expected.coef, atol=1e-7)


@pytest.mark.parametrize("labels", [["no", "yes"], [-1, 1], [0, 7], [0.25, 1.0]])
def test_classes_are_collected_from_all_blocks(labels):
    X, y = create_problem(family="binomial")
    X = X[np.argsort(y)]
    y = np.array(labels)[np.sort(y).astype(int)]
    fit, expected = (fl.lasso(*data, 0.02, family="binomial") for data in (FORMS["frame"](X, y), (X, y)))
    assert fit.classes == expected.classes
    assert_allclose(fit.coef, expected.coef, atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda *data: fl.ridge(*data, alpha=2.0),
        lambda *data: fl.ridge_gcv(*data).best,
        lambda *data: fl.ridge_path(*data)[40],
        lambda *data: fl.lasso_path(*data).select("bic").best,
        lambda *data: fl.ols(fl.Moments.from_arrays(*data)),
        lambda *data: fl.lars_path(*data, max_steps=6)[5],
        lambda *data: fl.forward_path(*data)[5],
        lambda *data: fl.stagewise_path(*data, max_steps=50)[-1],
        fl.ols,
        fl.gradient_descent,
    ],
)
def test_gaussian_functions_take_one_pass(call):
    X, y = create_problem()
    counter = ReadCounter(np.c_[X, y], (70, -1))
    data = hide_chunk_sizes(counter.array)
    assert_allclose(call(data[:, :-1], data[:, -1]).coef, call(X, y).coef, atol=1e-7)
    assert counter.count == 1


@pytest.mark.parametrize("form", ["rows", "sparse"])
@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fl.lars_path(X, y, max_steps=25),
        lambda X, y: fl.forward_path(X, y, max_features=8),
        lambda X, y: fl.forward_path(X, y, "omp", max_features=8),
        lambda X, y: fl.stagewise_path(X, y, max_steps=30),
        lambda X, y: fl.lasso_path(X, y, 5, 0.2, groups=np.arange(1500) // 3, tol=1e-12),
        lambda X, y: fl.lasso_path(X, np.c_[y, np.sin(y)], 5, 0.2, multitask=True, tol=1e-12),
        lambda X, y: fl.lasso_path(X, y, 5, 0.2, solver="fista", tol=1e-12),
        lambda X, y: fl.lasso_path(X, y, 5, 0.2, solver="cd", tol=1e-12),
    ],
)
def test_every_solver_runs_on_wide_blocks(call, form):
    X, y = create_problem(50, 1500)
    assert_allclose(call(FORMS[form](X, y)[0], y).coefs, call(X, y).coefs, atol=1e-6)


LABELS = np.arange(200) // 7 % 4
FOLDS = {
    "count": (5, 5),
    "labels": (LABELS, LABELS),
    "Dask labels": (da.from_array(np.array(list("abcd"))[LABELS], 13), LABELS),
    "pairs": ([(np.arange(90), np.arange(90, 130)), (np.arange(130), np.arange(130, 200))],) * 2,
}


@pytest.mark.parametrize("cv", FOLDS)
@pytest.mark.parametrize(
    ("p", "family", "options"),
    [
        (12, "gaussian", {"relax": True}),
        (12, "gaussian", {"loss": "mae"}),
        (1500, "gaussian", {"standardize": True}),
        (5, "binomial", {"tol": 1e-10}),
    ],
)
def test_cross_validation_matches_in_memory_errors(cv, p, family, options):
    X, y = create_problem(200, p, family)
    weights = np.arange(200) % 3
    options = {"family": family, "alphas": 3, "eps": 0.3} | options
    lazy = da.from_array(X, (100, -1)), da.from_array(y, 100)
    actual = fl.lasso_cv(*lazy, FOLDS[cv][0], sample_weight=da.from_array(weights), **options)
    expected = fl.lasso_cv(X, y, FOLDS[cv][1], sample_weight=weights, **options)
    assert_allclose(actual.fold_errors, expected.fold_errors, rtol=1e-6)
    assert_allclose(actual.standard_errors, expected.standard_errors, rtol=1e-5)


@pytest.mark.parametrize("form", ["rows", "frame"])
def test_callable_penalty_factor_receives_the_training_rows(form):
    X, y = create_problem()

    def compute_adaptive_factors(X, y, sample_weight):
        return 1 / np.abs(fl.ols(X, y).coef)

    actual, expected = (
        fl.lasso_cv(*data, LABELS, penalty_factor=compute_adaptive_factors) for data in (FORMS[form](X, y), (X, y))
    )
    assert_allclose(actual.fold_errors, expected.fold_errors)


@pytest.mark.parametrize("function", [fl.ridge_path, lambda X, y, **options: fl.ridge_path(X, y, **options)])
@pytest.mark.parametrize("form", ["rows", "frame"])
def test_cross_validate_matches_in_memory_errors(function, form):
    X, y = create_problem()
    actual, expected = (fl.cross_validate(function, *data, LABELS) for data in (FORMS[form](X, y), (X, y)))
    assert_allclose(actual.fold_errors, expected.fold_errors)


@pytest.mark.parametrize("transform", [lambda array: array, hide_chunk_sizes])
@pytest.mark.parametrize("validate", [fl.lasso_cv, lambda *a, **k: fl.cross_validate(fl.ridge_path, *a, **k)])
def test_tall_data_takes_one_pass_with_its_cross_validation(transform, validate):
    X, y = create_problem()
    counter = ReadCounter(np.c_[X, y], (30, -1))
    data = transform(counter.array)
    selection = validate(data[:, :-1], data[:, -1], sample_weight=data[:, 0] ** 2, standardize=True)
    assert counter.count == 1
    assert len(selection.fold_errors) == 10
    expected = validate(X, y, sample_weight=X[:, 0] ** 2, standardize=True)
    assert_allclose(selection.path.coefs[:100], expected.path.coefs[:100], atol=1e-9)


def test_each_frame_partition_is_read_once():
    X, y = create_problem()
    table = pd.DataFrame(np.c_[X, y]).add_prefix("c")
    reads = []

    def read_partition(index):
        reads.append(index)
        return table[index::4]

    data = dd.from_map(read_partition, range(4), meta=table[:0])
    selection = fl.lasso_cv(data.drop(columns="c12"), data["c12"])
    assert sorted(reads) == [0, 1, 2, 3]
    assert selection.best.feature_names == tuple(table.columns[:-1])


def test_blockwise_folds_are_balanced_and_match_explicit_labels(monkeypatch):
    monkeypatch.setattr(dask_folds, "_MAX_GLOBAL_ROWS", 0)
    X, y = create_problem()
    lazy = da.from_array(X, (7, -1)), da.from_array(y, 7)
    blocks = DaskBlocks(*lazy, None, True, GAUSSIAN, None).assign_folds(5, 0, None, lazy)
    is_test_row = np.array([blocks.get_training_weights(k).compute() == 0 for k in range(5)])
    assert (is_test_row.sum(axis=0) == 1).all()
    assert (is_test_row.sum(axis=1) == 40).all()
    assert_allclose(fl.lasso_cv(*lazy, 5).fold_errors, fl.lasso_cv(X, y, is_test_row.argmax(axis=0)).fold_errors)


def test_wide_path_takes_few_passes():
    X, y = create_problem(100, 5000)
    counter = ReadCounter(X, (50, -1))
    assert_same_path(fl.lasso_path(counter.array, y), fl.lasso_path(X, y))
    assert counter.count <= 25


def test_block_result_size_is_independent_of_the_row_count():
    def measure_largest_result(n):
        X = da.random.default_rng(0).normal(size=(n, 10), chunks=(n // 2, -1))
        sizes = []

        def record_result_size(key, result, *_):
            if str(key).startswith(("_apply", "combine")):
                sizes.append(len(pickle.dumps(result)))

        with Callback(posttask=record_result_size):
            fl.lasso_cv(X, X[:, 0] + X[:, 1] ** 2, 3, loss="mae", alphas=5, eps=0.1)
            fl.lasso(X, da.floor(X[:, 0] + X[:, 1] ** 2) ** 2, 0.1, family="poisson")
        return max(sizes)

    moment_bytes = 8 * 3 * 11 * 12  # 8 K (p + 1)(p + 2), as the manual says
    assert moment_bytes < measure_largest_result(40_000) <= measure_largest_result(2_000) < moment_bytes + 1000


@pytest.mark.parametrize("form", FORMS)
def test_predictions_are_lazy(form):
    X, y = create_problem(target_count=2)
    offset = np.sin(np.arange(200))
    lazy = FORMS[form](X, y[:, 0])[0]
    path = fl.lasso_path(X, y, 5, offset=offset)
    for model in (path, path[3], fl.lasso(X, y[:, 0] > 3, 0.01, family="binomial", offset=offset)):
        predictions = model.predict(lazy, offset=da.from_array(offset, 60))
        assert isinstance(predictions, da.Array)
        assert_allclose(predictions.compute(), model.predict(X, offset=offset))


def test_predictions_match_columns_by_name():
    X, y = create_problem()
    fit = fl.ols(to_dask_frame(X), y)
    assert_allclose(fit.predict(to_dask_frame(X)[list(fit.feature_names[::-1])]).compute(), fit.predict(X))
    with pytest.raises(ValueError, match="has 3 columns"):
        fit.predict(da.ones((5, 3)))


def replace_entry(values, value, index=133):
    values = np.array(values, float)
    values[index] = value
    return values


@pytest.mark.parametrize("form", ["rows", "grid", "sparse", "unknown", "frame"])
@pytest.mark.parametrize("call", [fl.lasso_path, fl.lasso_cv, lambda *a, **k: fl.lasso_path(*a, family="poisson", **k)])
def test_errors_report_the_global_row_index(form, call):
    X, y = create_problem(family="poisson")
    with pytest.raises(ValueError, match=r"X has NaN .* row 133, column 7"):
        call(*FORMS[form](replace_entry(X, np.nan, (133, 7)), y), sample_weight=np.arange(200) < 60)
    with pytest.raises(ValueError, match=r"y has inf .* row 133\."):
        call(*FORMS[form](X, replace_entry(y, np.inf)))
    with pytest.raises(ValueError, match="negative at row 133"):
        call(*FORMS[form](X, y), sample_weight=FORMS[form](X, replace_entry(y, -1))[1])
    with pytest.raises(ValueError, match="all zero"):
        call(*FORMS[form](X, y), sample_weight=FORMS[form](X, 0 * y)[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: fl.ols(X, y[:-1]), "200 rows but y has 199"),
        (lambda X, y: fl.ols(hide_chunk_sizes(X), hide_chunk_sizes(y.rechunk(80))), "different chunks"),
        (lambda X, y: fl.ols(X), "y is missing"),
        (lambda X, y: fl.ols(y, y), "2-dimensional"),
        (lambda X, y: fl.ols(X[:0], y[:0]), "no rows"),
        (lambda X, y: fl.ols(X[y > 99], y[y > 99]), "no rows"),
        (lambda X, y: fl.ols(X * 1j, y), "complex"),
        (lambda X, y: fl.ols(to_dask_frame(X).assign(c3="a"), y), "'c3' of X holds|X has text.*'c3'"),
        (lambda X, y: fl.ols(X, y, "qr"), "needs the rows"),
        (lambda X, y: fl.ridge(da.ones((200, 50_000)), y, 1.0), "Gram of all 50,000 columns"),
        (lambda X, y: fl.lasso(X, y, 0.1, family="binomial"), "needs two labels"),
        (lambda X, y: fl.lasso(X, y > 99, 0.1, family="binomial"), "only one class"),
        (lambda X, y: fl.lasso_cv(X, y > 3, family="binomial", loss="auc"), "Dask keeps the rows"),
        (lambda X, y: fl.lasso_cv(hide_chunk_sizes(X), hide_chunk_sizes(y), 201), "need as many rows"),
        (lambda X, y: fl.lasso_cv(X, y, y > 99), "no training rows"),
        (lambda X, y: fl.lasso_cv(X, y, da.from_array(replace_entry(LABELS, np.nan))), "no fold label at row 133"),
    ],
)
def test_invalid_and_unsupported_input_is_rejected(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(*FORMS["rows"](*create_problem()))


def test_importing_fastlasso_does_not_import_dask():
    subprocess.run([sys.executable, "-c", "import sys, fastlasso; assert 'dask' not in sys.modules"], check=True)


def test_cluster_matches_in_memory_results_after_a_worker_is_killed(monkeypatch):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with dask.config.set(scheduler=None), LocalCluster(**options) as cluster, Client(cluster) as client:
        X = da.random.default_rng(0).normal(size=(80, 1500), chunks=(20, -1))
        X, y = client.persist([X, X[:, :5].sum(axis=1) + X[:, 5] ** 2])
        in_memory = dask.compute(X, y)
        assert_allclose(fl.lasso_cv(X[:, :20], y).errors, fl.lasso_cv(in_memory[0][:, :20], in_memory[1]).errors)
        with pytest.raises(ValueError, match="row 47, column 0"):
            fl.ols(
                hide_chunk_sizes(da.from_array(replace_entry(np.ones((80, 2)), np.nan, 47), (20, -1))),
                hide_chunk_sizes(y),
            )

        reduce = DaskBlocks.reduce
        passes = []

        def reduce_and_kill_worker(blocks, task):
            passes.append(task)
            if len(passes) == 4:
                keys_by_worker = client.has_what()
                busiest_worker = max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))
                psutil.Process(
                    client.run(os.getpid, workers=[busiest_worker])[busiest_worker]
                ).kill()  # its blocks are lost
                passes.append(busiest_worker)
            return reduce(blocks, task)

        monkeypatch.setattr(DaskBlocks, "reduce", reduce_and_kill_worker)
        assert_same_path(fl.lasso_path(X, y, 30), fl.lasso_path(*in_memory, 30))
        assert len(passes) > 6
        assert passes[4] not in client.has_what()
