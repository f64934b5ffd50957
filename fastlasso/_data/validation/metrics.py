"""The type of a test loss. `_resampling/metrics.py` creates one from the `loss` option."""

from collections.abc import Callable
from typing import NamedTuple

from fastlasso._types import Matrix, Vector


class Metric(NamedTuple):
    """A measure of prediction error. Lower is better."""

    name: str
    evaluate: Callable[[Vector, Matrix, Vector], Vector]
    """(y, linear predictors with a column per model, weights) -> the error of each model."""
    is_squared_error: bool = False
    """Whether it is the squared error of a linear model, which the moments of the rows determine."""
    is_additive: bool = True
    """Whether it is a weighted mean over rows, so that blocks of rows can be evaluated separately."""
    needs_both_classes: bool = False
    """Whether it is undefined on rows of one class."""
