"""Names for the array types used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Rows = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Labels = NDArray[Any]
# An array, or one of SciPy's sparse matrices, which ship no types.
type Matrix = Any
type Fold = tuple[Rows, Rows]
