"""The scale at which columns of X count as dependent."""

import math

import numpy as np

from fastlasso._data.design import Design
from fastlasso._tolerances import EPSILON
from fastlasso._types import Vector


def compute_rank_tolerance(design: Design) -> float:
    """Return the length, relative to the sizes of its columns, below which a combination of them is rounding error."""
    return EPSILON * (100 + 4 * math.sqrt(design.n_samples) + design.max_rank)


def compute_column_sizes(design: Design) -> Vector:
    """Return each column's standard deviation, raised where the rounding of its mean is the larger error."""
    summary = design.summary
    return np.sqrt(summary.x_variance) + np.abs(summary.x_mean) * (EPSILON / compute_rank_tolerance(design))
