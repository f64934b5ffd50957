"""Checking a batch of models against their gradients over all columns."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import GradientResult
from fastlasso._data.loss.factory import compute_hessian
from fastlasso._kernels.path.checking import count_accepted_models
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.certificates.certificate import Certificate
from fastlasso._solvers.certificates.correction_basis import compute_correction_basis
from fastlasso._solvers.certificates.gap_bounds import compute_gap_bounds
from fastlasso._solvers.quadratic.problem import BatchSolution
from fastlasso._solvers.working_set_selector import WorkingSetSelector
from fastlasso._types import Indices, Mask, Matrix, Vector


class Proposal(NamedTuple):
    """A batch of models that were solved on the working set alone."""

    solution: BatchSolution
    alphas: Vector
    is_requested: Mask
    penalty: Penalty
    """On the working columns."""
    violation_tolerance: float
    """The fraction of its threshold by which a column may exceed it."""
    is_exhausted: bool
    """Whether the first model has used all of `max_iter`, and so is accepted whatever its gap."""


class Verification(NamedTuple):
    accepted_count: int
    """The number of leading models that are done."""
    gaps: Vector
    """Absolute, and over all columns for the accepted models."""
    is_violated: Mask
    """Whether a column outside the working set should enter each model."""
    certificate: Certificate


class BatchVerifier:
    """`penalty` covers all columns, and `tolerance` is the largest acceptable absolute gap."""

    def __init__(
        self, selector: WorkingSetSelector, penalty: Penalty, target: int | slice, tolerance: float, y_variance: float
    ) -> None:
        self._working_set = selector.working_set
        self._in_working_set = selector.in_working_set
        self._penalty = penalty
        self._target = target
        self._tolerance = tolerance
        self._y_variance = y_variance

    def verify_models(self, proposal: Proposal, result: GradientResult) -> Verification:
        solution = proposal.solution
        certificate = Certificate(
            self._working_set,
            proposal.penalty,
            solution.coefs,
            proposal.alphas,
            result,
            self._y_variance,
            solution.intercepts,
        )
        compute_model_hessian = None if solution.intercepts is None else partial(self._compute_hessian, solution)
        get_basis = partial(compute_correction_basis, self._working_set, compute_model_hessian)
        gaps, margins, is_precision_limited = compute_gap_bounds(
            proposal.penalty, certificate.batch, self._tolerance, get_basis, proposal.is_requested
        )
        if self._working_set.is_complete:
            is_violated = np.zeros(len(gaps), bool)
        else:
            is_violated = self._check_outside_columns(proposal, certificate, result.gradient, margins, gaps)
        accepted_count = count_accepted_models(
            gaps, self._tolerance, is_precision_limited, is_violated, proposal.is_requested
        )
        return Verification(accepted_count, gaps, is_violated, certificate)

    def _check_outside_columns(
        self, proposal: Proposal, certificate: Certificate, gradient: Matrix, margins: Vector, gaps: Vector
    ) -> Mask:
        """Return the models that a column outside the working set clearly violates.

        Where one only may, as a copy of an active column does within the error `margins`, add its cost to `gaps`.
        """
        in_working_set = self._in_working_set
        is_uncertain = self._penalty.find_kkt_violations(gradient, in_working_set, proposal.alphas, -margins)
        if not np.count_nonzero(is_uncertain):
            return is_uncertain
        relaxed_alphas = proposal.alphas * (1 + proposal.violation_tolerance)
        is_violated = self._penalty.find_kkt_violations(
            gradient, in_working_set, relaxed_alphas, certificate.rounding_errors
        )
        needs_cost = is_uncertain & ~is_violated
        if proposal.is_exhausted:
            needs_cost[0] = is_uncertain[0]
        indices = needs_cost.nonzero()[0]
        if len(indices):
            gaps[indices] += certificate.compute_outside_gaps(
                self._penalty, in_working_set, gradient, indices, indices, margins
            )
        return is_violated

    def _compute_hessian(self, solution: BatchSolution, model_index: int, positions: Indices) -> Matrix:
        assert isinstance(self._target, int) and solution.intercepts is not None
        coef = solution.coefs[model_index, 0]
        return compute_hessian(self._working_set, self._target, coef, solution.intercepts[model_index], positions)
