"""Formatting of numbers and aligned text tables, with no knowledge of the results."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np


def format_value(value: Any) -> str:
    """Return text or an integer in full, a float with five significant digits, and NaN as an empty string."""
    if isinstance(value, str | int | np.integer):
        return str(value)
    return "" if np.isnan(value) else f"{value + 0.0:.5g}"  # adding 0.0 converts -0.0 to 0.0


def format_assignments(values: Mapping[str, float | None]) -> list[str]:
    """Return "name = value" for each of `values` that is not None."""
    return [f"{name} = {format_value(value)}" for name, value in values.items() if value is not None]


def format_table(columns: Mapping[str, Iterable[Any]], text_headings: Collection[str]) -> list[str]:
    """Return the lines of a table. Columns in `text_headings` are left-aligned, and the rest on the decimal point."""
    aligned_columns = []
    for heading, values in columns.items():
        cells = list(map(format_value, values))
        if heading in text_headings:
            align = str.ljust
        else:
            align = str.rjust
            cells = _pad_fractions(cells)
        cells.insert(0, heading)
        width = max(map(len, cells))
        aligned_columns.append([align(cell, width) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*aligned_columns, strict=True)]


def _pad_fractions(cells: list[str]) -> list[str]:
    """Append spaces, so that every cell has the same length after its integer part."""
    lengths = [len(cell.lstrip("-0123456789")) for cell in cells]
    return [cell + " " * (max(lengths) - length) for cell, length in zip(cells, lengths, strict=True)]
