"""Duality gaps of lasso knots, such that the larger of two neighbours holds along their whole segment.

Between two knots, the dual points are interpolated like the coefficients. The gap is then at most a weighted mean of
four: each knot's dual point against each knot's coefficients.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import GradientResult, WorkingSet
from fastlasso._penalties.base import GapInputs, Penalty
from fastlasso._solvers.certificates.certificate import Certificate
from fastlasso._solvers.certificates.correction_basis import compute_correction_basis
from fastlasso._solvers.certificates.gap_bounds import compute_gap_bounds
from fastlasso._solvers.certificates.model_batch import ModelBatch, compute_objective_bounds
from fastlasso._solvers.stepwise.knot_path import KnotPath
from fastlasso._solvers.working_set_selector import WorkingSetSelector
from fastlasso._types import Indices, Mask, Matrix, Vector


class AcceptedKnots(NamedTuple):
    """Consecutive knots on a working set."""

    alphas: Vector
    coefs: Matrix
    losses: Vector
    checkpoints: Indices
    """The knots whose gradient is known over all columns. They include the last."""
    gradient: Matrix
    """A row per column of X, and a column per checkpoint."""
    certified_count: int
    """After this many knots, a column outside the working set violates the KKT conditions."""


def compute_knot_gaps(
    path: KnotPath,
    working_set: WorkingSet,
    working_penalty: Penalty,
    selector: WorkingSetSelector | None,
    knots: AcceptedKnots,
) -> Vector:
    """Return the relative gap of each knot. `selector` is None if the working set is complete."""
    gradient = _compute_working_gradient(working_set, path.target, knots)
    certificate = Certificate(
        working_set,
        working_penalty,
        knots.coefs[:, None],
        knots.alphas,
        GradientResult(gradient, knots.losses),
        path.y_variance,
        gathered=True,
    )
    batch = certificate.batch
    tolerance = path.null_model.to_absolute(path.settings.gap_tolerance)
    get_basis = partial(compute_correction_basis, working_set, None)
    gaps, margins, _ = compute_gap_bounds(working_penalty, batch, tolerance, get_basis)
    np.maximum(gaps[1:], _compute_crossed_gaps(working_penalty, batch, certificate.rounding_errors), out=gaps[1:])
    if selector is not None:
        _add_outside_gaps(gaps, path.penalty, selector.in_working_set, certificate, knots, margins)
    if knots.certified_count < len(gaps):  # there is no dual point, so only the objective bounds the gap
        gaps[knots.certified_count :] = compute_objective_bounds(working_penalty, batch)[knots.certified_count - 1]
    return path.null_model.to_relative(gaps)


def _compute_working_gradient(working_set: WorkingSet, target: int, knots: AcceptedKnots) -> Matrix:
    """Return X'Sr on the working set, a column per knot: from the pass at checkpoints, and from the Gram elsewhere."""
    columns = working_set.columns
    support = knots.coefs.any(axis=0).nonzero()[0]
    gram_rows = working_set.gram.take(support, axis=0)[:, : len(columns)]
    correlations = working_set.design.summary.correlations[target][columns]
    gradient = correlations[:, None] - gram_rows.T @ knots.coefs.take(support, axis=1).T
    gradient[:, knots.checkpoints] = knots.gradient.take(columns, axis=0)[:, : len(knots.checkpoints)]
    return gradient


def _compute_crossed_gaps(penalty: Penalty, batch: ModelBatch, rounding_errors: Vector) -> Vector:
    """Return for each segment the larger gap of one end's dual point against the other end's coefficients.

    They exceed the ends' own gaps only if a sign changes within the segment, so `rounding_errors` are discounted.
    """
    correction_norms = np.zeros(len(batch.alphas) - 1)

    def compute_gaps(dual: slice, primal: slice) -> Vector:
        inputs = GapInputs(batch.alphas[dual], batch.losses[dual], rounding_errors[dual], correction_norms, 2)
        return penalty.compute_gaps(batch.gradients[dual], batch.coefs[primal], inputs)

    starts = slice(None, -1)
    ends = slice(1, None)
    return np.maximum(compute_gaps(starts, ends), compute_gaps(ends, starts))


def _add_outside_gaps(
    gaps: Vector,
    penalty: Penalty,
    in_working_set: Mask,
    certificate: Certificate,
    knots: AcceptedKnots,
    margins: Vector,
) -> None:
    """Add to each of `gaps` what the columns outside the working set contribute at the next checkpoint."""
    checkpoints = knots.checkpoints
    alphas = knots.alphas[checkpoints]
    uncertain = penalty.find_kkt_violations(knots.gradient, in_working_set, alphas, -margins[checkpoints]).nonzero()[0]
    if not len(uncertain):
        return
    outside_gaps = np.zeros(len(checkpoints))
    outside_gaps[uncertain] = certificate.compute_outside_gaps(
        penalty, in_working_set, knots.gradient, uncertain, checkpoints[uncertain], margins
    )
    gaps += outside_gaps[checkpoints.searchsorted(np.arange(len(gaps)))]
