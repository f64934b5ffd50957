"""The engine for least-angle paths: compute a batch of knots on the working set, and verify them in one pass."""

import numpy as np

from fastlasso._data.design import GradientRequest, GradientResult
from fastlasso._kernels.stepwise.active_set import ActiveSet
from fastlasso._kernels.stepwise.homotopy import HomotopySettings, Knots, extend_knots
from fastlasso._solvers.stepwise.base import StepwiseEngine
from fastlasso._solvers.stepwise.knot_gaps import AcceptedKnots, compute_knot_gaps
from fastlasso._solvers.stepwise.knot_path import KnotPath
from fastlasso._solvers.stepwise.knot_verifier import KnotVerifier
from fastlasso._solvers.stepwise.last_knot import refine_last_knot
from fastlasso._types import Indices, Vector


class KnotEngine(StepwiseEngine[KnotPath]):
    """Each batch starts with the last accepted knot. Its checkpoints are the knots whose gradient is requested."""

    def __init__(self, path: KnotPath) -> None:
        super().__init__(path)
        self._signs = np.zeros(self.design.column_count)
        """Of the active gradients on the segment that leads to the last accepted knot."""
        if self.penalty.has_unpenalised:
            self._signs = np.sign(path.coef) * self.penalty.find_active(path.coef)
        self._verifier: KnotVerifier | None = None
        """None if the working set is complete."""
        if not self.working_set.is_complete:
            self._verifier = KnotVerifier(path, self._selector)
            self._add_unpenalised_columns()
            self._screen_columns(self._verifier.compute_initial_scores())

    def propose_models(self) -> GradientRequest:
        path = self.path
        max_knot_count = self._estimate_steps_per_call() if self._verifier is None else self._verifier.batch_size
        if path.settings.max_steps is not None:
            remaining_step_count = path.settings.max_steps - max(path.models.count - 1, 0)
            max_knot_count = min(max_knot_count, 1 + remaining_step_count)
        self._knots, self._resolution = self._compute_knots(max_knot_count)
        knots = self._knots
        path.has_false_dependence |= self._resolution > 0
        if len(knots.alphas) > 1 and knots.alphas[-1] == 0:
            refine_last_knot(self.working_set, self._working_penalty, path.target, knots.coefs[-1], knots.signs[-1])
        if self._verifier is None:
            self._checkpoints = np.array([len(knots.alphas) - 1])
        else:
            self._checkpoints = self._verifier.choose_checkpoints(knots)
        return GradientRequest(self.working_set, knots.coefs.take(self._checkpoints, axis=0), path.target)

    def accept_models(self, result: GradientResult) -> None:
        checkpoints = self._checkpoints
        verifier = self._verifier
        if verifier is None:
            self._record_knots(checkpoints, result, len(self._knots.alphas))
            return
        coefs = self._knots.coefs.take(checkpoints, axis=0)
        rounding_errors = self.path.compute_rounding_errors(coefs, self._working_penalty.column_std)
        accepted_count, certified_count = verifier.verify_checkpoints(
            result.gradient, rounding_errors, self._resolution
        )
        if accepted_count > 1 or not self.path.models.count:
            self._record_knots(checkpoints[:accepted_count], result, int(checkpoints[certified_count - 1]) + 1)
        if not self.is_finished:
            verifier.update_batch_size(accepted_count)
            rounding_error = float(rounding_errors[accepted_count - 1])
            self._screen_columns(verifier.compute_scores(result.gradient, accepted_count, rounding_error))

    def _compute_knots(self, max_knot_count: int) -> tuple[Knots, float]:
        """Return the next batch, and the largest |gradient| / std of a column that the Gram showed as dependent."""
        path = self.path
        columns = self.working_set.columns
        shape = (max_knot_count, len(columns))
        knots = Knots(np.empty(max_knot_count), np.empty(shape), np.empty(shape), np.empty(shape))
        active = ActiveSet(columns, self._signs[columns], np.zeros(len(columns), np.int64))
        knots.alphas[0] = path.alpha
        knots.coefs[0] = path.coef[columns]
        knots.signs[0] = active.signs
        self._resize_factor(self.design.max_rank)
        settings = HomotopySettings(
            path.settings.method.value, path.settings.alpha_min, path.y_variance / 2, self.design.max_rank
        )
        gram = self.working_set.gram
        correlations = self.design.summary.correlations[path.target][columns]
        knot_count = 1
        max_resolution = 0.0
        is_done = False
        while not is_done:
            knot_count, is_done, resolution = extend_knots(
                gram, correlations, self._working_penalty.parameters, self._factor, settings, active, knots, knot_count
            )
            max_resolution = max(max_resolution, resolution)
        return _truncate_knots(knots, knot_count), max_resolution

    def _record_knots(self, checkpoints: Indices, result: GradientResult, certified_count: int) -> None:
        """Store the knots up to the last of `checkpoints`, which are the first models of `result`.

        No column outside the working set violates the KKT conditions at the first `certified_count` knots.
        """
        path = self.path
        columns = self.working_set.columns
        knots = _truncate_knots(self._knots, int(checkpoints[-1]) + 1)
        losses = _compute_losses(knots, result.losses[len(checkpoints) - 1])
        first_new = 1 if path.models.count else 0
        statistics = {"alphas": knots.alphas[first_new:]}
        if path.has_gaps:
            accepted = AcceptedKnots(knots.alphas, knots.coefs, losses, checkpoints, result.gradient, certified_count)
            selector = None if self._verifier is None else self._selector
            gaps = compute_knot_gaps(path, self.working_set, self._working_penalty, selector, accepted)
            statistics["gaps"] = gaps[first_new:]
        path.append_models(columns, knots.coefs[first_new:], np.maximum(losses[first_new:], 0.0), **statistics)
        path.append_moves(columns, knots.alphas, knots.signs != 0)
        path.alpha = float(knots.alphas[-1])
        path.coef[columns] = knots.coefs[-1]
        self._signs[columns] = knots.signs[-1]
        self.completed_count = path.models.count
        self.is_finished = path.has_reached_limit

    def _screen_columns(self, scores: Vector) -> None:
        columns = self.working_set.columns
        self._update_working_set(scores, np.logical_or(self.path.coef[columns], self._signs[columns]))


def _truncate_knots(knots: Knots, count: int) -> Knots:
    if count == len(knots.alphas):
        return knots
    return Knots(knots.alphas[:count], knots.coefs[:count], knots.signs[:count], knots.gradients[:count])


def _compute_losses(knots: Knots, last_loss: float) -> Vector:
    """Return the loss at each knot. Along a segment it decreases by the change in coef times the mean gradient."""
    losses = np.zeros(len(knots.alphas))
    np.vecdot(knots.coefs[1:] - knots.coefs[:-1], knots.gradients[1:] + knots.gradients[:-1], out=losses[:-1])
    return last_loss + 0.5 * losses[::-1].cumsum()[::-1]
