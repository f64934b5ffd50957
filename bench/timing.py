"""The timer for fastlasso and the Python peers."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
ONE_THREAD = dict.fromkeys(THREAD_VARIABLES, "1")
TIMING_BUDGET_SECONDS = 0.75  # seconds spent on repeating a short fit


def measure_best_time(fit: Callable[[], Any], repeat_seconds: float = TIMING_BUDGET_SECONDS) -> tuple[float, Any]:
    """Repeat `fit` for `repeat_seconds`, and at least once; return the shortest time and the last result."""
    times: list[float] = []
    deadline = perf_counter() + repeat_seconds
    while not times or perf_counter() < deadline:
        start = perf_counter()
        result = fit()
        times.append(perf_counter() - start)
    return min(times), result
