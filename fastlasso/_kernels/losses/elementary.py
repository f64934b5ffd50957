"""exp and log1p on SIMD lanes. They are polynomials here, as LLVM cannot vectorise libm's."""

import math

import numpy as np

from fastlasso._kernels.jit import inlined
from fastlasso._kernels.simd import Lanes, maximum, shift_bits_to_exponent, splat
from fastlasso._types import Vector

_MIN_EXPONENT = -700.0  # exp of it is still a normal number
_LN2_HIGH = 0.6931471803691238  # it has 32 significant bits, so its multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(13, 1, -1)])
_ATANH_SERIES = np.array([1 / k for k in range(31, 0, -2)])
_ROUNDING_BIAS = 1.5 * 2.0**52 + 1023  # adding it rounds to an integer k, and puts the exponent of 2^k in the low bits


@inlined
def _evaluate_polynomial(coefficients: Vector, x: Lanes) -> Lanes:
    """Apply Horner's rule in x^4, as four chains that the processor can overlap. The highest power comes first."""
    square = x * x
    fourth_power = square * square
    cubic = splat(coefficients[0])
    quadratic = splat(coefficients[1])
    linear = splat(coefficients[2])
    constant = splat(coefficients[3])
    for k in range(4, len(coefficients), 4):
        cubic = cubic * fourth_power + splat(coefficients[k])
        quadratic = quadratic * fourth_power + splat(coefficients[k + 1])
        linear = linear * fourth_power + splat(coefficients[k + 2])
        constant = constant * fourth_power + splat(coefficients[k + 3])
    return (cubic * x + quadratic) * square + (linear * x + constant)


@inlined
def compute_exp(x: Lanes) -> Lanes:
    """Return exp(max(x, -700)) for x <= 700, as 2^k e^r with |r| <= log(2) / 2."""
    one = splat(1.0)
    clipped = maximum(x, splat(_MIN_EXPONENT))
    biased = clipped * splat(1 / math.log(2.0)) + splat(_ROUNDING_BIAS)
    k = biased - splat(_ROUNDING_BIAS)
    r = (clipped - k * splat(_LN2_HIGH)) - k * splat(_LN2_LOW)
    return (one + r * (one + r * _evaluate_polynomial(_EXP_SERIES, r))) * shift_bits_to_exponent(biased)


@inlined
def compute_log1p(x: Lanes) -> Lanes:
    """Return log(1 + x) for 0 <= x <= 1, as 2 atanh(x / (2 + x))."""
    two = splat(2.0)
    ratio = x / (two + x)
    return two * ratio * _evaluate_polynomial(_ATANH_SERIES, ratio * ratio)
