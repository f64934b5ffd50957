"""The stored format: a pickled object's state is its attributes and a format version.

A pickle also names each class by module and name, so a stored class must stay importable from where it was released.
"""

import dataclasses
import numbers
from collections.abc import Callable, Collection, Mapping
from pickle import UnpicklingError
from typing import Any

import numpy as np

type State = dict[str, Any]

FORMAT_VERSION = 2
_VERSION_KEY = "format_version"
_UNVERSIONED = 1  # release 0.1.0 stored no version


def _rename_field(state: State, old_name: str, new_name: str) -> State:
    return {new_name if name == old_name else name: value for name, value in state.items()}


def _merge_alpha_count(state: State) -> State:
    """`n_alphas` was a second name for an integer `alphas`."""
    alpha_count = state.pop("n_alphas", None)
    if alpha_count is not None and isinstance(state.get("alphas"), numbers.Number | None):
        state["alphas"] = alpha_count
    return state


def _add_empty_target_moments(state: State) -> State:
    """`covariance` covered [X | y]. Only the enclosing Moments has the column count, so all count as X until then."""
    if "covariance" in state:
        state["cross_covariance"] = np.empty((0, len(state["covariance"])))
        state["y_variance"] = np.empty(0)
    return state


def _split_target_moments(state: State) -> State:
    """Move the targets out of `scatter.covariance`."""
    if state.keys() >= {"scatter", "n_features"} and not len(state["scatter"].y_variance):
        p = state["n_features"]
        joint = state["scatter"].covariance
        state["scatter"] = dataclasses.replace(
            state["scatter"],
            covariance=joint[:p, :p].copy(),
            cross_covariance=joint[p:, :p].copy(),
            y_variance=joint.diagonal()[p:].copy(),
        )
    return state


def _add_default_names_flag(state: State) -> State:
    """A frame with default labels was stored like an array."""
    return state | {"has_default_names": False}


def _add_target_names(state: State) -> State:
    """`feature_names` became `column_names`, and the targets had no names."""
    return _rename_field(state, "feature_names", "column_names") | {"target_names": None}


_MIGRATIONS: dict[int, dict[str, Callable[[State], State]]] = {
    1: {
        "Model": _add_default_names_flag,
        "Path": lambda state: _rename_field(state, "freedom", "degrees_of_freedom"),
        "LassoCV": _merge_alpha_count,
        "ElasticNetCV": _merge_alpha_count,
        "Scatter": _add_empty_target_moments,
        "Moments": lambda state: _add_target_names(_split_target_moments(state)),
    },
}
"""By format version and class name: a function that converts a state of that version to the next one."""


def add_format_version(state: Mapping[str, Any]) -> State:
    return {**state, _VERSION_KEY: FORMAT_VERSION}


def migrate_state(stored_class: type, stored_state: Mapping[str, Any], required: Collection[str]) -> State:
    """Return the attributes of `stored_state` in the current format. Raise if a `required` one is missing."""
    state = dict(stored_state)
    stored_version = state.pop(_VERSION_KEY, _UNVERSIONED)
    if stored_version not in range(_UNVERSIONED, FORMAT_VERSION + 1):
        raise UnpicklingError(
            f"The stored {stored_class.__name__} has format version {stored_version!r}, but this release reads "
            f"versions up to {FORMAT_VERSION}. Upgrade fastlasso."
        )
    for version in range(stored_version, FORMAT_VERSION):
        for base in reversed(stored_class.__mro__):
            migration = _MIGRATIONS[version].get(base.__name__)
            if migration is not None:
                state = migration(state)
    missing = sorted(set(required) - state.keys())
    if missing:
        raise UnpicklingError(f"The stored {stored_class.__name__} is missing the fields {missing}.")
    return state


def get_field_names(instance: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(instance)]


class StoredDataclass:
    """Base of the dataclasses that are pickled. The state holds exactly their fields, and no cached property."""

    def __getstate__(self) -> State:
        return add_format_version({name: vars(self)[name] for name in get_field_names(self)})

    def __setstate__(self, stored_state: State) -> None:
        field_names = get_field_names(self)
        state = migrate_state(type(self), stored_state, field_names)
        unknown = sorted(state.keys() - set(field_names))
        if unknown:
            raise UnpicklingError(f"The stored {type(self).__name__} has the unknown fields {unknown}.")
        vars(self).update(state)
