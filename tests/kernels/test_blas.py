"""The width of BLAS integers follows SciPy's declaration."""

import ctypes
import importlib.util

import numba
import numpy as np
import pytest
import scipy
from scipy.linalg import cython_blas

from fastlasso._kernels import blas

SIGNATURE = "void (char *, char *, char *, {0} *, d *, {0} *, d *, {0} *)"


def test_integer_width_matches_the_scipy_build():
    is_ilp64 = scipy.show_config("dicts")["Build Dependencies"]["blas"]["cython blas ilp64"]
    assert (64 if is_ilp64 else 32) == blas.INTEGER_BITS


@pytest.fixture
def restore_symbols():
    yield
    blas.binding.add_symbol("fastlasso_dtrsv", blas.get_cython_function_address(cython_blas.__name__, "dtrsv"))


@pytest.mark.parametrize("disable_jit", [numba.config.DISABLE_JIT, True])
@pytest.mark.parametrize(
    ("declared_type", "c_type", "size"),
    [
        ("int", ctypes.c_int32, 3),
        ("int64_t", ctypes.c_int64, 2**40),
        ("__pyx_t_5scipy_6linalg_11cython_blas_blas_int", ctypes.c_int64, 2**40),
    ],
)
def test_integers_are_passed_at_the_declared_width(
    declared_type, c_type, size, disable_jit, restore_symbols, monkeypatch
):
    received = []

    @ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)
    def record_integers(*pointers):
        received.extend(c_type.from_address(pointers[index]).value for index in (3, 5, 7))

    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    signature = SIGNATURE.format(declared_type).encode()
    capsule = prototype(("PyCapsule_New", ctypes.pythonapi))(record_integers, signature, None)
    module = importlib.util.module_from_spec(blas.__spec__)
    with monkeypatch.context() as patch:
        patch.setitem(cython_blas.__pyx_capi__, "dtrsv", capsule)
        patch.setattr(numba.config, "DISABLE_JIT", disable_jit)
        blas.__spec__.loader.exec_module(module)

        @numba.njit
        def call_dtrsv(vector):
            address = module.get_address(vector, 0)
            module.dtrsv((module.LOWER, module.PLAIN, module.PLAIN, size, address, size, address, -1))

        call_dtrsv(np.zeros(1))
    assert received == [size, size, -1]
