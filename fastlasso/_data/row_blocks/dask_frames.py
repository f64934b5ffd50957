"""Optimising the Dask frames of one call together, so that they share their reads and their row order.

A disk or peer-to-peer shuffle orders the rows differently in each run, so X and y must come from the same run.
"""

import uuid
from collections.abc import Sequence
from typing import Any

import dask
from dask._collections import new_collection
from dask.base import collections_to_expr
from dask.dataframe.dask_expr._merge import HashJoinP2P
from dask.dataframe.dask_expr._shuffle import DiskShuffle, P2PShuffle
from dask.dataframe.dask_expr.io.io import FromGraph

from fastlasso._inputs.tables import is_dask_frame


def optimize_frames(arguments: Sequence[Any], persist_shuffled: bool) -> list[Any]:
    """Return `arguments` with their frames on one graph, which reads only the columns that they use.

    Later optimisation cannot separate them. `persist_shuffled` also fixes the row order across passes.
    """
    frames = {index: value for index, value in enumerate(arguments) if is_dask_frame(value)}
    expression = _optimize_expression(collections_to_expr(list(frames.values())))
    graph = expression.__dask_graph__()
    shared = [
        _create_frame(graph, output, frame._meta)
        for frame, output in zip(frames.values(), expression.operands, strict=True)
    ]
    if persist_shuffled and _count_shuffles(expression):
        shared = dask.persist(*shared)
    replacements = dict(zip(frames, shared, strict=True))
    return [replacements.get(index, value) for index, value in enumerate(arguments)]


def _create_frame(graph: Any, output: Any, meta: Any) -> Any:
    """Return the frame whose partitions are the keys of the expression `output` in `graph`."""
    token = uuid.uuid4().hex  # the default token would hash all data in the graph
    return new_collection(
        FromGraph(graph, meta, output.divisions, output.__dask_keys__(), "shared", _determ_token=token)
    )


def _optimize_expression(expression: Any) -> Any:
    """Return `expression` optimised, or only lowered if optimising would add a shuffle."""
    with dask.config.set({"optimization.tune.active": False}):  # tuning merges partitions, differently for each read
        optimized = expression.optimize(fuse=False)
    lowered = expression.lower_completely()
    # Pushing different projections or filters below a shuffle can give X and y a shuffle each.
    return optimized if _count_shuffles(optimized) <= _count_shuffles(lowered) else lowered


def _count_shuffles(expression: Any) -> int:
    return sum(isinstance(node, DiskShuffle | P2PShuffle | HashJoinP2P) for node in expression.walk())
