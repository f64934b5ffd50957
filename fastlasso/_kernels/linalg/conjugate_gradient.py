"""The preconditioned conjugate-gradient iteration for H x = b. The caller applies H and the preconditioner M.

Start with solution = search = 0, residual = b and residual_dot = inf. Then repeat:

    preconditioned <- M^-1 residual
    residual_dot, beta <- update_search_direction(state, preconditioned, residual_dot)
    operator_product <- H search, or equivalently H preconditioned + beta * operator_product
    take_conjugate_step(state, residual_dot)
"""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._types import Matrix, Vector


class ConjugateGradientState(NamedTuple):
    """The vectors of one system. Only their first `size` entries are used."""

    size: int
    solution: Vector
    residual: Vector
    """b - H solution."""
    search: Vector
    operator_product: Vector
    """H search."""


@inner
def update_search_direction(
    state: ConjugateGradientState, preconditioned: Vector, previous_residual_dot: float
) -> tuple[float, float]:
    """search <- preconditioned + beta * search. Return residual_dot = residual'preconditioned, and beta."""
    size, _, residual, search, _ = state
    residual_dot = 0.0
    for i in range(size):
        residual_dot += residual[i] * preconditioned[i]
    beta = residual_dot / previous_residual_dot
    for i in range(size):
        search[i] = preconditioned[i] + beta * search[i]
    return residual_dot, beta


@inner
def take_conjugate_step(state: ConjugateGradientState, residual_dot: float) -> float:
    """Minimise x'Hx / 2 - b'x along `search`, updating `solution` and `residual`, and return the step length.

    It is 0, and nothing changes, if the residual is 0 or the curvature along `search` is not positive.
    """
    size, solution, residual, search, operator_product = state
    curvature = 0.0
    for i in range(size):
        curvature += search[i] * operator_product[i]
    step = residual_dot / curvature
    if not 0.0 < step < math.inf:
        return 0.0
    for i in range(size):
        solution[i] += step * search[i]
    for i in range(size):
        residual[i] -= step * operator_product[i]
    return step


@kernel
def advance_shifted_systems(
    products: Matrix, shifts: Vector, inverse_diagonals: Matrix, tolerances: Vector, vectors: Matrix
) -> bool:
    """Take one step in each unconverged system (H + shifts[k]) x = b, and return whether any is still unconverged.

    vectors[k] holds the rows `solution`, `residual` and `search` of system k, and is updated in place. products[k] is
    H search, and is overwritten. inverse_diagonals[k] is the diagonal M^-1. A system has converged once
    residual'M^-1 residual <= tolerances[k].
    """
    size = vectors.shape[2]
    has_unconverged = False
    for k in range(len(vectors)):
        state = ConjugateGradientState(size, vectors[k, 0], vectors[k, 1], vectors[k, 2], products[k])
        _, _, residual, search, product = state
        inverse_diagonal = inverse_diagonals[k]
        shift = shifts[k]
        residual_dot = 0.0
        for i in range(size):
            residual_dot += residual[i] * residual[i] * inverse_diagonal[i]
            product[i] += shift * search[i]
        if residual_dot <= tolerances[k] or take_conjugate_step(state, residual_dot) == 0.0:
            continue
        preconditioned = product
        for i in range(size):
            preconditioned[i] = inverse_diagonal[i] * residual[i]
        residual_dot, _ = update_search_direction(state, preconditioned, residual_dot)
        has_unconverged |= residual_dot > tolerances[k]
    return has_unconverged
