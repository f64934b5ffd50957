"""The models that an engine has accepted, stored sparsely."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlasso._kernels.path.recording import CsrRows, compress_models
from fastlasso._types import Indices, Matrix, Vector


class PathBuffer:
    """The rows of a CSR matrix with `task_count * column_count` columns, and named statistics for each row.

    `buffer[name]` gives a statistic of all `count` models, or the CSR parts "values", "columns" and "counts".
    """

    def __init__(self, column_count: int) -> None:
        self.column_count = column_count
        self.count = 0
        self._parts: dict[str, list[Any]] = {"values": [], "columns": [], "counts": []}

    def append_models(self, columns: Indices, coefs: Matrix, **statistics: Any) -> Indices:
        """Store `coefs` of shape (models, tasks, len(columns)), and return each model's number of non-zeros."""
        entry_count = np.count_nonzero(coefs)
        rows = CsrRows(np.empty(entry_count), np.empty(entry_count, np.int64), np.empty(len(coefs), np.int64))
        compress_models(np.ascontiguousarray(coefs), columns, columns.argsort(), self.column_count, rows, 0, 0)
        self.append_compressed(rows.values, rows.columns, rows.counts, **statistics)
        return rows.counts

    def append_compressed(self, values: Vector, columns: Indices, counts: Indices, **statistics: Any) -> None:
        """Store models that are already CSR rows, with `counts` entries each."""
        for name, part in {"values": values, "columns": columns, "counts": counts, **statistics}.items():
            self._parts.setdefault(name, []).append(part)
        self.count += len(counts)

    def __getitem__(self, name: str) -> Any:
        parts = self._parts[name]
        if len(parts) > 1 and isinstance(parts[0], list):
            parts[:] = [[item for part in parts for item in part]]
        elif len(parts) > 1:
            parts[:] = [np.concatenate(parts)]
        return parts[0]

    def __contains__(self, name: str) -> bool:
        return name in self._parts


def concatenate_buffers(buffers: Sequence[PathBuffer]) -> PathBuffer:
    """Return the models of all `buffers`, in order."""
    joined = PathBuffer(buffers[0].column_count)
    for buffer in buffers:
        joined.append_compressed(**{name: buffer[name] for name in buffer._parts})
    return joined
