"""The engine for a grid of alphas.

Each round, `propose_models` solves a batch of alphas on the working set, and `accept_models` takes their gradients over
all columns. It records the models before the first that fails, and then repairs that one in one of two ways:

- A column outside the working set should have entered: the same gradients choose a better working set.
- Its gap is too large: it is solved again alone, with tighter tolerances.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from fastlasso._data.design import Design, GradientRequest, GradientResult
from fastlasso._kernels.penalties.elastic_net import StoppingCriteria
from fastlasso._kernels.simd import PANEL
from fastlasso._numerics.cost_model import estimate_batch_solve_seconds, estimate_gram_batch_size, estimate_panel_count
from fastlasso._penalties.base import GradientExtrapolation, Penalty
from fastlasso._solvers.driver import Engine
from fastlasso._solvers.newton.solver import ProximalNewton
from fastlasso._solvers.path.problem import NullModel, PathSettings
from fastlasso._solvers.path.recorder import AcceptedModels, PathRecorder
from fastlasso._solvers.path.schedule import AlphaSchedule
from fastlasso._solvers.path.verifier import BatchVerifier, Proposal, Verification
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.quadratic.problem import PreviousSolution, QuadraticProblem, WorkingSetSolver
from fastlasso._solvers.working_set_selector import WorkingSetSelector, reindex_coefficients
from fastlasso._tolerances import KKT_VIOLATION_TOLERANCE, RETRY_TIGHTENING_FACTOR, SOLVER_GAP_FRACTION
from fastlasso._types import Indices, Matrix, Vector

_MAX_RETRIES = 4  # of one alpha with tighter tolerances; after them the QR refinement takes over
_LEAST_SQUARES_RETRIES = 2  # alpha = 0 is sensitive to the Gram's rounding, so it is always corrected against the rows
_EXTRAPOLATION_DAMPING = 0.4  # entering columns bend the gradient's line, so a prediction follows only part of it
_MAX_EXTRAPOLATION_FACTOR = 4.0
_EARLY_FAILURE_FRACTION = 0.25  # of a batch: with no more accepted, the working set was clearly too small


@dataclass(slots=True)
class _PendingWork:
    """What has been spent on the next requested alpha, by solves that were not recorded."""

    iteration_count: int = 0
    histories: list[Vector] = field(default_factory=list)
    retry_count: int = 0
    linear_correction: Matrix | None = None
    """Added to the linear term, so that the Gram gives the gradient that the rows give."""


class GridEngine(Engine):
    """Solves descending `alphas` for `target`: a column of y, or a slice of columns that share the penalty.

    `warm_start` has a row per task. When the engine has finished, `records` holds its models, and `last_gradient` the
    gradient of its last batch.
    """

    records: PathBuffer
    last_gradient: Matrix

    def __init__(
        self,
        design: Design,
        target: int | slice,
        penalty: Penalty,
        null_model: NullModel,
        alphas: Vector,
        settings: PathSettings,
        warm_start: Matrix | None = None,
    ) -> None:
        self.design = design
        self.target = target
        self.penalty = penalty
        self.is_finished = False
        self.completed_count = 0
        self._null_model = null_model
        self._settings = settings
        self._correlations = design.summary.correlations[target].reshape(penalty.task_count, -1)
        self._y_variance = float(design.summary.y_variance[target].sum())

        self._working_set = design.create_working_set()
        self._selector = WorkingSetSelector(self._working_set)
        self._solver = _create_solver(design, target, settings)
        self._verifier = BatchVerifier(
            self._selector, penalty, target, null_model.to_absolute(settings.tol), self._y_variance
        )
        self._recorder = PathRecorder(self._working_set, target, penalty.task_count, len(alphas))
        uses_continuation = self._solver.is_exact and settings.max_iter is None and warm_start is None
        self._schedule = AlphaSchedule(alphas, null_model.alpha_max, uses_continuation)

        self._pending = _PendingWork()
        self._previous_solution: PreviousSolution | None = None
        self._start_from(warm_start)

    def _start_from(self, warm_start: Matrix | None) -> None:
        """Set `_coef`, the start of the next solve on the working set, and `_batch_alphas`, the alphas to solve."""
        start = self._null_model.coef if warm_start is None else warm_start
        is_complete = self._working_set.is_complete
        if not is_complete and (warm_start is not None or self.penalty.has_unpenalised):
            required = np.flatnonzero(start.any(axis=0) | self.penalty.is_unpenalised)
            self._selector.add_columns(self.penalty.expand_to_groups(required))
        self._coef = start.take(self._working_set.columns, axis=1)
        self._restrict_to_working_set()
        self._batch_alphas = self._choose_batch()
        if is_complete:
            return
        if warm_start is None:
            extrapolation = GradientExtrapolation(0, 0, 0.0, self._batch_alphas[-1])
            self._update_working_set(self._null_model.gradient, [extrapolation], self._null_model.rounding_error)
        else:  # no gradient has chosen columns yet, so later alphas would be solved in vain
            self._batch_alphas = self._batch_alphas[:1]

    def propose_models(self) -> GradientRequest:
        criteria = self._create_criteria()
        correction = self._pending.linear_correction
        linear = self._linear if correction is None else self._linear + correction
        problem = QuadraticProblem(self._working_set, linear, self._local_penalty, criteria, self._previous_solution)
        if len(self._working_set):
            solution = self._solver.solve(problem, self._coef, self._batch_alphas)
        else:
            solution = self._solver.solve_empty(problem, self._batch_alphas)

        model_count, task_count, size = solution.coefs.shape  # a solver may return fewer models than it was asked for
        alphas = self._batch_alphas[:model_count]
        self._proposal = Proposal(
            solution,
            alphas,
            self._schedule.is_requested[:model_count],
            self._local_penalty,
            criteria.violation_tolerance,
            is_exhausted=solution.n_iter[0] >= criteria.max_iter,
        )
        coefs = solution.coefs.reshape(model_count * task_count, size)
        return GradientRequest(
            self._working_set, coefs, self.target, solution.intercepts, self.penalty.get_thresholds(alphas)
        )

    def accept_models(self, result: GradientResult) -> None:
        verification = self._verifier.verify_models(self._proposal, result)
        accepted_count = self._apply_retry_limits(verification)
        if accepted_count:
            self._record_models(accepted_count, verification, result)
        if self.is_finished:
            self.records = self._recorder.create_buffer()
            self.last_gradient = result.gradient
            return

        has_failed = accepted_count < len(self._proposal.alphas)
        self._resume_from(accepted_count if has_failed else accepted_count - 1)
        if has_failed:
            self._add_pending_work(accepted_count)
        if has_failed and not verification.is_violated[accepted_count]:
            self._prepare_retry(verification.certificate.batch.gradients[accepted_count])
            return
        self._batch_alphas = self._choose_batch()
        if not self._working_set.is_complete:
            self._screen_columns(accepted_count, verification, result.gradient)

    # Proposing

    def _create_criteria(self) -> StoppingCriteria:
        settings = self._settings
        tightening = RETRY_TIGHTENING_FACTOR**self._pending.retry_count
        return StoppingCriteria(
            gap_tolerance=SOLVER_GAP_FRACTION * settings.tol * self._null_model.loss * tightening,
            violation_tolerance=min(KKT_VIOLATION_TOLERANCE, 0.01 * settings.tol) * tightening,
            max_iter=max((settings.max_iter or self._solver.default_max_iter) - self._pending.iteration_count, 1),
            null_loss=self._y_variance / 2,
        )

    def _choose_batch(self) -> Vector:
        """Return the alphas to solve next: one panel, or more where the grid is fine or no pass over X is needed."""
        remaining = self._schedule.alphas
        task_count = self.penalty.task_count
        if self._pending.retry_count:
            return remaining[:1]
        if self._working_set.is_complete:
            return remaining[: max(PANEL, estimate_gram_batch_size(self.design.column_count, task_count))]
        solver_limit = self._solver.estimate_batch_size(estimate_batch_solve_seconds(self.design.pass_seconds))
        panel_size = min(solver_limit, max(PANEL // task_count, 4))
        return self._schedule.get_nearby_alphas(
            panel_size * estimate_panel_count(len(remaining), self.design.column_count)
        )

    # Accepting

    def _apply_retry_limits(self, verification: Verification) -> int:
        """Return the number of models to accept. It is at least one if the first has no retries or iterations left."""
        proposal = self._proposal
        accepted_count = verification.accepted_count
        retry_count = self._pending.retry_count
        if (
            proposal.alphas[-1] == 0
            and proposal.solution.has_independent_columns
            and retry_count < _LEAST_SQUARES_RETRIES
        ):
            accepted_count = min(accepted_count, int(np.count_nonzero(proposal.alphas)))
        if proposal.is_exhausted or (retry_count >= _MAX_RETRIES and not verification.is_violated[0]):
            return max(accepted_count, 1)
        return accepted_count

    def _record_models(self, accepted_count: int, verification: Verification, result: GradientResult) -> None:
        """Record the requested models among the first `accepted_count`, and advance the schedule past them."""
        proposal = self._proposal
        indices = self._collect_requested(accepted_count)
        self._schedule.advance(accepted_count)
        self.is_finished = not len(self._schedule.alphas)
        if self._settings.max_features is not None:
            feature_counts = proposal.solution.coefs[indices].any(axis=1).sum(axis=1)
            is_within_limit = np.logical_and.accumulate(feature_counts <= self._settings.max_features)
            indices = np.arange(accepted_count)[indices][is_within_limit]
            self.is_finished |= not is_within_limit.all()
        relative_gaps = self._null_model.to_relative(verification.gaps)
        losses = result.losses.reshape(len(relative_gaps), -1)
        self._recorder.record_models(
            AcceptedModels(proposal.solution, indices, relative_gaps, losses), proposal.penalty
        )
        self.completed_count = self._recorder.count

    def _collect_requested(self, accepted_count: int) -> slice | Indices:
        """Return the indices of the accepted models that were requested.

        The iterations of failed solves and of continuation alphas are added to those of the next requested model:
        `n_iter` and `histories` of the solution change in place. `_pending` is reset, with its `retry_count`.
        """
        solution = self._proposal.solution
        is_requested = self._proposal.is_requested[:accepted_count]
        solution.n_iter[0] += self._pending.iteration_count
        if solution.histories is not None:
            solution.histories[0] = np.concatenate([*self._pending.histories, solution.histories[0]])
        self._pending = _PendingWork()
        if np.count_nonzero(is_requested) == accepted_count:
            return slice(accepted_count)
        for index in range(accepted_count):
            solution.n_iter[index] += self._pending.iteration_count
            self._pending.iteration_count = 0 if is_requested[index] else int(solution.n_iter[index])
        return is_requested.nonzero()[0]

    def _resume_from(self, index: int) -> None:
        """Start the next solve at the proposed model `index`. The model before it lets the solver extrapolate."""
        coefs = self._proposal.solution.coefs
        alphas = self._proposal.alphas
        self._coef = coefs[index].copy()
        self._previous_solution = None
        if index:
            self._previous_solution = PreviousSolution(coefs[index - 1].copy(), alphas[index - 1], alphas[index])

    def _add_pending_work(self, failed_index: int) -> None:
        solution = self._proposal.solution
        self._pending.iteration_count += int(solution.n_iter[failed_index])
        if solution.histories is not None:
            self._pending.histories.append(solution.histories[failed_index])

    def _prepare_retry(self, gradient: Matrix) -> None:
        """Solve the failed model again alone. `gradient` is its gradient on the working columns.

        An exact solver can have failed only by the Gram's rounding, so its linear term is corrected for that. The
        correction needs a unique solution, and so independent columns.
        """
        self._pending.retry_count += 1
        self._batch_alphas = self._choose_batch()
        if not self._proposal.solution.has_independent_columns:
            return
        if self._working_set.is_complete:  # `gradient` came from the Gram too
            targets = np.atleast_1d(np.arange(self.design.n_targets)[self.target])
            pairs = zip(self._coef, targets, strict=True)
            gradient = np.array([self.design.compute_refined_gradient(coef, target) for coef, target in pairs])
        size = len(self._working_set)
        self._pending.linear_correction = gradient - self._linear + self._coef @ self._working_set.gram[:size, :size]

    # Screening

    def _screen_columns(self, accepted_count: int, verification: Verification, gradient: Matrix) -> None:
        """Choose the working set for `_batch_alphas`, from the gradients of the batch just verified."""
        self._adapt_growth_factor(accepted_count)
        alphas = self._proposal.alphas
        extrapolations = [_extrapolate_gradient(alphas, float(self._batch_alphas[-1]))]
        if accepted_count < len(alphas):  # the violators of the failed model must enter
            extrapolations.append(GradientExtrapolation(accepted_count, accepted_count, 0.0, alphas[accepted_count]))
        self._update_working_set(gradient, extrapolations, verification.certificate.rounding_errors[-1])

    def _adapt_growth_factor(self, accepted_count: int) -> None:
        """Double it if the batch failed at once, and do not lower it if the batch failed early."""
        selector = self._selector
        usual_factor = math.sqrt(min(len(self._batch_alphas) / PANEL, 1.0))
        if not accepted_count:
            selector.growth_factor *= 2
        elif accepted_count <= _EARLY_FAILURE_FRACTION * len(self._proposal.alphas):
            selector.growth_factor = max(selector.growth_factor, usual_factor)
        else:
            selector.growth_factor = usual_factor

    def _update_working_set(
        self, gradient: Matrix, extrapolations: list[GradientExtrapolation], rounding_error: float
    ) -> None:
        scores = self.penalty.compute_screening_scores(gradient, extrapolations, rounding_error)
        kept_positions = self._selector.update_working_set(
            scores, self._local_penalty.find_used_groups(self._coef), self.penalty
        )
        if kept_positions is not None:
            self._solver.keep_columns(kept_positions)
        size = len(self._working_set)
        self._coef = reindex_coefficients(self._coef, kept_positions, size)
        if self._previous_solution is not None:
            coef, alpha, start_alpha = self._previous_solution
            coef = reindex_coefficients(coef, kept_positions, size)
            self._previous_solution = PreviousSolution(coef, alpha, start_alpha)
        self._pending.linear_correction = None
        self._restrict_to_working_set()

    def _restrict_to_working_set(self) -> None:
        """Set the penalty and the linear term X'Sy on the working columns."""
        if self._working_set.is_complete:
            self._local_penalty = self.penalty
            self._linear = self._correlations
        else:
            self._local_penalty = self.penalty.select_columns(self._working_set.columns)
            self._linear = self._correlations.take(self._working_set.columns, axis=1)


def _create_solver(design: Design, target: int | slice, settings: PathSettings) -> WorkingSetSolver:
    """A loss that is not least squares takes proximal Newton steps, each of which is a quadratic problem."""
    if design.response.family.is_least_squares:
        return settings.create_solver()
    assert isinstance(target, int)
    return ProximalNewton(settings.create_solver, target)


def _extrapolate_gradient(alphas: Vector, next_alpha: float) -> GradientExtrapolation:
    """Return the line through the gradients at the middle and the end of `alphas`, continued to `next_alpha`."""
    last = len(alphas) - 1
    earlier = max(last - max(len(alphas) // 2, 1), 0)
    last_alpha = float(alphas[last])
    span = float(alphas[earlier]) - last_alpha
    factor = _EXTRAPOLATION_DAMPING * (last_alpha - next_alpha) / span if span > 0 else 0.0
    return GradientExtrapolation(last, earlier, min(factor, _MAX_EXTRAPOLATION_FACTOR), next_alpha)
