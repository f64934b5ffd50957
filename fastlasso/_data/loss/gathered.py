"""The loss on working columns that are held in memory."""

import numpy as np

from fastlasso._data.gathered_working_set import GatheredWorkingSet
from fastlasso._data.loss.base import Hessian, WorkingSetLoss, create_hessian_from_products
from fastlasso._kernels.losses.dense_hessian import add_weighted_products
from fastlasso._kernels.losses.dense_products import correlate_models, multiply_models
from fastlasso._kernels.losses.rows import HESSIAN_WEIGHT_SUM, SUM_COUNT
from fastlasso._kernels.matrix.layout import transpose_to_lanes
from fastlasso._kernels.newton.state import MAX_BATCH_SIZE
from fastlasso._numerics.cost_model import estimate_loss_seconds, should_keep_hessian_columns
from fastlasso._numerics.memory import ThreadLaneBuffer, allocate_array
from fastlasso._numerics.plan import choose_route, get_plan
from fastlasso._types import Indices, Matrix, Vector

_NO_SCALE = np.empty(0)
_block_buffer = ThreadLaneBuffer()


class GatheredLoss(WorkingSetLoss):
    """For any storage, through the products of its gathered columns."""

    hessian_weights: Matrix
    """s v in the last evaluation, with a row per model."""

    def __init__(self, working_set: GatheredWorkingSet, target: int) -> None:
        self._working_set = working_set
        self._likelihood = working_set.design.likelihoods[target]
        if working_set.gathered.is_centred:
            self.column_means = np.zeros(len(working_set.columns))
        else:
            self.column_means = working_set.design.summary.x_mean[working_set.columns] - working_set.shift

    def evaluate_models(self, coefs: Matrix, intercepts: Vector, gradients: Matrix, sums: Matrix) -> None:
        gathered = self._working_set.gathered
        model_count = len(intercepts)
        block = _block_buffer.reserve_block(len(self._likelihood.rows.y), model_count)
        gathered.multiply(coefs[:model_count], block)
        residuals = np.ascontiguousarray(block.T[:model_count])
        self.hessian_weights = self._likelihood.evaluate_models(residuals, intercepts, sums)
        if model_count > 1:  # a single model's residuals are a view of the block
            transpose_to_lanes(residuals, 0, model_count, _NO_SCALE, block)
        gradients[:model_count] = gathered.correlate(block).T[:model_count]

    def create_hessian(self, coef: Vector, intercept: float, indices: Indices, has_ridge: bool = False) -> Hessian:
        sums = np.empty((1, SUM_COUNT))
        predictor = self._working_set.gathered.multiply(coef[None]).reshape(1, -1)
        hessian_weights = self._likelihood.evaluate_models(predictor, np.array((intercept,)), sums)
        weight_sum = sums.item(HESSIAN_WEIGHT_SUM)
        weighted = self._working_set.select_columns(indices, hessian_weights[0], weight_sum)
        return Hessian(weighted, weighted.centre, weight_sum)

    def estimate_evaluation_seconds(self, model_count: int) -> float:
        gathered = self._working_set.gathered
        return estimate_loss_seconds(
            len(self._likelihood.rows.y), gathered.entry_count, gathered.is_sparse, model_count
        )


class DenseLoss(GatheredLoss):
    """For dense `columns` = Z'. It reads them once, as each tile of rows stays in the cache for both products."""

    def __init__(self, working_set: GatheredWorkingSet, target: int, columns: Matrix) -> None:
        super().__init__(working_set, target)
        self._columns = columns
        self._tiles = self._likelihood.tiles
        tile_shape = (MAX_BATCH_SIZE, self._tiles[0].row_count)
        self._tile_predictors = np.empty(tile_shape)
        self._tile_weights = np.empty(tile_shape)

    def evaluate_models(self, coefs: Matrix, intercepts: Vector, gradients: Matrix, sums: Matrix) -> None:
        likelihood = self._likelihood
        predictors = self._tile_predictors
        model_count = len(intercepts)
        sums[:] = likelihood.initial_sums
        for row_start, row_count, rows in self._tiles:
            multiply_models(self._columns, row_start, row_count, model_count, coefs, predictors)
            likelihood.family.evaluate_loss(rows, intercepts, predictors, self._tile_weights, sums)
            correlate_models(self._columns, row_start, row_count, model_count, predictors, gradients)

    def create_hessian(self, coef: Vector, intercept: float, indices: Indices, has_ridge: bool = False) -> Hessian:
        size = len(indices)
        if has_ridge and choose_route(get_plan().use_dual, should_keep_hessian_columns(self._columns.shape[1], size)):
            return super().create_hessian(coef, intercept, indices)
        side = size | 1  # rows whose length is a power of 2 would share cache sets
        products = allocate_array((side, side), "The Hessian", "Stop at a larger alpha.", zeroed=True)
        column_sums = np.zeros(size)
        sums = np.zeros((1, SUM_COUNT))
        coefs = coef[None]
        intercepts = np.array((intercept,))
        for row_start, row_count, rows in self._tiles:
            multiply_models(self._columns, row_start, row_count, 1, coefs, self._tile_predictors)
            self._likelihood.family.evaluate_loss(rows, intercepts, self._tile_predictors, self._tile_weights, sums)
            weights = self._tile_weights[0, :row_count]
            add_weighted_products(self._columns, indices, row_start, weights, products, column_sums)
        weight_sum = sums.item(HESSIAN_WEIGHT_SUM)
        return create_hessian_from_products(self._working_set, indices, products, column_sums, weight_sum)
