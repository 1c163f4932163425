"""Names for the array types used throughout."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]
# An array, or one of SciPy's sparse matrices, which ship no types.
Matrix: TypeAlias = Any
Fold: TypeAlias = tuple[Rows, Rows]
