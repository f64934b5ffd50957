"""The steps of checking a batch of models that do not depend on the penalty."""

import math

from fastlasso._kernels.jit import kernel
from fastlasso._types import Indices, Mask, Matrix, Vector


@kernel
def gather_gradients(
    gradient: Matrix, columns: Indices, coefs: Matrix, column_std: Vector, gathered: Matrix, predictor_sizes: Vector
) -> None:
    """Prepare the working set's part of `gradient`, which has a row per column of X and a lane per model and task.

    gathered[model, task, j] <- gradient[columns[j], lane], and predictor_sizes[model] <- sum column_std |coefs[model]|.
    """
    model_count, task_count, size = coefs.shape
    for model in range(model_count):
        total = 0.0
        for task in range(task_count):
            lane = model * task_count + task
            for j in range(size):
                gathered[model, task, j] = gradient[columns[j], lane]
                total += column_std[j] * abs(coefs[model, task, j])
        predictor_sizes[model] = total


@kernel
def count_accepted_models(
    gaps: Vector, tolerance: float, is_precision_limited: Mask, is_violated: Mask, is_requested: Mask
) -> int:
    """Return how many models precede the first requested one that needs more work.

    That is one with a violating column outside the working set, or with a gap above `tolerance` that more iterations
    can reduce.
    """
    for model in range(len(gaps)):
        is_accurate = (gaps[model] <= tolerance or is_precision_limited[model]) and not math.isnan(gaps[model])
        if is_requested[model] and (is_violated[model] or not is_accurate):
            return model
    return len(gaps)
