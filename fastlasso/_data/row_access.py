"""The rows behind a design, for the methods that a Gram cannot serve."""

import uuid
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.gram import GramDesign
from fastlasso._data.row_blocks.block import Block
from fastlasso._data.row_blocks.design import BlockDesign
from fastlasso._data.rows import RowDesign
from fastlasso._storage.dense import DenseStorage
from fastlasso._types import Matrix, Vector


class _Rows(NamedTuple):
    features: Matrix
    y: Matrix
    weights: Vector


def get_row_design(design: Design) -> RowDesign | None:
    """Return the rows of a design if they are in this process. Moments and Dask arrays give None."""
    source = _get_source(design)
    return source if isinstance(source, RowDesign) else None


def get_sparse_rows(design: Design) -> RowDesign | None:
    """Return `design` if it is the rows of a sparse X, and not their Gram."""
    return design if isinstance(design, RowDesign) and design.storage.is_sparse else None


def collect_rows(design: Design, directions: Matrix | None = None) -> RowDesign:
    """Return the rows of positive weight of a design in row blocks, or of its Gram, in memory. It takes one pass.

    With `directions`, X is replaced by X @ directions.T.
    """
    source = _get_source(design)
    assert isinstance(source, BlockDesign)
    parts = source.blocks.reduce(partial(_read_block, directions=directions))
    features, y, weights = (np.concatenate(arrays) for arrays in zip(*parts.values(), strict=True))
    names = design.names if directions is None else None
    return RowDesign(DenseStorage(features), y, weights, design.fit_intercept, names, design.response)


def _get_source(design: Design) -> Design | None:
    return design.source if isinstance(design, GramDesign) else design


def _read_block(block: Block, directions: Matrix | None) -> dict[uuid.UUID, _Rows] | None:
    """Return the rows under a unique key, as the results of blocks are added if their keys are equal."""
    rows = block.rows
    indices = rows.sample_weight.nonzero()[0]
    if not len(indices):
        return None
    if directions is None:
        features = rows.storage.copy_tile(slice(None), slice(None))[indices]
    else:
        features = rows.storage.multiply_rows(indices, np.arange(rows.column_count), directions)
    return {uuid.uuid4(): _Rows(features, rows.y[indices], rows.sample_weight[indices])}
