"""The module in which pickles of release 0.1.0 look for `Selection`."""

from fastlasso._results.path import Selection

__all__ = ["Selection"]
