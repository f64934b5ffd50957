"""Incremental forward stagewise regression by covariance updates.

Hastie, Taylor, Tibshirani and Walther (2007), Forward stagewise regression and the monotone lasso.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastlasso._kernels.jit import inner, kernel
from fastlasso._types import Indices, Matrix, Vector


class StagewiseStatus(IntEnum):
    RUNNING = 0
    """More steps are possible, but the output is full or the last requested step was taken."""
    NEEDS_GRADIENT = 1
    """A column outside the working set may have the highest score."""
    FINISHED = 2
    """Every score is 0, or the next step would not lower the loss."""


class ScreeningBound(NamedTuple):
    """While the fitted values have moved d <= max_distance, no column outside scores above intercept + slope * d."""

    intercept: float
    slope: float
    max_distance: float


class StepRule(NamedTuple):
    """Column j scores |gradient_j| * score_scales_j if |gradient_j| > min_gradients_j, else 0."""

    score_scales: Vector
    increments: Vector
    """The change in |w_j| of one step."""
    min_gradients: Vector


class StepRange(NamedTuple):
    """Step numbers count from the start of the path."""

    start: int
    """The steps taken so far."""
    stop: int
    stride: int
    """Models are stored at its multiples."""


class StoredSteps(NamedTuple):
    """A row per stored model, relative to the model at the start of the call."""

    steps: Indices
    coef_changes: Matrix
    loss_decreases: Vector


@inner
def _find_first_maximum(values: Indices) -> int:
    """Return the first position of the largest of the non-negative `values`, by two loops that both vectorise."""
    count = len(values)
    largest = 0
    for k in range(count):
        largest = max(largest, values[k])
    first = count
    for k in range(count):
        first = min(first, k if values[k] == largest else count)
    return first


@kernel
def take_increments(
    gram: Matrix,
    gradient: Vector,
    gradient_errors: Vector,
    rule: StepRule,
    bound: ScreeningBound,
    step_range: StepRange,
    out: StoredSteps,
) -> tuple[int, int]:
    """Repeatedly move the coefficient with the highest score by its increment, updating `gradient` in place.

    `out` gets the models at the multiples of the stride after the start, and the last model. Returns the count of its
    rows that were filled, and the value of the StagewiseStatus that stopped it.
    """
    step, stop, stride = step_range
    score_scales, increments, min_gradients = rule
    column_count = len(gradient)
    net_step_counts = np.zeros(column_count, np.int64)
    start_gradient = np.empty(column_count)
    scores = np.empty(column_count)
    score_bits = scores.view(np.int64)  # non-negative floats order as their bits do, and integer maxima vectorise
    for k in range(column_count):
        start_gradient[k] = gradient[k]
    j = 0
    change = 0.0
    stored_count = 0
    status = StagewiseStatus.RUNNING
    loss_decrease = 0.0
    squared_distance = 0.0
    while True:
        # The previous step's update of the gradient shares a loop with the scores.
        gram_row = gram[j]
        for k in range(column_count):
            gradient[k] -= change * gram_row[k]
            magnitude = abs(gradient[k])
            score = magnitude * score_scales[k]
            scores[k] = score if magnitude > min_gradients[k] else 0.0
        j = _find_first_maximum(score_bits)
        change = math.copysign(increments[j], gradient[j])
        distance = math.sqrt(max(squared_distance, 0.0))
        if distance > bound.max_distance or scores[j] < bound.intercept + bound.slope * distance:
            status = StagewiseStatus.NEEDS_GRADIENT
        elif scores[j] == 0.0 or abs(gradient[j]) <= 0.5 * abs(change) * gram[j, j] + gradient_errors[j]:
            status = StagewiseStatus.FINISHED

        is_last = status != StagewiseStatus.RUNNING or step == stop
        if is_last or (step % stride == 0 and step > step_range.start):
            out.steps[stored_count] = step
            out.loss_decreases[stored_count] = loss_decrease
            for k in range(column_count):
                out.coef_changes[stored_count, k] = net_step_counts[k] * increments[k]
            stored_count += 1
            if is_last or stored_count == len(out.steps):
                return stored_count, status.value

        # The squared distance is dw'G dw, and G dw = start_gradient - gradient.
        squared_distance += change * (2.0 * (start_gradient[j] - gradient[j]) + change * gram[j, j])
        loss_decrease += change * (gradient[j] - 0.5 * change * gram[j, j])
        net_step_counts[j] += 1 if change > 0.0 else -1
        step += 1
