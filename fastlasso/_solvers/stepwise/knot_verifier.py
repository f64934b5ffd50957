"""Verifying a batch of knots against the columns outside the working set, and scoring columns for the next batch.

Gradients are linear between knots, so a column that is within its threshold at both ends of a segment is within it
along the whole segment.
"""

import numpy as np

from fastlasso._kernels.simd import PANEL
from fastlasso._kernels.stepwise.checkpoints import choose_checkpoints
from fastlasso._kernels.stepwise.homotopy import Knots
from fastlasso._penalties.base import GradientExtrapolation, Penalty
from fastlasso._solvers.stepwise.knot_path import KnotPath
from fastlasso._solvers.working_set_selector import WorkingSetSelector
from fastlasso._tolerances import KNOT_TIE_TOLERANCE
from fastlasso._types import Indices, Matrix, Vector

_MAX_MARGIN_FRACTION = 0.05
"""To allow skipping knots, a column outside may be required to stay this fraction below its threshold."""
_EXTRAPOLATION_DAMPING = 0.5
"""Entering columns change the gradient's slope, so an extrapolation applies only this fraction of it."""
_MAX_EXTRAPOLATION_FACTOR = 4.0
_MIN_ALPHA_RATIO = 0.3
"""Columns are screened down to no less than this fraction of the current alpha."""
_INITIAL_ALPHA_RATIO = 0.4
"""The fraction of alpha_max for which the first working set is screened."""
_DEFAULT_ALPHA_RATIO = 0.5
"""The fraction of the current alpha for which columns are screened if there is no slope to extrapolate."""


