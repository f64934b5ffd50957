"""How the estimators pair the rows of X with those of their other arguments."""

import functools
import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from fastlasso._data.row_blocks.row_order import share_row_order
from fastlasso._inputs import tables

_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


def pair_rows[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate a method of (self, X, ...) to pair rows by position, with a warning if the indexes disagree."""
    parameter_names = list(inspect.signature(method).parameters)[1:]

    @functools.wraps(method)
    def wrapper(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        X = args[0] if args else kwargs.get("X")
        if not (tables.is_table(X) or tables.is_dask(X)):
            return method(estimator, *args, **kwargs)
        inspect.signature(method).bind(estimator, *args, **kwargs)  # raises for surplus or repeated arguments
        arguments = dict(zip(parameter_names, args, strict=False)) | kwargs
        del arguments["X"]
        arguments |= _drop_permuted_indexes(X, arguments)
        needs_row_indices = method.__name__ == "fit" and estimator._needs_row_indices
        X, *values = share_row_order(X, *arguments.values(), across_passes=needs_row_indices)
        return method(estimator, X, **dict(zip(arguments, values, strict=True)))

    return cast(Method, wrapper)


def convert_table(values: Any) -> Any:
    """Return a table as a NumPy array, which pairs by position, and anything else unchanged."""
    return tables.read_values(values) if tables.is_table(values) else values


def _drop_permuted_indexes(X: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Warn of each of `arguments` whose index is a permutation of that of X, and return those as arrays."""
    names = tables.find_permuted_arguments(X, arguments)
    for name in names:
        warnings.warn(
            f"The index of {name} holds the same labels as the index of X, in another order. The rows are paired by "
            f"position, as in scikit-learn. Pass {name}.loc[X.index] to pair them by label.",
            UserWarning,
            skip_file_prefixes=(_PACKAGE_DIRECTORY,),
        )
    return {name: arguments[name].to_numpy() for name in names}
