"""The test errors of a fold's Path, at the positions of the models of the full data's Path."""

from collections.abc import Iterator

import numpy as np

from fastlasso._data.validation.metrics import Metric
from fastlasso._data.validation.validation_set import LinearModels, ValidationSet
from fastlasso._resampling.selection import pad_with_last
from fastlasso._results.knots import KnotRows, split_indices
from fastlasso._results.path import Path
from fastlasso._types import Vector


def compute_path_errors(path: Path, fold_path: Path, validation_set: ValidationSet, metric: Metric) -> Vector:
    """Return the error of `fold_path` for each model of `path`: at the same alpha, step or index."""
    positions = _find_positions(path, fold_path)
    if positions is None:
        return pad_with_last(validation_set.compute_errors(_get_linear_models(fold_path), metric), len(path))
    batches = _iterate_models(fold_path, positions)
    return np.concatenate([validation_set.compute_errors(models, metric) for models in batches])


def _find_positions(path: Path, fold_path: Path) -> Vector | None:
    """Return the fractional index in `fold_path` of each knot or stored step of `path`. None means equal indices."""
    indices = np.arange(len(fold_path))
    if path.alphas is not None and fold_path.alphas is not None and path.moves is not None:
        return np.interp(-path.alphas, -fold_path.alphas, indices)
    if path.steps is not None and fold_path.steps is not None:
        return np.interp(path.steps, fold_path.steps, indices)
    return None


def _get_linear_models(path: Path) -> LinearModels:
    columns, coefs = path.rows.compact_columns(path.n_features)
    coefs = coefs.reshape(len(path), path.n_targets, len(columns))
    return LinearModels(columns, coefs, path.intercepts.reshape(len(path), path.n_targets))


def _iterate_models(path: Path, positions: Vector) -> Iterator[LinearModels]:
    """Yield the models at fractional `positions`, in batches whose size is linear in the target count."""
    if not isinstance(path.rows, KnotRows):
        yield _interpolate_models(_get_linear_models(path), positions)
        return
    for batch in split_indices(positions):
        neighbours = np.union1d(np.floor(batch), np.ceil(batch)).astype(int)
        models = _get_linear_models(path.expand_models(neighbours))
        yield _interpolate_models(models, np.interp(batch, neighbours, np.arange(len(neighbours))))


def _interpolate_models(models: LinearModels, positions: Vector) -> LinearModels:
    """Return the models at fractional `positions`, by linear interpolation."""
    columns, coefs, intercepts = models
    before = positions.astype(int)
    after = np.minimum(before + 1, len(coefs) - 1)
    fractions = (positions - before)[:, None]
    return LinearModels(
        columns,
        coefs[before] + fractions[..., None] * (coefs[after] - coefs[before]),
        intercepts[before] + fractions * (intercepts[after] - intercepts[before]),
    )
