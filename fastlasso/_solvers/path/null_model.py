"""Unpenalised fits, and above all the null model: the one with no penalised feature, from which every path starts."""

import math

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.loss.factory import compute_intercept_loss
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.elastic_net import create_constraint_penalty
from fastlasso._solvers.driver import run_engines
from fastlasso._solvers.path.engine import GridEngine
from fastlasso._solvers.path.problem import NullModel, PathSettings
from fastlasso._solvers.quadratic.automatic import AutoSolver
from fastlasso._solvers.refinement.path import RefinementTask, compute_certificate, refine_records
from fastlasso._tolerances import (
    MIN_RELATIVE_LOSS,
    PERFECT_DEVIANCE_TOLERANCE,
    PERFECT_RESIDUAL_RATIO,
    RELATIVE_ROUNDING_ERROR,
    UNPENALISED_GAP_TOLERANCE,
    UNPENALISED_REFINEMENT_TOLERANCE,
)
from fastlasso._types import Mask


def fit_null_model(design: Design, target: int | slice, penalty: Penalty) -> NullModel:
    """Fit the intercept and any unpenalised columns to `target`, a column of y or a slice of them."""
    model = _create_mean_model(design, target, penalty.task_count)
    if penalty.has_unpenalised or not design.response.family.is_least_squares:
        targets = np.atleast_1d(np.arange(design.n_targets)[target]).tolist()
        model = _join_tasks(
            model, [fit_unpenalised(design, each, penalty, penalty.is_unpenalised) for each in targets], penalty
        )
        if _is_perfect_fit(design, target, penalty, model):
            model = model._replace(loss=0.0)
    alpha_max = penalty.compute_alpha_max(model.gradient, model.rounding_error)
    return NullModel(model.coef, model.gradient, model.loss, model.rounding_error, alpha_max)


def compute_intercept_only_loss(design: Design, target: int, penalty: Penalty) -> float:
    return fit_unpenalised(design, target, penalty, np.zeros(design.column_count, bool)).loss


def fit_unpenalised(design: Design, target: int, penalty: Penalty, is_fitted: Mask) -> NullModel:
    """Return the unpenalised fit on the columns `is_fitted`, within the bounds of `penalty`."""
    mean_model = _create_mean_model(design, target, 1)
    family = design.response.family
    if not family.is_least_squares and design.fit_intercept:
        intercept = family.compute_null_intercept(design.summary.y_mean[target])
        # The fitted mean is then y's own, so the gradient is the Gaussian one.
        if family.has_canonical_link and not (design.response.has_offset or np.count_nonzero(is_fitted)):
            return mean_model._replace(loss=compute_intercept_loss(design, target, intercept), intercept=intercept)
    return _solve_unpenalised(design, target, create_constraint_penalty(penalty, is_fitted), mean_model)


def _solve_unpenalised(design: Design, target: int, constraints: Penalty, mean_model: NullModel) -> NullModel:
    """Run a grid of the one alpha 0."""
    alphas = np.zeros(1)
    settings = PathSettings(AutoSolver, UNPENALISED_GAP_TOLERANCE)
    engine = GridEngine(design, target, constraints, mean_model, alphas, settings)
    run_engines(design, [engine])
    task = RefinementTask(design, target, constraints, mean_model.loss, UNPENALISED_REFINEMENT_TOLERANCE)
    records = refine_records(task, alphas, engine.records)
    coef = np.zeros(mean_model.coef.shape)
    coef[0, records["columns"]] = records["values"]
    gradient = engine.last_gradient
    if records is not engine.records:
        support = np.flatnonzero(coef)
        _, gradient = compute_certificate(task, alphas, support, coef[None][..., support], records["intercepts"])
    loss = float(records["losses"][0, 0])
    intercept = float(records["intercepts"][0, 0])
    return NullModel(coef, gradient[:, :1].copy(), loss, mean_model.rounding_error, 0.0, intercept)


def _create_mean_model(design: Design, target: int | slice, task_count: int) -> NullModel:
    """Return the Gaussian model with no columns."""
    variance = float(design.summary.y_variance[target].sum())
    gradient = design.summary.correlations[target].reshape(task_count, -1).T.copy()
    coef = np.zeros((task_count, design.column_count))
    return NullModel(coef, gradient, variance / 2, RELATIVE_ROUNDING_ERROR * math.sqrt(variance), 0.0)


def _join_tasks(mean_model: NullModel, fits: list[NullModel], penalty: Penalty) -> NullModel:
    """Return one model from the `fits` of its tasks."""
    coef = np.concatenate([fit.coef for fit in fits])
    gradient = np.concatenate([fit.gradient for fit in fits], axis=1)
    predictor_size = float((np.abs(coef) @ penalty.column_std).sum()) if penalty.has_unpenalised else 0.0
    rounding_error = mean_model.rounding_error + RELATIVE_ROUNDING_ERROR * predictor_size
    return NullModel(coef, gradient, sum(fit.loss for fit in fits), rounding_error, 0.0)


def _is_perfect_fit(design: Design, target: int | slice, penalty: Penalty, model: NullModel) -> bool:
    """Return whether the loss of `model` is only rounding error.

    A deviance, or a loss from a Gram, is a difference, so its error is not squared as that of a residual is.
    """
    if not design.response.family.is_least_squares:
        return model.loss <= PERFECT_DEVIANCE_TOLERANCE * float(design.summary.y_mean[target].sum())
    if model.loss <= (PERFECT_RESIDUAL_RATIO * model.rounding_error) ** 2:
        return True
    is_negligible = model.loss <= MIN_RELATIVE_LOSS * float(design.summary.y_variance[target].sum())
    return is_negligible and penalty.compute_alpha_max(model.gradient, model.rounding_error) == 0
