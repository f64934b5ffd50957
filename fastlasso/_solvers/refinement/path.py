"""Replacing the inaccurate models of a path. They are solved on a set of columns that grows until it is sufficient."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fastlasso._data.design import Design, GradientRequest
from fastlasso._kernels.simd import PANEL
from fastlasso._numerics.plan import get_plan
from fastlasso._penalties.base import GradientExtrapolation, Penalty
from fastlasso._solvers.certificates.certificate import Certificate
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.refinement.factored_loss import can_factor
from fastlasso._solvers.refinement.solver import FactoredSolver, RefinedModel
from fastlasso._tolerances import MAX_CANCELLATION_RATIO
from fastlasso._types import Indices, Mask, Matrix, Vector

_MIN_SCREENING_SCORE = 0.9  # an omitted column is added if its gradient may reach this fraction of its threshold
_CHEAP_COLUMN_COUNT = 100  # up to here, factoring all columns costs less than checking the omitted ones


class RefinementTask(NamedTuple):
    """The problem that the models of one engine solve. `tolerance` is relative to `null_loss`."""

    design: Design
    target: int | slice
    penalty: Penalty
    null_loss: float
    tolerance: float
    max_iter: int | None = None

    @property
    def targets(self) -> Indices:
        return np.atleast_1d(np.arange(self.design.n_targets)[self.target])


def refine_records(task: RefinementTask, alphas: Vector, records: PathBuffer) -> PathBuffer:
    """Return the models of `records`, with those that rounding error made inaccurate solved again."""
    if not records.count or task.null_loss == 0 or get_plan().use_row_factor is False:
        return records
    indices = np.flatnonzero(_find_inaccurate(task, records)).tolist()
    if not indices:
        return records
    coefs = sp.csr_array(
        (records["values"], records["columns"], np.append(0, records["counts"].cumsum())),
        (records.count, task.penalty.task_count * task.design.column_count),
    )
    intercepts = records["intercepts"].reshape(records.count, -1)
    columns = _select_initial_columns(task, coefs[indices].indices % task.design.column_count)
    flat_columns = (np.arange(task.penalty.task_count)[:, None] * task.design.column_count + columns).ravel()
    if not can_factor(task.design, len(columns)):
        return records
    start_coefs = coefs[indices][:, flat_columns].toarray().reshape(len(indices), task.penalty.task_count, -1)
    columns, models = _solve_models(task, alphas[indices], columns, start_coefs, intercepts[indices])
    gaps = records["gaps"]
    improved = {
        index: model
        for index, model in zip(indices, models, strict=True)
        if model.gap / task.null_loss <= max(gaps[index], task.tolerance)
    }
    return _replace_models(task, alphas, records, columns, improved)


def _find_inaccurate(task: RefinementTask, records: PathBuffer) -> Mask:
    """Return the models whose gap is too large or whose coefficients cancel, except those stopped by `max_iter`."""
    is_inaccurate = records["gaps"] > task.tolerance
    if task.design.response.family.is_least_squares:
        is_inaccurate |= _find_cancelling(task, records)
    if get_plan().use_row_factor:
        is_inaccurate[:] = True
    if task.max_iter is not None:
        is_inaccurate &= records["n_iter"] < task.max_iter
    return is_inaccurate


def _find_cancelling(task: RefinementTask, records: PathBuffer) -> Mask:
    """Coefficients grow along a path, so the last model decides whether the others are examined."""
    summary = task.design.summary
    limit = MAX_CANCELLATION_RATIO**2 * summary.y_variance[task.target].sum()
    counts = records["counts"]

    def compute_squares(entries: slice) -> Vector:
        columns = records["columns"][entries] % task.design.column_count
        return records["values"][entries] ** 2 * summary.x_variance[columns]

    if compute_squares(slice(len(records["values"]) - counts[-1], None)).sum() <= limit:
        return np.zeros(records.count, bool)
    return np.bincount(np.arange(records.count).repeat(counts), compute_squares(slice(None)), records.count) > limit


def _select_initial_columns(task: RefinementTask, used: Indices) -> Indices:
    usable = np.flatnonzero(task.penalty.is_usable)
    if len(usable) <= (get_plan().candidate_limit or _CHEAP_COLUMN_COUNT):
        return usable
    required = np.union1d(used, np.flatnonzero(task.penalty.is_unpenalised))
    return np.sort(task.penalty.expand_to_groups(required if len(required) else usable[:1]))


def _solve_models(
    task: RefinementTask, alphas: Vector, columns: Indices, coefs: Matrix, intercepts: Matrix
) -> tuple[Indices, list[RefinedModel]]:
    """Return the final columns and the models on them, with gaps over all columns."""
    tolerance = task.tolerance * task.null_loss
    while True:
        solver = FactoredSolver(task.design, task.targets, columns, task.penalty.select_columns(columns), tolerance)
        models: list[RefinedModel] = []
        for alpha, coef, intercept in zip(alphas.tolist(), coefs, intercepts, strict=True):
            starts = [(coef, intercept)] + [(model.coef, model.intercepts) for model in models[-1:]]
            models.append(solver.solve(alpha, starts))
        models, added = _check_omitted_columns(task, alphas, columns, models)
        if not len(added) or not can_factor(task.design, len(columns) + len(added)):
            return columns, models
        columns = np.concatenate((columns, added))
        coefs = np.pad([model.coef for model in models], ((0, 0), (0, 0), (0, len(added))))
        intercepts = np.array([model.intercepts for model in models])


def _check_omitted_columns(
    task: RefinementTask, alphas: Vector, columns: Indices, models: list[RefinedModel]
) -> tuple[list[RefinedModel], Indices]:
    """Return the models with the other columns counted in their gaps, and the columns to add if that is too much."""
    design = task.design
    penalty = task.penalty
    is_inside = ~penalty.is_usable
    is_inside[columns] = True
    if is_inside.all():
        return models, columns[:0]
    scores = np.zeros(design.column_count)
    checked: list[RefinedModel] = []
    for first in range(0, len(models), PANEL):
        batch = models[first : first + PANEL]
        coefs = np.array([model.coef for model in batch])
        intercepts = np.array([model.intercepts for model in batch])
        certificate, gradient = compute_certificate(task, alphas[first : first + PANEL], columns, coefs, intercepts)
        margins = certificate.batch.gradient_errors + [model.margin for model in batch]
        indices = np.arange(len(batch))
        outside_gaps = certificate.compute_outside_gaps(penalty, is_inside, gradient, indices, indices, margins)
        checked += [
            model._replace(gap=model.gap + gap) for model, gap in zip(batch, outside_gaps.tolist(), strict=True)
        ]
        for index in np.flatnonzero(outside_gaps > 0.1 * task.tolerance * task.null_loss).tolist():
            worst_case = np.abs(gradient) + margins[index] * penalty.column_std[:, None]
            for sign in (1.0, -1.0):
                extrapolation = GradientExtrapolation(index, index, 0.0, float(certificate.batch.alphas[index]))
                penalty.update_screening_scores(scores, sign * worst_case, extrapolation, float(margins[index]) * 1e-3)
    scores[is_inside] = 0.0
    added_count = min(int(np.count_nonzero(scores > _MIN_SCREENING_SCORE)), max(len(columns), _CHEAP_COLUMN_COUNT))
    candidates = np.argsort(-scores)[:added_count]
    return checked, penalty.expand_to_groups(candidates)


def compute_certificate(
    task: RefinementTask, alphas: Vector, columns: Indices, coefs: Matrix, intercepts: Matrix
) -> tuple[Certificate, Matrix]:
    """Return the certificate's inputs for models on `columns`, and their gradients over all columns from one pass."""
    design = task.design
    working_set = design.create_working_set()
    if working_set.is_complete:
        compact_coefs = coefs
        coefs = np.zeros((*coefs.shape[:2], design.column_count))
        coefs[..., columns] = compact_coefs
    else:
        working_set.update_columns(None, columns)
    shifted_intercepts = None
    if not design.response.family.is_least_squares:
        shifted_intercepts = intercepts[:, 0] + coefs[:, 0] @ working_set.shift
    task_coefs = coefs.reshape(coefs.shape[0] * coefs.shape[1], -1)
    (result,) = design.compute_gradients([GradientRequest(working_set, task_coefs, task.target, shifted_intercepts)])
    y_variance = float(design.summary.y_variance[task.target].sum())
    local_penalty = task.penalty.select_columns(working_set.columns)
    certificate = Certificate(working_set, local_penalty, coefs, alphas, result, y_variance, shifted_intercepts)
    return certificate, result.gradient


