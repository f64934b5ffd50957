"""Results do not depend on the threads, and calls are safe from many threads and after a fork."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from threadpoolctl import ThreadpoolController, threadpool_limits

import fastlasso as fl
from fastlasso._numerics import threads
from tests.references.optimality import create_correlated_data


@pytest.fixture(autouse=True)
def parallelise_small_work(monkeypatch):
    monkeypatch.setattr(threads, "MIN_SECONDS_PER_THREAD", 1e-7)


def compute_fold_errors(form=np.asarray, **options):
    X, y = create_correlated_data(60, 3000)
    y = y > 3 if options else y
    return fl.lasso_cv(form(X * (np.abs(X) > 1)), y, 4, alphas=20, eps=0.05, **options).fold_errors


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("options", [{}, {"family": "binomial", "tol": 1e-10}])
def test_thread_count_changes_only_rounding(form, options):
    with threadpool_limits(1):
        expected = compute_fold_errors(form, **options)
    with threadpool_limits(3):
        assert_allclose(compute_fold_errors(form, **options), expected, rtol=1e-7)


@pytest.mark.parametrize("limit", [1, 2])
def test_blas_limit_caps_the_threads_even_when_nested(limit):
    thread_ids = set()

    def record_thread(part):
        thread_ids.add(threading.get_ident())
        time.sleep(0.002)

    with threadpool_limits(limit):
        threads.map_slices(lambda part: threads.map_slices(record_thread, 1000, 1.0), 1000, 1.0)
    assert 1 <= len(thread_ids) <= limit


def test_exception_on_any_thread_propagates_to_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.map_parallel(lambda k: 1 / (k - 5), range(8), 2)
    assert threads.map_parallel(abs, range(-8, 0), 2) == list(range(8, 0, -1))


@pytest.mark.filterwarnings("ignore:The best alpha", "ignore:.*fork:DeprecationWarning")
def test_calls_from_many_threads_and_after_a_fork():
    with threadpool_limits(2):
        expected = compute_fold_errors()
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: compute_fold_errors(), range(4)))
        if "fork" in multiprocessing.get_all_start_methods():
            with multiprocessing.get_context("fork").Pool(1) as child:
                results.append(child.apply_async(compute_fold_errors).get(timeout=120))
    for actual in results:
        assert_allclose(actual, expected, rtol=1e-9)


@pytest.fixture
def undetected_blas(monkeypatch):
    """Eight CPUs, no limit in the environment, and a BLAS that threadpoolctl does not know."""
    monkeypatch.setattr(threads, "_get_blas_controller", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    for name in threads._LIMIT_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 8),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": " 4,2"}, 4),
        ({"OPENBLAS_NUM_THREADS": "3"}, 3),
        ({"MKL_NUM_THREADS": "64"}, 8),
        ({"VECLIB_MAXIMUM_THREADS": "2", "OMP_NUM_THREADS": "5"}, 2),
        ({"OMP_NUM_THREADS": "", "MKL_NUM_THREADS": "0", "BLIS_NUM_THREADS": "-1", "GOTO_NUM_THREADS": "all"}, 8),
    ],
    ids=str,
)
def test_environment_limits_threads_without_a_detected_blas(environment, expected, undetected_blas, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert threads.choose_thread_count(1.0) == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the platform has no CPU affinity")
@pytest.mark.parametrize("user_api", ["blas", "none"])
def test_cpu_affinity_limits_threads(user_api, monkeypatch):
    monkeypatch.setattr(threads, "_get_blas_controller", lambda: ThreadpoolController().select(user_api=user_api))
    for name in threads._LIMIT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    cpus = os.sched_getaffinity(0)
    with threadpool_limits(4):
        os.sched_setaffinity(0, {min(cpus)})
        try:
            assert threads.choose_thread_count(1.0) == 1
        finally:
            os.sched_setaffinity(0, cpus)
