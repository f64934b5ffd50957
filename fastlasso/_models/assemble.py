"""The fields of a result: those that follow from the design, and those joined from each target's PathBuffer."""

import warnings
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlasso._data.design import Design
from fastlasso._data.gram import GramDesign
from fastlasso._numerics.cost_model import MAX_NOISE_VARIANCE_COLUMNS
from fastlasso._results.base import ConvergenceWarning
from fastlasso._results.coefficients import SparseRows
from fastlasso._solvers.normal_equations import solve_normal_equations
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.refinement.factored_loss import can_factor, factor_loss
from fastlasso._types import Indices, Mask, Matrix, Vector

_DEFAULT_HINT = "Raise max_iter or tol, or remove nearly dependent columns."
unconverged_category: ContextVar[type[ConvergenceWarning]] = ContextVar("category", default=ConvergenceWarning)
"""The class of the warning. The estimators set a subclass that scikit-learn's filters match as well."""


def get_model_fields(design: Design, method: str) -> dict[str, Any]:
    """Return the keyword arguments that Fit and Path share."""
    return {
        "method": method,
        "n_features": design.column_count,
        "n_targets": design.n_targets,
        "feature_names": design.names,
        "family": design.response.family.name,
        "classes": design.response.classes,
        "needs_offset": design.response.has_offset,
    }


def get_path_fields(design: Design, method: str) -> dict[str, Any]:
    """Return the keyword arguments of a Gaussian Path that do not depend on its models."""
    fields = get_model_fields(design, method)
    fields["n_samples"] = design.n_samples
    fields["fit_intercept"] = design.fit_intercept
    fields["null_deviance"] = squeeze_target_axis(design.total_weight * design.summary.y_variance)
    return fields


def squeeze_target_axis(values: Matrix) -> Any:
    """Drop the last axis, which runs over targets, if there is only one."""
    if values.shape[-1] > 1:
        return values
    return float(values[0]) if values.ndim == 1 else values[..., 0]


def has_small_gram(design: Design) -> bool:
    """Return whether `estimate_noise_variance` will form the whole Gram if it is not given one."""
    max_column_count = min(design.n_samples, MAX_NOISE_VARIANCE_COLUMNS)
    return design.column_count < max_column_count and design.response.family.is_least_squares


def estimate_noise_variance(design: Design, is_usable: Mask) -> float | Vector | None:
    """Return RSS / (n - rank) of least squares on the usable columns, if the Gram exists or is small, and n > rank."""
    if not isinstance(design, GramDesign):
        if not has_small_gram(design):
            return None
        design = design.compute_gram_design()
    assert isinstance(design, GramDesign)
    columns = is_usable.nonzero()[0]
    if len(columns) > max(2 * design.n_samples, 64):
        return None  # the columns almost surely span the rows
    rank, residual_variances = _fit_least_squares(design, columns)
    residual_df = design.n_samples - rank - design.fit_intercept
    if residual_variances is None or residual_df < 1:
        return None
    return squeeze_target_axis(design.total_weight * residual_variances / residual_df)


def _fit_least_squares(design: GramDesign, columns: Indices) -> tuple[int, Vector | None]:
    """Return the rank and the mean squared residuals, or None if neither the Gram nor the rows can give them."""
    summary = design.summary
    if not len(columns):
        return 0, summary.y_variance
    gram = design.gram
    correlations = summary.correlations
    if len(columns) < design.column_count:
        gram = gram[np.ix_(columns, columns)]
        correlations = correlations[:, columns]
    solution = solve_normal_equations(gram, correlations, summary.y_variance)
    if solution.is_accurate or solution.rank >= design.n_samples - design.fit_intercept:
        return solution.rank, np.maximum(summary.y_variance - solution.explained_variances, 0.0)
    if not can_factor(design, len(columns)):
        return solution.rank, None
    loss = factor_loss(design, columns, np.arange(design.n_targets))
    return len(loss.matrix), 2 * loss.min_losses


def warn_unconverged(gaps: Vector, converged: Mask, tol: float, stacklevel: int = 3, hint: str = _DEFAULT_HINT) -> None:
    """Warn once for all the models that missed `tol`. `hint` says what to try."""
    unconverged_count = len(converged) - np.count_nonzero(converged)
    if unconverged_count:
        subject = "The fit" if len(gaps) == 1 else f"{unconverged_count} of {len(gaps)} models"
        message = f"{subject} stopped at a gap of {gaps[~converged].max():.3g}, above tol={tol:g}. {hint}"
        warnings.warn(message, unconverged_category.get(), stacklevel=stacklevel)


def stack_statistics(buffers: Sequence[PathBuffer], name: str, model_count: int) -> Any:
    """Return the statistic `name` of the first `model_count` models, with a column per target or buffer."""
    if len(buffers) == 1:
        return buffers[0][name][:model_count].reshape(model_count, -1)
    return np.hstack([buffer[name][:model_count].reshape(model_count, -1) for buffer in buffers])


def join_coefficient_rows(buffers: Sequence[PathBuffer], model_count: int, width: int) -> SparseRows:
    """Return the first `model_count` models, with the `width` coefficients of each buffer concatenated in each row."""
    if len(buffers) == 1:
        return _get_coefficient_rows(buffers[0], model_count, width)
    counts = np.array([buffer["counts"][:model_count] for buffer in buffers])
    entry_counts = counts.sum(axis=1)
    values = np.concatenate([buffer["values"][:count] for buffer, count in zip(buffers, entry_counts, strict=True)])
    columns = np.concatenate([buffer["columns"][:count] for buffer, count in zip(buffers, entry_counts, strict=True)])
    columns = columns + np.repeat(np.arange(len(buffers)) * width, entry_counts)
    model_indices = np.repeat(np.tile(np.arange(model_count), len(buffers)), counts.ravel())
    joined = sp.csr_array((values, (model_indices, columns)), (model_count, width * len(buffers)))
    return SparseRows(joined.data, joined.indices, joined.indptr, width * len(buffers))


def _get_coefficient_rows(buffer: PathBuffer, model_count: int, width: int) -> SparseRows:
    starts = np.zeros(model_count + 1, np.int64)
    np.add.accumulate(buffer["counts"][:model_count], out=starts[1:])
    entry_count = starts[-1]
    return SparseRows(buffer["values"][:entry_count], buffer["columns"][:entry_count], starts, width)


def sum_histories(buffers: Sequence[PathBuffer], model_count: int) -> tuple[Vector, ...] | None:
    """Return for each model the objective per iteration, summed over the targets, or None if it was not recorded."""
    if "histories" not in buffers[0]:
        return None
    return tuple(_sum_padded([buffer["histories"][index] for buffer in buffers]) for index in range(model_count))


def _sum_padded(histories: list[Vector]) -> Vector:
    """A target that stops early keeps its last value."""
    length = max(map(len, histories))
    return np.sum([np.pad(history, (0, length - len(history)), mode="edge") for history in histories], axis=0)
