"""The patch of Numba's dispatcher in jit.py."""

from unittest import mock

import numba
import pytest

from fastlasso._kernels import jit


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
@pytest.mark.parametrize(("decorator", "expected"), [(jit.inner, 1), (numba.njit, 2)], ids=["patched", "unpatched"])
def test_signature_count_for_constant_arguments(decorator, expected):
    """If the unpatched count becomes 1, the patch is no longer needed."""
    with mock.patch.object(jit, "compute_module_digest", return_value="digest"):
        increment = decorator(lambda value: value + 1)
    assert numba.njit(lambda: increment(1) + increment(2))() == 5
    assert len(increment.signatures) == expected
