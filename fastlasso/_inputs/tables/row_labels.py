"""Detecting pandas arguments whose rows would pair with those of X differently by label and by position."""

from collections.abc import Mapping
from typing import Any

from fastlasso._inputs.tables.containers import is_dask, is_dask_frame, is_pandas


def find_permuted_arguments(X: Any, arguments: Mapping[str, Any]) -> list[str]:
    """Return the names of the pandas `arguments` whose index holds the labels of X's index in another order."""
    if not (is_pandas(X) or is_dask_frame(X)):
        return []
    indexes = {name: values.index for name, values in arguments.items() if is_pandas(values)}
    if not indexes:
        return []
    reference = X.index.compute() if is_dask(X) else X.index
    return [name for name, index in indexes.items() if _is_permutation(index, reference)]


def _is_permutation(index: Any, reference: Any) -> bool:
    if len(index) != len(reference) or index.nlevels != reference.nlevels or index.equals(reference):
        return False
    has_same_labels = index.isin(reference).all() and reference.isin(index).all()
    return has_same_labels and index.tolist() != reference.tolist()  # `equals` also compares some dtypes


def check_row_order(X: Any, **arguments: Any) -> None:
    """Raise if the index of one of `arguments` is a permutation of the index of X."""
    permuted_names = find_permuted_arguments(X, arguments)
    if permuted_names:
        name = permuted_names[0]
        raise ValueError(
            f"The index of {name} holds the same labels as the index of X, in another order. Pass "
            f"{name}.loc[X.index] to pair the rows by label, or {name}.to_numpy() to pair them by position."
        )
