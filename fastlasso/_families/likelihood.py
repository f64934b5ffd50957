"""A family's loss on the rows of one target."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastlasso._families.base import Family
from fastlasso._kernels.losses.centring import subtract_weighted_sums
from fastlasso._kernels.losses.rows import LOSS, SUM_COUNT, ResponseRows
from fastlasso._numerics.cost_model import LOSS_TILE_HEIGHT
from fastlasso._tolerances import MIN_RELATIVE_VARIANCE
from fastlasso._types import Matrix, Vector


class LossSummary(NamedTuple):
    """Sums over the rows, with weights s, residuals r and variances v. Each is a float, or has an entry per model."""

    loss: Any
    """Half the mean deviance."""
    residual_sum: Any
    """sum s r"""
    hessian_weight_sum: Any
    """sum s v"""
    max_variance: Any
    """The largest v."""

    @property
    def intercept_step(self) -> float:
        """The norm, in the Hessian's metric, of a Newton step on the intercept alone."""
        return abs(self.residual_sum) / math.sqrt(self.hessian_weight_sum)


class RowTile(NamedTuple):
    row_start: int
    row_count: int
    rows: ResponseRows


class Likelihood:
    """`weights` sum to 1 over all rows of the data. `y_mean` sets the scale of a negligible variance."""

    def __init__(self, family: Family, y: Vector, offset: Vector | None, weights: Vector, y_mean: float) -> None:
        self.family = family
        if offset is None:
            offset = np.zeros(len(y))
        self.rows = ResponseRows(np.array(y), offset, weights, MIN_RELATIVE_VARIANCE * float(abs(y_mean) or 1))
        self.initial_sums = np.zeros(SUM_COUNT)
        """What the family's kernel adds to, so that the loss becomes half the mean deviance."""
        self.initial_sums[LOSS] = -(weights * family.compute_saturated_losses(y)).sum()

    @cached_property
    def tiles(self) -> list[RowTile]:
        """The rows in consecutive tiles, for which the family's kernel can be called separately."""
        y, offset, weights, min_variance = self.rows
        height = LOSS_TILE_HEIGHT if self.family.is_row_separable else len(y)
        tiles = []
        for row_start in range(0, len(y), height):
            span = slice(row_start, row_start + height)
            rows = ResponseRows(y[span], offset[span], weights[span], min_variance)
            tiles.append(RowTile(row_start, len(rows.y), rows))
        return tiles

    def evaluate_models(self, predictors: Matrix, intercepts: Vector, sums: Matrix) -> Matrix:
        """Replace each row of `predictors` by its weighted residuals s r, and fill `sums`. Return the weights s v."""
        hessian_weights = np.empty(predictors.shape)
        sums[:] = self.initial_sums
        self.family.evaluate_loss(self.rows, intercepts, predictors, hessian_weights, sums)
        return hessian_weights

    def evaluate_loss(self, predictor: Vector, intercept: float) -> tuple[LossSummary, Vector]:
        """Like `evaluate_models` for one model, but return the sums too."""
        sums = np.empty((1, SUM_COUNT))
        hessian_weights = self.evaluate_models(predictor[None], np.array([intercept], float), sums)
        sums[0, LOSS] = max(sums[0, LOSS], 0.0)
        return LossSummary(*sums[0].tolist()), hessian_weights[0]

    def compute_residuals(self, block: Matrix, intercepts: Vector, should_centre: bool) -> LossSummary:
        """Replace the first len(intercepts) columns of a padded block of predictors by s r, and return the sums.

        If `should_centre`, they are s (r - sum s r), whose product with X is that of s r with centred X.
        """
        intercepts = np.array(intercepts)
        sums = np.empty((len(intercepts), SUM_COUNT))
        sums[:] = self.initial_sums
        shape = (len(intercepts), self.tiles[0].row_count)
        residuals = np.empty(shape)
        hessian_weights = np.empty(shape)
        for row_start, row_count, rows in self.tiles:
            tile = block[row_start : row_start + row_count, : len(intercepts)].T
            residuals[:, :row_count] = tile
            self.family.evaluate_loss(rows, intercepts, residuals, hessian_weights, sums)
            tile[:] = residuals[:, :row_count]
        losses, residual_sums, hessian_weight_sums, max_variances = sums.T.copy()
        if should_centre:
            subtract_weighted_sums(block, self.rows.weights, residual_sums)
        return LossSummary(np.maximum(losses, 0.0), residual_sums, hessian_weight_sums, max_variances)
