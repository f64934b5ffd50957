"""Checks of single options, each with an error that names the option, its valid values and its value."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from fastlasso._inputs.arrays import read_real_array
from fastlasso._types import Vector


def check_real(name: str, value: Any, low: float = 0.0, high: float = math.inf, *, exclude_low: bool = False) -> float:
    """Return `value` as a finite float from `low` to `high`. With `exclude_low`, it must be above `low`."""
    real = value if type(value) is float else _convert_to_float(name, value)
    if not (math.isfinite(real) and low <= real <= high) or (exclude_low and real == low):
        raise ValueError(f"{name} must be {_format_range(low, high, exclude_low)}, not {value}.")
    return real


def _convert_to_float(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}.")
    return float(value)


def _format_range(low: float, high: float, exclude_low: bool) -> str:
    if exclude_low:
        lower_limit = f"above {low:g}"
    elif low == 0:
        lower_limit = "non-negative"
    else:
        lower_limit = f"at least {low:g}"
    return f"finite and {lower_limit}" if high == math.inf else f"{lower_limit} and at most {high:g}"


def check_integer(name: str, value: Any, low: int = 1) -> int:
    """Return `value` as an int of at least `low`."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    integer = int(value)
    if integer < low:
        raise ValueError(f"{name} must be at least {low}, not {integer}.")
    return integer


def check_bool(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
    return value


def check_alphas(alphas: Any) -> Vector:
    """Return `alphas` as a new descending vector of finite non-negative values."""
    values = np.asarray(read_real_array(alphas, "alphas"), np.float64)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"alphas must be a count or a non-empty list of values, not of shape {values.shape}.")
    descending = -np.sort(-values)
    if not (descending[0] < math.inf and descending[-1] >= 0):
        index = int(np.argmin(np.isfinite(values) & (values >= 0)))
        raise ValueError(f"alphas must be finite and non-negative, but position {index} is {values[index]}.")
    return descending
