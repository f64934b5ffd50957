"""The base classes of the results: immutability, the description of the problem, and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlasso._families.gaussian import GAUSSIAN
from fastlasso._families.registry import get_family
from fastlasso._inputs import options, tables
from fastlasso._inputs.column_names import DEFAULT_NAMES, Names, match_columns
from fastlasso._results.predictor import Predictor
from fastlasso._serialization import State, StoredDataclass
from fastlasso._types import Indices, Matrix
lazy from fastlasso._data.row_blocks.dask_prediction import predict_lazily


class ConvergenceWarning(UserWarning):
    """A fit stopped before its gap reached `tol`."""


class Immutable(StoredDataclass):
    """Base of the frozen dataclasses whose arrays are read-only."""

    def __post_init__(self) -> None:
        array_type = np.ndarray
        for value in vars(self).values():
            if type(value) is array_type:
                value.setflags(write=False)

    def __setstate__(self, stored_state: State) -> None:
        super().__setstate__(stored_state)
        self.__post_init__()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(Immutable):
    """The fields of `Fit` and `Path` that describe the problem."""

    method: str
    """The name in tables and plots, such as "lasso" or "ridge"."""
    n_features: int
    n_targets: int = 1
    feature_names: Names = None
    has_default_names: bool = False
    """Whether X was a frame with the default labels 0, 1, ..., for which `feature_names` is None."""
    family: str = "gaussian"
    classes: tuple[Any, Any] | None = None
    """The two labels of a binomial model, which predicts the probability of the second."""
    needs_offset: bool = False
    l1_ratio: float | None = None
    gamma: float | None = None
    """The weight of the penalised fit in a relaxed lasso. The unpenalised refit has the weight 1 - gamma."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.feature_names == DEFAULT_NAMES:
            vars(self).update(feature_names=None, has_default_names=True)

    @property
    def column_names(self) -> Names:
        """The names by which a table's columns are matched."""
        return DEFAULT_NAMES if self.has_default_names else self.feature_names

    def get_shared_fields(self) -> dict[str, Any]:
        """Return the fields of `Model`, as keyword arguments for another result of the same problem."""
        fields = vars(self)
        return {name: fields[name] for name in Model.__dataclass_fields__}

    def get_feature_names(self, columns: Indices | Sequence[int]) -> list[str]:
        """Return the names of `columns`: those in X, or x0, x1, ..."""
        return [self.feature_names[j] if self.feature_names else f"x{j}" for j in columns]

    def _predict(self, X: Any, columns: Indices, coefs: Matrix, intercepts: Matrix, offset: Any, kind: str) -> Matrix:
        """Return predictions of shape (n, *intercepts.shape). `coefs` has a row per intercept, for `columns` of X."""
        options.check_choice("kind", kind, ("mean", "link"))
        if self.needs_offset and offset is None:
            raise ValueError("This model was fitted with an offset, but predict got offset=None. Pass offset=.")
        family = get_family(self.family) if kind == "mean" else GAUSSIAN
        predictor = Predictor(family, self.n_features, self.feature_names, columns, coefs, intercepts)
        tables.check_row_order(X, offset=offset)
        if self.column_names is not None and (tables.is_table(X) or tables.is_dask_frame(X)):
            X, predictor = self._select_used_columns(X, predictor)
        if tables.is_dask(X):
            return predict_lazily(predictor.predict, X, offset, predictor.column_count, intercepts.shape)
        X, offset = tables.collect_tables(X, offset)
        return predictor.predict(X, offset)

    def _select_used_columns(self, X: Any, predictor: Predictor) -> tuple[Any, Predictor]:
        """Return the columns of X with a non-zero coefficient and a predictor for them, if they match by name."""
        compact = predictor.drop_unused_columns()
        indices = match_columns(X, self.column_names, self.n_features, compact.columns.tolist())
        if indices is None:
            return X, predictor
        return tables.select_columns(X, indices or [0]), compact  # an empty model needs the row count
