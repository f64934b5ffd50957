"""Running kernels on as many threads as BLAS and the CPU affinity allow."""

import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from scipy.linalg.blas import dgemm
from threadpoolctl import ThreadpoolController

from fastlasso._numerics.cost_model import MIN_SECONDS_PER_THREAD
from fastlasso._types import Matrix

_LIMIT_VARIABLES = (
    "BLIS_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_SLICES_PER_THREAD = 4  # more than one, as another process or BLAS may occupy a core for a while
_MIN_SLICE_LENGTH = 64


class _ThreadState(threading.local):
    is_in_parallel_task = False
    """Nested calls then stay on their thread."""


_thread_state = _ThreadState()


@functools.cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of this process. A forked child inherits no threads, so it needs its own."""
    return ThreadPoolExecutor(os.cpu_count(), "fastlasso")


def _read_environment_limits() -> list[int]:
    """Return the positive limits in `_LIMIT_VARIABLES`. In an OpenMP list such as "4,2", the outer level is first."""
    values = (os.environ.get(name, "").partition(",")[0].strip() for name in _LIMIT_VARIABLES)
    return [int(value) for value in values if value.isdecimal() and int(value) > 0]


def choose_thread_count(seconds: float) -> int:
    """Return how many threads should share work that is estimated to take one thread `seconds`."""
    if seconds < 2 * MIN_SECONDS_PER_THREAD or _thread_state.is_in_parallel_task:
        return 1
    limits = [library.num_threads for library in _get_blas_controller().lib_controllers] or _read_environment_limits()
    limit = min([int(seconds / MIN_SECONDS_PER_THREAD), *limits])
    return 1 if limit <= 1 else min(limit, os.process_cpu_count() or 1)


def map_parallel[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], thread_count: int | None = None
) -> list[Result]:
    """Return [task(item) for item in items], using `thread_count` threads, or by default one per item.

    Each thread, the caller's included, takes the next item when it is idle.
    """
    if thread_count == 1 or len(items) <= 1:
        return [task(item) for item in items]
    pending = deque(enumerate(items))
    results = {}

    def run_pending_tasks() -> None:
        _thread_state.is_in_parallel_task = True
        try:
            while True:
                try:
                    index, item = pending.popleft()
                except IndexError:
                    return
                results[index] = task(item)
        finally:
            _thread_state.is_in_parallel_task = False
            pending.clear()  # after an error or Ctrl-C the other threads stop too

    pool = _get_pool(os.getpid())
    worker_count = min(thread_count or len(items), len(items)) - 1
    futures = [pool.submit(contextvars.copy_context().run, run_pending_tasks) for _ in range(worker_count)]
    try:
        run_pending_tasks()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(len(items))]


def map_slices(task: Callable[[slice], object], length: int, seconds: float) -> None:
    """Run `task` on slices that cover range(length). `seconds` estimates the time of one thread for all of them."""
    thread_count = choose_thread_count(seconds)
    if thread_count == 1 or length < 2:
        task(slice(0, length))
        return
    count = min(int(seconds / MIN_SECONDS_PER_THREAD), _SLICES_PER_THREAD * thread_count, length // _MIN_SLICE_LENGTH)
    map_parallel(task, split_range(length, max(count, thread_count)), thread_count)


def map_ranges(kernel: Callable[..., object], start: int, stop: int, seconds: float, *arguments: Any) -> None:
    """Call kernel(range_start, range_stop, *arguments) on ranges that cover range(start, stop), like `map_slices`."""
    if seconds < 2 * MIN_SECONDS_PER_THREAD:
        kernel(start, stop, *arguments)
    else:
        map_slices(lambda part: kernel(start + part.start, start + part.stop, *arguments), stop - start, seconds)


def split_range(length: int, count: int) -> list[slice]:
    """Return at most `count` slices of nearly equal length that cover range(length)."""
    step = -(-length // count)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def matmul(a: Matrix, b: Matrix) -> Matrix:
    """Return a @ b by SciPy's BLAS, which the kernels use. NumPy has its own, whose idle threads slow SciPy's."""
    if not (a.size and b.size):
        return a @ b
    # Fortran computes b'a', whose transpose is C-contiguous. It reads either layout of an operand without a copy.
    transpose_a = a.flags.f_contiguous
    transpose_b = b.flags.f_contiguous
    return dgemm(1.0, b if transpose_b else b.T, a if transpose_a else a.T, 0.0, None, transpose_b, transpose_a).T
