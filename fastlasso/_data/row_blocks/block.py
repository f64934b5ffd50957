"""One block of rows, and its term of each sum over rows. This code runs on the worker that holds the block.

All blocks and folds use the columns Z = X - mean, with the mean of the whole data, so that their terms can be added.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.row_blocks.partials import BlockSummary, WeightedProducts
from fastlasso._data.row_factor import FactorRequest, RowData, RowFactor, compute_row_factor
from fastlasso._data.rows import RowDesign
from fastlasso._data.validation.folds import Fold
from fastlasso._data.validation.metrics import Metric
from fastlasso._data.validation.validation_set import LinearModels
from fastlasso._families.likelihood import Likelihood, LossSummary
from fastlasso._storage.base import GatheredMatrix
from fastlasso._storage.scatter import Scatter
from fastlasso._types import Indices, Matrix, Vector

type FoldKey = Any
"""A fold's index or label, or None for all the rows."""


class GlobalMoments(NamedTuple):
    """The column means and variances of the whole data."""

    mean: Vector
    variance: Vector


class TrainingTotals(NamedTuple):
    """The total weight and the mean of y in the training rows of one fold, over all blocks."""

    key: FoldKey
    weight: float
    y_mean: Vector


class ModelBatch(NamedTuple):
    """The models Z[:, columns] coefs[i] + intercepts[i], to be evaluated on the training rows of one fold."""

    totals: TrainingTotals
    columns: Indices
    coefs: Matrix
    intercepts: Vector
    target: int | slice | None
    """As in GradientRequest."""
    is_glm: bool
    """If False, the loss is least squares on y - totals.y_mean."""


class GramRequest(NamedTuple):
    """The products of Z[:, columns] with Z[:, columns[first:]], in the training rows of one fold."""

    totals: TrainingTotals
    columns: Indices
    first: int


