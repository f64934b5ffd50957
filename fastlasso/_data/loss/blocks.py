"""The loss on working columns that stay in row blocks. A batch of models takes one pass."""

from functools import partial

import numpy as np

from fastlasso._data.loss.base import Hessian, WorkingSetLoss, create_hessian_from_products
from fastlasso._data.row_blocks.block import Block, GlobalMoments, ModelBatch
from fastlasso._data.row_blocks.design import BlockWorkingSet
from fastlasso._data.row_blocks.partials import WeightedProducts
from fastlasso._families.likelihood import LossSummary
from fastlasso._kernels.losses.rows import SUM_COUNT
from fastlasso._types import Indices, Matrix, Vector


class BlockLoss(WorkingSetLoss):
    """If a Hessian costs less than a pass, each evaluation also computes that of its middle model."""

    def __init__(self, working_set: BlockWorkingSet, target: int) -> None:
        design = working_set.design
        size = len(working_set)
        self._working_set = working_set
        self._target = target
        self.column_means = design.summary.x_mean[working_set.columns] - working_set.shift
        self._is_hessian_cheap = size * design.estimate_column_seconds(size // 2) < design.pass_seconds
        self._cached_products: WeightedProducts | None = None
        self._cached_model = np.empty(0)
        """The coefficients and intercept of `_cached_products`."""

    def evaluate_models(self, coefs: Matrix, intercepts: Vector, gradients: Matrix, sums: Matrix) -> None:
        coefs = coefs[: len(intercepts)]
        hessian_indices = np.arange(coefs.shape[1]) if self._is_hessian_cheap else None
        block_gradients, summary, self._cached_products = self._run_pass(coefs, intercepts, hessian_indices)
        middle = len(coefs) // 2
        self._cached_model = np.append(coefs[middle], intercepts[middle])
        gradients[: len(coefs)] = block_gradients
        sums[:] = np.transpose(summary)

    def create_hessian(self, coef: Vector, intercept: float, indices: Indices, has_ridge: bool = False) -> Hessian:
        cached = self._cached_products
        if cached is not None and np.array_equal(np.append(coef, intercept), self._cached_model):
            gram, column_sums, weight_sum = cached
            products = WeightedProducts(gram[np.ix_(indices, indices)], column_sums[indices], weight_sum)
        else:
            _, _, products = self._run_pass(coef[None], np.array([intercept]), indices)
        gram, column_sums, weight_sum = products
        return create_hessian_from_products(self._working_set, indices, gram, column_sums, weight_sum)

    def estimate_evaluation_seconds(self, model_count: int) -> float:
        return self._working_set.design.pass_seconds

    def estimate_hessian_seconds(self, hessian: Hessian) -> float:
        return 0.0 if self._is_hessian_cheap else super().estimate_hessian_seconds(hessian)

    def _run_pass(
        self, coefs: Matrix, intercepts: Vector, hessian_indices: Indices | None
    ) -> tuple[Matrix, LossSummary, WeightedProducts]:
        design = self._working_set.design
        batch = self._working_set.create_batch(coefs, self._target, intercepts.copy())
        return design.blocks.reduce(partial(_evaluate_block, design.global_moments, batch, hessian_indices))


def _evaluate_block(
    moments: GlobalMoments, batch: ModelBatch, hessian_indices: Indices | None, block: Block
) -> tuple[Matrix, LossSummary, WeightedProducts | None]:
    """Return one block's terms of the gradients and sums, and of the middle model's Hessian on `hessian_indices`."""
    model_count = len(batch.coefs)
    centred = block.gather_columns(moments, batch.columns)
    lanes = centred.gathered.multiply(batch.coefs)
    residuals = lanes.T[:model_count].copy()
    sums = np.empty((model_count, SUM_COUNT))
    intercepts = batch.intercepts + batch.coefs @ centred.mean_correction
    hessian_weights = block.create_likelihood(batch).evaluate_models(residuals, intercepts, sums)
    summary = LossSummary(*sums.T)
    lanes[:, :model_count] = residuals.T
    gradients = centred.gathered.correlate(lanes).T[:model_count] + np.outer(
        summary.residual_sum, centred.mean_correction
    )
    if hessian_indices is None:
        return gradients, summary, None
    if len(hessian_indices) < len(batch.columns):
        centred = block.gather_columns(moments, batch.columns[hessian_indices])
    return gradients, summary, centred.compute_products(hessian_weights[model_count // 2], 0)
