"""A lasso problem before its alphas are known: the design, the penalty and the null models."""

import numpy as np

from fastlasso._data.design import Design
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._models.lasso_options import LassoOptions
from fastlasso._solvers.path.engine import GridEngine
from fastlasso._solvers.path.null_model import fit_null_model
from fastlasso._solvers.stepwise.long_grid import LongGridEngine, should_interpolate_knots
from fastlasso._types import Matrix, Vector

_MIN_GRID_L1_RATIO = 1e-3  # ridge has no finite alpha_max, so its grid starts where that of this l1_ratio would


class LassoProblem:
    """One penalised objective on `design`. It is immutable, and can be solved on any number of grids.

    Attributes
    ----------
    parameters : PenaltyParameters
        The elastic net's weights and bounds, from which `penalty` is derived. By default they come from `options`.
    targets : list of int or slice
        The columns of y that each engine fits: one each, or all together for a multi-task penalty.
    null_models : list of NullModel
        One for each entry of `targets`.
    """

    def __init__(self, design: Design, options: LassoOptions, parameters: PenaltyParameters | None = None) -> None:
        self.design = design
        self.options = options
        self.parameters = options.create_parameters(design) if parameters is None else parameters
        self.penalty = options.penalty_spec.create_penalty(self.parameters, design, options.columns)
        is_multitask = options.penalty_spec.task_count > 1
        self.targets: list[int | slice] = [slice(None)] if is_multitask else list(range(design.n_targets))
        self.null_models = [fit_null_model(design, target, self.penalty) for target in self.targets]
        if options.l1_ratio < _MIN_GRID_L1_RATIO:
            grid_penalty = options._replace(l1_ratio=_MIN_GRID_L1_RATIO).create_penalty(design)
            self.null_models = [
                model._replace(alpha_max=grid_penalty.compute_alpha_max(model.gradient, model.rounding_error))
                for model in self.null_models
            ]

    @property
    def alpha_max(self) -> float:
        """The smallest alpha at which no target has a penalised feature."""
        return max(null_model.alpha_max for null_model in self.null_models)

    def create_training_problem(self, design: Design, factors: Vector | None) -> LassoProblem:
        """Return this problem on `design`, a resample of its rows, with the penalty `factors` of that resample."""
        columns = self.options.columns
        if factors is not columns.factors:
            return LassoProblem(design, self.options._replace(columns=columns._replace(factors=factors)))
        variance = design.summary.x_variance
        if columns.standardized is not None or variance[variance.argmin()] == 0:
            return LassoProblem(design, self.options)
        # The weights do not depend on the rows and no column became constant, so the arrays can be shared.
        return LassoProblem(design, self.options, self.parameters._replace(column_std=np.sqrt(variance)))

    def clip_coefficients(self, coef: Matrix) -> Matrix:
        """Return the nearest coefficients that are within the bounds, and 0 in every excluded column."""
        return coef.clip(self.penalty.lower, self.penalty.upper)

    def create_engines(self, alphas: Vector, warm_start: Matrix | None) -> list[GridEngine | LongGridEngine]:
        """Return an engine for each entry of `targets`. `warm_start` is within the bounds, with a row per target."""
        design = self.design
        penalty = self.penalty
        settings = self.options.settings
        if should_interpolate_knots(self.options.solver, design, penalty, alphas, settings, warm_start is not None):
            return [
                LongGridEngine(design, target, penalty, null_model, alphas, settings)
                for target, null_model in enumerate(self.null_models)
            ]
        engines: list[GridEngine | LongGridEngine] = []
        for target, null_model in zip(self.targets, self.null_models, strict=True):
            start = None if warm_start is None else warm_start[target].reshape(penalty.task_count, -1)
            engines.append(GridEngine(design, target, penalty, null_model, alphas, settings, start))
        return engines
