"""Centring the weighted residuals of a GLM."""

from fastlasso._kernels.jit import kernel, optimise_for_size
from fastlasso._types import Matrix, Vector


@kernel
def subtract_weighted_sums(block: Matrix, weights: Vector, residual_sums: Vector) -> None:
    """block[i, model] -= weights[i] * residual_sums[model]."""
    optimise_for_size()
    for i in range(len(weights)):
        for model in range(len(residual_sums)):
            block[i, model] -= weights[i] * residual_sums[model]
