"""The design whose rows come in blocks, which are read in passes and are never in memory together."""

import weakref
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from fastlasso._data.design import ColumnSummary, Design, GradientRequest, GradientResult, WorkingSet
from fastlasso._data.gram import GramDesign
from fastlasso._data.row_blocks.base import RowBlocks, WeightTotals
from fastlasso._data.row_blocks.block import Block, FoldKey, GlobalMoments, GramRequest, ModelBatch, TrainingTotals
from fastlasso._data.row_blocks.partials import BlockSummary, WeightedProducts
from fastlasso._data.row_factor import FactorRequest, RowFactor
from fastlasso._data.validation.metrics import Metric
from fastlasso._data.validation.validation_set import LinearModels, ValidationSet
from fastlasso._families.likelihood import LossSummary
from fastlasso._inputs.arrays import check_positive_weight
from fastlasso._kernels.matrix.scatter import finish_covariance
from fastlasso._numerics import cost_model
from fastlasso._numerics.memory import TooLargeError
from fastlasso._storage.scatter import Scatter, merge_scatters
from fastlasso._types import Indices, Matrix, Vector

_MAX_GRAM_COLUMNS = 12_000
"""The limit for methods that need the whole Gram. The cost model never chooses one this large."""


class BlockDesign(Design):
    """All rows of `blocks`. A statistic is computed on first use, by a pass that also yields others, and is cached."""

    key: FoldKey = None
    """The fold whose training rows this design holds."""

    def __init__(self, blocks: RowBlocks) -> None:
        self.blocks = blocks
        self.root = self
        """The design of all rows, of which this one may be a fold."""
        self.column_count = blocks.column_count
        self.n_targets = blocks.n_targets
        self.fit_intercept = blocks.fit_intercept
        self.names = blocks.names
        self.response = blocks.response
        self.working_sets: weakref.WeakSet[BlockWorkingSet] = weakref.WeakSet()
        """Of this design and its folds, so that one pass can extend all their Grams."""

    @property
    def _estimated_row_count(self) -> float:
        return self.blocks.row_count or cost_model.estimate_block_row_count(self.blocks.block_count, self.column_count)

    @property
    def _can_start_with_gram(self) -> bool:
        """Whether the first pass may form the whole Gram, from which all other statistics follow."""
        is_gram_small = self.column_count**2 <= self.max_gram_entries
        return self.response.family.is_least_squares and is_gram_small and self.key is None

    @cached_property
    def test_scatters(self) -> dict[FoldKey, Scatter] | None:
        """The moments of each fold's test rows, if those partition the rows and the Grams fit in memory."""
        fold_count = self.blocks.disjoint_fold_count
        if not (fold_count and self._can_start_with_gram):
            return None
        if not cost_model.should_keep_fold_grams(fold_count, self.column_count, self.max_gram_entries):
            return None
        scatters = self.blocks.reduce(Block.compute_test_scatters)
        check_positive_weight(len(scatters))
        return scatters

    @cached_property
    def _gram_design(self) -> GramDesign:
        column_count = self.column_count
        if column_count > _MAX_GRAM_COLUMNS:
            raise TooLargeError(
                f"This method needs the Gram of all {column_count:,} columns, {8e-9 * column_count**2:,.1f} GB from "
                f"each block of rows, but the limit is {_MAX_GRAM_COLUMNS:,} columns. "
                "Use lasso or lasso_path (l1_ratio=0 is a ridge penalty), or load X into memory."
            )
        if self.test_scatters:
            scatter = merge_scatters(list(self.test_scatters.values()))
        else:
            scatter = self.blocks.reduce(partial(Block.compute_training_scatter, key=self.key))
        check_positive_weight(scatter is not None)
        return GramDesign(scatter, column_count, self.fit_intercept, self.names, source=self)

    def compute_gram_design(self) -> GramDesign:
        return self._gram_design

    @cached_property
    def _summary_and_test_weights(self) -> tuple[BlockSummary, dict[FoldKey, float]]:
        """The result of the first pass, where that does not form the Gram."""
        summary, test_weights = self.blocks.reduce(Block.summarise_block)
        check_positive_weight(summary is not None)
        return summary, test_weights

    @cached_property
    def _training_summary(self) -> BlockSummary:
        # Without the totals, the choice between Gram and working set has not been made, and is usually the Gram.
        if self._can_start_with_gram and (
            self.blocks.totals is None or cost_model.should_summarise_by_gram(self.gram_seconds, self.pass_seconds)
        ):
            gram = self._gram_design
            return BlockSummary(gram.n_samples, gram.total_weight, 0.0, gram.summary)
        summary, _ = self._summary_and_test_weights
        return summary

    @cached_property
    def test_weights(self) -> dict[FoldKey, float]:
        """The weight of each fold's test rows, if it is positive, in the order of the keys."""
        if self.test_scatters:
            weights = {key: scatter.weight for key, scatter in self.test_scatters.items()}
        else:
            _, weights = self._summary_and_test_weights
        return {key: weights[key] for key in sorted(weights) if weights[key] > 0}

    @cached_property
    def fold_summaries(self) -> dict[FoldKey, BlockSummary]:
        """The summary of each fold's training rows, if their weight is positive."""
        return self.blocks.reduce(partial(Block.summarise_folds, keys=list(self.test_weights)))

    @property
    def _totals(self) -> WeightTotals | BlockSummary:
        """The source of `n_samples` and `total_weight`, which needs no pass if the blocks know them."""
        if self.key is None and self.blocks.totals is not None:
            return self.blocks.totals
        return self._training_summary

    @cached_property
    def n_samples(self) -> int:  # type: ignore[override]
        return self._totals.n_samples

    @cached_property
    def total_weight(self) -> float:  # type: ignore[override]
        return self._totals.weight

    @cached_property
    def offset_mean(self) -> float:  # type: ignore[override]
        return self._training_summary.offset_mean

    @property
    def summary(self) -> ColumnSummary:
        return self._training_summary.summary

    @property
    def global_moments(self) -> GlobalMoments:
        return GlobalMoments(self.root.summary.x_mean, self.root.summary.x_variance)

    @property
    def training_totals(self) -> TrainingTotals:
        return TrainingTotals(self.key, self.total_weight, self.summary.y_mean)

    @property
    def pass_seconds(self) -> float:
        row_count = self._estimated_row_count
        return cost_model.estimate_block_pass_seconds(row_count, self.column_count, self.blocks.latency_seconds)

    @property
    def gram_seconds(self) -> float:
        cached = vars(self)
        if "_gram_design" in cached or cached.get("test_scatters"):
            return 0.0
        row_count = self._estimated_row_count
        product_seconds = cost_model.estimate_block_gram_seconds(row_count, self.column_count, self.blocks.block_count)
        return self.pass_seconds + product_seconds

    def estimate_column_seconds(self, size: int) -> float:
        return cost_model.estimate_block_column_seconds(self._estimated_row_count, size, self.blocks.block_count)

    @property
    def max_gram_entries(self) -> float:
        return cost_model.estimate_max_block_gram_entries(self._estimated_row_count, self.column_count)

    @property
    def paths_per_pass(self) -> int:
        return cost_model.estimate_block_paths_per_pass(self.column_count)

    def create_working_set(self) -> BlockWorkingSet:
        working_set = BlockWorkingSet(self)
        self.root.working_sets.add(working_set)
        return working_set

    def compute_gradients(self, requests: Sequence[GradientRequest]) -> list[GradientResult]:
        batches = []
        for request in requests:
            assert isinstance(request.working_set, BlockWorkingSet)
            batches.append(request.working_set.create_batch(request.coefs, request.target, request.intercepts))
        sums = self.blocks.reduce(partial(Block.compute_gradients, moments=self.global_moments, batches=batches))
        return [
            self._create_gradient_result(request, gradient, loss_summary)
            for request, (gradient, loss_summary) in zip(requests, sums, strict=True)
        ]

    def _create_gradient_result(self, request: GradientRequest, gradient: Matrix, sums: LossSummary) -> GradientResult:
        """Convert `gradient` from columns centred on the global mean to columns centred on the mean of the fold."""
        mean_difference = request.working_set.design.summary.x_mean - self.global_moments.mean
        gradient = gradient - np.outer(mean_difference, sums.residual_sum)
        losses = np.array(sums.loss)
        if request.intercepts is None:
            if self.fit_intercept:  # the rounding error of a large mean is a constant, which the intercept absorbs
                losses = np.maximum(losses - 0.5 * np.square(sums.residual_sum), 0.0)
            return GradientResult(gradient, losses)
        intercept_steps = np.zeros(len(losses))
        if self.fit_intercept:
            intercept_steps = np.abs(sums.residual_sum) / np.sqrt(sums.hessian_weight_sum)
        return GradientResult(gradient, losses, intercept_steps, np.array(sums.max_variance))

    def factor_rows(self, request: FactorRequest) -> RowFactor:
        return self.blocks.reduce(partial(Block.factor_rows, totals=self.training_totals, request=request))

    def compute_refined_gradient(self, coef: Vector, target: int) -> Vector:
        working_set = BlockWorkingSet(self)
        support = np.flatnonzero(coef)
        working_set.update_columns(None, support)
        (result,) = self.compute_gradients([GradientRequest(working_set, coef[None, support], int(target))])
        return np.where(self.summary.x_variance > 0, result.gradient[:, 0], 0.0)


