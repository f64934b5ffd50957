"""Names for the array shapes used throughout."""

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Indices = NDArray[np.integer]
type Mask = NDArray[np.bool_]
