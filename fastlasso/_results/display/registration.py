"""Registers the text table, frame and plot of each result type. pandas and Matplotlib load on first use."""

from typing import Any

from fastlasso._results import hooks
from fastlasso._results.display import frames, tables
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path, Selection
lazy from fastlasso._results.display.path_plot import draw_path
lazy from fastlasso._results.display.selection_plot import draw_selection

hooks.format_result.register(Fit, tables.format_fit)
hooks.format_result.register(Path, tables.format_path)
hooks.format_result.register(Selection, tables.format_selection)

hooks.create_frame.register(Fit, frames.create_fit_frame)
hooks.create_frame.register(Path, frames.create_path_frame)
hooks.create_frame.register(Selection, frames.create_selection_frame)


# Registering the lazy names themselves would import Matplotlib.
@hooks.draw_result.register(Path)
def _draw_path(path: Path, **options: Any) -> Any:
    return draw_path(path, **options)


@hooks.draw_result.register(Selection)
def _draw_selection(selection: Selection, **options: Any) -> Any:
    return draw_selection(selection, **options)
