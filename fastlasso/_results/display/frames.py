"""Results as pandas frames."""

from typing import Any

lazy import pandas as pd

from fastlasso._results.display.values import get_step_numbers, split_by_target
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path, Selection


def create_fit_frame(fit: Fit) -> Any:
    columns = split_by_target("coef", fit.coef.T)
    if fit.standard_errors is not None:
        columns |= split_by_target("standard_error", fit.standard_errors.T)
    index = pd.Index(fit.get_feature_names(range(fit.n_features)), name="feature")
    return pd.DataFrame(columns, index)


def create_path_frame(path: Path) -> Any:
    statistics: dict[str, Any] = {
        "alpha": path.alphas,
        "step": path.steps,
        "n_nonzero": path.n_nonzero,
        "df": path.df,
        "r2": path.r2,
        "gap": path.gaps,
        "intercept": path.intercepts,
    }
    columns: dict[str, Any] = {}
    for name, values in statistics.items():
        columns |= split_by_target(name, values)
    return pd.DataFrame(columns)


def create_selection_frame(selection: Selection) -> Any:
    candidates = selection.candidates or (selection,)
    return pd.concat([_create_candidate_frame(candidate) for candidate in candidates], ignore_index=True)


def _create_candidate_frame(candidate: Selection) -> Any:
    path = candidate.path
    columns = {
        "l1_ratio": path.l1_ratio,
        "gamma": path.gamma,
        "alpha": path.alphas,
        "step": get_step_numbers(path) if path.alphas is None else None,
        "n_nonzero": path.n_nonzero,
        "error": candidate.errors,
        "standard_error": candidate.standard_errors,
    }
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})
