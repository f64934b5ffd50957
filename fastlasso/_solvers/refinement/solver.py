"""One model on a fixed set of columns, solved and certified on QR factors: once if Gaussian, and by IRLS otherwise."""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.terms import PenaltyTerms
from fastlasso._solvers.certificates.gap_bounds import compute_gap_bounds
from fastlasso._solvers.certificates.model_batch import ModelBatch
from fastlasso._solvers.newton.separation import check_separation, compute_y_scale
from fastlasso._solvers.refinement.active_set import Minimum, minimise_factored
from fastlasso._solvers.refinement.factored_loss import FactoredLoss, factor_loss
from fastlasso._tolerances import REFINEMENT_RISE_TOLERANCE, REFINEMENT_STEP_FRACTION
from fastlasso._types import Indices, Matrix, Vector

_MAX_NEWTON_STEPS = 100
_MAX_HALVINGS = 40


class RefinedModel(NamedTuple):
    coef: Matrix
    """Shape (tasks, columns)."""
    intercepts: Vector
    losses: Vector
    gap: float
    """Absolute, and over these columns only."""
    margin: float
    """How far the dual point's gradient may be from this model's, per unit of a column's standard deviation."""
    step_count: int


class _Iterate(NamedTuple):
    """A GLM's model, whose intercept refers to the centred columns, and the quadratic model about it."""

    coef: Matrix
    intercept: float
    loss: FactoredLoss
    objective: float


class FactoredSolver:
    """`penalty` covers `columns`, and `tolerance` is the absolute gap to reach."""

    def __init__(self, design: Design, targets: Indices, columns: Indices, penalty: Penalty, tolerance: float) -> None:
        self._design = design
        self._targets = targets
        self._columns = columns
        self._penalty = penalty
        self._tolerance = tolerance
        self._x_mean = design.summary.x_mean[columns]
        self._gaussian_loss = factor_loss(design, columns, targets) if design.response.family.is_least_squares else None

    def solve(self, alpha: float, starts: list[tuple[Matrix, Vector]]) -> RefinedModel:
        """Solve from the best of `starts`, each a pair of coefficients and intercepts."""
        terms = self._penalty.get_terms(alpha)
        loss = self._gaussian_loss
        if loss is None:
            return self._solve_glm(alpha, terms, starts)
        start_coefs = [coef for coef, _ in starts]
        start = min(start_coefs, key=lambda coef: loss.compute_losses(coef).sum() + terms.compute_value(coef))
        minimum = minimise_factored(loss, terms, start)
        return certify_minimum(loss, self._penalty, alpha, minimum, self._tolerance)

    def _choose_glm_start(self, terms: PenaltyTerms, starts: list[tuple[Matrix, Vector]]) -> _Iterate:
        """Return the start of least objective. The null model is a candidate if the first start overflows."""
        design = self._design
        iterates = []
        for coef, (intercept,) in starts:
            centred_intercept = math.sumprod([1, *self._x_mean], [intercept, *coef[0]])
            iterates.append(self._evaluate_iterate(terms, coef, centred_intercept))
        if design.fit_intercept and not iterates[0].objective < math.inf:
            y_mean = design.summary.y_mean[self._targets[0]]
            null_intercept = design.response.family.compute_null_intercept(y_mean) - design.offset_mean
            iterates.append(self._evaluate_iterate(terms, np.zeros(iterates[0].coef.shape), null_intercept))
        return min(iterates, key=lambda iterate: iterate.objective)

    def _solve_glm(self, alpha: float, terms: PenaltyTerms, starts: list[tuple[Matrix, Vector]]) -> RefinedModel:
        design = self._design
        iterate = self._choose_glm_start(terms, starts)
        for step_count in range(1, _MAX_NEWTON_STEPS + 1):
            loss = iterate.loss
            assert loss.terms is not None
            minimum = minimise_factored(loss, terms, iterate.coef)
            intercept = float(loss.y_offsets[0] - minimum.coef[0] @ loss.x_offsets)
            fitted_change = np.linalg.norm((minimum.coef - iterate.coef) @ loss.matrix.T)
            step_norm = math.hypot(fitted_change, design.fit_intercept * loss.terms.intercept_step)
            rounding_error = 4 * loss.compute_predictor_error(minimum.coef)
            if step_norm <= REFINEMENT_STEP_FRACTION * math.sqrt(self._tolerance) + rounding_error:
                break
            next_iterate = self._search_line(terms, iterate, minimum.coef, intercept)
            if next_iterate is None or step_count == _MAX_NEWTON_STEPS:
                break
            iterate = next_iterate
        if alpha == 0:
            self._check_separation(minimum.coef[0] - iterate.coef[0], step_norm**2)
        minimum = minimum._replace(step_count=step_count)
        model = certify_minimum(loss, self._penalty, alpha, minimum, self._tolerance, step_norm)
        final = self._evaluate_iterate(terms, minimum.coef, intercept)
        assert final.loss.terms is not None
        gap = model.gap if step_norm**2 <= self._tolerance else final.objective  # the quadratic model is only local
        return model._replace(losses=np.array([final.loss.terms.loss]), gap=min(gap, final.objective))

    def _check_separation(self, step: Vector, decrement: float) -> None:
        working_set = self._design.create_working_set()
        working_set.update_columns(None, self._columns)
        y_scale = compute_y_scale(self._design, int(self._targets[0]))
        check_separation(working_set, self._penalty, step, decrement, y_scale)

    def _evaluate_iterate(self, terms: PenaltyTerms, coef: Matrix, intercept: float) -> _Iterate:
        loss = factor_loss(self._design, self._columns, self._targets, coef[0], intercept)
        assert loss.terms is not None
        return _Iterate(coef, intercept, loss, loss.terms.loss + terms.compute_value(coef))

    def _search_line(self, terms: PenaltyTerms, iterate: _Iterate, coef: Matrix, intercept: float) -> _Iterate | None:
        """Halve the step until the objective does not rise by more than its rounding error."""
        y_size = self._design.summary.y_mean[self._targets[0]] * (1 + abs(iterate.intercept))
        rounding_error = REFINEMENT_RISE_TOLERANCE * (iterate.objective + y_size)
        rounding_error += iterate.loss.compute_predictor_error(coef) * math.sqrt(2 * iterate.objective)
        for _ in range(_MAX_HALVINGS):
            trial = self._evaluate_iterate(terms, coef, intercept)
            if trial.objective <= iterate.objective + rounding_error:
                return trial
            coef = (coef + iterate.coef) / 2
            intercept = (intercept + iterate.intercept) / 2
        return None


