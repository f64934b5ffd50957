"""The resamples of a cross-validation: the folds that `cv` describes, less those that cannot be fitted or scored."""

from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.row_blocks.block import FoldKey
from fastlasso._data.row_blocks.design import BlockDesign
from fastlasso._data.rows import RowDesign
from fastlasso._data.validation.folds import (
    Fold,
    check_fold_count,
    check_test_weight,
    check_training_weight,
    create_folds,
)
from fastlasso._data.validation.metrics import Metric
from fastlasso._resampling.resamples import DaskResamples, Resamples, RowResamples
from fastlasso._types import Matrix, Vector
lazy from fastlasso._data.row_blocks.dask_blocks import DaskBlocks


def create_cv_resamples(
    design: Design, splitter_data: tuple[Any, Any], cv: Any, seed: Any, cv_groups: Any, metric: Metric
) -> Resamples:
    """Return the folds of `design`. `splitter_data` is the (X, y) that `cv.split` receives.

    Continue with the `design` of the result: for Dask it is a new one, which caches the pass that was made here.
    """
    if isinstance(design, RowDesign):
        strata = design.response.family.compute_strata(design.y)
        folds = create_folds(cv, seed, cv_groups, splitter_data, design.sample_weight, strata)
        folds = _select_fittable_folds(design, folds)
        if metric.needs_both_classes:
            folds = _select_two_class_folds(design, folds)
        return RowResamples(design, folds)
    if not isinstance(design, BlockDesign):
        raise ValueError("Cross-validation holds out rows, and Moments has none. Use Path.select or ridge_gcv.")
    if not metric.is_additive:
        raise ValueError(
            "loss='auc' and callable losses need all predictions of a test fold in one process, but Dask keeps the "
            "rows on its workers. Use 'deviance', 'mse', 'mae' or 'class'."
        )
    assert isinstance(design.blocks, DaskBlocks)
    design = BlockDesign(design.blocks.assign_folds(cv, seed, cv_groups, splitter_data))
    keys = list(design.test_weights)
    if isinstance(cv, int | np.integer):
        check_fold_count(int(cv), design.n_samples)
    check_test_weight(len(keys))
    return DaskResamples(design, _select_fittable_keys(design, keys))


def _select_fittable_folds(design: RowDesign, folds: list[Fold]) -> list[Fold]:
    """Return the folds whose training rows give a finite intercept."""
    if not _has_glm_intercept(design):
        return folds
    means = {
        index: _compute_mean(design.y, fold.compute_train_weights(design.sample_weight))
        for index, fold in enumerate(folds)
    }
    return [folds[index] for index in design.response.family.select_fittable_folds(means, design.response.classes)]


def _select_two_class_folds(design: RowDesign, folds: list[Fold]) -> list[Fold]:
    """Return the folds whose test rows have both classes in every target."""
    selected = []
    for fold in folds:
        mean = _compute_mean(design.y[fold.test], design.sample_weight[fold.test])
        if mean.min() > 0 and mean.max() < 1:
            selected.append(fold)
    if not selected:
        raise ValueError("loss='auc' needs a test fold with both classes. Use fewer folds, or another loss.")
    return selected


def _select_fittable_keys(design: BlockDesign, keys: list[FoldKey]) -> list[FoldKey]:
    """Return the Dask folds whose training rows have weight, and give a finite intercept.

    Gaussian folds that partition the rows need no pass: each trains on the test rows of the others.
    """
    if not design.blocks.disjoint_fold_count:
        keys = [key for key in keys if key in design.fold_summaries]
    elif len(keys) == 1:
        keys = []
    check_training_weight(len(keys))
    if not _has_glm_intercept(design):
        return keys
    means = {key: design.fold_summaries[key].summary.y_mean for key in keys}
    return design.response.family.select_fittable_folds(means, design.response.classes)


def _has_glm_intercept(design: Design) -> bool:
    return design.fit_intercept and not design.response.family.is_least_squares


def _compute_mean(y: Matrix, weights: Vector) -> Vector:
    """Return the weighted mean of each target, which is exact for a constant one."""
    shift = y[weights.argmax()]
    return shift + weights.dot(y - shift) / weights.sum()
