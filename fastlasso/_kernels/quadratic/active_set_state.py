"""The state of the active-set method, and the definitions that its steps share.

A coefficient's breakpoints are 0 and its bounds. It is active if it is at none of them.
"""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner
from fastlasso._kernels.linalg.cholesky import CholeskyFactor
from fastlasso._types import Mask, Vector


class ActiveSetState(NamedTuple):
    """The vectors have an entry per working column."""

    factor: CholeskyFactor
    """Of the Hessian on the active columns."""
    in_factor: Mask
    coef: Vector
    correlation: Vector
    """linear - gram @ coef."""


@inner
def compute_kkt_residual(correlation: float, coef: float, threshold: float, ridge: float) -> float:
    """Return minus the objective's derivative in a non-zero `coef`. threshold = alpha l1, and ridge = alpha l2."""
    return correlation - ridge * coef - math.copysign(threshold, coef)


@inner
def find_next_breakpoint(coef: float, direction: float, threshold: float, lower: float, upper: float) -> float:
    """Return the first breakpoint from `coef` in `direction`. The objective is smooth at 0 if `threshold` is 0."""
    if threshold > 0.0 and coef * direction <= 0.0:
        return 0.0
    return upper if direction > 0.0 else lower
