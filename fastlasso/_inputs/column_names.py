"""The names of a table's columns, and matching by them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from fastlasso._inputs import tables

type Names = tuple[str, ...] | None
"""None for data without labels, such as an array."""

DEFAULT_NAMES: Names = ()
"""Stands for pandas' default labels 0, 1, ..., which match other integer labels but are not shown as names."""


def get_column_names(values: Any) -> Names:
    """Return the column labels of a table or Dask frame as strings."""
    return _convert_labels(tables.get_column_labels(values))


def get_index_names(values: Any) -> Names:
    """Return the row labels of a pandas object as strings."""
    return _convert_labels(tables.get_index_labels(values))


def _convert_labels(labels: list[Any] | None) -> Names:
    if labels is None:
        return None
    return DEFAULT_NAMES if labels == list(range(len(labels))) else tuple(map(str, labels))


def expand_names(names: Names, count: int) -> tuple[str, ...]:
    """Return `names`, or if there are none "0", "1", ... for `count` columns."""
    return names or tuple(map(str, range(count)))


def can_match_names(first: Names, first_count: int, second: Names, second_count: int) -> bool:
    """Whether two axes pair by name. They pair by position if one has no labels, or unrelated default labels."""
    if first is None or second is None:
        return False
    if first and second:
        return True
    return not set(expand_names(first, first_count)).isdisjoint(expand_names(second, second_count))


def format_names(names: Iterable[str]) -> str:
    """Return the first ten `names`, quoted, for an error message."""
    return ", ".join(map(repr, list(names)[:10]))


def find_indices(names: Sequence[str], expected: Sequence[str], required: Iterable[int], argument: str) -> list[int]:
    """Return the index in `names` of expected[j], for each j in `required`. Errors name `argument`."""
    if names == expected:
        return list(required)
    required_names = [expected[j] for j in required]
    indices = {name: index for index, name in enumerate(names)}
    missing = [name for name in required_names if name not in indices]
    if missing:
        raise ValueError(f"{argument} lacks columns that are required: {format_names(missing)}.")
    counts = Counter(names) | Counter(expected)
    repeated = dict.fromkeys(name for name in required_names if counts[name] > 1)
    if repeated:
        raise ValueError(
            f"{argument} cannot be matched by name, as some names repeat: {format_names(repeated)}. "
            "Keep the original order."
        )
    return [indices[name] for name in required_names]


def match_columns(X: Any, names: Names, count: int, required: Iterable[int], argument: str = "X") -> list[int] | None:
    """Return the index in X of names[j] for each j in `required`, or None to pair the columns by position.

    `names` belong to `count` columns. Errors refer to X as `argument`.
    """
    labels = None if names is None else tables.get_column_labels(X)
    if labels is None:
        return None
    actual = _convert_labels(labels)
    if not can_match_names(actual, len(labels), names, count):
        return None
    if not actual and not names and len(labels) > count:
        return None  # default labels do not tell which columns are the extra ones
    if not (actual and names) and len(labels) == count:
        # Labels 0 to 3 against 1 to 4 may be the same columns renumbered, so every label must be present.
        find_indices(expand_names(actual, count), expand_names(names, count), range(count), argument)
    return find_indices(expand_names(actual, len(labels)), expand_names(names, count), required, argument)


def reorder_columns(X: Any, names: Names, count: int, argument: str = "X") -> Any:
    """Return the `count` columns called `names`, in that order, or X itself if it pairs by position."""
    indices = match_columns(X, names, count, range(count), argument)
    return X if indices is None else tables.select_columns(X, indices)
