"""The functions through which results reach `display`, which imports them and so cannot be imported by them.

`display/registration.py` registers an implementation for each result type. The package's `__init__` imports it, so
that happens before any result is created or unpickled.
"""

from functools import singledispatch
from typing import Any


@singledispatch
def format_result(result: object) -> str:
    """Return the text of `repr(result)`."""
    raise NotImplementedError(f"No text format is registered for {type(result).__name__}.")


@singledispatch
def create_frame(result: object) -> Any:
    """Return the pandas frame of `result.to_frame()`."""
    raise NotImplementedError(f"No frame format is registered for {type(result).__name__}.")


@singledispatch
def draw_result(result: object, **options: Any) -> Any:
    """Draw `result.plot(**options)`, and return its Matplotlib axes."""
    raise NotImplementedError(f"No plot is registered for {type(result).__name__}.")