def _replace_models(
    task: RefinementTask, alphas: Vector, records: PathBuffer, columns: Indices, models: dict[int, RefinedModel]
) -> PathBuffer:
    names = [name for name in ("gaps", "n_iter", "losses", "intercepts", "df", "histories") if name in records]
    statistics = {name: records[name].copy() for name in names}
    penalty = task.penalty.select_columns(columns)
    for index, model in models.items():
        terms = penalty.get_terms(float(alphas[index]))
        statistics["gaps"][index] = model.gap / task.null_loss
        statistics["losses"].reshape(records.count, -1)[index] = model.losses
        statistics["intercepts"].reshape(records.count, -1)[index] = model.intercepts
        if "df" in statistics:  # without a ridge term the active columns are independent
            statistics["df"][index] = np.nan if terms.l2.any() else np.count_nonzero(terms.find_active(model.coef))
        if "histories" in statistics:
            objective = model.losses.sum() + terms.compute_value(model.coef)
            statistics["histories"][index] = np.append(statistics["histories"][index], objective)
        statistics["n_iter"][index] += 1
    refined = PathBuffer(records.column_count)
    stops = records["counts"].cumsum()
    for index in range(records.count):
        row = {name: values[index : index + 1] for name, values in statistics.items()}
        if index in models:
            refined.append_models(columns, models[index].coef[None], **row)
        else:
            entries = slice(stops[index] - records["counts"][index], stops[index])
            counts = records["counts"][index : index + 1]
            refined.append_compressed(records["values"][entries], records["columns"][entries], counts, **row)
    return refined
