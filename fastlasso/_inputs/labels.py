"""Per-row labels, such as classes and folds, from any container."""

import numbers
from typing import Any

import numpy as np

from fastlasso._inputs import tables
from fastlasso._inputs.real_values import find_missing


def read_labels(values: Any, name: str, problem: str = "a missing label") -> np.ndarray:
    """Return the labels in their own dtype, and objects that are all numbers as numbers. A missing one raises.

    `problem` completes the error message "`name` has ... at row N".
    """
    labels = tables.read_values(values) if tables.is_table(values) else np.asanyarray(values)
    # NumPy converts the NaN in a list of strings to the text "nan".
    is_coerced = labels.dtype.kind in "SU" and isinstance(values, list | tuple)
    missing = find_missing(np.asarray(values, object) if is_coerced else np.asarray(labels)) | np.ma.getmask(labels)
    if missing.any():
        row = np.argwhere(np.atleast_1d(missing))[0, 0]
        raise ValueError(f"{name} has {problem} at row {row} (None, NaN or NA). Fill it in or drop the row.")
    if labels.dtype == object and all(isinstance(label, numbers.Number | np.bool_) for label in labels.flat):
        inferred = np.array(labels.tolist())
        return inferred.astype(np.float64) if inferred.dtype == object else inferred
    return np.asarray(labels)


def find_distinct_labels(labels: np.ndarray) -> np.ndarray:
    """Return the sorted distinct labels of y."""
    try:
        return np.unique(labels)
    except TypeError:
        type_names = ", ".join(sorted({type(label).__name__ for label in labels.flat}))
        raise TypeError(f"y mixes labels of different types ({type_names}). Use two strings or two numbers.") from None
