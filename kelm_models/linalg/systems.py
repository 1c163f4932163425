"""The linear system of a KELM, (K + ridge) alpha = Y, where a row's ridge is 1 / (C * weight)."""

from collections.abc import Iterable, Iterator

import numpy as np

from kelm_models.arrays import Array, Matrix
from kelm_models.linalg.kernels import Kernel
from kelm_models.linalg.pairs import blocks

# Up to this condition number, rounding errors are at most about 1e-4 of the result.
_WORST_CONDITION = 1e12
_ABOVE = np.tri(64, k=-1, dtype=bool).T


def is_well_conditioned(diagonal: Array, ridge: Array) -> bool:
    """Whether rounding errors stay small. The trace of K / ridge bounds the condition number."""
    with np.errstate(over="ignore"):
        return bool((diagonal / ridge).sum() <= _WORST_CONDITION)


def triangle(kernel: Kernel, rows: Matrix) -> Iterator[tuple[slice, Array]]:
    """The kernel matrix of the rows, in blocks that cover one triangle."""
    gram, n_rows = kernel.gram(rows), rows.shape[0]
    return (
        (block, gram(rows[block], block.start))
        for block in blocks(n_rows, n_rows, kernel.block_rows)
    )


def build_system(kernel_blocks: Iterable[tuple[slice, Array]], ridge: Array) -> Array:
    """K + ridge, in column order. Only the lower triangle is filled in."""
    system = np.empty((len(ridge), len(ridge)), order="F")
    for block, values in kernel_blocks:
        system[block.start :, block] = values.T
    system[np.diag_indices(len(ridge))] += ridge
    return system


def mirror(system: Array) -> None:
    """Copy the lower triangle into the upper one."""
    for start in range(0, len(system), 64):
        band, below = slice(start, start + 64), slice(start + 64, None)
        corner = system[band, band]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        system[band, below] = system[below, band].T