class KnotVerifier:
    """For each batch call `choose_checkpoints`, `verify_checkpoints`, `update_batch_size` and `compute_scores`.

    A `gradient` argument covers all columns of X, and its column i belongs to checkpoint i.
    """

    def __init__(self, path: KnotPath, selector: WorkingSetSelector) -> None:
        self._path = path
        self._penalty = path.penalty
        self._selector = selector
        self._max_distance_ratio = _MAX_MARGIN_FRACTION / (_compute_max_sensitivity(path.penalty) or 1.0)
        self.batch_size = 3 * PANEL // 2
        """The number of knots to compute next."""

    def compute_initial_scores(self) -> Vector:
        null_model = self._path.null_model
        extrapolation = _create_constant_extrapolation(0, _INITIAL_ALPHA_RATIO * self._path.alpha)
        return self._penalty.compute_screening_scores(null_model.gradient, [extrapolation], null_model.rounding_error)

    def choose_checkpoints(self, knots: Knots) -> Indices:
        """Return the indices of the knots to verify, from 0. After a batch with no new knot, none is skipped."""
        checkpoints = np.empty(PANEL, np.int64)
        margins = np.empty(PANEL)
        max_distance_ratio = self._max_distance_ratio if self._selector.growth_factor == 1 else 0.0
        count = choose_checkpoints(knots.alphas, knots.coefs, knots.gradients, max_distance_ratio, checkpoints, margins)
        self._knots = knots
        self._checkpoints = checkpoints[:count]
        self._margins = margins[:count]
        self._alphas = knots.alphas[self._checkpoints]
        return self._checkpoints

    def verify_checkpoints(self, gradient: Matrix, rounding_errors: Vector, resolution: float) -> tuple[int, int]:
        """Return how many leading checkpoints to accept, and how many of those are optimal up to `rounding_errors`.

        The counts differ only if `resolution` > 0. The Gram then cannot distinguish columns whose |gradient| / std is
        below it, so adding such a violator would not help, and it is tolerated.
        """
        certified_count = self._count_verified_checkpoints(gradient, rounding_errors)
        if certified_count == len(self._checkpoints) or not resolution:
            return certified_count, certified_count
        allowances = rounding_errors + resolution * self._selector.growth_factor**2
        return self._count_verified_checkpoints(gradient, allowances), certified_count

    def update_batch_size(self, accepted_count: int) -> None:
        """Aim at a full panel of checkpoints, but at most about twice the accepted knots. Grow the set on failure."""
        checkpoints = self._checkpoints
        self._selector.growth_factor = 2 * self._selector.growth_factor if accepted_count == 1 else 1.0
        mean_spacing = int(checkpoints[-1]) / max(len(checkpoints) - 1, 1)
        new_knot_count = int(checkpoints[accepted_count - 1])
        self.batch_size = max(PANEL, min(int(1 + mean_spacing * PANEL), 2 * new_knot_count + 8))

    def compute_scores(self, gradient: Matrix, accepted_count: int, rounding_error: float) -> Vector:
        """Return each column's screening score for the next batch. Call this after the accepted knots are recorded."""
        extrapolations = []
        has_rejection = accepted_count < len(self._alphas)
        if has_rejection:
            extrapolations.append(_create_constant_extrapolation(accepted_count, self._alphas[accepted_count]))
        extrapolations.append(self._extrapolate_to_next_batch(accepted_count))
        scores = self._penalty.compute_screening_scores(gradient, extrapolations, rounding_error)
        if has_rejection and accepted_count == 1:
            # To guarantee the next knot, keep the columns that were active, and add the earliest violators.
            max_score = scores.max()
            scores[self._selector.working_set.columns[self._knots.signs.any(axis=0)]] = max_score
            scores[self._find_earliest_violators(gradient, rounding_error)] = max_score
        return scores

    def _count_verified_checkpoints(self, gradient: Matrix, allowances: Vector) -> int:
        """Return the count, at least 1, of the checkpoints before the first at which a column may be in violation."""
        alphas = self._alphas * (1 + KNOT_TIE_TOLERANCE)
        is_violated = self._penalty.find_kkt_violations(
            gradient, self._selector.in_working_set, alphas, allowances - self._margins
        ).tolist()
        if self._margins[0] == 0:  # the first checkpoint is already accepted, and covers no skipped knot
            is_violated[0] = False
        return max(is_violated.index(True), 1) if True in is_violated else len(alphas)

    def _extrapolate_to_next_batch(self, accepted_count: int) -> GradientExtrapolation:
        """Return the gradient's line through two checkpoints, at the alpha that the next batch is expected to reach."""
        alphas = self._alphas.tolist()
        current_alpha = self._path.alpha
        min_alpha = _MIN_ALPHA_RATIO * current_alpha
        last = max(accepted_count, sum(alpha >= min_alpha for alpha in alphas)) - 1
        if last == 0:
            return _create_constant_extrapolation(0, _DEFAULT_ALPHA_RATIO * current_alpha)
        earlier = last // 2
        knot_count = int(self._checkpoints[last] - self._checkpoints[earlier])
        alpha_ratio = (alphas[last] / alphas[earlier]) ** (self.batch_size / knot_count)
        end_alpha = min(max(current_alpha * alpha_ratio, min_alpha, self._path.settings.alpha_min), alphas[last])
        factor = _EXTRAPOLATION_DAMPING * (alphas[last] - end_alpha) / (alphas[earlier] - alphas[last])
        return GradientExtrapolation(last, earlier, min(factor, _MAX_EXTRAPOLATION_FACTOR), end_alpha)

    def _find_earliest_violators(self, gradient: Matrix, rounding_error: float) -> Indices:
        """Return the columns that cross their threshold first after checkpoint 0. The largest violators may not."""
        start_scores = self._compute_checkpoint_scores(gradient, 0, rounding_error)
        end_scores = self._compute_checkpoint_scores(gradient, 1, rounding_error)
        violators = np.flatnonzero((end_scores > 1) & ~self._selector.in_working_set)
        step_ratios = (1 - start_scores[violators]) / (end_scores[violators] - 1)
        return violators[step_ratios.argsort()[:PANEL]]

    def _compute_checkpoint_scores(self, gradient: Matrix, index: int, rounding_error: float) -> Vector:
        extrapolation = _create_constant_extrapolation(index, self._alphas[index])
        return self._penalty.compute_screening_scores(gradient, [extrapolation], rounding_error)


def _create_constant_extrapolation(model_index: int, alpha: float) -> GradientExtrapolation:
    """Return the prediction that the gradient at `alpha` is that of model `model_index`."""
    return GradientExtrapolation(model_index, model_index, 0.0, alpha)


def _compute_max_sensitivity(penalty: Penalty) -> float:
    """Return the largest std_j / l1_j of a penalised column: the change in |gradient_j| / l1_j per unit of distance."""
    is_penalised = (penalty.l1_weights > 0) & penalty.is_usable
    sensitivities = np.divide(
        penalty.column_std, penalty.l1_weights, out=np.zeros(len(is_penalised)), where=is_penalised
    )
    return float(sensitivities.max())
