"""Grids of alphas, and whether one is solved faster on the Gram of all columns."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._inputs import options
from fastlasso._numerics import cost_model
from fastlasso._numerics.memory import allocate_array
from fastlasso._numerics.plan import get_plan
from fastlasso._tolerances import EPSILON
from fastlasso._types import Vector

_WIDE_DEPTH = 1e-2  # the default `eps` if p >= n
_TALL_DEPTH = 1e-4
_STATISTICS_PER_MODEL = 16  # a generous count of the numbers that a path stores per alpha, coefficients aside


class Grid(NamedTuple):
    """Either explicit `values`, or `size` log-spaced alphas from an alpha_max that is not yet known."""

    size: int
    depth: float
    """The last alpha over the first."""
    values: Vector | None = None
    is_default: bool = False
    """Whether the caller set neither the values nor `eps`, so that the depth may adapt to the data."""

    def create_alphas(self, alpha_max: float) -> Vector:
        """Return the explicit values, or alpha_max * depth^(i / (size - 1)) for each index i."""
        if self.values is not None:
            return self.values
        first_alpha = alpha_max or EPSILON  # with nothing to penalise, every alpha gives the same model
        return first_alpha * self.depth ** (np.arange(self.size, dtype=float) / max(self.size - 1, 1))


def create_explicit_grid(alphas: Vector) -> Grid:
    """Return the grid of descending `alphas`."""
    return Grid(len(alphas), alphas[-1] / alphas[0] if alphas[0] else 0.0, alphas)


def check_grid(alphas: Any, eps: Any, design: Design) -> Grid:
    """Return the grid for the options `alphas` and `eps` of `lasso_path`."""
    if not isinstance(alphas, numbers.Number):
        if eps is not None:
            raise ValueError("eps sets the end of a generated grid, but alphas lists its own values. Drop one of them.")
        return create_explicit_grid(options.check_alphas(alphas))
    if not isinstance(alphas, numbers.Integral):
        raise TypeError(f"alphas must be a count or a list of values, not {alphas!r}. For one alpha, call lasso.")
    size = options.check_integer("alphas", alphas)
    # Fail before any work if the result cannot be stored.
    allocate_array((size, _STATISTICS_PER_MODEL), "The statistics of a path of that length", "Ask for fewer alphas.")
    if eps is None:
        return Grid(size, _WIDE_DEPTH if design.column_count >= design.n_samples else _TALL_DEPTH, is_default=True)
    return Grid(size, options.check_real("eps", eps, 0.0, 1.0, exclude_low=True))


def should_use_gram(design: Design, grid: Grid, path_count: int, is_gram_needed: bool = False) -> bool:
    """Return whether to solve `path_count` paths on the Gram of all columns, in place of working sets.

    `is_gram_needed` means that the result will need this Gram in any case.
    """
    column_count = design.column_count
    if not design.response.family.is_least_squares or column_count**2 > design.max_gram_entries:
        return False
    forced = get_plan().use_gram
    if forced is not None:
        return forced
    if is_gram_needed:
        return True
    pass_seconds = design.pass_seconds
    if cost_model.is_gram_mostly_active(design.n_samples, column_count, grid.depth, pass_seconds):
        return True
    column_seconds = design.estimate_column_seconds(cost_model.TYPICAL_WORKING_SET_SIZE // 2)
    path_seconds = cost_model.estimate_working_set_path_seconds(column_count, grid.size, pass_seconds, column_seconds)
    return design.gram_seconds < path_count * path_seconds
