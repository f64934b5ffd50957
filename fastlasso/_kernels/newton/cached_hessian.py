"""Newton steps for a batch of models that share one Hessian.

The Hessian is a Gram G of some columns, centred at their means m under Hessian weights that sum to W. A model takes
c G as its own, for a scalar c. With g = Z'Sr and rho = sum s r at its iterate (w, b), the step ends at

    w' = argmin w'Gw' / 2 - linear'w' + penalty(w') / c,    linear = G w + (g - rho m) / c
    b' = constant - m'w',                                   constant = b + m'w + rho / (c W)

So a step maps the terms (linear, constant) to those of the next step, and the optimum is a fixed point. An inexact
Hessian makes the convergence linear, and Anderson mixing accelerates it. Mixing the terms, and not the iterates, keeps
every iterate sparse and within its bounds.
Walker and Ni (2011), Anderson acceleration for fixed-point iterations.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._kernels.jit import inner, kernel, optimise_for_size
from fastlasso._kernels.linalg.vectors import add_scaled, compute_correlations
from fastlasso._kernels.newton.iteration import MAX_BACKTRACKS
from fastlasso._kernels.newton.state import MAX_BATCH_SIZE, Iterates
from fastlasso._tolerances import SECANT_INDEPENDENCE_TOLERANCE
from fastlasso._types import Indices, Matrix, Vector

MIXING_DEPTH = 3
# The rows of one model's mixing history. Each holds a linear term, followed by the constant.
_INPUT = 0  # the terms of the last step, after mixing
_OUTPUT = 1  # the terms at the iterate
_RESIDUAL = 2  # the output less the input, scaled to the KKT residual of standardised columns
_LAST_OUTPUT = 3
_LAST_RESIDUAL = 4
_SECANTS = 5  # pairs of rows: an orthonormal combination of differences of residuals, and the same of outputs
HISTORY_ROW_COUNT = _SECANTS + 2 * MIXING_DEPTH


class SharedHessian(NamedTuple):
    indices: Indices
    """The positions of its columns in the working set."""
    means: Vector
    column_std: Vector
    weight_sum: float
    fit_intercept: bool
    histories: Matrix
    """The mixing history of each model, at its index modulo MAX_BATCH_SIZE."""


@inner
def _compute_dot(first: Vector, second: Vector) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@inner
def _add_secant(history: Matrix, secant_count: int) -> None:
    """Orthonormalise the newest differences against the stored secants, and store them in place of the oldest."""
    optimise_for_size()
    row = _SECANTS + 2 * (secant_count % MIXING_DEPTH)
    residual_change = history[row]
    output_change = history[row + 1]
    for j in range(history.shape[1]):
        residual_change[j] = history[_RESIDUAL, j] - history[_LAST_RESIDUAL, j]
        output_change[j] = history[_OUTPUT, j] - history[_LAST_OUTPUT, j]
    original_square = _compute_dot(residual_change, residual_change)
    for other in range(_SECANTS, _SECANTS + 2 * min(secant_count, MIXING_DEPTH), 2):
        if other != row:
            projection = _compute_dot(history[other], residual_change)
            add_scaled(residual_change, -projection, history[other])
            add_scaled(output_change, -projection, history[other + 1])
    square = _compute_dot(residual_change, residual_change)
    scale = 1.0 / math.sqrt(square) if square > SECANT_INDEPENDENCE_TOLERANCE * original_square else 0.0
    for j in range(history.shape[1]):
        residual_change[j] *= scale
        output_change[j] *= scale


@inner
def _mix_terms(hessian: SharedHessian, coef: Vector, step_count: int, history: Matrix) -> None:
    """Set the input to the combination of outputs whose residual is least, `step_count` steps after a restart."""
    optimise_for_size()
    size = len(coef)
    if step_count > 0:
        for j in range(size):
            difference = history[_OUTPUT, j] - history[_INPUT, j]
            history[_RESIDUAL, j] = difference / hessian.column_std[j] if coef[j] != 0.0 else 0.0
        history[_RESIDUAL, size] = (history[_OUTPUT, size] - history[_INPUT, size]) * hessian.weight_sum
    if step_count > 1:
        _add_secant(history, step_count - 2)
    for j in range(size + 1):
        history[_INPUT, j] = history[_OUTPUT, j]
        history[_LAST_OUTPUT, j] = history[_OUTPUT, j]
        history[_LAST_RESIDUAL, j] = history[_RESIDUAL, j]
    for row in range(_SECANTS, _SECANTS + 2 * min(step_count - 1, MIXING_DEPTH), 2):
        add_scaled(history[_INPUT], -_compute_dot(history[row], history[_RESIDUAL]), history[row + 1])


@kernel
def create_subproblems(
    hessian: SharedHessian,
    gram: Matrix,
    iterates: Iterates,
    models: Indices,
    hessian_model_index: int,
    shared_alpha: float,
    linear: Matrix,
    starts: Matrix,
    alphas: Vector,
) -> tuple[float, float]:
    """Fill `linear`, `starts` and `alphas` with the subproblems of models[:len(alphas)].

    The first two have shape (models, 1, columns). If `gram` is empty, `linear` must hold G w on entry.
    `hessian_model_index` is the model whose Hessian has just been computed, which restarts the mixing, or -1.
    c is alpha / `shared_alpha` if that is positive, and otherwise the ratio of the sums of Hessian weights.
    Return the least gap of the models, and the largest loss at w = 0 of their subproblems.
    """
    optimise_for_size()
    size = len(hessian.indices)
    min_gap = math.inf
    max_null_loss = 0.0
    for trial in range(len(alphas)):
        model = models[trial]
        state = iterates.states[model]
        if hessian_model_index >= 0:
            state.mixing_count = 0
        if state.mixing_count == 0:
            state.hessian_scale = state.hessian_weight_sum / hessian.weight_sum
        alphas[trial] = state.alpha / state.hessian_scale
        if shared_alpha > 0.0:
            state.hessian_scale = state.alpha / shared_alpha
            alphas[trial] = shared_alpha

        coef = starts[trial, 0]
        product = linear[trial, 0]
        history = hessian.histories[model % MAX_BATCH_SIZE]
        output = history[_OUTPUT]
        for i in range(size):
            coef[i] = iterates.coefs[model, hessian.indices[i]]
        if len(gram):
            for i in range(size):
                output[i] = -coef[i]
                product[i] = 0.0
            compute_correlations(gram, product, output[:size], product)
        constant = state.intercept + state.residual_sum / (state.hessian_scale * hessian.weight_sum)
        null_loss = 0.0
        for i in range(size):
            gradient = iterates.gradients[model, hessian.indices[i]] - state.residual_sum * hessian.means[i]
            output[i] = product[i] + gradient / state.hessian_scale
            constant += hessian.means[i] * coef[i]
            null_loss += coef[i] * (output[i] - 0.5 * product[i])
        output[size] = constant if hessian.fit_intercept else 0.0

        _mix_terms(hessian, coef, state.mixing_count, history)
        for i in range(size):
            linear[trial, 0, i] = history[_INPUT, i]
        state.has_exact_hessian = model == hessian_model_index
        state.backtrack_limit = 0 if state.mixing_count > 1 else MAX_BACKTRACKS  # a mixed step may point uphill
        state.mixing_count += 1
        min_gap = min(min_gap, state.gap)
        max_null_loss = max(max_null_loss, state.loss / state.hessian_scale + max(null_loss, 0.0))
    return min_gap, max_null_loss


@kernel
def store_trials(hessian: SharedHessian, models: Indices, solutions: Matrix, coefs: Matrix, intercepts: Vector) -> None:
    """Set the first rows of `coefs` and `intercepts` to the subproblems' `solutions`, of shape (models, 1, columns)."""
    optimise_for_size()
    size = len(hessian.indices)
    for trial in range(len(solutions)):
        intercept = hessian.histories[models[trial] % MAX_BATCH_SIZE, _INPUT, size]
        for j in range(coefs.shape[1]):
            coefs[trial, j] = 0.0
        for i in range(size):
            coefs[trial, hessian.indices[i]] = solutions[trial, 0, i]
            intercept -= hessian.means[i] * solutions[trial, 0, i]
        intercepts[trial] = intercept


@kernel
def select_hessian_columns(scores: Vector, min_score: float, coefs: Matrix, unpenalised: Indices) -> Indices:
    """Return the columns that are `unpenalised`, non-zero in a row of `coefs`, or have a score above `min_score`."""
    optimise_for_size()
    for j in unpenalised:
        scores[j] = math.inf
    indices = np.empty(len(scores), np.int64)
    count = 0
    for j in range(len(scores)):
        is_selected = scores[j] > min_score
        for model in range(len(coefs)):
            is_selected |= coefs[model, j] != 0.0
        if is_selected:
            indices[count] = j
            count += 1
    return indices[:count]
