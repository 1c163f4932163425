"""A kernel model for tables whose matrix does not fit in memory.

Nearby rows form cells. Between cells the kernel is the Nyström approximation Q = V V' through a
sample of centres, and within a cell it is exact: the partially independent conditional
approximation of Snelson and Ghahramani 2007. Time and memory grow linearly with the rows.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from kelm_models.arrays import Array, Matrix, Rows
from kelm_models.linalg import blas
from kelm_models.linalg.cells import Cells
from kelm_models.linalg.kernels import Kernel, KernelExpansion
from kelm_models.linalg.pairs import blocks
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.systems import build_system, triangle
from kelm_models.linalg.threads import thread_map

_CENTRES = 1000
_LARGEST_CELL = 2000
# The jitter keeps the centres' matrix positive definite. Within a cell the kernel stays exact.
_JITTER = 1e-8


@dataclass
class CellwiseExpansion:
    """Each cell has an expansion over its own rows, and its own coefficients for the centres."""

    cells: Cells
    local: list[KernelExpansion]
    centres: Matrix
    centre_coefficients: Array

    @property
    def kernel(self) -> Kernel:
        return self.local[0].kernel

    def __call__(self, rows: Matrix) -> Array:
        kernel, intercept = self.kernel, self.local[0].intercept
        outputs = np.empty((rows.shape[0], len(intercept)))
        for cell, members in enumerate(self.cells.sort(kernel.coordinates(rows))):
            if len(members):
                shared = KernelExpansion(
                    kernel, self.centres, self.centre_coefficients[cell], intercept
                )
                outputs[members] = shared(rows[members]) - intercept
                # A copy is used, since what a kernel keeps of its rows can be far larger than they.
                outputs[members] += replace(self.local[cell])(rows[members])
        return outputs


def fit_nystroem(
    kernel: Kernel,
    C: float,
    sample: Sample,
    intercept: Array,
    memory_budget: float,
    left_out: Array | None,
) -> CellwiseExpansion:
    # The work on one cell holds about eight matrices.
    largest = max(8, min(_LARGEST_CELL, math.isqrt(int(memory_budget * 2**20 / 64))))
    cells, members = Cells.dividing(kernel.coordinates(sample.rows), largest)
    # Centres are taken at even steps through the cells, so that they cover the table.
    centres = sample.rows[np.concatenate(members)[:: -(-len(sample) // min(_CENTRES, largest))]]
    n_centres, to_centres = centres.shape[0], kernel.gram(centres)
    root = build_system(triangle(kernel, centres), np.zeros(n_centres))
    root[np.diag_indices(n_centres)] += _JITTER * (root.diagonal().mean() or 1)
    blas.factorise(root)

    def decompose(cell: Sample) -> tuple[Array, Array]:
        """V, and the factor of K - V V' + ridge."""
        features = np.empty((len(cell), n_centres), order="F")
        for block in blocks(len(cell), n_centres, kernel.block_rows):
            features[block] = to_centres(cell.rows[block])
        blas.whiten(features, root)
        factor = build_system(triangle(kernel, cell.rows), 1 / (C * cell.weights))
        blas.subtract_gram(factor, features)
        blas.factorise(factor)
        return features, factor

    def normal_equations(rows: Rows) -> Array:
        """[V Y]' (K - V V' + ridge)^-1 [V Y]"""
        features, factor = decompose(sample[rows])
        both = np.asfortranarray(np.vstack([features.T, (sample.targets[rows] - intercept).T]))
        blas.whiten(both, factor)
        return both @ both.T

    total = reduce(np.add, thread_map(normal_equations, members))
    precision = total[:n_centres, :n_centres] + np.eye(n_centres)
    shared = cho_solve((cholesky(precision), False), total[:n_centres, n_centres:])

    def fit_cell(rows: Rows) -> tuple[KernelExpansion, Array]:
        cell = sample[rows]
        features, factor = decompose(cell)
        own = blas.solve(factor, cell.targets - intercept - features @ shared)
        if left_out is not None:  # this neglects a row's effect on the shared coefficients
            left_out[rows] = cell.targets - own / blas.inverse_diagonal(factor)[:, None]
        rest = shared - features.T @ own
        of_centres = solve_triangular(root, rest, lower=True, trans="T", check_finite=False)
        return KernelExpansion(kernel, cell.rows, own, intercept), of_centres

    local, of_centres = zip(*thread_map(fit_cell, members), strict=True)
    return CellwiseExpansion(cells, list(local), centres, np.array(of_centres))
