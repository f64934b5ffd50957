"""Recording the accepted models of a grid into arrays that are allocated for the whole path."""

from typing import NamedTuple

import numpy as np

from fastlasso._data.design import WorkingSet
from fastlasso._kernels.path.recording import CsrRows, compress_models, summarise_models
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.quadratic.problem import BatchSolution
from fastlasso._types import Indices, Matrix, Vector


class AcceptedModels(NamedTuple):
    """The models of a batch to record, on the working set."""

    solution: BatchSolution
    indices: slice | Indices
    """Their indices in `solution` and in the arrays below."""
    relative_gaps: Vector
    losses: Matrix
    """Shape (models, tasks)."""


class PathRecorder:
    """Has room for `alpha_count` models of the columns `target` of y. `count` of them are recorded."""

    def __init__(self, working_set: WorkingSet, target: int | slice, task_count: int, alpha_count: int) -> None:
        self.count = 0
        self._working_set = working_set
        self._y_mean = working_set.design.summary.y_mean[target]
        self._entry_count = 0
        self._rows = CsrRows(np.empty(0), np.empty(0, np.int64), np.empty(alpha_count, np.int64))
        self._gaps = np.empty(alpha_count)
        self._iteration_counts = np.empty(alpha_count, np.int64)
        self._losses = np.empty((alpha_count, task_count))
        self._intercepts = np.empty((alpha_count, task_count))
        self._degrees_of_freedom = np.empty(alpha_count)
        self._histories: list[Vector] = []

    def record_models(self, models: AcceptedModels, penalty: Penalty) -> None:
        """Append `models`. `penalty` covers the working columns."""
        solution = models.solution
        coefs = np.ascontiguousarray(solution.coefs[models.indices])
        rows = slice(self.count, self.count + len(coefs))
        self._gaps[rows] = models.relative_gaps[models.indices]
        self._iteration_counts[rows] = solution.n_iter[models.indices]
        self._losses[rows] = models.losses[models.indices]
        if solution.histories is not None:
            self._histories += [solution.histories[index] for index in np.arange(len(solution.coefs))[models.indices]]

        columns = self._working_set.columns
        if solution.intercepts is None:
            self._intercepts[rows] = self._y_mean
            shifts = self._working_set.design.summary.x_mean.take(columns)
        else:
            self._intercepts[rows, 0] = solution.intercepts[models.indices]
            shifts = self._working_set.shift
        degrees_of_freedom = self._degrees_of_freedom[rows]
        nonzero_count = summarise_models(
            coefs, shifts, penalty.lower, penalty.upper, self._intercepts[rows], degrees_of_freedom
        )
        if solution.degrees_of_freedom is not None:
            degrees_of_freedom[:] = solution.degrees_of_freedom[models.indices]
        elif not solution.has_independent_columns:  # df is then no count, and `Path` computes it on first use
            degrees_of_freedom[:] = np.nan

        self._reserve_entries(self._entry_count + nonzero_count, rows.stop)
        column_count = self._working_set.design.column_count
        self._entry_count = compress_models(
            coefs, columns, columns.argsort(), column_count, self._rows, self.count, self._entry_count
        )
        self.count = rows.stop

    def _reserve_entries(self, entry_count: int, model_count: int) -> None:
        """Make room for `entry_count` non-zeros in `model_count` models, and for more if further models follow."""
        if entry_count <= len(self._rows.values):
            return
        capacity = entry_count if model_count == len(self._gaps) else 2 * entry_count + 2048
        grown = CsrRows(np.empty(capacity), np.empty(capacity, np.int64), self._rows.counts)
        grown.values[: self._entry_count] = self._rows.values[: self._entry_count]
        grown.columns[: self._entry_count] = self._rows.columns[: self._entry_count]
        self._rows = grown

    def create_buffer(self) -> PathBuffer:
        """Return the recorded models, without the unused room."""
        count = self.count
        buffer = PathBuffer(self._working_set.design.column_count)
        if not count:
            return buffer
        values, columns, counts = self._rows
        if self._entry_count < len(values):
            values = values[: self._entry_count].copy()
            columns = columns[: self._entry_count].copy()
        buffer.append_compressed(
            values,
            columns,
            counts[:count],
            gaps=self._gaps[:count],
            n_iter=self._iteration_counts[:count],
            losses=self._losses[:count],
            intercepts=self._intercepts[:count],
            df=self._degrees_of_freedom[:count],
            **({"histories": self._histories} if self._histories else {}),
        )
        return buffer
