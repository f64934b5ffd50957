"""The QR factor of some columns of X, accumulated over bands of rows.

A Gram squares the condition number. This factor does not, so it resolves columns that agree to 14 digits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqrt

from fastlasso._families.base import Family
from fastlasso._families.likelihood import Likelihood, LossSummary
from fastlasso._numerics.memory import allocate_array
from fastlasso._storage.base import Storage
from fastlasso._types import Indices, Matrix, Vector

_BAND_ENTRIES = 1 << 18
_QR_BLOCK_SIZE = 32


class FactorRequest(NamedTuple):
    """Describes the matrix sqrt(V) [1 | Z | z], where Z = X[:, columns] - x_mean.

    Without `coef`, V holds the normalised sample weights and z = y[:, targets] - y_mean. With it, V holds the Hessian
    weights of a GLM at the predictor Z coef + intercept, and z is the working residual of its one target.
    """

    columns: Indices
    x_mean: Vector
    targets: Indices
    y_mean: Vector
    coef: Vector | None = None
    intercept: float = 0.0
    transform: Matrix | None = None
    """If given, Z @ transform replaces Z."""


class RowFactor(NamedTuple):
    """The upper triangle R of a request's matrix, and a GLM's loss at its model."""

    upper: Matrix
    loss_summary: LossSummary | None


class RowData(NamedTuple):
    """All rows or a block of them. `weights` sum to 1 over all rows."""

    storage: Storage
    y: Matrix
    weights: Vector
    offset: Vector | None
    family: Family


def compute_row_factor(rows: RowData, request: FactorRequest) -> RowFactor:
    """Return the factor of the request's matrix on `rows`, merging one band of them at a time."""
    column_count = len(request.columns)
    band_size = max(4 * (column_count + len(request.targets)), _BAND_ENTRIES // (column_count + 1))
    factors: list[RowFactor] = []
    for band, tile in rows.storage.iterate_bands(band_size, request.columns):
        tile -= request.x_mean
        factors = [merge_row_factors([*factors, _form_weighted_band(rows, request, band, tile)])]
    return factors[0]


def _form_weighted_band(rows: RowData, request: FactorRequest, band: slice, centred: Matrix) -> RowFactor:
    """Return the request's matrix on the rows in `band`, not yet triangular. `centred` is Z on those rows."""
    weights = rows.weights[band]
    y = rows.y[band][:, request.targets]
    loss_summary = None
    if request.coef is None:
        responses = y - request.y_mean
    else:
        offset = None if rows.offset is None else rows.offset[band]
        likelihood = Likelihood(rows.family, y[:, 0], offset, weights, float(request.y_mean[0]))
        residuals = centred @ request.coef
        loss_summary, weights = likelihood.evaluate_loss(residuals, request.intercept)
        responses = residuals / np.where(weights > 0, weights, 1.0)
    features = centred if request.transform is None else centred @ request.transform
    matrix = np.column_stack((np.ones(len(weights)), features, responses))
    matrix *= np.sqrt(weights)[:, None]
    return RowFactor(matrix, loss_summary)


def merge_row_factors(parts: Sequence[RowFactor]) -> RowFactor:
    """Return the factor of the union of disjoint sets of rows: the QR factor of their stacked factors."""
    shape = parts[0].upper.shape[1], sum(len(part.upper) for part in parts)
    stacked = allocate_array(shape, "The QR factor", "Use fewer columns.").T
    np.concatenate([part.upper for part in parts], out=stacked)
    packed = dgeqrt(min(_QR_BLOCK_SIZE, *shape), stacked, overwrite_a=True)[0]
    summaries = [part.loss_summary for part in parts if part.loss_summary is not None]
    return RowFactor(np.triu(packed[: shape[0]]), merge_loss_summaries(summaries) if summaries else None)


def merge_loss_summaries(parts: Sequence[LossSummary]) -> LossSummary:
    """Return the sums over the union of disjoint sets of rows."""
    return LossSummary(
        loss=sum(part.loss for part in parts),
        residual_sum=sum(part.residual_sum for part in parts),
        hessian_weight_sum=sum(part.hessian_weight_sum for part in parts),
        max_variance=np.max([part.max_variance for part in parts], axis=0),
    )
