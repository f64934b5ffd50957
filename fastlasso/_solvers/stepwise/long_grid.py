"""The lasso on a grid of any length, interpolated between the knots of its exact path."""

import numpy as np

from fastlasso._data.design import Design, GradientResult
from fastlasso._numerics.cost_model import should_use_knots
from fastlasso._numerics.plan import choose_route, get_plan
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.path.problem import NullModel, PathSettings
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.stepwise.interpolation import KnotInterpolator
from fastlasso._solvers.stepwise.knot_engine import KnotEngine
from fastlasso._solvers.stepwise.knot_path import KnotPath, KnotSettings
from fastlasso._types import Vector


def should_interpolate_knots(
    solver: str, design: Design, penalty: Penalty, alphas: Vector, settings: PathSettings, has_warm_start: bool
) -> bool:
    """Whether to use LongGridEngine: if `solver` is "lars", or if it is "auto" and the knots cost less."""
    if solver == "lars":
        check_knot_options("solver='lars'", design, penalty, settings)
        return True
    if solver != "auto" or has_warm_start:
        return False
    use_knots = choose_route(get_plan().use_knots, should_use_knots(len(alphas), design.max_rank))
    return use_knots and _find_unsupported_option(design, penalty, settings) is None


def check_knot_options(option: str, design: Design, penalty: Penalty, settings: PathSettings) -> None:
    """Raise ValueError if the problem has no knots. `option` is the argument that asked for them."""
    unsupported = _find_unsupported_option(design, penalty, settings)
    if unsupported is not None:
        raise ValueError(f"{option} computes the lasso's piecewise-linear path, and does not support {unsupported}.")


def _find_unsupported_option(design: Design, penalty: Penalty, settings: PathSettings) -> str | None:
    if not design.response.family.is_least_squares:
        return f"family={design.response.family.name!r}"
    if not penalty.is_piecewise_linear:
        return "l1_ratio below 1" if penalty.has_ridge else "groups or multitask"
    return None if settings.max_iter is None else "max_iter"


class LongGridEngine(KnotEngine):
    """Fills `records` with the models at `alphas`, as GridEngine does. `n_iter` counts the knots since the last one."""

    def __init__(
        self,
        design: Design,
        target: int,
        penalty: Penalty,
        null_model: NullModel,
        alphas: Vector,
        settings: PathSettings,
    ) -> None:
        knot_settings = KnotSettings(alpha_min=float(alphas[-1]), gap_tolerance=settings.tol)
        super().__init__(KnotPath(design, target, penalty, null_model, knot_settings))
        self.records = PathBuffer(design.column_count)
        self._pending_alphas = alphas
        self._max_features = settings.max_features
        self._last_counted_knot = 0

    def accept_models(self, result: GradientResult) -> None:
        """Interpolate once at the end, unless `max_features` may stop the path earlier."""
        super().accept_models(result)
        reached_count = int(np.count_nonzero(self._pending_alphas >= self.path.alpha))
        if reached_count and (self.is_finished or self._max_features is not None):
            self._interpolate_models(self._pending_alphas[:reached_count])
            self._pending_alphas = self._pending_alphas[reached_count:]
            reached_count = 0
        self.completed_count = self.records.count + reached_count

    def _interpolate_models(self, alphas: Vector) -> None:
        """Append the models at `alphas` to `records`. Finish before the first with more than `max_features`."""
        knots = self.path.models
        interpolator = KnotInterpolator(knots["alphas"], alphas)
        if self._max_features is not None:
            _, _, feature_counts = interpolator.interpolate_coefs(knots)
            is_too_large = feature_counts > self._max_features
            if is_too_large.any():
                self.is_finished = True
                interpolator = KnotInterpolator(knots["alphas"], alphas[: is_too_large.argmax()])
        end_knots = interpolator.end_knots
        if not len(end_knots):
            return
        statistics = {"n_iter": np.diff(end_knots, prepend=self._last_counted_knot)}
        if _has_nonzero_bound(self.penalty):
            # A coefficient at such a bound is non-zero but inactive. NaN has df computed on first use.
            statistics["df"] = np.full(len(end_knots), np.nan)
        interpolator.append_models(knots, self.records, **statistics)
        self._last_counted_knot = int(end_knots[-1])


def _has_nonzero_bound(penalty: Penalty) -> bool:
    """Whether a column has a bound that is neither 0 nor infinite."""
    return any(bounds[np.isfinite(bounds)].any() for bounds in (penalty.lower, penalty.upper))
