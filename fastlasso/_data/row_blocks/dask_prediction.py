"""Predictions for a Dask X, block by block."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlasso._data.row_blocks.dask_collections import compute_together
from fastlasso._data.row_blocks.dask_partitions import RowPartitioning
from fastlasso._data.row_blocks.row_order import share_row_order

type Predict = Callable[..., Any]
"""predict(X) or predict(X, offset=offset), for rows in memory."""


def predict_lazily(predict: Predict, X: Any, offset: Any, column_count: int, row_shape: tuple[int, ...]) -> Any:
    """Return the predictions as a Dask array of shape (n, *row_shape). X must have `column_count` columns."""
    X, offset = share_row_order(X, offset)
    partitioning = RowPartitioning(X, (offset,), column_count)
    if partitioning.column_count != column_count:
        raise ValueError(f"X has {partitioning.column_count} columns, but the model was fitted on {column_count}.")
    return _predict_blocks(predict, partitioning, offset, row_shape)


def collect_predictions(predict: Predict, X: Any, *others: Any, offset: Any = None) -> list[Any]:
    """Return the predictions and `others` in memory, from one run. The frames must share their row order."""
    predictions = _predict_blocks(predict, RowPartitioning(X, (offset,)), offset, ())
    return compute_together([predictions, *others])


def _predict_blocks(predict: Predict, partitioning: RowPartitioning, offset: Any, row_shape: tuple[int, ...]) -> Any:
    predict_block = partial(_predict_block, predict, row_shape)
    parts = partitioning.map_blocks(predict_block, partitioning.partitions, partitioning.align_offset(offset))
    return partitioning.create_array(parts, row_shape)


def _predict_block(predict: Predict, row_shape: tuple[int, ...], X: Any, offset: Any) -> Any:
    if not X.shape[0]:
        return np.empty((0, *row_shape))
    return predict(X) if offset is None else predict(X, offset=offset)
