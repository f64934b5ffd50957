"""Observation of the calls that the package makes internally."""

from unittest import mock


def spy_on(owner, name):
    """Return a context manager that records the calls of a function or method, and still runs it."""
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))
