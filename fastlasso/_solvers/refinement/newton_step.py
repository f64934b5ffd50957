"""The Newton step on the coefficients at which the penalty is smooth, by QR so that nothing is squared.

The Hessian is A'A + D - sum_g v_g v_g'. D is diagonal, from the ridge and group terms, and v_g removes a group's
curvature along its own direction. Each task factors [A; sqrt(D)] = QR, and Woodbury's formula couples them.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fastlasso._penalties.terms import PenaltyTerms
from fastlasso._solvers.refinement.factored_loss import FactoredLoss
from fastlasso._tolerances import RADIAL_DAMPING
from fastlasso._types import Indices, Mask, Matrix, Vector


class NewtonStep(NamedTuple):
    direction: Matrix
    residuals: Matrix
    """After the step. They come from a projection, so their correlations are accurate however large `direction` is."""
    decrement: float
    """direction' H direction."""


class Dependence(NamedTuple):
    """A direction that leaves the fit unchanged. It is 1 at `entry`, a task and a column."""

    direction: Matrix
    entry: tuple[int, int]


class _TaskFactor(NamedTuple):
    positions: Indices
    basis: Matrix
    upper: Matrix


def compute_newton_step(
    loss: FactoredLoss, terms: PenaltyTerms, coef: Matrix, is_free: Mask
) -> NewtonStep | Dependence:
    """Return the step on the coefficients `is_free`, or a dependence among their columns."""
    group_curvatures = terms.compute_group_curvatures(coef)
    factors = _factor_tasks(loss, terms.l2 + group_curvatures, is_free)
    for task, factor in enumerate(factors):
        if dependence := _find_dependence(loss, factor, task, coef.shape):
            return dependence
    rank = len(loss.matrix)
    residuals = loss.compute_residuals(coef)
    whitened_gradients = [
        residual @ factor.basis[:rank]
        - solve_triangular(factor.upper, slopes[factor.positions], "T", check_finite=False)
        for factor, residual, slopes in zip(factors, residuals, terms.compute_gradient(coef), strict=True)
    ]
    whitened_steps = whitened_gradients
    if group_curvatures.any():
        whitened_steps = _remove_radial_curvature(terms, coef, factors, whitened_gradients)
    direction = np.zeros(coef.shape)
    for task, (factor, whitened) in enumerate(zip(factors, whitened_steps, strict=True)):
        direction[task, factor.positions] = solve_triangular(factor.upper, whitened, check_finite=False)
        residuals[task] -= factor.basis[:rank] @ whitened
    return NewtonStep(direction, residuals, float(sum(map(np.dot, whitened_gradients, whitened_steps, strict=True))))


def _factor_tasks(loss: FactoredLoss, curvatures: Vector, is_free: Mask) -> list[_TaskFactor]:
    """Tasks with the same free columns share a factor. A curvature is raised until it makes its column independent."""
    roots = np.maximum(np.sqrt(curvatures), 2 * loss.rank_tolerance * loss.sizes * (curvatures > 0))
    factors: dict[bytes, _TaskFactor] = {}
    for row in is_free:
        if row.tobytes() not in factors:
            positions = np.flatnonzero(row)
            augmented = np.vstack((loss.matrix[:, positions], np.diag(roots[positions])))
            factors[row.tobytes()] = _TaskFactor(positions, *np.linalg.qr(augmented))
    return [factors[row.tobytes()] for row in is_free]


def _find_dependence(loss: FactoredLoss, factor: _TaskFactor, task: int, shape: tuple[int, ...]) -> Dependence | None:
    sizes = loss.sizes[factor.positions]
    is_dependent = np.abs(factor.upper.diagonal()) <= loss.rank_tolerance * sizes
    if not is_dependent.any():
        return None
    last = int(is_dependent.argmax())
    combination = np.append(-solve_triangular(factor.upper[:last, :last], factor.upper[:last, last]), 1.0)
    combination *= np.abs(combination) * sizes[: last + 1] > loss.rank_tolerance * sizes[last]
    direction = np.zeros(shape)
    direction[task, factor.positions[: last + 1]] = combination
    return Dependence(direction, (task, int(factor.positions[last])))


def _remove_radial_curvature(
    terms: PenaltyTerms, coef: Matrix, factors: list[_TaskFactor], whitened_gradients: list[Vector]
) -> list[Vector]:
    """Return (I - VV')^-1 g = g + V (I - V'V)^-1 V'g, where V = R^-T [v_g]. The lower rows of Q are sqrt(D) R^-1."""
    curvatures = terms.compute_group_curvatures(coef)
    is_grouped = curvatures > 0
    norms = np.where(is_grouped, terms.compute_group_norms(coef), 1.0)
    curvature_shares = (1 - RADIAL_DAMPING) * curvatures / np.where(is_grouped, curvatures + terms.l2, 1.0)
    radial = np.sqrt(curvature_shares) * terms.scale * coef / norms
    membership = terms.groups[:, None] == np.unique(terms.groups[is_grouped])
    whitened_radials = []
    for factor, row in zip(factors, radial, strict=True):
        lower_basis = factor.basis[len(factor.basis) - len(factor.positions) :]
        whitened_radials.append(lower_basis.T @ (row[:, None] * membership)[factor.positions])
    capacitance = np.eye(membership.shape[1]) - sum(each.T @ each for each in whitened_radials)
    multipliers = np.linalg.solve(capacitance, sum(map(np.dot, whitened_gradients, whitened_radials, strict=True)))
    return [gradient + each @ multipliers for gradient, each in zip(whitened_gradients, whitened_radials, strict=True)]
