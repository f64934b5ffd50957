"""The relaxed lasso: gamma times a penalised model, plus 1 - gamma times the unpenalised refit on its columns."""

import dataclasses

import numpy as np
import scipy.sparse as sp

from fastlasso._data.design import Design
from fastlasso._data.gram import GramDesign
from fastlasso._data.row_blocks.design import BlockDesign, BlockValidationSet
from fastlasso._data.rows import RowDesign
from fastlasso._data.validation.validation_set import LinearModels, MomentValidationSet, ValidationSet
from fastlasso._models.assemble import squeeze_target_axis
from fastlasso._models.lasso_problem import LassoProblem
from fastlasso._resampling.metrics import check_metric
from fastlasso._results.coefficients import SparseRows
from fastlasso._results.path import Path
from fastlasso._solvers.path.refit import refit_models

GAMMAS = (1.0, 0.75, 0.5, 0.25, 0.0)


def relax_models(problem: LassoProblem, models: LinearModels) -> list[LinearModels]:
    """Return the blends of `models`, which solve `problem`, for each of `GAMMAS`."""
    refits = refit_models(problem.design, problem.penalty, models)
    return [
        LinearModels(
            models.columns,
            gamma * models.coefs + (1 - gamma) * refits.coefs,
            gamma * models.intercepts + (1 - gamma) * refits.intercepts,
        )
        for gamma in GAMMAS
    ]


def relax_path(problem: LassoProblem, path: Path, models: LinearModels) -> list[Path]:
    """Return a path for each of `GAMMAS`. `models` are those of `path`, which solves `problem`."""
    training_set = _create_training_set(problem.design)
    deviance = check_metric("deviance", problem.design.response.family)
    paths = []
    for gamma, blends in zip(GAMMAS, relax_models(problem, models), strict=True):
        if gamma == 1:
            paths.append(dataclasses.replace(path, gamma=gamma))
            continue
        deviances = problem.design.total_weight * training_set.compute_metric(blends, deviance)
        relaxed = dataclasses.replace(
            path,
            gamma=gamma,
            rows=_compress_models(blends, path.n_features),
            intercepts=squeeze_target_axis(blends.intercepts),
            deviances=squeeze_target_axis(deviances),
            gaps=None,  # a blend minimises no objective, so it has no gap, df or history
            degrees_of_freedom=None,
            histories=None,
        )
        paths.append(relaxed)
    return paths


def _compress_models(models: LinearModels, column_count: int) -> SparseRows:
    model_count, target_count = models.intercepts.shape
    compressed = sp.csr_array(models.coefs.reshape(model_count, -1))
    flat_columns = (np.arange(target_count)[:, None] * column_count + models.columns).ravel()
    return SparseRows(compressed.data, flat_columns[compressed.indices], compressed.indptr, target_count * column_count)


def _create_training_set(design: Design) -> ValidationSet:
    """Return all rows of `design` as a validation set."""
    if isinstance(design, GramDesign):
        rows = None if design.source is None else _create_training_set(design.source)
        return MomentValidationSet(design.scatter, design.column_count, rows)
    if isinstance(design, BlockDesign):
        return BlockValidationSet(design, None)
    assert isinstance(design, RowDesign)
    return design.create_validation_set(np.arange(len(design.y)))
