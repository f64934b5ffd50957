"""A resample in the form that the public path functions take."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._data.gram import ResampleStatistics
from fastlasso._models.moments import compute_moments
from fastlasso._resampling.path_traits import get_path_traits
from fastlasso._resampling.resamples import Resamples
from fastlasso._resampling.runner import ResamplingRunner


class TrainingData(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any
    total_weight: float


def create_path_runner(
    resamples: Resamples, path_function: Callable[..., Any], penalty_factor: Any
) -> ResamplingRunner:
    """Return a runner for calls of `path_function`. It uses Grams where they save a pass over Dask blocks per fold."""
    accepts_moments = get_path_traits(path_function).accepts_moments and not callable(penalty_factor)
    return ResamplingRunner(resamples, use_grams=accepts_moments and resamples.has_test_scatters)


def create_statistics(design: Design, X: Any, y: Any, get_weights: Callable[[], Any]) -> ResampleStatistics:
    """Return the moments of `design`. Its rows, X and y with `get_weights()`, are read only if a fit needs them."""
    moments = compute_moments(design)
    return ResampleStatistics(
        moments.scatter,
        moments.n_features,
        moments.column_names,
        create_source=lambda fit_intercept: create_design(X, y, get_weights(), fit_intercept),
    )


def create_training_data(runner: ResamplingRunner, index: int, X: Any, y: Any) -> TrainingData:
    """Return resample `index` as moments if `runner` uses Grams, and otherwise as the caller's X and y with weights."""
    if runner.use_grams:
        design = runner.get_training_design(index)
        statistics = create_statistics(design, X, y, lambda: runner.resamples.compute_training_weights(index))
        return TrainingData(statistics, None, None, design.total_weight)
    sample_weight = runner.resamples.compute_training_weights(index)
    return TrainingData(X, y, sample_weight, runner.resamples.sum_training_weights(index))
