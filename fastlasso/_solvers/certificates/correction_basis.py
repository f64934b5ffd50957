"""A factor of the Hessian on some working columns, if its Gram has enough digits to certify with."""

from collections.abc import Callable

import numpy as np

from fastlasso._data.design import Design, WorkingSet
from fastlasso._data.rank_tolerance import compute_column_sizes, compute_rank_tolerance
from fastlasso._data.row_factor import FactorRequest
from fastlasso._numerics.pivoted_factor import PivotedFactor, factor_gram
from fastlasso._solvers.certificates.correction import CorrectionBasis
from fastlasso._tolerances import CORRECTION_PIVOT_TOLERANCE, EPSILON, MAX_CORRECTION_CONDITION, MAX_DEPENDENT_CONDITION
from fastlasso._types import Indices, Matrix

_MAX_FACTORED_COLUMNS = 4000


def compute_correction_basis(
    working_set: WorkingSet,
    compute_hessian: Callable[[int, Indices], Matrix] | None,
    model_index: int,
    positions: Indices,
) -> CorrectionBasis | None:
    """Return the basis for the columns at `positions`. A GLM passes `compute_hessian(model_index, positions)`."""
    if len(positions) > _MAX_FACTORED_COLUMNS:
        return None
    design = working_set.design
    columns = working_set.columns[positions]
    cached_key, cached_basis = design.correction_cache
    is_cached = cached_key == columns.tobytes()
    if is_cached and compute_hessian is None:
        return cached_basis
    hessian = (
        working_set.compute_submatrix(positions) if compute_hessian is None else compute_hessian(model_index, positions)
    )
    factor = factor_gram(hessian, CORRECTION_PIVOT_TOLERANCE, design.max_rank)
    is_confirmed = is_cached and cached_basis is not None and cached_basis.factor.rank == factor.rank
    basis = _create_basis(design, columns, factor, is_confirmed)
    design.correction_cache = columns.tobytes(), basis
    return basis


def _create_basis(
    design: Design, columns: Indices, factor: PivotedFactor, is_confirmed: bool
) -> CorrectionBasis | None:
    if factor.inverse_norm > MAX_CORRECTION_CONDITION:
        return None
    if factor.rank == len(columns):
        return CorrectionBasis(factor, np.empty((factor.rank, 0)))
    spans_all_rows = factor.rank == design.max_rank
    if not (spans_all_rows or is_confirmed or has_exact_dependences(design, columns, factor)):
        return None
    sizes = compute_column_sizes(design)[columns]
    return CorrectionBasis(factor, factor.compute_dependence(sizes, compute_rank_tolerance(design)))


def has_exact_dependences(design: Design, columns: Indices, factor: PivotedFactor) -> bool:
    """Whether the rows confirm each dependence that a Gram's `factor` found.

    Moments have no rows. Their dependences count as exact if y is uncorrelated with them, to within rounding.
    """
    if factor.inverse_norm > MAX_DEPENDENT_CONDITION:
        return False
    summary = design.summary
    sizes = compute_column_sizes(design)[columns]
    null_vectors = factor.compute_null_vectors(sizes, 0.0)
    tolerances = (compute_rank_tolerance(design) + EPSILON * factor.inverse_norm) * (sizes @ np.abs(null_vectors))
    no_targets = np.empty(0, np.int64)
    request = FactorRequest(columns, summary.x_mean[columns], no_targets, np.empty(0), transform=null_vectors)
    row_factor = design.factor_rows(request)
    if row_factor is None:
        correlations = np.abs(summary.correlations[:, columns] @ null_vectors)
        return bool((correlations <= factor.inverse_norm * np.outer(np.sqrt(summary.y_variance), tolerances)).all())
    lengths = np.linalg.norm(row_factor.upper[int(design.fit_intercept) :, 1:], axis=0)
    return bool((lengths <= tolerances).all())
