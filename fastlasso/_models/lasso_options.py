"""The options that `lasso`, `lasso_path` and `lasso_cv` share, checked once."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.column_values import read_column_numbers
from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._inputs import options
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._models.penalty_specs.base import PenaltySpec
from fastlasso._models.penalty_specs.elastic_net import ElasticNetSpec
from fastlasso._models.penalty_specs.registry import check_penalty_options
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.column_options import ColumnOptions, check_column_options
from fastlasso._solvers.path.problem import PathSettings
from fastlasso._solvers.quadratic.descent import ORDERS, CoordinateDescent, ProximalGradient
from fastlasso._solvers.quadratic.problem import WorkingSetSolver
from fastlasso._types import Vector

SOLVERS = ("auto", "cd", "lars", "fista", "ista")
_MAX_ITERATION_LIMIT = 2**62  # kernels count iterations in int64


class LassoOptions(NamedTuple):
    settings: PathSettings
    solver: str
    l1_ratio: float
    columns: ColumnOptions
    bounds: tuple[Vector, Vector] | None = None
    penalty_spec: PenaltySpec = ElasticNetSpec()

    @property
    def method(self) -> str:
        return self.penalty_spec.format_method("lasso" if self.l1_ratio == 1 else "elastic net")

    def create_parameters(self, design: Design) -> PenaltyParameters:
        """Return the elastic net's weights and bounds on `design`."""
        return self.columns.create_parameters(design, self.l1_ratio, self.bounds)

    def create_penalty(self, design: Design) -> Penalty:
        return self.penalty_spec.create_penalty(self.create_parameters(design), design, self.columns)


def check_arguments(arguments: Mapping[str, Any]) -> tuple[Design, LassoOptions]:
    """Check the `arguments` of a call to `lasso` or `lasso_path`, by name."""
    solver = options.check_choice("solver", arguments["solver"], SOLVERS)
    if arguments["warm_start"] is not None and (solver == "lars" or arguments.get("radius") is not None):
        raise ValueError("solver='lars' and radius follow the path from its start, so they cannot take warm_start.")
    create_solver = _check_solver(solver, arguments["selection"], arguments["seed"])
    tol = options.check_real("tol", arguments["tol"], exclude_low=True)
    max_iter = arguments["max_iter"]
    if max_iter is not None:
        max_iter = min(options.check_integer("max_iter", max_iter), _MAX_ITERATION_LIMIT)
    max_features = arguments.get("max_features")
    if max_features is not None:
        max_features = options.check_integer("max_features", max_features, 0)

    X = arguments["X"]
    y = arguments["y"]
    sample_weight = arguments["sample_weight"]
    design = create_design(X, y, sample_weight, arguments["fit_intercept"], arguments["family"], arguments["offset"])
    columns = check_column_options(design, arguments["standardize"], arguments["penalty_factor"], (X, y, sample_weight))
    l1_ratio = options.check_real("l1_ratio", arguments["l1_ratio"], 0, 1)
    bounds = check_bounds(arguments["bounds"], design)
    penalty_spec = check_penalty_options(arguments, design, columns)
    settings = PathSettings(create_solver or penalty_spec.default_solver, tol, max_iter, max_features)
    return design, LassoOptions(settings, solver, l1_ratio, columns, bounds, penalty_spec)


def _check_solver(solver: str, selection: Any, seed: Any) -> Callable[[], WorkingSetSolver] | None:
    """Return the constructor of the working-set solver that `solver` names, or None for the penalty's default."""
    if solver == "cd":
        order = options.check_choice("selection", "cyclic" if selection is None else selection, ORDERS)
        return partial(CoordinateDescent, order, options.check_integer("seed", seed, 0))
    if selection is not None:
        raise ValueError(f"selection={selection!r} orders the steps of solver='cd', but solver is {solver!r}.")
    if solver in ("fista", "ista"):
        return partial(ProximalGradient, solver == "fista")
    return None


def check_bounds(bounds: Any, design: Design) -> tuple[Vector, Vector] | None:
    """Return the lower and the upper bound of each coefficient, or None if there are none."""
    if bounds is None:
        return None
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper), each a number, one number per column, or None.")
    lower = _read_bound(bounds[0], design, default=-np.inf)
    upper = _read_bound(bounds[1], design, default=np.inf)
    excludes_zero = (lower > 0) | (upper < 0)
    if excludes_zero.any():
        j = excludes_zero.argmax()
        raise ValueError(f"bounds must contain 0, but at column {j} they are ({lower[j]:g}, {upper[j]:g}).")
    return lower, upper


def _read_bound(bound: Any, design: Design, default: float) -> Vector:
    return read_column_numbers("bounds", default if bound is None else bound, design, default)
