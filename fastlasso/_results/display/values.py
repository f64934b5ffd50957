"""The values that text tables, frames and plots extract from results."""

import numpy as np

from fastlasso._results.path import Path, Selection
from fastlasso._types import Indices, Matrix, Vector


def split_by_target(name: str, values: Matrix | None) -> dict[str, Matrix]:
    """Return table columns: `name` for a vector, name_0, name_1, ... for the columns of a matrix, and none for None."""
    if values is None:
        return {}
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{target}": column for target, column in enumerate(values.T)}


def get_step_numbers(path: Path) -> Indices:
    return np.arange(len(path)) if path.steps is None else path.steps


def get_selected_indices(selection: Selection) -> dict[str, int]:
    """Return the index of `best`, and of `best_1se` if it exists, by attribute name."""
    indices = {"best": selection.best_index}
    if selection.standard_errors is not None and np.isfinite(selection.standard_errors[selection.best_index]):
        indices["best_1se"] = selection.best_1se_index
    return indices


def find_largest(magnitudes: Vector, count: int) -> Indices:
    """Return the ascending indices of the `count` largest `magnitudes`."""
    if len(magnitudes) <= count:
        return np.arange(len(magnitudes))
    return np.sort(np.argpartition(-magnitudes, count)[:count])
