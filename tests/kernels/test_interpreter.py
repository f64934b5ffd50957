"""Kernels as plain Python, under NUMBA_DISABLE_JIT=1."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from fastlasso._kernels.interpreter import interpret_kernel
from fastlasso._kernels.linalg.compensated import _compute_fma
from fastlasso._kernels.penalties.elastic_net import StoppingCriteria
from tests.kernels import solver_calls


def test_every_solver_matches_compiled_code(tmp_path):
    output_path = tmp_path / "results.npz"
    command = [sys.executable, "-W", "error::RuntimeWarning", "-m", solver_calls.__name__, output_path]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    expected = solver_calls.run_all_solvers()
    with np.load(output_path) as actual:
        assert list(actual) == list(expected)
        for name in expected:
            assert_allclose(actual[name], expected[name], rtol=1e-7, atol=1e-7, equal_nan=False, err_msg=name)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1.0 / x", math.inf),
        ("x / x", math.nan),
        ("stop.gap_tolerance / stop.gap_tolerance", math.nan),
        ("1 / max(0.0, x)", math.inf),
        ("1 / math.sqrt(x)", math.inf),
        ("math.sqrt(x - 1)", math.nan),
        ("math.log(x)", -math.inf),
        ("(x + 1e200) ** 2", math.inf),
        ("np.float32(3) * 0.1", 3 * 0.1),
        ("np.int64(2**62) * 4", 0),
        ("x == 0", True),
    ],
)
def test_arithmetic_matches_compiled_code(expression, expected):
    def create_function():
        return eval(f"lambda x, stop: {expression}", {"math": math, "np": np})

    for function in (numba.njit(error_model="numpy")(create_function()), interpret_kernel(create_function())):
        actual = function(0.0, StoppingCriteria(0.0, 0.0, 1, 0.0))
        assert type(actual) is type(expected)
        assert_equal(actual, expected)


def test_fused_multiply_add_rounds_once_and_does_not_raise():
    assert _compute_fma(1 + 2**-30, 1 - 2**-30, -1.0) == -(2**-60)
    assert _compute_fma(1e200, 1e200, 0.0) == math.inf
    assert math.isnan(_compute_fma(math.inf, 0.0, 1.0))
