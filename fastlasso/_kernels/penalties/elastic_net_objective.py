"""The elastic net's value and duality gap for a batch of models, in one call."""

from fastlasso._kernels.jit import kernel
from fastlasso._kernels.penalties.elastic_net import (
    PenaltyParameters,
    compute_duality_gap,
    compute_quadratic_and_penalty,
)
from fastlasso._types import Matrix, Vector


@kernel
def evaluate_elastic_net(
    gradients: Matrix,
    coefs: Matrix,
    parameters: PenaltyParameters,
    alphas: Vector,
    losses: Vector,
    rounding_errors: Vector,
    correction_norms: Vector,
    power: int,
    penalties: Vector,
    gaps: Vector,
) -> None:
    """Fill `penalties` and `gaps` for the first len(alphas) models. The matrices have shape (models, 1, columns)."""
    for k in range(len(alphas)):
        gradient = gradients[k, 0]
        coef = coefs[k, 0]
        _, penalties[k] = compute_quadratic_and_penalty(gradient, gradient, coef, parameters, alphas[k])
        gaps[k] = compute_duality_gap(
            gradient, coef, parameters, alphas[k], losses[k], rounding_errors[k], correction_norms[k], power
        )
