"""How the lasso path's time and extra memory grow with ten times the rows, columns or alphas."""

import tracemalloc
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import fastlasso as fl
from bench import problems, report

SIZES = ("rows", "columns", "alphas")
BASE_PROBLEMS = {  # name: (rows, columns, alphas), l1_ratio, and the sizes to multiply
    "tall": ((50_000, 200, 100), 1.0, ("rows", "alphas")),
    "wide": ((200, 20_000, 100), 1.0, ("columns", "alphas")),
    "wide, elastic net": ((200, 20_000, 100), 0.5, ("columns", "alphas")),
    "sparse": ((10_000, 20_000, 100), 1.0, SIZES),
}


def measure_path(X: Any, y: np.ndarray, **options: Any) -> tuple[float, float]:
    """Return the shortest time of three runs, and the peak bytes allocated."""
    seconds = []
    for _ in range(3):
        start = perf_counter()
        fl.lasso_path(X, y, **options)
        seconds.append(perf_counter() - start)
    tracemalloc.start()
    fl.lasso_path(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak


def measure_generated_path(name: str, n: int, p: int, alphas: int, l1_ratio: float) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    X = problems.draw_tf_idf(rng, n, p, 50) if name == "sparse" else problems.draw_autoregressive(rng, n, p, 0.5)
    return measure_path(X, problems.draw_response(rng, X, 30, 3.0), alphas=alphas, eps=0.01, l1_ratio=l1_ratio)


def iterate_growth_rows() -> Iterator[list[str]]:
    for name, (base, l1_ratio, varied_sizes) in BASE_PROBLEMS.items():
        base_cost = measure_generated_path(name, *base, l1_ratio)
        for size in varied_sizes:
            scaled_sizes = [
                value * (10 if size_name == size else 1) for size_name, value in zip(SIZES, base, strict=True)
            ]
            ratios = np.divide(measure_generated_path(name, *scaled_sizes, l1_ratio), base_cost)
            yield [f"{name}, {base[0]:,} × {base[1]:,}", size, *(f"{report.format_number(ratio)}×" for ratio in ratios)]


def iterate_memory_rows() -> Iterator[list[str]]:
    for name in ("tall", "wide", "wide-equi", "square", "mice", "text"):
        X, y = problems.load(name)
        peak = measure_path(X, y)[1]
        size = 8 * X.size
        yield [name, f"{report.format_number(peak / 1e6)} MB", report.format_number(peak / size)]


if __name__ == "__main__":
    with threadpool_limits(1):
        print(
            report.format_table(["Problem", "Ten times the", "Time", "Extra memory"], iterate_growth_rows()), end="\n\n"
        )
        print(report.format_table(["Problem", "Extra memory", "Over X's values as float64"], iterate_memory_rows()))
