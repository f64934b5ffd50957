"""Kernels as plain Python, under NUMBA_DISABLE_JIT=1, with the arithmetic of compiled code.

Python floats raise on division by zero, overflow and domain errors, where compiled code returns inf or NaN.
NumPy scalars follow IEEE 754, so every float in a kernel becomes one: arguments, constants and results of `math`.
"""

import contextvars
import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

_IEEE_NAMES = ("copysign", "exp", "expm1", "hypot", "log", "log1p", "sqrt")
_IEEE_MATH = SimpleNamespace(vars(math), **{name: getattr(np, name) for name in _IEEE_NAMES})
_is_inside_kernel = contextvars.ContextVar("is_inside_kernel", default=False)


def define_intrinsic(python_implementation: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Like `numba.extending.intrinsic`, with the implementation to use when the JIT is disabled."""
    return lambda definition: python_implementation if numba.config.DISABLE_JIT else intrinsic(definition)


def _convert_scalars(value: Any, source_type: type, convert: Callable[[Any], Any]) -> Any:
    """Convert the instances of `source_type` in `value`, which may be nested tuples or named tuples."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_convert_scalars(item, source_type, convert) for item in value])
    return convert(value) if isinstance(value, source_type) else value


def interpret_kernel(function: Any) -> Any:
    """Return `function` with IEEE arithmetic and no floating-point warnings. It returns Python scalars to Python."""
    code = function.__code__
    function.__code__ = code.replace(co_consts=_convert_scalars(code.co_consts, float, np.float64))
    if function.__globals__.get("math") is math:
        function.__globals__["math"] = _IEEE_MATH

    @functools.wraps(function)
    def call_kernel(*arguments: Any, **keywords: Any) -> Any:
        if _is_inside_kernel.get():
            return function(*arguments, **keywords)
        keywords = {name: _convert_scalars(value, float, np.float64) for name, value in keywords.items()}
        with _is_inside_kernel.set(True), np.errstate(all="ignore"):
            result = function(*_convert_scalars(arguments, float, np.float64), **keywords)
        return _convert_scalars(result, np.generic, np.generic.item)

    return call_kernel
