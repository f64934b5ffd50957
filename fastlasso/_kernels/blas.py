"""BLAS on sub-blocks of C-contiguous matrices, from inside kernels.

SciPy's routines are bound by symbol name, because the cache can store a name but not an address.
Arguments follow Fortran, which sees each of our matrices transposed.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address
from scipy.linalg import cython_blas

from fastlasso._kernels.interpreter import define_intrinsic
from fastlasso._kernels.simd import emit_element_pointer

LOWER, PLAIN, TRANSPOSED = b"LNT"

INTEGER_BITS = 32 if ", int *" in repr(cython_blas.__pyx_capi__["dtrsv"]) else 64
"""The width of a BLAS integer, from the C signature that names SciPy's capsule. It is 64 in an ILP64 build."""

_C_TYPES: dict[str, Any] = {"c": ctypes.c_char, "i": getattr(ctypes, f"c_int{INTEGER_BITS}"), "d": ctypes.c_double}


@define_intrinsic(lambda array, index: array.ctypes.data + int(np.dot(np.atleast_1d(index), array.strides)))
def get_address(_: Any, array: Any, index: Any) -> Any:
    """The address of array[index]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(emit_element_pointer(context, builder, signature, arguments, False), cgutils.voidptr_t)

    return types.voidptr(array, index), emit


def _emit_reference(builder: Any, value: Any, code: str) -> Any:
    """Pass a letter (c), an integer (i), a double (d) or an address (p) by reference, as Fortran expects."""
    if code == "p":
        return value
    if code != "d":
        value = builder.trunc(value, ir.IntType(8 if code == "c" else INTEGER_BITS))
    return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)


def _bind_routine(name: str, codes: str) -> Any:
    """Return the intrinsic for the BLAS routine `name`. `codes` has a letter of `_emit_reference` per argument."""
    symbol = f"fastlasso_{name}"
    address = get_cython_function_address(cython_blas.__name__, name)
    binding.add_symbol(symbol, address)
    numba_types = {"c": types.int64, "i": types.int64, "d": types.float64, "p": types.voidptr}

    def call_from_python(arguments: tuple[Any, ...]) -> None:
        pointers = [
            value if code == "p" else ctypes.byref(_C_TYPES[code](value))
            for value, code in zip(arguments, codes, strict=True)
        ]
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(codes))(address)(*pointers)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[0])
        pointers = [_emit_reference(builder, value, code) for value, code in zip(values, codes, strict=True)]
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(codes))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)

    def define_routine(_: Any, arguments: Any) -> Any:
        return types.void(types.Tuple([numba_types[code] for code in codes])), emit

    define_routine.__name__ = name
    return define_intrinsic(call_from_python)(define_routine)


# Each takes its arguments as one tuple.
dtrsv = _bind_routine("dtrsv", "cccipipi")
dsyrk = _bind_routine("dsyrk", "cciidpidpi")
