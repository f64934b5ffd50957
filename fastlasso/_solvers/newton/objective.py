"""A GLM's penalised objective on a working set, evaluated at the trial points of a batch of models."""

from typing import NamedTuple

import numpy as np

from fastlasso._data.design import WorkingSet
from fastlasso._data.loss.factory import create_loss
from fastlasso._kernels.losses.rows import SUM_COUNT
from fastlasso._kernels.newton.iteration import compute_gap_inputs
from fastlasso._kernels.newton.state import MAX_BATCH_SIZE, Iterates, Trials
from fastlasso._penalties.base import GapInputs, Penalty
from fastlasso._types import Matrix, Vector

_NO_INDICES = np.empty(0, np.int64)


class TrialScalars:
    """The arrays of `Trials` and `GapInputs` whose size does not depend on the working set, for a whole path."""

    def __init__(self) -> None:
        self.models = np.empty(MAX_BATCH_SIZE, np.int64)
        self.sums = np.empty((MAX_BATCH_SIZE, SUM_COUNT))
        self.intercepts = np.empty(MAX_BATCH_SIZE)
        self.penalties = np.empty(MAX_BATCH_SIZE)
        self.gaps = np.empty(MAX_BATCH_SIZE)
        self._gap_inputs = np.empty((4, MAX_BATCH_SIZE))
        self.views: list[_ScalarViews | None] = [None] * (MAX_BATCH_SIZE + 1)
        """The results of `create_views` so far, by count."""

    def create_views(self, count: int) -> _ScalarViews:
        """Return the entries of the first `count` trials."""
        alphas, losses, rounding_errors, correction_norms = self._gap_inputs[:, :count]
        gap_inputs = GapInputs(alphas, losses, rounding_errors, correction_norms, 1)
        views = _ScalarViews(
            self.intercepts[:count], self.sums[:count], gap_inputs, self.penalties[:count], self.gaps[:count]
        )
        self.views[count] = views
        return views


class _ScalarViews(NamedTuple):
    intercepts: Vector
    sums: Matrix
    gap_inputs: GapInputs
    penalties: Vector
    gaps: Vector


class Objective:
    """Half the mean deviance of one target, plus `penalty`. It is valid until `working_set` changes."""

    def __init__(
        self, working_set: WorkingSet, target: int, y_scale: float, penalty: Penalty, scalars: TrialScalars
    ) -> None:
        self.working_set = working_set
        self.penalty = penalty
        self.loss = create_loss(working_set, target)
        self.fit_intercept = working_set.design.fit_intercept
        self.unpenalised = penalty.is_unpenalised.nonzero()[0] if penalty.has_unpenalised else _NO_INDICES
        self.y_scale = y_scale
        """The size of a residual's terms, which sets the scale of its rounding error."""
        shape = (MAX_BATCH_SIZE, len(working_set.columns))
        self.trials = Trials(
            scalars.models,
            np.empty(shape),
            scalars.intercepts,
            np.empty(shape),
            scalars.sums,
            scalars.penalties,
            scalars.gaps,
        )
        self._centred_gradients = np.empty(shape)
        self._scalars = scalars
        # The penalty takes models of shape (tasks, columns).
        self._task_gradients = self._centred_gradients[:, None]
        self._task_coefs = self.trials.coefs[:, None]

    def evaluate_trials(self, iterates: Iterates, count: int) -> Vector:
        """Compute the gradients, sums, penalties and gaps of the first `count` trials.

        Return the norms of their residuals' corrections. The gaps exclude that term, which `advance_line_search` adds.
        """
        trials = self.trials
        intercepts, sums, gap_inputs, penalties, gaps = self._scalars.views[count] or self._scalars.create_views(count)
        alphas, losses, rounding_errors, correction_norms, _ = gap_inputs
        self.loss.evaluate_models(trials.coefs, intercepts, trials.gradients, sums)
        compute_gap_inputs(
            trials,
            iterates,
            self.penalty.parameters,
            self.unpenalised,
            self.loss.column_means,
            self.fit_intercept,
            self.y_scale,
            self._centred_gradients,
            alphas,
            losses,
            rounding_errors,
            correction_norms,
        )
        self.penalty.evaluate_models(self._task_gradients, self._task_coefs, gap_inputs, penalties, gaps)
        return correction_norms
