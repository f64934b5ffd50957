"""Assignment of whole groups of rows to folds of similar size and class composition."""

import numpy as np

from fastlasso._tolerances import FOLD_LOAD_TIE_BREAK, MIN_POSITIVE_VALUE
from fastlasso._types import Indices, Matrix, Vector

_MAX_GREEDY_GROUPS = 5000  # the remaining, smaller groups are assigned in rotation


def assign_groups(fold_count: int, seed: int, groups: Indices, weights: Vector, strata: Matrix | None) -> Indices:
    """Return each row's fold index, given its group index. Only rows of positive weight count towards the balance."""
    class_counts = _count_classes(groups, weights, strata)
    group_count = np.count_nonzero(class_counts.any(axis=1))
    if group_count < fold_count:
        raise ValueError(
            f"cv={fold_count} folds need as many groups of positive weight, but cv_groups has {group_count}."
        )
    fractions = class_counts / np.maximum(class_counts.sum(axis=0), MIN_POSITIVE_VALUE)
    # Largest first, so that small groups even out the loads. The random factor lets `seed` vary the folds.
    order = np.argsort(-fractions.max(axis=1) * np.random.default_rng(seed).uniform(0.5, 1.0, len(fractions)))
    large_groups, small_groups = np.split(order, [max(_MAX_GREEDY_GROUPS, fold_count)])
    fold_indices = np.empty(len(fractions), np.int64)
    fold_indices[small_groups[np.lexsort(fractions[small_groups].T)]] = np.arange(len(small_groups)) % fold_count
    loads = np.zeros((fold_count, 2))  # the fraction of each class that is in each fold
    np.add.at(loads, fold_indices[small_groups], fractions[small_groups])
    for group in large_groups:
        fold_index = (loads @ (fractions[group] + FOLD_LOAD_TIE_BREAK)).argmin()  # the least increase of sum(loads^2)
        fold_indices[group] = fold_index
        loads[fold_index] += fractions[group]
    return fold_indices[groups]


def _count_classes(groups: Indices, weights: Vector, strata: Matrix | None) -> Matrix:
    """Return each group's count of negative and of positive rows, by the first stratum. With none, all are negative."""
    is_weighted = weights > 0
    positives = np.where(is_weighted, 0.0 if strata is None else strata[:, 0], 0.0)
    negatives = np.where(is_weighted, 1.0 - positives, 0.0)
    return np.column_stack((np.bincount(groups, negatives), np.bincount(groups, positives)))
