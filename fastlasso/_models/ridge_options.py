"""The checks of arguments that the ridge and least-squares functions share."""

import numbers
from typing import Any

from fastlasso._data.design import Design
from fastlasso._data.row_access import get_sparse_rows
from fastlasso._inputs import options
from fastlasso._numerics.cost_model import MAX_FACTORED_SPARSE_RANK
from fastlasso._solvers.least_squares.dispatch import require_rows
from fastlasso._solvers.least_squares.path_solver import IterationSettings, RidgeSettings
from fastlasso._types import Vector

_FACTORISATION_BYTES_PER_ENTRY = 40  # about five dense float64 matrices


def check_alphas(alphas: Any) -> int | Vector:
    """Return a count, or descending values."""
    if isinstance(alphas, numbers.Integral):
        return options.check_integer("alphas", alphas)
    return options.check_alphas(alphas)


def check_settings(solver: Any, tol: Any, max_iter: Any, progress: Any, seed: Any = 0) -> RidgeSettings:
    return RidgeSettings(
        solver=options.check_choice("solver", solver, ("auto", "direct", "krylov")),
        iteration=check_iteration_settings(tol, max_iter, progress),
        seed=options.check_integer("seed", seed, 0),
    )


def check_iteration_settings(tol: Any, max_iter: Any, progress: Any) -> IterationSettings:
    return IterationSettings(
        tol=options.check_real("tol", tol, exclude_low=True),
        max_iter=options.check_integer("max_iter", max_iter),
        progress=None if progress is None else options.check_bool("progress", progress),
    )


def check_leave_one_out(design: Design, solver: str) -> None:
    """Raise ValueError unless the leverages can be computed with this `solver`."""
    require_rows(design, "Leave-one-out", 'Use criterion="gcv".')
    if solver == "krylov":
        raise ValueError('Leave-one-out needs a decomposition, so not solver="krylov". Use criterion="gcv".')
    if solver == "auto":
        hint = 'Use criterion="gcv", or pass solver="direct" to skip this check.'
        check_dense_factor_size(design, "Leave-one-out", hint)


def check_dense_factor_size(design: Design, purpose: str, hint: str) -> None:
    """Raise ValueError if X is sparse and too large for a dense factor of its smaller side."""
    rank = design.max_rank
    if rank > MAX_FACTORED_SPARSE_RANK and get_sparse_rows(design) is not None:
        gigabytes = _FACTORISATION_BYTES_PER_ENTRY * rank**2 / 1e9
        raise ValueError(
            f'{purpose} with solver="auto" supports sparse X with maximum rank <= {MAX_FACTORED_SPARSE_RANK:,}, got '
            f"{rank:,}: the dense {rank:,} x {rank:,} factorisation requires about {gigabytes:,.0f} GB. {hint}"
        )
