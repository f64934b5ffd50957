"""The stopping rule at alpha = 0, where there is no duality gap and there may be no minimum."""

import numpy as np

from fastlasso._data.design import Design, GradientRequest, WorkingSet
from fastlasso._kernels.newton.state import Iterates
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.newton.objective import Objective
from fastlasso._tolerances import MIN_SEPARATING_STEP, SEPARATION_CURVATURE
from fastlasso._types import Vector


class SeparationError(ValueError):
    """The loss has no minimum: it keeps falling as some coefficients grow."""


def compute_y_scale(design: Design, target: int) -> float:
    """Return the size of a residual's terms, to which the tolerances of a GLM are relative."""
    return design.summary.y_variance.item(target) ** 0.5 + abs(design.summary.y_mean.item(target))


def compute_newton_decrement(objective: Objective, iterates: Iterates) -> float:
    """Return gradient'step for the step to the first trial, which is twice the decrease that its model predicts.

    It calls `check_separation`.
    """
    trials = objective.trials
    model = trials.models[0]
    state = iterates.states[model]
    step = trials.coefs[0] - iterates.coefs[model]
    decrement = float(iterates.gradients[model] @ step)
    if objective.fit_intercept:
        decrement += state.residual_sum * (trials.intercepts[0] - state.intercept)
    decrement = abs(decrement)
    check_separation(objective.working_set, objective.penalty, step, decrement, objective.y_scale)
    return decrement


def check_separation(working_set: WorkingSet, penalty: Penalty, step: Vector, decrement: float, y_scale: float) -> None:
    """Raise SeparationError if the loss is flat along a long Newton `step` that no bound of `penalty` limits."""
    min_curvature = SEPARATION_CURVATURE * y_scale
    if decrement >= min_curvature or not step.any():
        return
    is_unbounded = np.isinf(np.where(step > 0, penalty.upper, penalty.lower))
    request = GradientRequest(working_set, np.array([step * is_unbounded, step]), None)
    (result,) = working_set.design.compute_gradients([request])
    # Half the variance of the change in the predictor. On nearly dependent columns, the unbounded part of the step can
    # be far longer than the whole.
    step_length = result.losses.min()
    if step_length > MIN_SEPARATING_STEP and decrement < min_curvature * step_length:
        raise SeparationError(
            "Perfect separation: the unpenalised columns predict some of y exactly, so their coefficients grow "
            "without limit. Use alpha > 0 and penalty factors above 0, or set bounds."
        )
