"""Results as short text tables. Each is bounded in size, and evaluates no property that is computed on first use."""

from typing import Any

import numpy as np

from fastlasso._families.registry import get_family
from fastlasso._results.base import Model
from fastlasso._results.display.labels import format_count, format_criterion, format_name, format_title
from fastlasso._results.display.text import format_assignments, format_table
from fastlasso._results.display.values import find_largest, get_selected_indices, split_by_target
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path, Selection
from fastlasso._types import Indices, Vector

_MAX_FEATURES = 20
_MAX_TARGETS = 4
_MAX_MODELS = 20
"""Of a longer path, _SAMPLED_MODEL_COUNT evenly spaced models are shown."""
_SAMPLED_MODEL_COUNT = 10
_MAX_MOVES = 3
_MAX_MOVE_NAME_WIDTH = 20
_TEXT_HEADINGS = ("", "change")


def format_fit(fit: Fit) -> str:
    title = [f"Fit: {format_title(fit)}", *format_assignments({"alpha": fit.alpha})]
    summary = [f"{len(fit.support):,} of {format_count(fit.n_features, 'feature')}", *_format_target_count(fit)]
    summary += format_assignments({"rank": fit.rank, _get_r2_name(fit): _compute_rounded_mean(fit.r2)})
    if fit.gap is not None:
        summary.append(f"gap = {fit.gap:.2g}")
    lines = [", ".join(title), ", ".join(summary)]
    if fit.classes is not None:
        lines.append(f"Log-odds of {format_name(fit.classes[1])} against {format_name(fit.classes[0])}")
    if not fit.converged:
        lines.append(f"Not converged after {format_count(fit.n_iter, 'iteration')}")
    return "\n".join(lines + _format_coefficients(fit))


def _format_coefficients(fit: Fit) -> list[str]:
    """Return the table of the intercept and the largest coefficients, or of those with the largest t values."""
    support = fit.support
    # A row per target. Column 0 is the intercept, and column 1 + i is the feature support[i].
    parameters = np.column_stack((np.atleast_1d(fit.intercept), np.atleast_2d(fit.coef)[:, support]))
    if fit.standard_errors is not None and fit.coef.ndim == 1:
        errors = np.append(fit.intercept_standard_error or 0.0, fit.standard_errors[support])
        errors = np.where(errors > 0, errors, np.nan)
        t_values = parameters[0] / errors
        columns = {"coef": parameters[0], "std error": errors, "t": t_values.round(2)}
        ranked_by = "t"
        magnitudes = np.abs(t_values)
    else:
        columns = split_by_target("coef", parameters[0] if fit.coef.ndim == 1 else parameters[:_MAX_TARGETS].T)
        ranked_by = "coef"
        magnitudes = np.abs(parameters).max(axis=0)
    shown = find_largest(magnitudes[1:], _MAX_FEATURES)
    names = [format_name(name) for name in fit.get_feature_names(support[shown])]
    indices = list(shown + 1)
    if parameters[:, 0].any() or not indices:
        names.insert(0, "(intercept)")
        indices.insert(0, 0)
    lines = format_table({"": names} | {name: column[indices] for name, column in columns.items()}, _TEXT_HEADINGS)
    return lines + _format_omissions(len(support) - len(shown), len(parameters) - _MAX_TARGETS, ranked_by)


def _format_omissions(feature_count: int, target_count: int, ranked_by: str) -> list[str]:
    """Return a line with the counts of omitted features and targets, or no line if neither is positive."""
    omissions = []
    if feature_count > 0:
        omissions.append(f"{format_count(feature_count, 'feature')} of smaller |{ranked_by}|")
    if target_count > 0:
        omissions.append(format_count(target_count, "more target"))
    return [f"... and {' and '.join(omissions)}: see to_frame()"] if omissions else []


