"""Choosing the form of Design that suits the caller's X."""

from functools import partial
from typing import Any

from fastlasso._data.design import Design
from fastlasso._data.gram import GramDesign, ResampleStatistics, SufficientStatistics
from fastlasso._data.row_blocks.design import BlockDesign
from fastlasso._data.row_blocks.mapped import MappedDesign, is_tall_map
from fastlasso._data.rows import create_row_design
from fastlasso._families.base import Family
from fastlasso._families.registry import get_family
from fastlasso._inputs import options, tables
from fastlasso._inputs.arrays import check_positive_weight
from fastlasso._numerics.plan import choose_route, get_plan
lazy from fastlasso._data.row_blocks.dask_blocks import DaskBlocks


def create_design(
    X: Any, y: Any, sample_weight: Any, fit_intercept: Any, family: Any = "gaussian", offset: Any = None
) -> Design:
    """Return the design of X, with shapes, types, y and the weights checked. The first pass checks X's values."""
    fit_intercept = options.check_bool("fit_intercept", fit_intercept)
    family = get_family(family)
    if isinstance(X, SufficientStatistics):
        return _create_moments_design(X, y, sample_weight, fit_intercept, family, offset)
    if tables.is_dask(X):
        return BlockDesign(DaskBlocks(X, y, sample_weight, fit_intercept, family, offset))
    rows = create_row_design(X, y, sample_weight, fit_intercept, family, offset)
    check_positive_weight(rows.n_samples)
    if rows.storage.can_select_rows and choose_route(get_plan().use_row_blocks, is_tall_map(rows.storage)):
        return MappedDesign(rows)
    return rows


def _create_moments_design(
    moments: SufficientStatistics, y: Any, sample_weight: Any, fit_intercept: bool, family: Family, offset: Any
) -> Design:
    """Return the design of `moments`, or raise an error if an argument needs rows or means that they lack."""
    if y is not None:
        raise TypeError("Moments already holds y. Leave y out and name what follows, as in lasso(moments, alpha=0.1).")
    if sample_weight is not None:
        raise ValueError("Moments has no rows for sample_weight. Pass it to Moments.from_arrays or from_chunks.")
    if offset is not None:
        raise ValueError("Moments has no rows for an offset. Build the Moments from y - offset.")
    if not family.is_least_squares:
        raise ValueError(
            f"family={family.name!r} needs the rows, and Moments has none. Pass a memory map or a Dask array."
        )
    if fit_intercept and not moments.has_means:
        raise ValueError(
            "An intercept needs the means, and these Moments have none. Pass fit_intercept=False, or give x_mean and "
            "y_mean to Moments.from_gram (0 for data that was centred)."
        )
    source = partial(moments.create_source, fit_intercept) if isinstance(moments, ResampleStatistics) else None
    return GramDesign(moments.scatter, moments.n_features, fit_intercept, moments.column_names, source)
