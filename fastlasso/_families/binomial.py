"""Logistic regression, on two classes or on proportions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._families.base import Classes, Family
from fastlasso._inputs.arrays import read_targets
from fastlasso._inputs.labels import find_distinct_labels, read_labels
from fastlasso._inputs.tables import get_category_order
from fastlasso._kernels.losses.binomial import evaluate_binomial_loss
from fastlasso._kernels.losses.rows import ResponseRows
from fastlasso._types import Matrix, Vector


class Binomial(Family):
    """l = log(1 + exp(eta)) - y eta for 0 <= y <= 1, with the logit link."""

    name = "binomial"
    has_canonical_link = True
    has_classes = True
    has_strata = True
    metric_names = (*Family.metric_names, "class", "auc")

    def read_response(self, y: Any, row_count: int) -> tuple[Matrix, Classes]:
        if y is None:
            return super().read_response(y, row_count)
        return encode_binomial(read_labels(y, "y"), get_category_order(y), row_count)

    def compute_null_intercept(self, y_mean: float) -> float:
        if not 0 < y_mean < 1:
            raise ValueError(
                "y has only one class in the rows being fitted, so the binomial intercept would be infinite."
            )
        return math.log(y_mean / (1 - y_mean))

    def compute_mean(self, linear_predictor: Matrix) -> Matrix:
        return scipy.special.expit(linear_predictor)

    def compute_losses(self, y: Matrix, linear_predictor: Matrix) -> Matrix:
        return np.logaddexp(0.0, linear_predictor) - y * linear_predictor

    def compute_saturated_losses(self, y: Matrix) -> Matrix:
        return scipy.special.entr(y) + scipy.special.entr(1 - y)

    def evaluate_loss(
        self, rows: ResponseRows, intercepts: Vector, predictors: Matrix, hessian_weights: Matrix, sums: Matrix
    ) -> None:
        evaluate_binomial_loss(rows, intercepts, predictors, hessian_weights, sums)

    def compute_strata(self, y: Matrix) -> Matrix:
        return y

    def select_fittable_folds[Key](self, training_means: Mapping[Key, Vector], classes: Classes) -> list[Key]:
        """Return all folds. A class that is absent from a fold's training rows is an error."""
        labels = classes or (0, 1)
        for key, mean in training_means.items():
            if mean.min() <= 0 or mean.max() >= 1:
                absent_label = labels[1] if mean.min() <= 0 else labels[0]
                raise ValueError(
                    f"Class {absent_label!r} is absent from the training rows of fold {key}, so y has only one class "
                    "there. Each class needs rows of positive weight in at least two folds."
                )
        return list(training_means)


def encode_binomial(labels: np.ndarray, category_order: Sequence[Any], row_count: int) -> tuple[Matrix, Classes]:
    """Return proportions, and the two classes if there are any: in `category_order` if it has both, else sorted."""
    if category_order:
        present = set(find_distinct_labels(labels).tolist())
        classes = [category for category in category_order if category in present]
        if len(classes) == len(present) == 2:
            return _encode_classes(labels, classes, row_count)
    if labels.dtype.kind not in "OSUT":
        proportions = read_targets(labels, row_count)
        if proportions.min() >= 0 and proportions.max() <= 1:
            if ((proportions != 0) & (proportions != 1)).any():
                return proportions, None
            return proportions, (labels.dtype.type(0).item(), labels.dtype.type(1).item())
    return _encode_classes(labels, find_distinct_labels(labels).tolist(), row_count)


def _encode_classes(labels: np.ndarray, classes: list[Any], row_count: int) -> tuple[Matrix, Classes]:
    if len(classes) != 2:
        description = "only one class" if len(classes) == 1 else f"{len(classes)} distinct values"
        raise ValueError(f"family='binomial' needs two labels, or proportions from 0 to 1, but y has {description}.")
    return read_targets(labels == classes[1], row_count), (classes[0], classes[1])
