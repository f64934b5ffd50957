"""The error curve of a selection, with its selected models."""

from typing import Any

import numpy as np

from fastlasso._results.display.axes import (
    LITERAL_TEXT,
    Axes,
    add_legend,
    check_axes,
    downsample_indices,
    label_alphas,
    label_counts,
)
from fastlasso._results.display.labels import format_count, format_criterion, format_title
from fastlasso._results.display.values import get_selected_indices, get_step_numbers
from fastlasso._results.path import Path, Selection
from fastlasso._types import Vector

_MAX_ERROR_BARS = 150
"""More error bars would overlap, so a band replaces them."""
_MAX_NAMED_CANDIDATES = 6
"""If there are more other candidates, all are grey and share one legend entry."""
_LINE_STYLES = {"best": "--", "best_1se": ":"}


def draw_selection(selection: Selection, ax: Axes | None) -> Axes:
    """Implement `Selection.plot`."""
    ax = check_axes(ax)
    title = format_title(selection.path)
    other_candidates = [candidate for candidate in selection.candidates if format_title(candidate.path) != title]
    if selection.path.alphas is None:
        label_counts(ax, "step")
    else:
        grids = [_get_positions(candidate.path) for candidate in (selection, *other_candidates)]
        label_alphas(ax, np.concatenate(grids))
    _draw_errors(ax, selection)
    lines = _draw_selected_models(ax, selection) | _draw_other_candidates(ax, other_candidates)
    add_legend(ax, list(lines.values()), list(lines))
    ax.set_ylabel(format_criterion(selection), **LITERAL_TEXT)
    ax.set_title(title, **LITERAL_TEXT)
    return ax


def _get_positions(path: Path) -> Vector:
    """Return the x coordinate of each model: its alpha, or else its step."""
    return get_step_numbers(path).astype(float) if path.alphas is None else path.alphas


def _draw_errors(ax: Axes, selection: Selection) -> None:
    """Draw the finite errors, with one standard error above and below."""
    positions = _get_positions(selection.path)
    models = downsample_indices(ax, positions)
    models = models[np.isfinite(selection.errors[models])]
    positions = positions[models]
    errors = selection.errors[models]
    has_bars = len(models) <= _MAX_ERROR_BARS
    ax.plot(positions, errors, color="C0", marker="o" if has_bars else "", markersize=3, linewidth=1.2, zorder=3)
    standard_errors = selection.estimate_errors if selection.standard_errors is None else selection.standard_errors
    if standard_errors is None:
        return
    lower = errors - standard_errors[models]
    upper = errors + standard_errors[models]
    if has_bars:
        ax.vlines(positions, lower, upper, color="C0", alpha=0.3, linewidth=1.0)
    else:
        ax.fill_between(positions, lower, upper, color="C0", alpha=0.3, linewidth=0.0)


def _draw_selected_models(ax: Axes, selection: Selection) -> dict[str, Any]:
    """Draw a vertical line at `best` and at `best_1se`. Return the lines by legend label."""
    path = selection.path
    lines = {}
    for name, index in get_selected_indices(selection).items():
        position = _get_positions(path)[index]
        location = f"step {position:.0f}" if path.alphas is None else f"alpha = {position:.3g}"
        label = f"{name}: {location}, {format_count(len(path[index].support), 'feature')}"
        lines[label] = ax.axvline(position, color="0.2", linestyle=_LINE_STYLES[name], linewidth=1.1)
    return lines


def _draw_other_candidates(ax: Axes, candidates: list[Selection]) -> dict[str, Any]:
    """Draw a thin error curve for each of `candidates`. Return the lines by legend label."""
    is_named = len(candidates) <= _MAX_NAMED_CANDIDATES
    lines = {}
    for number, candidate in enumerate(candidates, 1):
        positions = _get_positions(candidate.path)
        models = downsample_indices(ax, positions)
        color = f"C{number}" if is_named else "0.7"
        label = format_title(candidate.path) if is_named else "other candidates"
        lines[label] = ax.plot(positions[models], candidate.errors[models], color=color, linewidth=0.8)[0]
    return lines
