"""An active-set method for a factored loss plus any penalty.

Newton steps minimise over the coefficients at which the penalty is smooth, and stop where one reaches 0 or a bound, or
a group reaches 0. At that minimum the worst violator is activated. The objective falls, so no active set recurs.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._penalties.terms import PenaltyTerms
from fastlasso._solvers.refinement.factored_loss import FactoredLoss
from fastlasso._solvers.refinement.newton_step import Dependence, NewtonStep, compute_newton_step
from fastlasso._tolerances import FLAT_SLOPE_TOLERANCE, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Indices, Mask, Matrix, Vector

_MAX_ACTIVATIONS = 5  # of one column: more of them follow rounding error
_MAX_LOCAL_CHANGE = 0.1  # of a group's norm, within which the quadratic model needs no line search
_MAX_HALVINGS = 40


class Minimum(NamedTuple):
    coef: Matrix
    residuals: Matrix
    """Those of `coef` before it was rounded to float64: the dual point."""
    step_count: int


def minimise_factored(loss: FactoredLoss, terms: PenaltyTerms, start: Matrix) -> Minimum:
    """Minimise `loss` plus the penalty `terms` from `start`, of shape (tasks, columns)."""
    coef = start.copy()
    activation_counts = np.zeros(coef.shape, np.int64)
    previous_decrement = math.inf
    max_step_count = 200 + 30 * coef.size
    for step_count in range(1, max_step_count + 1):
        step = compute_newton_step(loss, terms, coef, _find_free_coefficients(terms, coef))
        if isinstance(step, Dependence):
            coef = _remove_dependence(terms, coef, step)
            continue
        updated, is_full_step = _take_step(loss, terms, coef, step)
        # Full steps continue while the decrement is above rounding error, and falls by at least a factor of 4.
        is_converging = loss.compute_predictor_error(coef) ** 2 < step.decrement < previous_decrement / 4
        is_stationary = (updated == coef).all() or (is_full_step and not is_converging)
        previous_decrement = step.decrement if is_full_step and not is_stationary else math.inf
        coef = updated
        if is_stationary and not _activate_violator(loss, terms, coef, step.residuals, activation_counts):
            return Minimum(coef, step.residuals, step_count)
    return Minimum(coef, loss.compute_residuals(coef), max_step_count)


def _find_free_coefficients(terms: PenaltyTerms, coef: Matrix) -> Mask:
    """Return the active coefficients, and the zeros at which the penalty is smooth and strictly convex."""
    is_curved = terms.l2 + terms.compute_group_curvatures(coef) > 0
    is_smooth = is_curved & (terms.l1 == 0) & ~terms.find_zero_groups(coef)
    return ((coef != 0) | is_smooth) & (terms.lower < coef) & (coef < terms.upper)


def _find_breakpoints(terms: PenaltyTerms, coef: Matrix, direction: Matrix) -> tuple[Matrix, Matrix]:
    """Return the value at which each coefficient must stop, and the step length that takes it there."""
    values = np.where(direction > 0, terms.upper, terms.lower)
    values[(terms.l1 > 0) & (np.sign(coef) * direction < 0)] = 0.0
    with np.errstate(over="ignore"):
        return values, np.divide(values - coef, direction, out=np.full(coef.shape, np.inf), where=direction != 0)


def _move_coefficients(
    terms: PenaltyTerms, coef: Matrix, direction: Matrix, length: float, values: Matrix, lengths: Matrix
) -> Matrix:
    """Return coef + length * direction, with each coefficient that reaches its breakpoint set exactly to it."""
    return np.where(lengths <= length, values, (coef + length * direction).clip(terms.lower, terms.upper))


def _remove_dependence(terms: PenaltyTerms, coef: Matrix, dependence: Dependence) -> Matrix:
    """Move along the dependence to a breakpoint: down the penalty's slope, or else so that its column reaches 0."""
    slopes = terms.compute_gradient(coef) * dependence.direction
    is_flat = abs(slopes.sum()) <= FLAT_SLOPE_TOLERANCE * np.abs(slopes).sum()
    towards_zero = -math.copysign(1.0, coef[dependence.entry])
    for sign in (towards_zero if is_flat else -math.copysign(1.0, slopes.sum()), towards_zero):
        direction = sign * dependence.direction
        values, lengths = _find_breakpoints(terms, coef, direction)
        if sign == towards_zero:
            values[dependence.entry] = 0.0
            lengths[dependence.entry] = abs(coef[dependence.entry])
        if lengths.min() < math.inf:
            break
    return _move_coefficients(terms, coef, direction, float(lengths.min()), values, lengths)


