"""The caller's arguments as a resample must receive them."""

from collections.abc import Mapping
from typing import Any

from fastlasso._data.row_blocks.row_order import share_row_order
from fastlasso._inputs.tables import check_row_order
from fastlasso._penalties.column_options import call_penalty_factor
from fastlasso._resampling.resamples import Resamples


def fix_row_order(X: Any, y: Any, cv: Any, cv_groups: Any, options: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return the arguments, such that a row index means the same row in all of them, in every fold and pass."""
    check_row_order(X, cv=cv, cv_groups=cv_groups)
    X, y, cv, cv_groups, *values = share_row_order(X, y, cv, cv_groups, *options.values(), across_passes=True)
    return X, y, cv, cv_groups, dict(zip(options, values, strict=True))


def compute_training_factors(arguments: Mapping[str, Any], resamples: Resamples, index: int) -> Any:
    """Call `arguments["penalty_factor"]` on the training rows of resample `index` alone, so that nothing leaks."""
    X = resamples.select_training_rows(index, arguments["X"])
    y = resamples.select_training_rows(index, arguments["y"])
    sample_weight = resamples.select_training_rows(index, arguments.get("sample_weight"))
    return call_penalty_factor(arguments["penalty_factor"], X, y, sample_weight)