def certify_minimum(
    loss: FactoredLoss,
    penalty: Penalty,
    alpha: float,
    minimum: Minimum,
    tolerance: float,
    step_norm: float = 0.0,
) -> RefinedModel:
    """Bound the gap at the minimum's own residuals, then add the model's distance d from them: (sqrt(gap) + d)^2.

    So the rounding of large coefficients counts squared, as it does in the objective. `step_norm` is a GLM's last step.
    """
    coef = minimum.coef
    residuals = minimum.residuals
    intercepts = loss.compute_intercepts(coef)
    max_variance = 1.0 if loss.terms is None else loss.terms.max_variance
    size_ratio = float((loss.sizes / penalty.column_std).max(initial=0.0))
    loss_value = loss.min_losses.sum() + np.vdot(residuals, residuals) / 2 if loss.terms is None else loss.terms.loss
    batch = ModelBatch(
        np.array([alpha]),
        coef[None],
        (residuals @ loss.matrix)[None],
        np.array([loss_value]),
        np.array([loss.compute_gradient_error(residuals) * size_ratio]),
    )
    if loss.terms is not None:
        batch = batch._replace(intercept_steps=np.zeros(1), max_variances=np.array([max_variance]))
    bounds = compute_gap_bounds(penalty, batch, 0.1 * tolerance, loss.compute_correction_basis)
    distance = float(np.linalg.norm(loss.compute_residuals(coef) - residuals)) + loss.compute_predictor_error(coef)
    distance += step_norm + math.sqrt(max_variance) * float(np.linalg.norm(np.spacing(intercepts))) / 2
    gap = (math.sqrt(bounds.gaps[0]) + distance) ** 2
    margin = float(bounds.margins[0]) + distance * math.sqrt(max_variance)
    return RefinedModel(coef, intercepts, loss.compute_losses(coef), gap, margin, minimum.step_count)
