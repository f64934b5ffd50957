"""Overrides of the cost model's decisions, so that tests and benchmarks can reach every route on any data.

A route changes only the time of a call. One that does not apply to the data is ignored.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


@dataclasses.dataclass(frozen=True)
class Plan:
    """None leaves a decision to the cost model."""

    use_gram: bool | None = None
    """Form the Gram of all columns, in place of a working set."""
    use_knots: bool | None = None
    """Interpolate a grid between least-angle knots."""
    use_sketch: bool | None = None
    """Verify a batch by a pass with a few combinations of its residuals."""
    use_row_blocks: bool | None = None
    """Read dense X in blocks of rows, as for a tall memory map."""
    use_iterative: bool | None = None
    """Iterate on sparse columns, in place of factoring their Gram or Hessian."""
    use_dual: bool | None = None
    """Solve an elastic net by Newton's method on its dual."""
    use_row_factor: bool | None = None
    """Solve again on a QR factor of the rows, as for ill-conditioned columns."""
    candidate_limit: int | None = None
    """The number of inactive columns to hold in a working set."""


_plan = ContextVar("plan", default=Plan())  # noqa: B039 (it is frozen)
get_plan = _plan.get


def choose_route(forced: bool | None, is_cheaper: bool) -> bool:
    return is_cheaper if forced is None else forced


@contextmanager
def force_plan(**decisions: Any) -> Iterator[None]:
    """Apply `decisions`, named as the fields of `Plan`, to the calls in this context and their threads."""
    with _plan.set(dataclasses.replace(get_plan(), **decisions)):
        yield
