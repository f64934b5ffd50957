"""The input (Task) and output (Solution) of every solver. Needs only NumPy and SciPy."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from bench.problems import Matrix


@dataclass(frozen=True)
class Task:
    """Data, model and grid. Alphas are in the elastic net's units: ridge's own alpha is `total_weight` times ours."""

    X: Any  # as passed to fastlasso: any dtype, layout, sparse format or frame
    y: np.ndarray
    family: str = "gaussian"
    l1_ratio: float = 1.0
    groups: np.ndarray | None = None  # ascending labels from 0
    multitask: bool = False
    sample_weight: np.ndarray | None = None
    standardize: bool = False
    penalty_factor: np.ndarray | None = None  # positive, and only with l1_ratio = 1, so that it is a column scale
    eps: float | None = None  # depth of the grid; None is fastlasso's default
    alphas: np.ndarray = field(default_factory=lambda: np.zeros(1))
    steps: int | None = None

    @cached_property
    def matrix(self) -> Matrix:
        """X as a float64 array or CSC matrix."""
        return sparse.csc_matrix(self.X, dtype=float) if self.is_sparse else np.asarray(self.X, dtype=float)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    @property
    def is_tall(self) -> bool:
        return self.X.shape[0] > self.X.shape[1]

    @property
    def Y(self) -> np.ndarray:
        """y with one column per target."""
        return self.y.reshape(len(self.y), -1)

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.sample_weight is None else float(self.sample_weight.sum())

    @property
    def normalised_weights(self) -> np.ndarray:
        """The weights, scaled to sum to 1."""
        return (np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight) / self.total_weight

    @property
    def folds(self) -> np.ndarray:
        return np.arange(len(self.y)) % 10

    @cached_property
    def x_mean(self) -> np.ndarray:
        return self.matrix.T @ self.normalised_weights

    @cached_property
    def scale(self) -> np.ndarray:
        """The penalty applies to scale * w."""
        X = self.matrix
        scale = np.ones(self.X.shape[1])
        if self.standardize:
            squares = (
                X.power(2).T @ self.normalised_weights
                if self.is_sparse
                else np.einsum("i,ij,ij->j", self.normalised_weights, X, X)
            )
            variance = squares - self.x_mean**2
            scale = np.sqrt(np.where(variance > 1e-12 * squares, variance, 1.0))
        return scale if self.penalty_factor is None else scale * self.penalty_factor

    def convert_for_peers(self) -> Self:
        """Return the task in the peers' fastest format: float64, column-major, with the scale folded into X."""
        X = (
            self.matrix.multiply(1 / self.scale).tocsc()
            if self.is_sparse
            else np.divide(self.matrix, self.scale, order="F")
        )
        return replace(self, X=X, standardize=False, penalty_factor=None)


@dataclass(frozen=True)
class Solution:
    """One row of coefficients per model and target, the target varying fastest."""

    coefs: Any  # CSR
    intercepts: np.ndarray
    alpha: float | None = None  # set when the solver selected it

    @classmethod
    def from_coefs(cls, task: Task, coefs: Any, intercepts: Any = None, alpha: float | None = None) -> Self:
        """Wrap dense or sparse coefficients. Without intercepts, take those of a fit to centred data."""
        rows = sparse.csr_matrix(coefs.reshape((-1, task.X.shape[1])))
        if intercepts is None:
            intercepts = np.resize(task.normalised_weights @ task.Y, rows.shape[0]) - rows @ task.x_mean
        return cls(rows, np.ravel(intercepts), alpha)

    def unscale(self, scale: np.ndarray) -> Self:
        """Turn a solution of `task.convert_for_peers()` into one of the task."""
        return replace(self, coefs=self.coefs.multiply(1 / scale).tocsr())
