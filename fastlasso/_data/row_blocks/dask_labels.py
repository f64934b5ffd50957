"""Finding and encoding the two classes of a Dask y, without loading it on the client."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.row_blocks.dask_graph import Delayed, reduce_in_tree
from fastlasso._data.row_blocks.dask_partitions import RowPartitioning
from fastlasso._families.base import Classes
from fastlasso._families.binomial import encode_binomial
from fastlasso._inputs import tables
from fastlasso._inputs.labels import find_distinct_labels, read_labels


class _LabelSummary(NamedTuple):
    labels: np.ndarray
    """The sorted distinct labels. Of more than three, the first two and the last, which identify proportions."""
    category_order: list[Any]


def encode_classes(partitioning: RowPartitioning, y: list[Delayed]) -> tuple[list[Delayed], Classes]:
    """Return the partitions `y` with their labels encoded as 0 and 1, and those labels, from one pass.

    Proportions are returned unchanged, with None for the labels.
    """
    summaries = partitioning.map_blocks(_summarise_labels, y)
    classes = _find_classes(partitioning.compute_result(reduce_in_tree(_merge_summaries, summaries)))
    if classes is None:
        return y, None
    return partitioning.map_blocks(partial(_match_label, classes[1]), y), classes


def _summarise_labels(y: Any) -> _LabelSummary | None:
    """Return the summary of one block, or None if it has no rows."""
    if not len(y):
        return None
    return _merge_summaries([_LabelSummary(read_labels(y, "y").ravel(), tables.get_category_order(y))])


def _merge_summaries(parts: list[_LabelSummary | None]) -> _LabelSummary | None:
    summaries = [part for part in parts if part is not None]
    if not summaries:
        return None
    labels = find_distinct_labels(np.concatenate([summary.labels for summary in summaries]))
    category_order = max((summary.category_order for summary in summaries), key=len)
    return _LabelSummary(labels if len(labels) <= 3 else labels[[0, 1, -1]], category_order)


def _find_classes(summary: _LabelSummary | None) -> Classes:
    if summary is None:
        raise ValueError("X has no rows.")
    labels = summary.labels
    is_proportion = labels.dtype.kind == "f" and labels[0] >= 0 and labels[-1] <= 1
    if len(labels) > 2 and not is_proportion:
        raise ValueError(
            "family='binomial' needs two labels, or proportions from 0 to 1, but y has more than two, "
            f"including {labels.tolist()}."
        )
    _, classes = encode_binomial(labels, summary.category_order, len(labels))
    return classes


def _match_label(label: Any, y: Any) -> np.ndarray:
    return read_labels(y, "y") == label
