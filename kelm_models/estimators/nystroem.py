"""A kernel model for tables whose matrix does not fit in memory.

Nearby rows form cells. Between cells the kernel is the Nyström approximation Q = V V' through a
sample of centres, and within a cell it is exact: the partially independent conditional
approximation of Snelson and Ghahramani 2007. Time and memory grow linearly with the rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np
from joblib import Parallel, delayed
from scipy.linalg import cho_solve, cholesky, solve_triangular

from kelm_models.arrays import Array, Matrix, Rows
from kelm_models.estimators import blas
from kelm_models.estimators.cells import Cells
from kelm_models.estimators.kernels import Kernel
from kelm_models.estimators.pairs import blocks
from kelm_models.estimators.predictors import Expansion
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.systems import build_system, triangle

_CENTRES = 1000
_LARGEST_CELL = 2000
# Keeps the centres' matrix positive definite. What it takes from Q returns within the cells.
_JITTER = 1e-8


@dataclass
class CellwiseExpansion:
    """Each cell has an expansion over its own rows, and its own coefficients for the centres."""

    cells: Cells
    local: list[Expansion]
    centres: Matrix
    centre_coefficients: Array

    def __call__(self, rows: Matrix) -> Array:
        kernel, intercept = self.local[0].kernel, self.local[0].intercept
        outputs = np.empty((rows.shape[0], len(intercept)))
        for cell, members in enumerate(self.cells.sort(kernel.coordinates(rows))):
            if len(members):
                shared = Expansion(kernel, self.centres, self.centre_coefficients[cell], intercept)
                outputs[members] = shared(rows[members]) - intercept
                outputs[members] += self.local[cell](rows[members])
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
    # Evenly spaced in the order of the cells, the centres cover the table.
    centres = sample.rows[np.concatenate(members)[:: -(-len(sample) // min(_CENTRES, largest))]]
    n_centres, to_centres = centres.shape[0], kernel.gram(centres)
    root = build_system(triangle(kernel, centres), np.zeros(n_centres))
    root[np.diag_indices(n_centres)] += _JITTER * (root.diagonal().mean() or 1)
    blas.factorise(root)

    def decompose(cell: Sample) -> tuple[Array, Array]:
        """V, and the factor of K - V V' + ridge."""
        features = np.empty((len(cell), n_centres), order="F")
        for block in blocks(len(cell), n_centres):
            features[block] = to_centres(cell.rows[block])
        blas.whiten(features, root)
        factor = build_system(triangle(kernel, cell.rows), 1 / (C * cell.weights))
        blas.subtract_gram(factor, features)
        blas.factorise(factor)
        return features, factor

    def evidence(rows: Rows) -> Array:
        """[V Y]' (K - V V' + ridge)^-1 [V Y]"""
        features, factor = decompose(sample[rows])
        both = np.asfortranarray(np.vstack([features.T, (sample.targets[rows] - intercept).T]))
        blas.whiten(both, factor)
        return both @ both.T

    in_turn = Parallel(require="sharedmem", return_as="generator")
    total = reduce(np.add, in_turn(delayed(evidence)(rows) for rows in members))
    precision = total[:n_centres, :n_centres] + np.eye(n_centres)
    shared = cho_solve((cholesky(precision), False), total[:n_centres, n_centres:])

    def finish(rows: Rows) -> tuple[Expansion, Array]:
        cell = sample[rows]
        features, factor = decompose(cell)
        own = blas.solve(factor, cell.targets - intercept - features @ shared)
        if left_out is not None:  # a row's share in the part that all cells have is neglected
            left_out[rows] = cell.targets - own / blas.inverse_diagonal(factor)[:, None]
        rest = shared - features.T @ own
        of_centres = solve_triangular(root, rest, lower=True, trans="T", check_finite=False)
        return Expansion(kernel, cell.rows, own, intercept), of_centres

    local, of_centres = zip(*in_turn(delayed(finish)(rows) for rows in members), strict=True)
    return CellwiseExpansion(cells, list(local), centres, np.array(of_centres))
