"""Data on disk and on a cluster: `python -m bench.scale [ROW ...]` prints a Markdown table.

The rows write up to 4 GB to the temporary directory and start clusters on loopback. "dask-ml" needs that package.
"""

import argparse
import importlib.util
import logging
import os
import pickle
import tempfile
import timeit
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest import mock

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait
from threadpoolctl import threadpool_limits

import fastlasso as fl
from bench.problems import load
from bench.timing import measure_best_time
from fastlasso._data.row_blocks.block import Block
from fastlasso._data.row_blocks.dask_blocks import DaskBlocks
from fastlasso._data.rows import create_row_design
from fastlasso._data.validation.folds import Fold
from fastlasso._storage.dense import DenseStorage

Row = tuple[str, str, str]
"""The description, the target and the measurement."""


@contextmanager
def start_cluster(memory_limit: str = "4GB") -> Iterator[Client]:
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": memory_limit, "silence_logs": logging.ERROR}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as workers, Client(workers) as client:
        yield client


@contextmanager
def count_calls(owner: type, *methods: str) -> Iterator[Callable[[], int]]:
    """Yield a function that returns the total call count of `methods`."""
    with ExitStack() as stack:
        spies = [
            stack.enter_context(mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)))
            for name in methods
        ]
        yield lambda: sum(spy.call_count for spy in spies)


def create_lazy_problem(n: int, p: int, block_rows: int) -> tuple[da.Array, da.Array]:
    """Lazy uniform columns of unit variance, ten of which explain y."""
    rng = da.random.default_rng(0)
    X = rng.uniform(-(3**0.5), 3**0.5, (n, p), chunks=(block_rows, -1))
    return X, (X[:, :10] * np.linspace(0.1, 1, 10)).sum(axis=1) + rng.normal(size=n, chunks=block_rows)


