"""What a path function declares about itself, so that `cross_validate` can take a cheaper route."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastlasso._results.path import Selection

_ATTRIBUTE = "_path_traits"


class PathTraits(NamedTuple):
    """The defaults assume only that the function takes X, y and `sample_weight`."""

    accepts_moments: bool = False
    """Whether a Gaussian fit gives the same path from `Moments` as from the rows."""
    cross_validator: Callable[..., Selection] | None = None
    """A specialised function `(X, y, cv, seed, *, loss, cv_groups, **options)` that replaces the generic method."""


def declare_path_traits[Function: Callable[..., Any]](**traits: Any) -> Callable[[Function], Function]:
    """Return a decorator that attaches `PathTraits(**traits)` to a path function, without wrapping it."""

    def attach_traits(function: Function) -> Function:
        setattr(function, _ATTRIBUTE, PathTraits(**traits))
        return function

    return attach_traits


def get_path_traits(function: Callable[..., Any]) -> PathTraits:
    """Return the declared traits, or the defaults."""
    if hasattr(function, "__wrapped__"):  # functools.wraps copies attributes, but a wrapper may change the arguments
        return PathTraits()
    return getattr(function, _ATTRIBUTE, PathTraits())
