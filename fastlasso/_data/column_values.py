"""Options with one value per column, given by position or keyed by column name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._inputs import tables
from fastlasso._inputs.arrays import read_real_array
from fastlasso._inputs.column_names import Names, can_match_names, expand_names, format_names, get_index_names
from fastlasso._types import Matrix, Vector


def order_by_column(name: str, values: Any, design: Design, default: Any) -> Any:
    """Return a dict or a keyed pandas Series as a list in X's column order, and anything else unchanged.

    A column that is not listed gets `default`.
    """
    if not (isinstance(values, Mapping) or _is_keyed_series(values, design)):
        return values
    if design.names is None:
        raise ValueError(f"{name} is keyed by name, so X must be a frame. Or pass one value for each column.")
    columns = expand_names(design.names, design.column_count)
    by_name = {str(key): value for key, value in values.items()}
    if len(by_name) < len(values):
        raise ValueError(f"{name} has a key that repeats. List each column at most once.")
    unknown = sorted(by_name.keys() - set(columns))
    if unknown:
        raise ValueError(f"{name} has keys that are not columns of X: {format_names(unknown)}.")
    return [by_name.get(column, default) for column in columns]


def _is_keyed_series(values: Any, design: Design) -> bool:
    """Return whether `values` is a pandas Series whose index names columns of X, in another order or in part."""
    keys = get_index_names(values)
    if keys is None or values.ndim != 1 or keys == design.names:
        return False
    return can_match_names(keys, len(values), design.names, design.column_count)


def align_coefficients(coef: Matrix, names: Names, design: Design) -> Matrix:
    """Return the coefficients of columns called `names` in X's column order, with 0 for a column that they lack."""
    if names == design.names or not can_match_names(names, coef.shape[-1], design.names, design.column_count):
        return coef
    indices = {name: index for index, name in enumerate(expand_names(names, coef.shape[-1]))}
    padded = np.pad(np.atleast_2d(coef), ((0, 0), (0, 1)))  # index -1 selects the appended zero
    return padded[:, [indices.get(name, -1) for name in expand_names(design.names, design.column_count)]]


def read_column_labels(name: str, values: Any, design: Design, default: Any) -> Any:
    """Return values of any type in X's column order, as the caller's sequence or a list."""
    ordered = order_by_column(name, values, design, default)
    return tables.read_values(ordered).tolist() if tables.is_table(ordered) else ordered


def read_column_numbers(name: str, values: Any, design: Design, default: float) -> Vector:
    """Return one number per column, as a new array. A single number stands for every column. Infinity is allowed."""
    column_count = design.column_count
    array = np.array(read_real_array(order_by_column(name, values, design, default), name), np.float64)
    if array.shape not in ((), (column_count,)):
        raise ValueError(f"{name} must have one value for each of X's {column_count} columns, not shape {array.shape}.")
    array = np.full(column_count, array)
    if np.isnan(array).any():
        raise ValueError(f"{name} is NaN at column {np.isnan(array).argmax()}. Give every column a number.")
    return array
