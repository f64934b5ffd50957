"""Linear extrapolation along a path: the line through the last two solutions predicts the next one.

The functions take positions on the path. A lasso is piecewise linear in alpha, so its positions are the alphas. A GLM
is closer to linear in log(alpha), so its positions are the logarithms.
"""

import math

from fastlasso._kernels.jit import inner, kernel
from fastlasso._types import Matrix, Vector


@inner
def compute_extrapolation_factor(
    previous_position: float, current_position: float, target_position: float, max_factor: float
) -> float:
    """Return (current - target) / (previous - current), at most `max_factor`.

    The result is 0 unless that ratio is positive and finite, so an infinite position means "unknown".
    """
    factor = (current_position - target_position) / (previous_position - current_position)
    return min(factor, max_factor) if 0.0 < factor < math.inf else 0.0


@inner
def extrapolate_value(previous: float, current: float, factor: float) -> float:
    return current + factor * (current - previous)


@kernel
def extrapolate_models(
    previous: Vector,
    current: Vector,
    previous_position: float,
    current_position: float,
    target_positions: Vector,
    max_factor: float,
    out: Matrix,
) -> None:
    """out[k] <- the line through the solutions `previous` and `current`, at target_positions[k]."""
    for k in range(len(target_positions)):
        factor = compute_extrapolation_factor(previous_position, current_position, target_positions[k], max_factor)
        for j in range(len(current)):
            out[k, j] = extrapolate_value(previous[j], current[j], factor)
