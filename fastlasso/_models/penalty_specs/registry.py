"""The table of penalties. An entry makes one available to `lasso`, `lasso_path` and `lasso_cv`."""

from collections.abc import Mapping
from typing import Any

from fastlasso._data.design import Design
from fastlasso._models.penalty_specs.base import PenaltySpec
from fastlasso._models.penalty_specs.elastic_net import ElasticNetSpec
from fastlasso._models.penalty_specs.group import GroupSpec
from fastlasso._penalties.column_options import ColumnOptions

PENALTY_SPECS: list[type[PenaltySpec]] = [GroupSpec]
"""In order of precedence. If the arguments select none of them, the penalty is the elastic net."""


def check_penalty_options(arguments: Mapping[str, Any], design: Design, columns: ColumnOptions) -> PenaltySpec:
    """Return the first penalty that the `arguments` of a call select."""
    for spec_class in PENALTY_SPECS:
        spec = spec_class.from_arguments(arguments, design, columns)
        if spec is not None:
            return spec
    return ElasticNetSpec.from_arguments(arguments, design, columns)
