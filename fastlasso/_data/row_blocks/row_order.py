"""Giving a lazy X and its per-row arguments one row order."""

from collections.abc import Sequence
from typing import Any

from fastlasso._inputs import tables
lazy from fastlasso._data.row_blocks.dask_collections import compute_together
lazy from fastlasso._data.row_blocks.dask_frames import optimize_frames


def share_row_order(X: Any, *others: Any, across_passes: bool = False) -> Sequence[Any]:
    """Return the arguments, such that computing them together pairs their rows.

    With `across_passes`, a row index also means the same row in every computation, as folds require.
    """
    if tables.is_dask(X) and any(map(tables.is_dask_frame, (X, *others))):
        return optimize_frames((X, *others), persist_shuffled=across_passes)
    return tables.collect_tables(X, *others)


def load_rows(*arguments: Any) -> Sequence[Any]:
    """Return per-row arguments with the Dask collections loaded into memory, in one row order."""
    if not any(map(tables.is_dask, arguments)):
        return arguments
    return compute_together(share_row_order(*arguments))