def format_path(path: Path) -> str:
    is_complete = len(path) <= _MAX_MODELS
    shown_count = len(path) if is_complete else _SAMPLED_MODEL_COUNT
    models = np.linspace(0, len(path) - 1, shown_count).round().astype(int)
    columns = _get_model_columns(path, models)
    columns[_get_r2_name(path)] = [f"{_compute_rounded_mean(path[index].r2):.4f}" for index in models]
    if is_complete and path.moves is not None:
        columns["change"] = _format_support_changes(path)
    summary = [
        format_count(len(path), "model"),
        format_count(path.n_samples, "row"),
        format_count(path.n_features, "feature"),
        *_format_target_count(path),
    ]
    if path.gaps is not None:
        summary.append(f"largest gap = {path.gaps.max():.2g}")
    lines = [f"Path: {format_title(path)}", ", ".join(summary), *_format_unconverged_count(path)]
    return "\n".join(lines + format_table(columns, _TEXT_HEADINGS))


def _format_support_changes(path: Path) -> list[str]:
    """Return, for each model, the features added to and removed from the previous one, such as "+x2 -x0"."""
    changes = []
    previous_support = np.empty(0, int)
    for fit in path:
        support = fit.support
        moves = [("+", column) for column in np.setdiff1d(support, previous_support)[: _MAX_MOVES + 1]]
        moves += [("-", column) for column in np.setdiff1d(previous_support, support)[: _MAX_MOVES + 1]]
        words = [
            sign + format_name(path.get_feature_names([column])[0], _MAX_MOVE_NAME_WIDTH)
            for sign, column in moves[:_MAX_MOVES]
        ]
        if len(moves) > _MAX_MOVES:
            words.append("...")
        changes.append(" ".join(words))
        previous_support = support
    return changes


def format_selection(selection: Selection) -> str:
    path = selection.path
    selected = get_selected_indices(selection)
    models = np.array(list(selected.values()))
    columns = {"": list(selected), **_get_model_columns(path, models), "error": selection.errors[models]}
    if selection.standard_errors is not None:
        columns["std error"] = selection.standard_errors[models]
    if selection.estimate_errors is not None:
        columns["estimation error"] = selection.estimate_errors[models]
    model_count = sum(len(candidate.path) for candidate in selection.candidates or (selection,))
    comparison = f"{format_count(model_count, 'model')} compared by {format_criterion(selection)}"
    lines = [
        f"Selection: {format_title(path)}",
        ", ".join([comparison, *_format_target_count(path)]),
        *_format_unconverged_count(path),
        *format_table(columns, _TEXT_HEADINGS),
        "",
        "Coefficients of best:",
        *_format_coefficients(selection.best),
    ]
    return "\n".join(lines)


def _get_model_columns(path: Path, models: Indices) -> dict[str, Any]:
    """Return the table columns with the position on the path and the size of each of `models`."""
    columns: dict[str, Any] = {"model": models}
    if path.alphas is not None:
        columns["alpha"] = path.alphas[models]
    if path.steps is not None and path.steps[-1] != len(path) - 1:
        columns["step"] = path.steps[models]
    columns["features"] = [len(path[index].support) for index in models]
    if isinstance(path.degrees_of_freedom, np.ndarray):
        df = path.degrees_of_freedom[models].reshape(len(models), -1)
        if (df % 1).any():  # integers only repeat the feature count
            columns["df"] = df.mean(axis=1).round(2) + path.fit_intercept
    return columns


def _format_unconverged_count(path: Path) -> list[str]:
    count = 0 if path.converged is None else int(np.count_nonzero(~path.converged))
    return [f"Not converged: {format_count(count, 'model')}"] if count else []


def _format_target_count(model: Model) -> list[str]:
    return [format_count(model.n_targets, "target")] if model.n_targets > 1 else []


def _get_r2_name(model: Model) -> str:
    name = "r2" if get_family(model.family).is_least_squares else "deviance explained"
    return f"mean {name}" if model.n_targets > 1 else name


def _compute_rounded_mean(values: float | Vector | None) -> float | None:
    return None if values is None else round(float(np.mean(values)), 4) + 0.0  # adding 0.0 converts -0.0 to 0.0
