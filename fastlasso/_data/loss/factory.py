"""Choosing the loss that suits a working set, and evaluating it at single models."""

import numpy as np

from fastlasso._data.design import Design, WorkingSet
from fastlasso._data.gathered_working_set import GatheredWorkingSet
from fastlasso._data.loss.base import WorkingSetLoss
from fastlasso._data.loss.blocks import BlockLoss
from fastlasso._data.loss.gathered import DenseLoss, GatheredLoss
from fastlasso._data.row_blocks.design import BlockWorkingSet
from fastlasso._kernels.losses.rows import LOSS, SUM_COUNT
from fastlasso._storage.dense_columns import DenseColumns
from fastlasso._types import Indices, Matrix, Vector


def create_loss(working_set: WorkingSet, target: int) -> WorkingSetLoss:
    if isinstance(working_set, BlockWorkingSet):
        return BlockLoss(working_set, target)
    assert isinstance(working_set, GatheredWorkingSet)
    if isinstance(working_set.gathered, DenseColumns):
        return DenseLoss(working_set, target, working_set.gathered.values)
    return GatheredLoss(working_set, target)


def compute_intercept_loss(design: Design, target: int, intercept: float) -> float:
    """Return half the mean deviance of the model with this intercept and no column."""
    sums = np.empty((1, SUM_COUNT))
    no_columns = np.empty((1, 0))
    create_loss(design.create_working_set(), target).evaluate_models(
        no_columns, np.array([intercept]), no_columns, sums
    )
    return max(sums.item(LOSS), 0.0)


def compute_hessian(working_set: WorkingSet, target: int, coef: Vector, intercept: float, indices: Indices) -> Matrix:
    """Return the Hessian at one model on the working columns at `indices`, with any intercept minimised out."""
    hessian = create_loss(working_set, target).create_hessian(coef, intercept, indices)
    return hessian.working_set.gram[: len(indices), : len(indices)]