def _take_step(loss: FactoredLoss, terms: PenaltyTerms, coef: Matrix, step: NewtonStep) -> tuple[Matrix, bool]:
    """Return the next iterate, and whether it is the minimum of a quadratic model that is accurate up to there."""
    values, lengths = _find_breakpoints(terms, coef, step.direction)
    length = float(lengths.min(initial=1.0))
    norms = terms.compute_group_norms(coef)
    is_grouped = (terms.group_weights > 0) & (norms > 0)
    if (length * terms.compute_group_norms(step.direction) <= _MAX_LOCAL_CHANGE * norms)[is_grouped].all():
        return _move_coefficients(terms, coef, step.direction, length, values, lengths), length == 1
    zero_lengths = _find_group_breakpoints(terms, coef, step.direction, norms, is_grouped)
    if zero_lengths.min() <= length:
        length = float(zero_lengths.min())
        updated = _move_coefficients(terms, coef, step.direction, length, values, lengths)
        is_zeroed = zero_lengths == length
        removed_size = (np.abs(updated[:, is_zeroed]) @ loss.sizes[is_zeroed]).sum()
        is_negligible = removed_size <= loss.compute_predictor_error(coef)
        updated[:, is_zeroed] = 0.0
        if is_negligible or _compute_change(loss, terms, coef, updated) <= 0:
            return updated, False
    for _ in range(_MAX_HALVINGS):
        updated = _move_coefficients(terms, coef, step.direction, length, values, lengths)
        if _compute_change(loss, terms, coef, updated) <= _compute_change_error(loss, coef, updated):
            return updated, False
        length /= 2
    return coef, False


def _find_group_breakpoints(
    terms: PenaltyTerms, coef: Matrix, direction: Matrix, norms: Vector, is_grouped: Mask
) -> Vector:
    """Return for each column the step length at which its group has no component along its present direction."""
    radial_speeds = terms.sum_by_group(terms.scale**2 * coef * direction)
    is_shrinking = is_grouped & (radial_speeds < 0)
    return np.divide(norms**2, -radial_speeds, out=np.full(len(norms), np.inf), where=is_shrinking)


def _compute_change(loss: FactoredLoss, terms: PenaltyTerms, coef: Matrix, updated: Matrix) -> float:
    """Return the change in the objective."""
    fitted_change = (updated - coef) @ loss.matrix.T
    loss_change = np.vdot(fitted_change, fitted_change / 2 - loss.compute_residuals(coef))
    return float(loss_change) + terms.compute_change(coef, updated)


def _compute_change_error(loss: FactoredLoss, coef: Matrix, updated: Matrix) -> float:
    """Return the change in the loss that rounding the coefficients can cause."""
    error = loss.compute_predictor_error(updated)
    return error * (error + float(np.linalg.norm((updated - coef) @ loss.matrix.T)))


def _activate_violator(
    loss: FactoredLoss, terms: PenaltyTerms, coef: Matrix, residuals: Matrix, activation_counts: Indices
) -> bool:
    """Move the coefficient or group that violates optimality most off its breakpoint, in place, if there is one."""
    correlations = residuals @ loss.matrix
    violations = correlations - terms.project_on_subdifferential(coef, correlations)
    errors = loss.compute_gradient_error(residuals) * loss.sizes + RELATIVE_ROUNDING_ERROR * np.abs(correlations)
    is_candidate = (
        ~_find_free_coefficients(terms, coef) & (activation_counts < _MAX_ACTIVATIONS) & (np.abs(violations) > errors)
    )
    if not is_candidate.any():
        return False
    task, column = np.unravel_index((is_candidate * np.abs(violations) / loss.sizes).argmax(), coef.shape)
    is_activated = np.zeros(coef.shape, bool)
    is_activated[task, column] = True
    if terms.find_zero_groups(coef)[column]:
        is_activated[:, terms.groups == terms.groups[column]] = True
    activation_counts += is_activated
    direction = is_activated * violations / terms.scale**2
    direction /= np.abs(direction).max()
    curvatures = terms.l2 + terms.compute_group_curvatures(coef)
    curvature = np.sum((direction @ loss.matrix.T) ** 2) + np.sum(curvatures * direction**2)
    length = np.vdot(violations, direction) / curvature
    # A step below the rounding of a bound would leave the coefficient there.
    magnitudes = np.maximum(length * np.abs(direction), 2 * np.abs(np.spacing(coef)) * (direction != 0))
    moved = coef + np.copysign(magnitudes, direction)
    moved[(terms.l1 > 0) & (np.sign(moved) * np.sign(coef) < 0)] = 0.0
    coef[:] = moved.clip(terms.lower, terms.upper)
    return True
