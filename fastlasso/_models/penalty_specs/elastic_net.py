"""The default penalty: the lasso or elastic net."""

from collections.abc import Mapping
from typing import Any, Self

from fastlasso._data.design import Design
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._models.penalty_specs.base import PenaltySpec
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._penalties.elastic_net import ElasticNetPenalty
from fastlasso._solvers.quadratic.automatic import AutoSolver


class ElasticNetSpec(PenaltySpec):
    default_solver = AutoSolver
    is_separable = True

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], design: Design, columns: ColumnOptions) -> Self:
        return cls()

    def format_method(self, base_name: str) -> str:
        return base_name

    def create_penalty(self, parameters: PenaltyParameters, design: Design, columns: ColumnOptions) -> Penalty:
        return ElasticNetPenalty(parameters)
