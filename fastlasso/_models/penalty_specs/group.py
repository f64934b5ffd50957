"""The options `groups`, `sparse_group` and `multitask`, and the group penalty that they describe."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastlasso._data.column_values import read_column_labels
from fastlasso._data.design import Design
from fastlasso._inputs import options
from fastlasso._inputs.real_values import is_missing
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._models.penalty_specs.base import PenaltySpec
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._penalties.group import GroupPenalty
from fastlasso._solvers.quadratic.group_newton import GroupNewtonSolver
from fastlasso._types import Indices, Vector

_UNGROUPED = object()  # the label of a column that `groups` does not list: it forms a group by itself


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupSpec(PenaltySpec):
    groups: Indices
    """Each column's group index, from 0."""
    sparse_fraction: float
    """The fraction of the L1 penalty that stays on single coefficients."""
    name: str
    task_count: int = 1

    default_solver = GroupNewtonSolver

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], design: Design, columns: ColumnOptions) -> Self | None:
        sparse_fraction = options.check_real("sparse_group", arguments["sparse_group"], 0, 1)
        is_multitask = options.check_bool("multitask", arguments["multitask"])
        if arguments["groups"] is None and not is_multitask:
            if sparse_fraction:
                raise ValueError("sparse_group divides the penalty between groups and columns, so it needs groups.")
            return None
        _check_combination(arguments, design, is_multitask)
        names = ["multi-task"] if is_multitask else []
        if arguments["groups"] is None:
            groups: Indices = np.arange(design.column_count)
        else:
            labels = read_column_labels("groups", arguments["groups"], design, default=_UNGROUPED)
            groups = _encode_groups(labels, design.column_count)
            if columns.factors is not None:
                _check_group_factors(columns.factors, groups)
            names.append("sparse-group" if sparse_fraction else "group")
        task_count = design.n_targets if is_multitask else 1
        return cls(groups=groups, sparse_fraction=sparse_fraction, name=" ".join(names), task_count=task_count)

    def format_method(self, base_name: str) -> str:
        return f"{self.name} {base_name}"

    def create_penalty(self, parameters: PenaltyParameters, design: Design, columns: ColumnOptions) -> Penalty:
        """Move all but `sparse_fraction` of the L1 weights to the groups, each times the root of its size."""
        scale = columns.compute_scale(design)
        root_sizes = np.sqrt(np.bincount(self.groups))[self.groups]
        group_weights = (1 - self.sparse_fraction) * root_sizes * parameters.l1 / scale
        remaining = parameters._replace(l1=self.sparse_fraction * parameters.l1)
        return GroupPenalty(remaining, self.groups, group_weights, scale, self.task_count)


def _check_combination(arguments: Mapping[str, Any], design: Design, is_multitask: bool) -> None:
    option = "multitask=True" if is_multitask else "groups"
    if arguments["solver"] not in ("auto", "fista", "ista"):
        raise ValueError(f"solver={arguments['solver']!r} does not support {option}. Use 'auto', 'fista' or 'ista'.")
    if arguments["bounds"] is not None:
        raise ValueError(f"bounds cannot be combined with {option}. Drop one of them.")
    family = design.response.family
    if is_multitask and not family.is_least_squares:
        raise ValueError(f"multitask=True needs family='gaussian', not {family.name!r}.")


def _encode_groups(labels: Any, column_count: int) -> Indices:
    """Return each column's group index, given its label."""
    if isinstance(labels, str | bytes | set | frozenset) or not hasattr(labels, "__len__"):
        raise TypeError(f"groups must be a sequence with a label for each column, not {type(labels).__name__}.")
    shape = getattr(labels, "shape", (len(labels),))
    if shape != (column_count,):
        raise ValueError(f"groups must have one label for each of X's {column_count} columns, not shape {shape}.")
    if type(labels) is np.ndarray and labels.dtype.kind in "biuSU":
        return np.unique(labels, return_inverse=True)[1].astype(np.int64, copy=False)
    labels = [object() if label is _UNGROUPED else label for label in labels]
    index_by_label: dict[Any, int] = {}
    try:
        groups = np.array([index_by_label.setdefault(label, len(index_by_label)) for label in labels], np.int64)
    except TypeError as error:
        raise TypeError(f"groups must hold a hashable label for each column ({error}).") from None
    for label, index in index_by_label.items():
        if is_missing(label):
            raise ValueError(f"groups is missing at column {(groups == index).argmax()}. Give every column a label.")
    return groups


def _check_group_factors(factors: Vector, groups: Indices) -> None:
    """Raise unless each column has the penalty factor of the first column of its group."""
    first_columns = np.unique(groups, return_index=True)[1][groups]
    is_different = factors != factors[first_columns]
    if is_different.any():
        column = is_different.argmax()
        first_column = first_columns[column]
        raise ValueError(
            f"The columns of a group must share one penalty_factor, but column {first_column} has "
            f"{factors[first_column]:g} and column {column} has {factors[column]:g}."
        )
