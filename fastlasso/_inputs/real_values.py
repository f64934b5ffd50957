"""Conversion of a NumPy array of any dtype to real numbers, with errors that locate the value."""

from typing import Any

import numpy as np

from fastlasso._types import Mask


def convert_to_real(array: np.ndarray, name: str) -> np.ndarray:
    """Return `array` itself if its dtype is real. Objects become float64, with NaN for a missing value."""
    if array.dtype != object:
        check_real_dtype(array.dtype, name)
        return array
    for index, value in np.ndenumerate(array):
        if isinstance(value, str | bytes | complex):
            kind = "a complex number" if isinstance(value, complex) else "text"
            raise TypeError(f"{name} has {kind}, {value!r}, at {format_location(index)}. Encode it as a real number.")
    try:
        return np.where(find_missing(array), np.nan, array).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}.") from None


def check_real_dtype(dtype: np.dtype, name: str) -> None:
    """Raise unless `dtype`, of the argument `name`, is boolean, integer or floating point."""
    if dtype.kind == "c":
        raise ValueError(f"{name} holds complex numbers. Complex data not supported: pass real and imaginary parts.")
    if dtype.kind not in "biuf":
        kind = "text" if dtype.kind in "SUT" else f"{dtype} values"
        raise TypeError(f"{name} holds {kind}, not real numbers. Encode text and categories as numbers.")


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NaN, NaT or pandas' NA, whose comparisons have no truth value."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def find_missing(array: np.ndarray) -> Mask:
    """Apply `is_missing` to each entry of `array`."""
    if array.dtype.kind not in "OT":
        return array != array
    return np.fromiter(map(is_missing, array.flat), bool, array.size).reshape(array.shape)


def format_location(index: Any) -> str:
    """Return "row i" for the index (i,), or "row i, column j" for (i, j)."""
    return ", ".join(f"{axis} {position}" for axis, position in zip(("row", "column"), index, strict=False))
