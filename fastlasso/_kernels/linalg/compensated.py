"""Sums of products in twice the working precision (Ogita, Rump and Oishi 2005).

A number is held as a pair of doubles, high + low. A vector of pairs is a matrix with the rows high and low.
"""

import math
from typing import Any

from numba import types

from fastlasso._kernels.interpreter import define_intrinsic
from fastlasso._kernels.jit import strict_kernel
from fastlasso._types import Matrix, Vector


def _compute_fma(a: float, b: float, c: float) -> float:
    try:
        return math.fma(a, b, c)
    except OverflowError, ValueError:  # the instruction returns inf or NaN
        return a * b + c


@define_intrinsic(_compute_fma)
def _fuse_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, rounded once."""
    double = types.float64
    return double(double, double, double), lambda context, builder, signature, arguments: builder.fma(*arguments)


@strict_kernel
def add_combination(factors: Matrix, matrix: Matrix, out: Matrix) -> None:
    """out += factors @ matrix, where `factors` and `out` are vectors of pairs."""
    high = out[0]
    low = out[1]
    for i in range(len(matrix)):
        row = matrix[i]
        factor = factors[0, i]
        factor_low = factors[1, i]
        for j in range(len(row)):
            product = factor * row[j]
            total = high[j] + product
            rounded_term = total - high[j]
            sum_error = (high[j] - (total - rounded_term)) + (product - rounded_term)
            low[j] += sum_error + _fuse_multiply_add(factor, row[j], -product) + factor_low * row[j]
            high[j] = total


@strict_kernel
def scale_pairs(weights: Vector, pairs: Matrix) -> None:
    """pairs *= weights, in place. Each pair is first normalised, so that high is its rounded value."""
    for i in range(len(weights)):
        high = pairs[0, i] + pairs[1, i]
        rounded_term = high - pairs[0, i]
        low = (pairs[0, i] - (high - rounded_term)) + (pairs[1, i] - rounded_term)
        pairs[0, i] = weights[i] * high
        pairs[1, i] = _fuse_multiply_add(weights[i], high, -pairs[0, i]) + weights[i] * low
