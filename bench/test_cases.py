"""Every case under pytest-benchmark: `pytest bench`."""

import pytest
from threadpoolctl import threadpool_limits

from bench import jobs
from bench.cases import CASES
from bench.comparison import ERROR_TOLERANCE, Comparison
from bench.problems import MissingData

ESTIMATOR_ERROR_TOLERANCE = 2e-4  # scikit-learn's default tolerance, as a relative gap


@pytest.mark.parametrize("name", CASES)
def test_case(benchmark, name):
    case = CASES[name]
    try:
        task = case.task()
    except MissingData as missing:
        pytest.skip(str(missing))
    comparison = Comparison(jobs.JOBS[case.job], task, budget=0)
    benchmark.group = comparison.job.suite
    with threadpool_limits(1):
        comparison.warm_up()
        result = benchmark(comparison.job.call, task)
    error = (comparison.score_solution(jobs.extract_solution(task, result)) - comparison.min_objective).max()
    benchmark.extra_info["error"] = float(error)
    assert error <= (ESTIMATOR_ERROR_TOLERANCE if case.job == "estimator" else ERROR_TOLERANCE)
