"""The arrays on which proximal Newton iterates.

Gradients are Z'Sr: minus the gradient of the loss. Z is the working columns less `working_set.shift`, S is the diagonal
of normalised sample weights, and r = y - mean.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fastlasso._kernels.simd import PANEL
from fastlasso._types import Indices, Matrix, Vector

MAX_BATCH_SIZE = PANEL
FIRST_MODEL = 2
"""The index in `Iterates` of the first model to solve. The two before it are the solutions to extrapolate from."""


class Status(IntEnum):
    UNEVALUATED = 0
    """Its first trial is its starting point, which is always accepted."""
    ITERATING = 1
    FINISHED = 2


MODEL_STATE = np.dtype(
    (
        np.record,
        [
            ("alpha", float),
            ("gap_tolerance", float),
            ("status", np.int64),
            # At the iterate:
            ("intercept", float),
            ("loss", float),
            ("residual_sum", float),
            ("hessian_weight_sum", float),
            ("objective", float),
            ("gap", float),
            # Set by the quadratic model with each step:
            ("has_exact_hessian", np.int64),  # 1 if the step used the Hessian at the iterate
            ("backtrack_limit", np.int64),
            ("hessian_scale", float),  # the model's Hessian over the one that its batch shares
            ("mixing_count", np.int64),  # the steps since Anderson mixing restarted
            # Set by the line search:
            ("backtrack_count", np.int64),
            ("convergence_rate", float),  # the last step's factor on the gap; 1 if the step was shortened
            ("step_count", np.int64),
            ("stall_count", np.int64),
        ],
    )
)
ModelState = Any
"""The annotation for one record of type MODEL_STATE."""


class Iterates(NamedTuple):
    """The best point so far of each model, by model index. Alphas descend."""

    coefs: Matrix
    gradients: Matrix
    states: np.ndarray


class Trials(NamedTuple):
    """The points to evaluate next, in the first rows of each array. Row i is a point of the model models[i]."""

    models: Indices
    coefs: Matrix
    intercepts: Vector
    gradients: Matrix
    sums: Matrix
    """The sums over the rows of X that `fastlasso._kernels.losses.rows` names."""
    penalties: Vector
    gaps: Vector
