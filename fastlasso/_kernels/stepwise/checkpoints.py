"""Choosing checkpoints: the knots of a least-angle path whose gradient is computed over all columns.

If the fitted values at a knot lie within d of the chord between two others, column j's gradient there lies within
d * std_j of its own chord. So a column that is that far below its threshold at both ends is below it between them.
"""

import math

from fastlasso._kernels.jit import inner, kernel
from fastlasso._types import Indices, Matrix, Vector

_MAX_CHECKPOINT_SPACING = 6


@inner
def _compute_chord_distance(alphas: Vector, coefs: Matrix, gradients: Matrix, first: int, last: int) -> float:
    """Return the largest sqrt(e'Ge) between knots `first` and `last`, where e is coef minus the chord at its alpha.

    Ge is the chord's gradient minus the knot's, so the Gram is not needed.
    """
    max_square = 0.0
    first_coef = coefs[first]
    last_coef = coefs[last]
    first_gradient = gradients[first]
    last_gradient = gradients[last]
    for k in range(first + 1, last):
        fraction = (alphas[first] - alphas[k]) / (alphas[first] - alphas[last])
        coef = coefs[k]
        gradient = gradients[k]
        square = 0.0
        for j in range(len(coef)):
            coef_deviation = coef[j] - first_coef[j] - fraction * (last_coef[j] - first_coef[j])
            gradient_deviation = gradient[j] - first_gradient[j] - fraction * (last_gradient[j] - first_gradient[j])
            square -= coef_deviation * gradient_deviation
        max_square = max(max_square, abs(square))
    return math.sqrt(max_square)


@kernel
def choose_checkpoints(
    alphas: Vector, coefs: Matrix, gradients: Matrix, max_distance_ratio: float, checkpoints: Indices, margins: Vector
) -> int:
    """Fill `checkpoints` with knot indices, starting at 0, and return their count.

    No knot that is skipped is further than `max_distance_ratio` * alpha from its chord. `margins` gets, for each
    checkpoint, the largest such distance on either side of it.
    """
    checkpoints[0] = 0
    margins[0] = 0.0
    count = 1
    while count < len(checkpoints) and checkpoints[count - 1] < len(alphas) - 1:
        first = checkpoints[count - 1]
        last = first + 1
        margin = 0.0
        while last + 1 < len(alphas) and last - first < _MAX_CHECKPOINT_SPACING:
            distance = _compute_chord_distance(alphas, coefs, gradients, first, last + 1)
            if not distance < max_distance_ratio * alphas[last + 1]:
                break
            last += 1
            margin = distance
        checkpoints[count] = last
        margins[count] = margin
        margins[count - 1] = max(margin, margins[count - 1])
        count += 1
    return count
