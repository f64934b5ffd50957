"""The interface between the options of a call and its Penalty."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from fastlasso._data.design import Design
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._solvers.quadratic.problem import WorkingSetSolver


class PenaltySpec(ABC):
    """The checked options of one kind of penalty. It creates a Penalty for the full data, and one for each fold."""

    default_solver: ClassVar[type[WorkingSetSolver]]
    """The working-set solver for solver="auto"."""
    task_count = 1
    """The number of targets that share the penalty, and so an engine."""
    is_separable = False
    """Whether each coefficient is penalised on its own. Then empty columns can be dropped, and df is a rank."""

    @classmethod
    @abstractmethod
    def from_arguments(cls, arguments: Mapping[str, Any], design: Design, columns: ColumnOptions) -> Self | None:
        """Check this penalty's options among the `arguments` of a call. Return None if they do not select it."""

    @abstractmethod
    def format_method(self, base_name: str) -> str:
        """Return the `method` of the result. `base_name` is "lasso" or "elastic net", according to `l1_ratio`."""

    @abstractmethod
    def create_penalty(self, parameters: PenaltyParameters, design: Design, columns: ColumnOptions) -> Penalty:
        """Return the penalty, given the elastic net's `parameters`. Folds share those arrays: do not modify them."""
