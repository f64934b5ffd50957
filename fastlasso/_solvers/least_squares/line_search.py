"""Line searches. Each takes phi(t), the change in the objective after a step t > 0, and an initial guess of t."""

import math
from collections.abc import Callable

type LineFunction = Callable[[float], float]

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_SECTION_TOLERANCE = 1e-4  # relative to the bracket; the error in the objective is its square
_SUFFICIENT_DECREASE = 1e-4
_MAX_SLOPE_RATIO = 0.1


def search_golden_section(phi: LineFunction, initial_step: float) -> float:
    """Return the minimiser by section search with the constant ratio 0.618."""
    ratios = [_GOLDEN_RATIO] * math.ceil(math.log(_SECTION_TOLERANCE, _GOLDEN_RATIO))
    return _search_sections(phi, 2 * _find_bracket(phi, initial_step), ratios)


def search_fibonacci(phi: LineFunction, initial_step: float) -> float:
    """Return the minimiser by section search with the ratios F(n - 1) / F(n), ..., 2 / 3.

    They give the shortest final interval for their number of evaluations.
    """
    numbers = [2, 3]
    while numbers[-1] * _SECTION_TOLERANCE < 1:
        numbers.append(numbers[-2] + numbers[-1])
    ratios = [numbers[index - 1] / numbers[index] for index in range(len(numbers) - 1, 0, -1)]
    return _search_sections(phi, 2 * _find_bracket(phi, initial_step), ratios)


def search_quadratic(phi: LineFunction, initial_step: float) -> float:
    """Return the vertex of the parabola through phi at 0, t and 2t, where those bracket the minimum."""
    step = _find_bracket(phi, initial_step)
    if not step:
        return 0.0
    middle_value = phi(step)
    end_value = phi(2 * step)
    return step * (end_value - 4 * middle_value) / (2 * end_value - 4 * middle_value)


def search_wolfe(phi: LineFunction, derivative: LineFunction, initial_step: float) -> float:
    """Return a step that meets the strong Wolfe conditions, by doubling and bisection.

    They are phi(t) <= _SUFFICIENT_DECREASE * t * phi'(0) and |phi'(t)| <= _MAX_SLOPE_RATIO * |phi'(0)|.
    """
    low = 0.0
    high = math.inf
    step = initial_step
    initial_slope = derivative(0.0)
    max_slope = -_MAX_SLOPE_RATIO * initial_slope
    while low < step < high:
        if phi(step) > _SUFFICIENT_DECREASE * step * initial_slope or derivative(step) > max_slope:
            high = step
        elif derivative(step) < -max_slope:
            low = step
        else:
            return step
        step = 2 * step if high == math.inf else (low + high) / 2
    return low


def _find_bracket(phi: LineFunction, initial_step: float) -> float:
    """Return a step t with phi(t) < 0 and phi(2t) >= phi(t), so that the minimum of a convex phi lies in (0, 2t)."""
    step = initial_step
    while phi(step) >= 0 and step > 0:
        step /= 2
    while phi(2 * step) < phi(step):
        step *= 2
    return step


def _search_sections(phi: LineFunction, high: float, ratios: list[float]) -> float:
    """Shrink (0, high) by each ratio in turn. One inner point is reused, so each ratio costs one evaluation."""
    low = 0.0
    left = (1 - ratios[0]) * high
    right = ratios[0] * high
    left_value = phi(left)
    right_value = phi(right)
    for ratio in ratios[1:]:
        if left_value < right_value:
            high = right
            right = left
            right_value = left_value
            left = high - ratio * (high - low)
            left_value = phi(left)
        else:
            low = left
            left = right
            left_value = right_value
            right = low + ratio * (high - low)
            right_value = phi(right)
    return left if left_value < right_value else right