class FoldDesign(BlockDesign):
    """The training rows of the fold `key` of `root`."""

    def __init__(self, root: BlockDesign, key: FoldKey) -> None:
        super().__init__(root.blocks)
        self.root = root
        self.key = key

    @cached_property
    def _training_summary(self) -> BlockSummary:
        if self.key not in self.root.fold_summaries:
            raise ValueError(f"Fold {self.key} of cv has no training rows of positive weight.")
        return self.root.fold_summaries[self.key]


class BlockWorkingSet(WorkingSet):
    """A working set whose columns stay in the blocks. Each extension of its Gram is a pass."""

    design: BlockDesign

    def __init__(self, design: BlockDesign) -> None:
        super().__init__(design)
        self._prefetched: WeightedProducts | None = None
        """The missing columns of the Gram, if a pass for another fold has computed them."""

    def update_columns(self, keep: Indices | None, new: Indices) -> None:
        super().update_columns(keep, new)
        self._prefetched = None

    @property
    def shift(self) -> Vector:
        return self.design.global_moments.mean[self.columns]

    def create_batch(self, coefs: Matrix, target: int | slice | None, intercepts: Vector | None) -> ModelBatch:
        """Return the models to send to the blocks. The arguments are as in GradientRequest."""
        is_glm = intercepts is not None
        if intercepts is None:  # least squares centres the columns on the mean of this fold
            intercepts = coefs @ (self.shift - self.design.summary.x_mean[self.columns])
        return ModelBatch(self.design.training_totals, self.columns, coefs.copy(), intercepts, target, is_glm)

    def _extend_gram(self, first: int) -> None:
        if self._prefetched is None:
            self._prefetch_products()
        assert self._prefetched is not None
        self._store_products(first, self._prefetched)
        self._prefetched = None

    def _prefetch_products(self) -> None:
        """Compute the missing columns of this Gram in one pass, and for least squares those of all other folds."""
        design = self.design
        working_sets = {self}
        if design.response.family.is_least_squares:
            working_sets.update(design.root.working_sets)
        incomplete = [other for other in working_sets if other._prefetched is None and other._gram_size < len(other)]
        requests = [GramRequest(other.design.training_totals, other.columns, other._gram_size) for other in incomplete]
        results = design.blocks.reduce(partial(Block.compute_grams, moments=design.global_moments, requests=requests))
        for working_set, products in zip(incomplete, results, strict=True):
            working_set._prefetched = products

    def _store_products(self, first: int, products: WeightedProducts) -> None:
        """Centre `products`, and write them to the Gram from column `first` on."""
        size = len(self)
        means = products.column_sums / products.weight_sum if self.design.fit_intercept else np.zeros(size)
        self._gram[:size, first:size] = products.gram
        finish_covariance(self._gram, first, means, products.weight_sum)


class BlockValidationSet(ValidationSet):
    """The test rows of the fold `key`, or all rows for None. Each evaluation is a pass."""

    def __init__(self, design: BlockDesign, key: FoldKey) -> None:
        self._blocks = design.blocks
        self._key = key
        self.total_weight = design.total_weight if key is None else design.test_weights[key]

    def compute_metric(self, models: LinearModels, metric: Metric) -> Matrix:
        sums = self._blocks.reduce(partial(Block.sum_test_losses, key=self._key, models=models, metric=metric))
        return sums / self.total_weight
