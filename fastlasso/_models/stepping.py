"""What the least-angle, forward and stagewise functions share, from their options to their Path."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._inputs import options
from fastlasso._kernels.simd import PANEL
from fastlasso._models import assemble
from fastlasso._models.lasso_options import LassoOptions
from fastlasso._numerics.cost_model import estimate_extra_gram_seconds, estimate_step_pass_seconds
from fastlasso._numerics.plan import choose_route, get_plan
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._results.path import Path
from fastlasso._solvers.driver import run_engines
from fastlasso._solvers.path.problem import PathSettings
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.progress_bar import Progress
from fastlasso._solvers.quadratic.automatic import AutoSolver
from fastlasso._solvers.refinement.factored_loss import FactoredLoss, can_factor, factor_loss
from fastlasso._solvers.stepwise.base import StepwiseEngine, StepwisePath
from fastlasso._types import Indices, Vector

_BATCH_TARGET_COUNT = 64
_MAX_COUNT = 2**62  # leaves room for sums in the kernels' 64-bit integers


def check_optional_count(name: str, value: Any) -> int | None:
    """Return the argument `name` as a non-negative integer, or None."""
    return None if value is None else min(options.check_integer(name, value, 0), _MAX_COUNT)


def create_l1_penalty(design: Design, columns: ColumnOptions, bounds: tuple[Vector, Vector] | None = None) -> Penalty:
    return LassoOptions(PathSettings(AutoSolver), "lars", 1.0, columns, bounds).create_penalty(design)


def choose_design_for_steps(design: Design, step_count: int | None) -> Design:
    """Return `design` as a whole Gram, if that costs less than verifying `step_count` steps, or None for all."""
    use_gram = choose_route(get_plan().use_gram, _is_gram_cheaper(design, step_count))
    return design.compute_gram_design() if use_gram else design


def _is_gram_cheaper(design: Design, step_count: int | None) -> bool:
    if design.column_count**2 > design.max_gram_entries:
        return False
    step_count = design.max_rank if step_count is None else min(step_count, 2 * design.max_rank)
    pass_seconds = design.n_targets * estimate_step_pass_seconds(design.pass_seconds, step_count, PANEL)
    return estimate_extra_gram_seconds(design.gram_seconds, design.column_count, step_count) < pass_seconds


def run_targets[PathType: StepwisePath](
    design: Design, create_engine: Callable[[int], StepwiseEngine[PathType]], progress: Progress
) -> list[PathType]:
    """Return the path of each target. The engines run in batches, so that few hold their buffers at once."""
    paths: list[PathType] = []
    for targets in itertools.batched(range(design.n_targets), _BATCH_TARGET_COUNT, strict=False):
        engines = [create_engine(target) for target in targets]
        run_engines(design, engines, progress)
        paths += [engine.path for engine in engines]
        engines.clear()  # frees their buffers before the next batch allocates
    return paths


def refine_paths[PathType: StepwisePath](
    paths: list[PathType], recompute_path: Callable[[PathType, FactoredLoss, Indices], PathType]
) -> None:
    """Replace each of `paths` that needed more digits than a Gram has by `recompute_path` on a QR factor of X.

    `paths` has an entry per target. If X cannot be factored, this warns instead.
    """
    design = paths[0].design
    use_row_factor = get_plan().use_row_factor
    targets = [path.target for path in paths if choose_route(use_row_factor, path.is_inaccurate)]
    if not targets:
        return
    columns = np.flatnonzero(paths[0].penalty.is_usable)
    if can_factor(design, len(columns)):
        loss = factor_loss(design, columns, np.array(targets))
        for task, target in enumerate(targets):
            paths[target] = recompute_path(paths[target], loss.select_task(task), columns)
    elif any(path.is_inaccurate and "gaps" not in path.models for path in paths):  # a gap gives its own warning
        cause = "X is too large to factor" if design.has_rows else "Moments has no rows to factor"
        message = (
            f"Some columns of X are linearly dependent to over six digits and {cause}, so the path may be inaccurate. "
            "Remove those columns."
        )
        warnings.warn(message, assemble.unconverged_category.get(), stacklevel=4)


def create_path_from_buffers(
    design: Design, method: str, penalty: Penalty, buffers: Sequence[PathBuffer], **fields: Any
) -> Path:
    """Return the Path of `buffers`, one per target and all of the same length, with the given `fields`."""
    model_count = buffers[0].count
    rows = assemble.join_coefficient_rows(buffers, model_count, design.column_count)
    intercepts = assemble.squeeze_target_axis(assemble.stack_statistics(buffers, "intercepts", model_count))
    losses = assemble.squeeze_target_axis(assemble.stack_statistics(buffers, "losses", model_count))
    deviances = 2 * design.total_weight * losses
    return create_path(design, method, penalty, rows=rows, intercepts=intercepts, deviances=deviances, **fields)


def create_path(design: Design, method: str, penalty: Penalty, **fields: Any) -> Path:
    """Return the Path with these `fields`, and those that follow from `design`."""
    if fields.get("degrees_of_freedom") is not None:
        fields["noise_variance"] = assemble.estimate_noise_variance(design, penalty.is_usable)
    return Path(**fields, **assemble.get_path_fields(design, method))


def unwrap_moves(moves: list[list[tuple[int, int]]]) -> Any:
    """Return the moves of each target, or those of the only one."""
    return moves if len(moves) > 1 else moves[0]
