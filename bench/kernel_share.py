"""The fraction of a call that is spent in compiled kernels, BLAS and LAPACK: `python -m bench.kernel_share`.

Each such function is timed where the package calls it by name, so NumPy's own products count as Python.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import perf_counter
from typing import Any
from unittest import mock

from numba.core.dispatcher import Dispatcher
from threadpoolctl import threadpool_limits

import fastlasso as fl
from bench import problems

REPEAT_COUNT = 15


@contextmanager
def time_compiled_calls(seconds: Counter[str], counts: Counter[str]) -> Iterator[None]:
    """Add the time and the number of calls of each compiled function, by name. It must be compiled already."""

    def wrap(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            start = perf_counter()
            result = function(*arguments, **keywords)
            seconds[name] += perf_counter() - start
            counts[name] += 1
            return result

        return timed

    with ExitStack() as stack:
        for module in [module for name, module in sys.modules.items() if name.startswith("fastlasso.")]:
            for name, value in list(vars(module).items()):
                if isinstance(value, Dispatcher) or type(value).__name__ == "fortran":
                    stack.enter_context(mock.patch.object(module, name, wrap(name, value)))
        yield


def measure_call(call: Callable[[], Any]) -> tuple[float, Counter[str], Counter[str]]:
    """Return the total seconds of the fastest run, and its seconds and calls by compiled function."""
    call()
    runs = []
    for _ in range(REPEAT_COUNT):
        seconds: Counter[str] = Counter()
        counts: Counter[str] = Counter()
        with time_compiled_calls(seconds, counts):
            start = perf_counter()
            call()
            runs.append((perf_counter() - start, seconds, counts))
    return min(runs, key=lambda run: run[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", nargs="?", default="golub")
    parser.add_argument("--function", default="lasso_cv", choices=("lasso_cv", "lasso_path"))
    parser.add_argument("--families", nargs="+", default=("gaussian", "binomial"))
    parser.add_argument("--detail", action="store_true", help="list each compiled function")
    arguments = parser.parse_args()
    for family in arguments.families:
        X, y = problems.load(arguments.problem, family)
        with threadpool_limits(1):
            total, seconds, counts = measure_call(partial(getattr(fl, arguments.function), X, y, family=family))
        print(f"{family}: {1e3 * total:.2f} ms, {seconds.total() / total:.1%} in {counts.total()} compiled calls")
        if arguments.detail:
            for name, value in seconds.most_common():
                print(f"  {name:36}{1e3 * value:8.2f} ms{counts[name]:7} calls")


if __name__ == "__main__":
    main()
