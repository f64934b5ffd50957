"""The module in which pickles of release 0.1.0 look for `Scatter`."""

from fastlasso._storage.scatter import Scatter

__all__ = ["Scatter"]
