"""The one JIT policy: every kernel is compiled, cached and released from the GIL the same way."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numba

from fastlasso._kernels.cache import KernelCache, compute_module_digest
from fastlasso._kernels.interpreter import define_intrinsic, interpret_kernel

_FAST_MATH = {"reassoc", "contract"}  # full fastmath would assume away NaN and inf

WORK_PER_CALL = 5e8
"""Multiply-adds after which a resumable kernel returns to Python, so that Ctrl-C and progress bars work."""


def _resolve_without_literals(get_call_template: Callable[..., Any], arguments: tuple[Any, ...], keywords: Any) -> Any:
    """Numba would compile a kernel once more for each constant, such as 0 or True, that another kernel passes it."""
    return get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)


def _create_dispatcher[Function: Callable[..., Any]](function: Function, cached: bool, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return interpret_kernel(function)
    # Numba's cache notices edits only to the file that defines a function, not to the kernels it calls.
    # The cache file is named after __qualname__, so a digest there invalidates stale code.
    function.__qualname__ = f"{function.__qualname__}_{compute_module_digest(function.__module__)}"
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    dispatcher.get_call_template = functools.partial(_resolve_without_literals, dispatcher.get_call_template)
    if cached:
        with contextlib.suppress(RuntimeError):  # no cache directory is writable: compile in each process
            dispatcher._cache = KernelCache(function)
    return dispatcher


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    return _create_dispatcher(function, cached=True, fastmath=_FAST_MATH)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels may call, and that allocates nothing.

    Without a Python wrapper and reference counts it compiles faster, and its slices cost nothing.
    """
    return _create_dispatcher(function, cached=False, fastmath=_FAST_MATH, no_cpython_wrapper=True, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a short function into its callers' loops, keeping its arithmetic in the order written."""
    return _create_dispatcher(function, cached=False, fastmath=False, no_cpython_wrapper=True, forceinline=True)


def strict_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with IEEE arithmetic in the order written: for compensated sums, and sums that must not vectorise."""
    return _create_dispatcher(function, cached=True, fastmath=False)


@define_intrinsic(lambda: None)
def optimise_for_size(_: Any) -> Any:
    """Call first in a long kernel whose plain loops are short or indirect: vectorising them only slows compiling."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("noinline")

    return numba.void(), emit
