"""The least-angle paths of several targets, each stored at its own knots and interpolated at the others' on use.

With k targets of m knots each, the path has about k m models, so its dense arrays have k^2 m entries.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlasso._numerics.memory import allocate_array, make_read_only
from fastlasso._results.base import Immutable
from fastlasso._results.coefficients import SparseRows
from fastlasso._solvers.stepwise.interpolation import KnotInterpolator, interpolate_csr_rows
from fastlasso._types import Indices, Matrix, Vector

_BATCH_MODEL_COUNT = 128


def split_indices(models: np.ndarray) -> list[np.ndarray]:
    """Split model indices into batches, each of which expands to memory linear in the target count."""
    return [models[start : start + _BATCH_MODEL_COUNT] for start in range(0, len(models), _BATCH_MODEL_COUNT)]


@dataclass(frozen=True, eq=False)
class KnotIndex(Immutable):
    """Maps each model of the path to a segment of each target."""

    alphas: Vector
    """Of the models: descending, and no lower than the last knot of any target."""
    knot_alphas: Vector
    """The descending knots of target t are knot_alphas[target_starts[t] : target_starts[t + 1]]."""
    target_starts: Indices

    @property
    def target_count(self) -> int:
        return len(self.target_starts) - 1

    @cached_property
    def _sort_keys(self) -> Indices:
        """Ascending: target * (model count + 1) + the first model at or below the knot."""
        targets = np.repeat(np.arange(self.target_count), np.diff(self.target_starts))
        return targets * (len(self.alphas) + 1) + np.searchsorted(-self.alphas, -self.knot_alphas)

    def locate_models(self, models: Indices) -> KnotInterpolator:
        """Return the position among the knots of each (model, target), in row-major order."""
        keys = models[:, None] + np.arange(self.target_count) * (len(self.alphas) + 1)
        start_knots = np.maximum(self._sort_keys.searchsorted(keys, "right") - 1, self.target_starts[:-1])
        alphas = np.repeat(self.alphas[models], self.target_count)
        return KnotInterpolator(self.knot_alphas, alphas, start_knots.ravel())

    def split_models(self) -> list[Indices]:
        return split_indices(np.arange(len(self.alphas)))

    def expand_models(self, compute_rows: Callable[[Indices], Matrix], width: int, name: str) -> Matrix:
        """Return compute_rows(all models), which has `width` columns, in batches. `name` is for a MemoryError."""
        expanded = allocate_array((len(self.alphas), width), name, "Use path[i] or path.at(alpha).")
        for models in self.split_models():
            expanded[models] = compute_rows(models)
        return expanded

    def compute_model_ranges(self) -> tuple[Indices, Indices]:
        """Return, for each knot, the start and stop of the models in which it has a positive interpolation weight."""
        starts = np.searchsorted(-self.alphas, -np.roll(self.knot_alphas, 1), "right")
        stops = np.searchsorted(-self.alphas, -np.roll(self.knot_alphas, -1), "left")
        starts[self.target_starts[:-1]] = 0
        stops[self.target_starts[1:] - 1] = len(self.alphas)
        return starts, stops

    def compute_maxima(self, values: Vector) -> Vector:
        """Return, for each model, the largest of the `values` of the knots that it is interpolated from.

        Each range is the union of two of length 2^level. maxima[i] applies to the models i to i + 2^level - 1.
        """
        starts, stops = self.compute_model_ranges()
        levels = np.frexp(np.maximum(stops - starts, 0))[1] - 1
        maxima = np.full(len(self.alphas), -np.inf)
        for level in range(levels.max(), -1, -1):
            length = 1 << level
            maxima[length:] = np.maximum(maxima[length:], maxima[:-length])
            is_at_level = levels == level
            np.maximum.at(maxima, starts[is_at_level], values[is_at_level])
            np.maximum.at(maxima, stops[is_at_level] - length, values[is_at_level])
        return maxima


def create_knot_index(knot_alphas: Vector, knot_counts: Indices) -> KnotIndex:
    """Return the index with a model at each distinct knot, down to the alpha that every target reached."""
    target_starts = np.append(0, knot_counts.cumsum())
    last_alpha = knot_alphas[target_starts[1:] - 1].max()
    return KnotIndex(np.unique(knot_alphas[knot_alphas >= last_alpha])[::-1].copy(), knot_alphas, target_starts)


@dataclass(frozen=True, eq=False)
class KnotRows(Immutable):
    """The coefficients, with the methods of `SparseRows`. `knots` has a row for each knot of `index`."""

    index: KnotIndex
    knots: SparseRows

    def __len__(self) -> int:
        return len(self.index.alphas)

    def take_rows(self, models: Indices) -> SparseRows:
        """Return the interpolated coefficients of `models`, with the targets of each in one row."""
        interpolator = self.index.locate_models(models)
        knots = self.knots
        values, features, counts = interpolate_csr_rows(
            knots.values, knots.columns, knots.counts, interpolator.start_knots, interpolator.fractions
        )
        target_count = self.index.target_count
        offsets = np.repeat(np.tile(np.arange(target_count) * knots.width, len(models)), counts)
        starts = np.append(0, counts.cumsum()[target_count - 1 :: target_count])
        return SparseRows(values, features + offsets, starts, target_count * knots.width)

    def get_row(self, index: int) -> Vector:
        return self.take_rows(np.array([index])).get_row(0)

    def to_csr(self) -> sp.csr_array:
        return self.take_rows(np.arange(len(self))).to_csr()

    def to_dense(self) -> Matrix:
        width = self.index.target_count * self.knots.width
        return self.index.expand_models(lambda models: self.take_rows(models).to_dense(), width, "coefs")

    def compact_columns(self, feature_count: int) -> tuple[Indices, Matrix]:
        return self.take_rows(np.arange(len(self))).compact_columns(feature_count)

    def count_features(self, feature_count: int) -> Indices:
        """Return how many features each model uses: per feature, the union of its non-zero knots' model ranges."""
        stride = len(self) + 1
        offsets = self.knots.columns.astype(np.int64) * stride  # separates the ranges of different features
        knot_starts, knot_stops = self.index.compute_model_ranges()
        starts = np.repeat(knot_starts, self.knots.counts) + offsets
        stops = np.repeat(knot_stops, self.knots.counts) + offsets
        order = starts.argsort()
        stops = np.maximum.accumulate(np.maximum(stops, starts)[order])
        starts = np.maximum(starts[order], np.append(0, stops[:-1]))  # makes the ranges disjoint
        changes = np.bincount(starts % stride, minlength=stride) - np.bincount(stops % stride, minlength=stride)
        return changes.cumsum()[:-1]