class Block:
    """The `rows` of one block, and the `folds` restricted to them."""

    def __init__(self, rows: RowDesign, folds: dict[FoldKey, Fold]) -> None:
        self.rows = rows
        self.folds = folds

    def get_fold(self, key: FoldKey) -> Fold:
        """A fold that is absent from `folds` has no test rows in this block."""
        return self.folds.get(key, Fold(np.empty(0, np.int64)))

    def compute_training_weights(self, key: FoldKey) -> Vector:
        weights = self.rows.sample_weight
        return weights if key is None else self.get_fold(key).compute_train_weights(weights)

    def find_training_rows(self, key: FoldKey) -> Indices:
        return self.get_fold(key).get_train_rows(len(self.rows.y))

    def _create_training_design(self, key: FoldKey) -> RowDesign | None:
        """Return the training rows of fold `key`, or None if their weight is 0."""
        rows = self.rows
        weights = self.compute_training_weights(key)
        design = RowDesign(rows.storage, rows.y, weights, rows.fit_intercept, rows.names, rows.response, rows.offset)
        if design.n_samples:
            return design
        rows.storage.check_finite(rows.names)  # no sum will read these rows and detect a NaN
        return None

    def summarise_folds(self, keys: Sequence[FoldKey]) -> dict[FoldKey, BlockSummary]:
        """Return the summary of the training rows of each fold in `keys` that has weight in this block."""
        summaries = {}
        for key in keys:
            design = self._create_training_design(key)
            if design is not None:
                summaries[key] = BlockSummary(design.n_samples, design.total_weight, design.offset_mean, design.summary)
        return summaries

    def summarise_block(self) -> tuple[BlockSummary | None, dict[FoldKey, float]]:
        """Return the summary of all rows, or None if they have no weight, and the weight of each fold's test rows."""
        weights = self.rows.sample_weight
        test_weights = {key: float(weights[fold.test].sum()) for key, fold in self.folds.items()}
        return self.summarise_folds([None]).get(None), test_weights

    def compute_training_scatter(self, key: FoldKey) -> Scatter | None:
        design = self._create_training_design(key)
        return None if design is None else design.compute_gram_design().scatter

    def compute_test_scatters(self) -> dict[FoldKey, Scatter]:
        """Return the moments of the test rows of each fold that has test weight in this block."""
        rows = self.rows
        if rows.n_samples < len(rows.y):
            rows.storage.check_finite(rows.names)  # the sums skip rows of weight 0
        test_rows = {key: fold.test for key, fold in self.folds.items() if rows.sample_weight[fold.test].any()}
        return dict(zip(test_rows, rows.compute_scatters(list(test_rows.values())), strict=True))

    def sum_test_losses(self, key: FoldKey, models: LinearModels, metric: Metric) -> Matrix:
        """Return the weighted sums, not the means, of `metric` over the test rows of fold `key`."""
        test_rows = np.arange(len(self.rows.y)) if key is None else self.get_fold(key).test
        validation_set = self.rows.create_validation_set(test_rows)
        return validation_set.total_weight * validation_set.compute_metric(models, metric)

    def compute_gradients(
        self, moments: GlobalMoments, batches: Sequence[ModelBatch]
    ) -> list[tuple[Matrix, LossSummary]]:
        """Return, for each of `batches`, Z'Sr over all columns and the loss sums, with a column or entry per model."""
        storage = self.rows.storage.with_shift(moments.mean, moments.variance)
        mean_correction = (0.0 if storage.shift is None else storage.shift) - moments.mean
        results = []
        for batch in batches:
            centred = CentredColumns(storage.create_gathered_matrix(moments.mean), moments, batch.columns)
            residuals, loss_summary = self._compute_residuals(centred, batch)
            gradient = storage.correlate(residuals)[:, : len(batch.coefs)]
            results.append((gradient + np.outer(mean_correction, loss_summary.residual_sum), loss_summary))
        return results

    def compute_grams(self, moments: GlobalMoments, requests: Sequence[GramRequest]) -> list[WeightedProducts]:
        results = []
        for request in requests:
            centred = self.gather_columns(moments, request.columns)
            results.append(centred.compute_products(self._compute_normalised_weights(request.totals), request.first))
        return results

    def create_likelihood(self, batch: ModelBatch) -> Likelihood:
        rows = self.rows
        weights = self._compute_normalised_weights(batch.totals)
        y_mean = float(batch.totals.y_mean[batch.target])
        return Likelihood(rows.response.family, rows.y[:, batch.target], rows.offset, weights, y_mean)

    def factor_rows(self, totals: TrainingTotals, request: FactorRequest) -> RowFactor:
        rows = self.rows
        weights = self._compute_normalised_weights(totals)
        return compute_row_factor(RowData(rows.storage, rows.y, weights, rows.offset, rows.response.family), request)

    def gather_columns(self, moments: GlobalMoments, columns: Indices) -> CentredColumns:
        storage = self.rows.storage.with_shift(moments.mean, moments.variance)
        return CentredColumns(storage.create_gathered_matrix(moments.mean), moments, columns)

    def _compute_normalised_weights(self, totals: TrainingTotals) -> Vector:
        """Return the training weights s, which sum to 1 over all blocks together."""
        return self.compute_training_weights(totals.key) / totals.weight

    def _compute_residuals(self, centred: CentredColumns, batch: ModelBatch) -> tuple[Matrix, LossSummary]:
        """Return Sr, with a column per model followed by padding, and the loss sums."""
        lanes = centred.gathered.multiply(batch.coefs)
        intercepts = batch.intercepts + batch.coefs @ centred.mean_correction
        if batch.is_glm:
            return lanes, self.create_likelihood(batch).compute_residuals(lanes, intercepts, should_centre=False)
        rows = self.rows
        model_count = len(batch.coefs)
        weights = self._compute_normalised_weights(batch.totals)
        design = RowDesign(rows.storage, rows.y - batch.totals.y_mean, weights, False, rows.names)
        design.normalised_weights = weights  # normalising within the block would make its sums incomparable
        lanes[:, :model_count] += intercepts
        losses = design.weigh_residuals(lanes, model_count, batch.target)
        return lanes, LossSummary(
            loss=losses,
            residual_sum=lanes[:, :model_count].sum(axis=0),
            hessian_weight_sum=np.full(model_count, weights.sum()),
            max_variance=np.ones(model_count),
        )


class CentredColumns:
    """Z[:, columns] = gathered + mean_correction. Sparse columns are not shifted, so their correction is -mean."""

    def __init__(self, gathered: GatheredMatrix, moments: GlobalMoments, columns: Indices) -> None:
        gathered.update_columns(None, columns)
        self.gathered = gathered
        self.mean_correction = gathered.shift - moments.mean[columns]

    def correlate_vector(self, vector: Vector) -> Vector:
        """Return Z' vector."""
        return self.gathered.correlate(vector[:, None])[:, 0] + self.mean_correction * vector.sum()

    def compute_products(self, weights: Vector, first: int) -> WeightedProducts:
        """Return the products under `weights` of all columns with those from index `first` on."""
        correction = self.mean_correction
        column_sums = self.correlate_vector(weights)
        weight_sum = float(weights.sum())
        gram = np.zeros((len(correction), len(correction)))
        self.gathered.compute_cross_products(first, weights, gram)
        gram = gram[:, first:].copy()
        if correction.any():
            # With Z = A + 1 c': Z'VZ = A'VA + c (Z'v)' + (A'v) c'.
            gathered_sums = column_sums - weight_sum * correction
            gram += np.outer(correction, column_sums[first:]) + np.outer(gathered_sums, correction[first:])
        return WeightedProducts(gram, column_sums, weight_sum)
