"""From weighted sums over rows to the moments of single columns.

`sums` has a column per column of X. Its rows hold (sum s d, sum s d^2, sum s d y), where the weights s sum to 1.
"""

import math

from fastlasso._kernels.jit import kernel, optimise_for_size
from fastlasso._tolerances import MAX_SQUARED_SHIFT_FRACTION
from fastlasso._types import Matrix, Vector


@kernel
def centre_column_sums(sums: Matrix, shift: Vector, y_sum: float) -> bool:
    """Turn the sums of d = x - shift into (mean, variance, covariance with y), in place. `y_sum` is sum s y.

    Return whether some shift is so far from its column's mean that the variance has lost too many digits.
    """
    optimise_for_size()
    is_inaccurate = False
    for j in range(len(shift)):
        correction = sums[0, j]
        is_inaccurate |= correction * correction > MAX_SQUARED_SHIFT_FRACTION * sums[1, j]
        sums[0, j] = shift[j] + correction
        sums[1, j] -= correction * correction
        sums[2, j] -= correction * y_sum
    return is_inaccurate


@kernel
def clip_variances(sums: Matrix) -> tuple[float, float]:
    """Zero the variance and the covariance with y wherever the variance is not positive, in place.

    Return the sum and the minimum of the variances. The sum is NaN if any variance is.
    """
    optimise_for_size()
    total = 0.0
    smallest = math.inf
    for j in range(sums.shape[1]):
        variance = sums[1, j]
        total += variance
        if variance < smallest:
            smallest = variance
        if variance <= 0.0:
            sums[1, j] = 0.0
            sums[2, j] = 0.0
    return total, smallest
