"""Upper bounds on the excess objective of a batch of models, with their rounding error counted against them.

One kernel call bounds all the models. The few that it leaves above the tolerance are tightened one at a time.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlasso._penalties.base import GapInputs, Penalty
from fastlasso._solvers.certificates.correction import CorrectedGap, CorrectionBasis, compute_corrected_gap
from fastlasso._solvers.certificates.model_batch import ModelBatch, compute_gaps_and_margins, compute_objective_bounds
from fastlasso._tolerances import GRADIENT_ERROR, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Indices, Mask, Matrix, Vector

_MAX_CONFIRMED_COLUMNS = 1000  # at alpha = 0, more columns with no correlation count as dependent without a factor

type BasisProvider = Callable[[int, Indices], CorrectionBasis | None]
"""(model index, positions of columns) -> their basis, or None if rounding error prevents one."""


class GapBounds(NamedTuple):
    """One entry per model."""

    gaps: Vector
    margins: Vector
    """How far the dual point's gradient may be from the computed one, per unit of a column's standard deviation."""
    is_precision_limited: Mask
    """Whether the gap is above the tolerance because of rounding error, so that more iterations would not help."""


def compute_gap_bounds(
    penalty: Penalty, batch: ModelBatch, tolerance: float, get_basis: BasisProvider, is_requested: Mask | None = None
) -> GapBounds:
    """Return the absolute gaps of models with descending alphas, over the columns that `penalty` and `batch` cover.

    With `is_requested`, only those models are tightened, up to the first that needs more iterations.
    """
    bounds = _compute_initial_bounds(penalty, batch, get_basis)
    for index in (bounds.gaps > tolerance).nonzero()[0].tolist():
        if is_requested is not None and not is_requested[index]:
            continue
        model = batch.select_models(slice(index, index + 1))
        tangent_penalty = penalty.linearise(model.coefs[0], float(model.alphas[0]))
        gap, margin, rounding_margin = _tighten_bound(tangent_penalty, model, tolerance, partial(get_basis, index))
        if gap < bounds.gaps[index]:
            bounds.gaps[index] = gap
            bounds.margins[index] = margin
        if gap <= tolerance:
            continue
        bounds.is_precision_limited[index] = rounding_margin**2 > 0.01 * tolerance
        if is_requested is not None and not bounds.is_precision_limited[index]:
            break
    return bounds


def compute_outside_gaps(
    penalty: Penalty, gradients: Matrix, alphas: Vector, margins: Vector, objectives: Vector
) -> Vector:
    """Return what columns at zero add to gaps that ignored them. `penalty` and `gradients` cover those columns.

    A gap is convex in the dual point, so scaling that by t adds at most (1 - t) times the objective. None of the
    columns may be unpenalised at every alpha.
    """
    inputs = GapInputs(alphas, objectives, -margins, np.zeros(len(alphas)), power=1)
    gaps = np.fmin(penalty.compute_gaps(gradients, np.zeros(gradients.shape), inputs), objectives)
    for index in np.flatnonzero(alphas == 0):
        gradient = gradients[index]
        errors = margins[index] * penalty.column_std
        may_enter = ((gradient > -errors) & (penalty.upper > 0)) | ((gradient < errors) & (penalty.lower < 0))
        if np.count_nonzero(may_enter) > _MAX_CONFIRMED_COLUMNS:
            may_enter &= np.abs(gradient) > errors * (RELATIVE_ROUNDING_ERROR / GRADIENT_ERROR)
        gaps[index] = objectives[index] if may_enter.any() else 0.0
    return gaps


def _compute_initial_bounds(penalty: Penalty, batch: ModelBatch, get_basis: BasisProvider) -> GapBounds:
    """Return the bounds that all models can get at once. The others get their objective."""
    model_count = len(batch.alphas)
    is_limited = np.zeros(model_count, bool)
    if penalty.is_linear_in_alpha and not penalty.has_unpenalised and batch.alphas[-1] > 0:
        gaps, margins = compute_gaps_and_margins(penalty, batch, np.zeros(model_count))
        return GapBounds(gaps, margins, is_limited)
    bounds = GapBounds(compute_objective_bounds(penalty, batch), np.zeros(model_count), is_limited)
    positive = slice(np.count_nonzero(batch.alphas))
    models = batch.select_models(positive)
    correction_norms = _compute_shared_correction(penalty, models, get_basis)
    if correction_norms is not None:
        gaps, bounds.margins[positive] = compute_gaps_and_margins(penalty, models, correction_norms)
        np.fmin(bounds.gaps[positive], gaps, out=bounds.gaps[positive])
    return bounds


def _compute_shared_correction(penalty: Penalty, models: ModelBatch, get_basis: BasisProvider) -> Vector | None:
    """Return the norms of the corrections along the unpenalised columns, if one basis serves all `models`."""
    if not len(models.alphas) or models.max_variances is not None or not penalty.is_linear_in_alpha:
        return None
    corrected = np.flatnonzero(penalty.is_unpenalised)
    if not len(corrected):
        return np.zeros(len(models.alphas))
    if not (np.isinf(penalty.lower[corrected]) & np.isinf(penalty.upper[corrected])).all():
        return None
    basis = get_basis(0, corrected)
    if basis is None:
        return None
    errors = models.gradient_errors * basis.compute_error_gain(penalty.column_std[corrected])
    return basis.compute_norms(models.gradients[..., corrected]) + errors


def _tighten_bound(
    penalty: Penalty, model: ModelBatch, tolerance: float, get_basis: Callable[[Indices], CorrectionBasis | None]
) -> CorrectedGap:
    """Return the corrected gap. If alpha is negligible, the excess of the loss alone plus the penalty is a gap too."""
    result = compute_corrected_gap(penalty, model, tolerance, get_basis)
    if result.gap <= tolerance or model.alphas[0] == 0:
        return result
    penalty_value = float(penalty.compute_penalties(model.coefs, model.alphas)[0])
    if not 0 < 2 * penalty_value < tolerance:
        return result
    unpenalised = compute_corrected_gap(penalty, model._replace(alphas=np.zeros(1)), tolerance / 2, get_basis)
    return min(result, unpenalised._replace(gap=unpenalised.gap + penalty_value))