@dataclass(frozen=True, eq=False)
class KnotValues(Immutable, ABC):
    """A statistic of shape (models, targets). `values` has an entry for each knot of `index`."""

    index: KnotIndex
    values: Vector

    @abstractmethod
    def _interpolate(self, interpolator: KnotInterpolator) -> Vector: ...

    def __getitem__(self, models: Any) -> Matrix:
        """Return the rows of a model index, or of an array of them."""
        interpolator = self.index.locate_models(np.atleast_1d(models))
        return self._interpolate(interpolator).reshape(*np.shape(models), self.index.target_count)

    @cached_property
    def expanded(self) -> Matrix:
        return make_read_only(
            self.index.expand_models(self.__getitem__, self.index.target_count, "A statistic of the path")
        )


class KnotIntercepts(KnotValues):
    def _interpolate(self, interpolator: KnotInterpolator) -> Vector:
        return interpolator.interpolate_linear(self.values)


class KnotDeviances(KnotValues):
    def _interpolate(self, interpolator: KnotInterpolator) -> Vector:
        return interpolator.interpolate_losses(self.values)


@dataclass(frozen=True, eq=False)
class KnotCounts(KnotValues):
    """A piecewise constant statistic, such as the number of active columns."""

    segment_values: Vector
    """The constant value strictly between each knot and the next."""

    def _interpolate(self, interpolator: KnotInterpolator) -> Vector:
        return np.where(
            interpolator.fractions > 0,
            self.segment_values[interpolator.start_knots],
            self.values[interpolator.start_knots],
        )


class ExpandingField:
    """A dataclass field that may be set to KnotValues, and is read as an array. vars(instance) has the stored form."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Matrix:
        if instance is None:
            raise AttributeError(self._name)  # tells `dataclass` that the field has no default
        stored = vars(instance)[self._name]
        return stored.expanded if isinstance(stored, KnotValues) else stored

    def __set__(self, instance: Any, value: Matrix | KnotValues) -> None:
        vars(instance)[self._name] = value


def interpolate_predictions(index: KnotIndex, knot_predictions: Any) -> Any:
    """Convert linear predictions of shape (n, knots), a NumPy or a Dask array, to shape (n, models, targets)."""
    model_count = len(index.alphas)
    if not isinstance(knot_predictions, np.ndarray):
        chunks = (knot_predictions.chunks[0], (model_count,), (index.target_count,))
        interpolate = partial(interpolate_predictions, index)
        return knot_predictions.map_blocks(interpolate, new_axis=2, chunks=chunks, meta=np.empty((0, 0, 0)))
    row_count = len(knot_predictions)
    shape = (row_count, model_count, index.target_count)
    predictions = allocate_array(shape, "The predictions", "Use path[i].predict or path.at(alpha).predict.")
    for models in index.split_models():
        batch = index.locate_models(models).interpolate_linear(knot_predictions.T).T
        predictions[:, models] = batch.reshape(row_count, len(models), index.target_count)
    return predictions
