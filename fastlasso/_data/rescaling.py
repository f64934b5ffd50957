"""A design in other units, for data whose higher powers would overflow or underflow."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.gram import GramDesign
from fastlasso._data.rows import RowDesign


def rescale_design(design: Design, x_unit: float, y_unit: float) -> Design:
    """Return the design of X / x_unit and y / y_unit, for rows or a Gram. X may be copied, unless `x_unit` is 1."""
    if isinstance(design, RowDesign):
        storage = design.storage if x_unit == 1 else design.storage.divide_values(x_unit)
        return RowDesign(storage, design.y / y_unit, design.sample_weight, design.fit_intercept, design.names)
    assert isinstance(design, GramDesign)
    scatter = replace(
        design.scatter,
        mean=design.scatter.mean / np.repeat((x_unit, y_unit), (design.column_count, design.n_targets)),
        covariance=design.scatter.covariance / x_unit**2,
        cross_covariance=design.scatter.cross_covariance / (x_unit * y_unit),
        y_variance=design.scatter.y_variance / y_unit**2,
    )
    source = partial(rescale_design, design.source, x_unit, y_unit) if isinstance(design.source, RowDesign) else None
    return GramDesign(scatter, design.column_count, design.fit_intercept, design.names, source)
