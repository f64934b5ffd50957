"""What proximal Newton needs from the data: the loss and its derivatives on a working set."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import Design, WorkingSet
from fastlasso._kernels.matrix.scatter import finish_covariance
from fastlasso._types import Indices, Matrix, Vector


class Hessian(NamedTuple):
    """The Hessian on some columns, with any intercept minimised out."""

    working_set: WorkingSet
    """Those columns under the Hessian weights. Its Gram is the Hessian."""
    means: Vector
    """Of the columns under those weights; 0 with no intercept."""
    weight_sum: float


class ComputedGram(WorkingSet):
    """A fixed set of columns, known only by their Gram."""

    def __init__(self, design: Design, columns: Indices, gram: Matrix) -> None:
        super().__init__(design)
        self.columns = columns
        self._gram = gram
        self._gram_size = len(columns)

    def _extend_gram(self, first: int) -> None:
        raise NotImplementedError("The columns of a ComputedGram cannot change.")


def create_hessian_from_products(
    working_set: WorkingSet, indices: Indices, products: Matrix, column_sums: Vector, weight_sum: float
) -> Hessian:
    """Return the Hessian on the columns Z at `indices`, from Z'v and the upper triangle of Z'VZ, in place."""
    design = working_set.design
    means = column_sums / weight_sum if design.fit_intercept else np.zeros(len(indices))
    finish_covariance(products, 0, means, weight_sum)
    return Hessian(ComputedGram(design, working_set.columns[indices], products), means, weight_sum)


class WorkingSetLoss(ABC):
    """One target's loss at the predictor Z coef + intercept, where Z is the working columns less their `shift`.

    It is valid until the working set changes.
    """

    column_means: Vector
    """Of Z, under the sample weights; 0 with no intercept."""

    @abstractmethod
    def evaluate_models(self, coefs: Matrix, intercepts: Vector, gradients: Matrix, sums: Matrix) -> None:
        """Fill `gradients` with Z'Sr, and `sums` as `_kernels/losses/rows.py` names them. Each has a row per model.

        `coefs` and `gradients` may have spare rows after the len(intercepts) models.
        The loss is half the mean deviance, up to a rounding error that may make it negative.
        """

    @abstractmethod
    def create_hessian(self, coef: Vector, intercept: float, indices: Indices, has_ridge: bool = False) -> Hessian:
        """Return the Hessian at one model, on the working columns at the ascending positions `indices`.

        If the penalty `has_ridge`, the dual solver may apply, which needs the weighted columns and not their Gram.
        """

    @abstractmethod
    def estimate_evaluation_seconds(self, model_count: int) -> float: ...

    def estimate_hessian_seconds(self, hessian: Hessian) -> float:
        """Return the time of `create_hessian` and its Gram, for the same columns as `hessian`."""
        return hessian.working_set.gram_seconds + self.estimate_evaluation_seconds(1)
