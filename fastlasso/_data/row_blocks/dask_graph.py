"""Building Dask graphs from delayed calls."""

from collections.abc import Callable
from typing import Any

import dask

type Delayed = Any
"""A `dask.delayed` value. Dask has no type annotations for it."""

_FAN_IN = 8
"""The number of results that one task of a reduction combines."""


def delay_value(value: Any) -> Delayed:
    """Put `value` in the graph once, without hashing it or searching it for collections."""
    return dask.delayed(value, pure=False, traverse=False)


def delay_call(function: Callable[..., Any], *arguments: Any) -> Delayed:
    return dask.delayed(function, pure=False)(*arguments)


def reduce_in_tree(combine: Callable[[list[Any]], Any], values: list[Delayed]) -> Delayed:
    """Apply `combine` to _FAN_IN `values` at a time on the workers, so that the client receives one result."""
    while len(values) > 1:
        values = [delay_call(combine, values[start : start + _FAN_IN]) for start in range(0, len(values), _FAN_IN)]
    return values[0]
