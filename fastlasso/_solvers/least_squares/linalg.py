"""Array helpers that the ridge solvers share."""

import numpy as np

from fastlasso._types import Matrix, Vector


def compute_squared_norms(vectors: Matrix) -> Vector:
    """Return the squared Euclidean norms along the last axis."""
    return np.vecdot(vectors, vectors)


def compute_relative_sizes(values: Matrix, references: Vector) -> Matrix:
    """Return |values| / references, with 0 wherever the non-negative reference is 0."""
    if np.count_nonzero(references) == references.size:
        return np.abs(values) / references
    return np.abs(values) / np.where(references > 0, references, np.inf)


def check_lapack_info(routine: str, info: int) -> None:
    if info:
        raise np.linalg.LinAlgError(
            f"The LAPACK routine {routine} failed with info={info}. Rescale the columns of X to similar magnitudes."
        )
