"""The per-column options that every penalised model shares: `standardize` and `penalty_factor`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.column_values import read_column_labels, read_column_numbers
from fastlasso._data.design import Design
from fastlasso._inputs import tables
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._types import Mask, Vector


class ColumnOptions(NamedTuple):
    """Checked options. None stands for the default: nothing standardised, every factor 1."""

    standardized: Mask | None
    factors: Vector | None

    def compute_scale(self, design: Design) -> Vector:
        """Return the scale such that the penalty acts on scale * coef: the standard deviation if standardised, or 1."""
        if self.standardized is None:
            return np.ones(design.column_count)
        variance = design.summary.x_variance
        return np.where(self.standardized & (variance > 0), np.sqrt(variance), 1.0)

    def find_usable(self, design: Design) -> Mask:
        """Return the columns that may have a coefficient: neither constant nor excluded by an infinite factor."""
        is_varying = design.summary.x_variance > 0
        return is_varying if self.factors is None else is_varying & (self.factors < np.inf)

    def create_parameters(
        self, design: Design, l1_ratio: float, bounds: tuple[Vector, Vector] | None
    ) -> PenaltyParameters:
        """Return the elastic net on coefficients in their original units: standardising only rescales its weights.

        l1 = l1_ratio * factor * scale and l2 = (1 - l1_ratio) * factor * scale^2. Unusable columns get bounds of 0.
        """
        variance = design.summary.x_variance
        is_usable = self.find_usable(design)
        scale = self.compute_scale(design)
        weights = scale if self.factors is None else np.where(is_usable, self.factors, 1.0) * scale
        if bounds is None:
            upper = np.where(is_usable, np.inf, 0.0)
            lower = 0.0 - upper  # negation would give -0.0
        else:
            lower = np.where(is_usable, bounds[0], 0.0)
            upper = np.where(is_usable, bounds[1], 0.0)
        l1 = weights if l1_ratio == 1 else l1_ratio * weights
        l2 = np.zeros(len(weights)) if l1_ratio == 1 else (1 - l1_ratio) * weights * scale
        return PenaltyParameters(l1, l2, lower, upper, np.sqrt(variance))


def check_column_options(
    design: Design, standardize: Any, penalty_factor: Any, data: tuple[Any, Any, Any]
) -> ColumnOptions:
    """Check both options. `data` is the (X, y, sample_weight) that a callable `penalty_factor` receives."""
    if callable(penalty_factor):
        X, y, sample_weight = data
        penalty_factor = call_penalty_factor(penalty_factor, X, y, sample_weight)
    factors = check_penalty_factors(penalty_factor, design)
    return ColumnOptions(_check_standardize(standardize, design), factors)


def call_penalty_factor(function: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> Any:
    """Call a callable `penalty_factor`. Rows in memory always come with weights, so that it need not test for None."""
    X, y, sample_weight = tables.collect_tables(X, y, sample_weight)
    if sample_weight is None and y is not None and not (tables.is_dask(X) or tables.is_dask(y)):
        sample_weight = np.ones(len(y))
    return function(X, y, sample_weight)


def check_penalty_factors(penalty_factor: Any, design: Design) -> Vector | None:
    """Return a factor per column, for a `penalty_factor` that is not callable."""
    if penalty_factor is None:
        return None
    factors = read_column_numbers("penalty_factor", penalty_factor, design, default=1.0)
    if factors.min() < 0:
        raise ValueError(f"penalty_factor is negative at column {factors.argmin()}. Factors must be 0 or more.")
    return factors


def _check_standardize(standardize: Any, design: Design) -> Mask | None:
    if isinstance(standardize, bool | np.bool_):
        return np.ones(design.column_count, bool) if standardize else None
    mask = np.asarray(read_column_labels("standardize", standardize, design, default=False))
    if mask.dtype != bool or mask.shape != (design.column_count,):
        raise ValueError(f"standardize must be True, False or a boolean mask of X's {design.column_count} columns.")
    return mask