def measure_tall_map() -> Iterator[Row]:
    n = 5_000_000
    p = 200
    block_rows = 100_000
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        y = rng.standard_normal(n, np.float32)
        file = Path(directory, "X")
        with file.open("wb") as stream:
            for row_start in range(0, n, block_rows):
                rows = rng.random((block_rows, p), np.float32)
                y[row_start : row_start + block_rows] += rows[:, :10].sum(axis=1)
                rows.tofile(stream)
            os.fsync(stream)
        X = np.memmap(file, np.float32, "r", shape=(n, p))
        fl.lasso_cv(X[:block_rows], y[:block_rows])
        tracemalloc.start()
        fl.lasso_cv(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        in_memory = np.array(X)
        mapped_seconds, in_memory_seconds = (
            measure_best_time(lambda X=data: fl.lasso_cv(X, y))[0] for data in (X, in_memory)
        )
    description = "4 GB float32 map, 5,000,000 × 200, `lasso_cv`"
    yield f"{description}: allocated", "under 150 MB", f"{peak / 1e6:.0f} MB"
    yield (
        f"{description}: time",
        "at most 1.5 × in memory",
        f"{mapped_seconds:.1f} s, {mapped_seconds / in_memory_seconds:.2f} × {in_memory_seconds:.1f} s",
    )


def measure_wide_passes() -> Iterator[Row]:
    for name in ("wide", "wide-equi"):
        X, y = load(name)
        description = f"{name}, {X.shape[0]:,} × {X.shape[1]:,}, 100 alphas"
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "X.npy")
            np.save(file, X.astype(np.float32))
            with (
                count_calls(
                    DenseStorage, "_compute_shifted_sums", "correlate_all", "multiply", "_accumulate_scatters"
                ) as get_pass_count,
                count_calls(DenseStorage, "copy_columns") as get_gather_count,
            ):
                fl.lasso_path(np.load(file, mmap_mode="r"), y)
        yield (
            f"{description}: map",
            "at most 25 passes",
            f"{get_pass_count()}, and {get_gather_count()} reads of chosen columns",
        )
        with count_calls(DaskBlocks, "reduce") as get_pass_count:
            fl.lasso_path(da.from_array(X, (len(X) // 4, -1), name=False), y)
        yield f"{description}: Dask", "at most 25 passes", str(get_pass_count())


def measure_worker_loss() -> Iterator[Row]:
    with start_cluster() as client:
        X, y = client.persist(create_lazy_problem(400, 20_000, 100))
        expected = fl.lasso_path(*da.compute(X, y)).coefs
        reduce = DaskBlocks.reduce
        error_without_loss = np.abs(fl.lasso_path(X, y).coefs - expected).max()

        def kill_worker_in_fifth_pass(blocks: DaskBlocks, task: Any) -> Any:
            if spy.call_count == 5:
                psutil.Process(min(client.run(os.getpid).values())).kill()
            return reduce(blocks, task)

        with mock.patch.object(DaskBlocks, "reduce", autospec=True, side_effect=kill_worker_in_fifth_pass) as spy:
            error_with_loss = np.abs(fl.lasso_path(X, y).coefs - expected).max()
    measured = (
        f"coefficients within {error_without_loss:.0e}; "
        f"{error_with_loss:.0e} with a worker killed in pass 5 of {spy.call_count}"
    )
    yield "Two worker processes, 400 × 20,000", "the answer in memory", measured


def measure_block_result_bytes(row_count: int, p: int) -> int:
    """Return the pickled size of a block's result in the pass of `lasso_cv`."""
    X = np.random.default_rng(0).random((row_count, p))
    block = Block(create_row_design(X, X[:, 0], None, True), {k: Fold(np.arange(k, row_count, 10)) for k in range(10)})
    return len(pickle.dumps(block.compute_test_scatters()))


def measure_out_of_core() -> Iterator[Row]:
    with start_cluster("1GB"), count_calls(DaskBlocks, "reduce") as get_pass_count:
        start = perf_counter()
        best_fit = fl.lasso_cv(*create_lazy_problem(20_000_000, 100, 100_000)).best
        seconds = perf_counter() - start
    description = "20,000,000 × 100 made lazily (16 GB)"
    error = np.abs(best_fit.coef[:10] - np.linspace(0.1, 1, 10)).max()
    measured = f"{seconds:.0f} s, {get_pass_count()} pass, true coefficients within {error:.0e}"
    yield f"{description}, two workers of 1 GB, `lasso_cv`", "finishes", measured
    sizes = (
        f"{measure_block_result_bytes(row_count, 100):,} for {row_count:,} rows" for row_count in (10_000, 100_000)
    )
    yield "Bytes returned per block there", "do not grow with its rows", "; ".join(sizes)


def compare_dask_ml() -> Iterator[Row]:
    n = 1_000_000
    p = 100
    alpha = 0.02
    description = f"dask-ml, one alpha, against our 100: {n:,} × {p}, two workers"
    target = "10 × faster"
    if importlib.util.find_spec("dask_ml") is None:
        yield description, target, "not run: dask-ml is not installed"
        return
    from dask_ml.linear_model import LinearRegression

    with start_cluster() as client:
        X, y = client.persist(create_lazy_problem(n, p, n // 8))
        wait([X, y])
        fl.lasso_path(X, y)
        fastlasso_seconds = measure_best_time(lambda: fl.lasso_path(X, y), 1.0)[0]
        exact = fl.lasso(X, y, alpha)

        def compute_objective(model: Any) -> float:
            coef, intercept = model
            return float(((y - X.dot(coef) - intercept) ** 2).mean().compute() / 2 + alpha * np.abs(coef).sum())

        min_objective = compute_objective((exact.coef, exact.intercept))
        null_objective = float(y.var().compute()) / 2
        for solver in ("admm", "proximal_grad"):
            peer = LinearRegression(penalty="l1", C=1 / (2 * n * alpha), solver=solver)  # its loss is the plain RSS
            peer_seconds = measure_best_time(lambda peer=peer: peer.fit(X, y))[0]
            excess = (compute_objective((peer.coef_, peer.intercept_)) - min_objective) / null_objective
            measured = (
                f"{peer_seconds / fastlasso_seconds:.0f} ×: {fastlasso_seconds:.2f} s against {peer_seconds:.1f} s, "
                f"with excess objective {excess:.0e}"
            )
            yield f"{description}, `{solver}`", target, measured


def measure_two_threads() -> Iterator[Row]:
    jobs = [("wide", fl.lasso_path), ("text", fl.lasso_path)] + [
        (name, fl.lasso_cv) for name in ("wide-equi", "text", "tall")
    ]
    for name, function in jobs:
        call = partial(function, *load(name))
        seconds = []
        for thread_count in (1, 2):
            with threadpool_limits(thread_count):
                call()
                seconds.append(min(timeit.repeat(call, number=1, repeat=3)))
        yield f"Two threads against one: `{function.__name__}` on {name}", "1.5×", f"{seconds[0] / seconds[1]:.2f}×"


MEASUREMENTS = {
    "map": measure_tall_map,
    "wide": measure_wide_passes,
    "cluster": measure_worker_loss,
    "lazy": measure_out_of_core,
    "threads": measure_two_threads,
    "dask-ml": compare_dask_ml,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(MEASUREMENTS)}; all by default")
    names = parser.parse_args().rows or list(MEASUREMENTS)
    unknown = set(names) - set(MEASUREMENTS)
    if unknown:
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")
    warnings.filterwarnings("ignore", "The best alpha")
    print("| What | Target | Measured |\n|---|---|---|")
    for name in names:
        for row in MEASUREMENTS[name]():
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
