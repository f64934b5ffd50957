"""The first and second moments of a set of weighted rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastlasso._numerics.memory import allocate_array
from fastlasso._numerics.threads import matmul
from fastlasso._serialization import StoredDataclass
from fastlasso._types import Indices, Mask, Matrix, Vector

_SUBSETS_PER_PRODUCT = 64  # bounds the memory for the deviations of the parts' means


@dataclass(frozen=True, eq=False)
class Scatter(StoredDataclass):
    """Moments of the columns [X | y], centred so that large offsets cost no digits.

    The covariance of columns u and v is sum s (u - mean u)(v - mean v) / sum s. No fit uses that of two targets.
    """

    n_samples: int
    """Rows of positive weight."""
    weight: float
    """The sum of the weights."""
    mean: Vector
    """Of X, then of y: shape (p + k,)."""
    covariance: Matrix
    """Of X: shape (p, p)."""
    cross_covariance: Matrix
    """Of y with X: shape (k, p)."""
    y_variance: Vector

    def take_columns(self, columns: Indices, targets: Indices) -> Scatter:
        """Return the moments of X[:, columns] and y[:, targets]."""
        return Scatter(
            self.n_samples,
            self.weight,
            self.mean[np.append(columns, len(self.covariance) + targets)],
            self.covariance[np.ix_(columns, columns)],
            self.cross_covariance[np.ix_(targets, columns)],
            self.y_variance[targets],
        )


def allocate_covariance(size: int) -> Matrix:
    """Return a size x size matrix of zeros, or raise TooLargeError."""
    hint = "Use lasso or lasso_path on the rows themselves, or fewer columns."
    return allocate_array((size, size), "The Gram matrix of all columns", hint, zeroed=True)


def merge_scatters(parts: Sequence[Scatter]) -> Scatter:
    """Return the moments of the union of disjoint sets of rows."""
    parts = [part for part in parts if part.weight > 0] or parts[:1]
    return parts[0] if len(parts) == 1 else _merge_subsets(parts, np.ones((1, len(parts)), bool))[0]


def merge_complements(parts: Sequence[Scatter]) -> list[Scatter]:
    """Return, for each part, the moments of all the others. They are merged: subtracting would cancel digits."""
    indices = np.arange(len(parts))
    complements = []
    for start in range(0, len(parts), _SUBSETS_PER_PRODUCT):
        complements += _merge_subsets(parts, indices[start : start + _SUBSETS_PER_PRODUCT, None] != indices)
    return complements


def _merge_subsets(parts: Sequence[Scatter], is_included: Mask) -> list[Scatter]:
    """Return the moments of the union of the parts that each row of `is_included` selects.

    The covariance of a union is the mean of its parts' covariances, plus the covariance of their means.
    """
    weights = is_included * [part.weight for part in parts]
    weight_sums = weights.sum(axis=1)
    sample_counts = is_included @ [part.n_samples for part in parts]
    fractions = weights / weight_sums[:, None]
    covariances = _average_arrays(fractions, [part.covariance for part in parts])
    cross_covariances = _average_arrays(fractions, [part.cross_covariance for part in parts])
    y_variances = _average_arrays(fractions, [part.y_variance for part in parts])

    part_means = np.array([part.mean for part in parts])
    shifts = part_means[fractions.argmax(axis=1)]  # keeps a constant column exactly constant
    deviations = part_means - shifts[:, None]  # by union, part and column
    corrections = np.einsum("up,upj->uj", fractions, deviations)
    deviations -= corrections[:, None]
    deviations *= np.sqrt(fractions)[:, :, None]
    x_deviations = deviations[:, :, : covariances.shape[1]]
    y_deviations = deviations[:, :, covariances.shape[1] :]
    for covariance, union_deviations in zip(covariances, x_deviations, strict=True):
        covariance += matmul(union_deviations.T, union_deviations)
    cross_covariances += np.einsum("upk,upj->ukj", y_deviations, x_deviations)
    y_variances += np.einsum("upk,upk->uk", y_deviations, y_deviations)
    means = shifts + corrections
    return [
        Scatter(
            sample_counts.item(u), weight_sums.item(u), means[u], covariances[u], cross_covariances[u], y_variances[u]
        )
        for u in range(len(is_included))
    ]


def _average_arrays(weights: Matrix, arrays: Sequence[Matrix]) -> Matrix:
    """Return sum_j weights[i, j] * arrays[j] for each row i of `weights`."""
    return matmul(weights, np.array([array.ravel() for array in arrays])).reshape(-1, *arrays[0].shape)
