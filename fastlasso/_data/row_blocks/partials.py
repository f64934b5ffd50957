"""Partial results from disjoint blocks of rows, and their combination into the result for all the rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.design import ColumnSummary
from fastlasso._data.row_factor import RowFactor, merge_loss_summaries, merge_row_factors
from fastlasso._families.likelihood import LossSummary
from fastlasso._storage.scatter import Scatter, merge_scatters
from fastlasso._types import Matrix, Vector


class BlockSummary(NamedTuple):
    """The column moments of some rows, with the totals that are needed to merge them with those of other rows."""

    n_samples: int
    weight: float
    offset_mean: float
    summary: ColumnSummary


class WeightedProducts(NamedTuple):
    """Sums over rows for the columns Z and the row weights v, where V = diag(v)."""

    gram: Matrix
    """Z'VZ[:, first:]. Only the entries on and above the diagonal of Z'VZ are valid."""
    column_sums: Vector
    """Z'v"""
    weight_sum: float


def combine_partials(parts: Sequence[Any]) -> Any:
    """Merge moments, add numbers and arrays, and combine containers item by item. None stands for no rows."""
    parts = [part for part in parts if part is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    match parts[0]:
        case Scatter():
            return merge_scatters(parts)
        case BlockSummary():
            return _merge_summaries(parts)
        case LossSummary():
            return merge_loss_summaries(parts)
        case RowFactor():
            return merge_row_factors(parts)
        case WeightedProducts():
            return WeightedProducts._make(map(sum, zip(*parts, strict=True)))
        case dict():
            keys = dict.fromkeys(key for part in parts for key in part)
            return {key: combine_partials([part.get(key) for part in parts]) for key in keys}
        case list() | tuple():
            return [combine_partials(items) for items in zip(*parts, strict=True)]
    return sum(parts)


def _merge_summaries(parts: Sequence[BlockSummary]) -> BlockSummary:
    """The merged second moments are the mean of those of `parts`, plus the second moments of their means."""
    total_weight = sum(part.weight for part in parts)
    fractions = np.array([part.weight for part in parts]) / total_weight
    # Each field gains a first axis with an entry per part.
    stacked = ColumnSummary._make(map(np.array, zip(*(part.summary for part in parts), strict=True)))
    x_mean, x_deviations = _merge_means(stacked.x_mean, fractions)
    y_mean, y_deviations = _merge_means(stacked.y_mean, fractions)
    summary = ColumnSummary(
        x_mean=x_mean,
        x_variance=fractions @ (stacked.x_variance + x_deviations * x_deviations),
        y_mean=y_mean,
        y_variance=fractions @ (stacked.y_variance + y_deviations * y_deviations),
        correlations=np.tensordot(fractions, stacked.correlations, 1) + (y_deviations.T * fractions) @ x_deviations,
    )
    offset_mean = float(fractions @ [part.offset_mean for part in parts])
    return BlockSummary(sum(part.n_samples for part in parts), total_weight, offset_mean, summary)


def _merge_means(means: Matrix, fractions: Vector) -> tuple[Vector, Matrix]:
    """Return the mean of the rows of `means`, weighted by `fractions`, and each row's deviation from it."""
    shift = means[fractions.argmax()]  # keeps a constant column exactly constant
    mean_correction = fractions @ (means - shift)
    return shift + mean_correction, means - shift - mean_correction
