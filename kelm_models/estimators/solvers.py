"""The linear system of a KELM, (K + I/C) alpha = Y."""

from collections.abc import Iterable

import numpy as np

from kelm_models.arrays import Array
from kelm_models.estimators.kernels import Kernel

# Rounding errors are then at most about 1e-4 of the result, and far smaller in practice.
_WORST_CONDITION = 1e12


def is_well_conditioned(kernel: Kernel, C: float, squared_norms: Array) -> bool:
    """The eigenvalues lie between 1/C and trace(K) + 1/C, which bounds the condition number."""
    return C * kernel.trace(squared_norms) <= _WORST_CONDITION


def build_system(
    kernel: Kernel, C: float, triangle: Iterable[tuple[slice, Array, Array]], n_rows: int
) -> Array:
    """K + I/C in column order. Only the lower triangle is filled in."""
    system = np.empty((n_rows, n_rows), order="F")
    for block, distances, products in triangle:
        system[block.start :, block] = kernel.of_pairs(distances, products).T
    system[np.diag_indices(n_rows)] += 1 / C
    return system
