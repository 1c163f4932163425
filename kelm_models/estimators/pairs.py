"""Distances and inner products between rows, in blocks that suit the processor's cache."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from kelm_models.arrays import Array, Matrix

# Blocks of this many entries stay in the cache over a kernel's several passes.
_BLOCK_ENTRIES = 2**15
_FEWEST_BLOCK_ROWS = 16


def blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    height = max(_FEWEST_BLOCK_ROWS, _BLOCK_ENTRIES // n_columns)
    return (slice(start, start + height) for start in range(0, n_rows, height))


def pairs_with(rows: Matrix) -> Pairs | SparsePairs:
    return SparsePairs(rows) if sparse.issparse(rows) else Pairs(rows)


class Pairs:
    """Between any rows and a fixed set. Results are of shape (others, fixed from ``first`` on)."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        # Far from the origin, |a|^2 + |b|^2 - 2 a.b would cancel to nothing.
        self._centre = rows.mean(axis=0)
        centred = rows - self._centre
        # With these two further columns, one matrix product makes the whole sum.
        self._extended = np.column_stack([-2 * centred, np.ones(len(rows)), _squares(centred)])

    def distances(self, others: Matrix, first: int = 0) -> Array:
        """Squared. Rounding may leave one just below zero."""
        extended = np.ones((others.shape[0], len(self._centre) + 2))
        extended[:, :-2] = (others.toarray() if sparse.issparse(others) else others) - self._centre
        extended[:, -2] = _squares(extended[:, :-2])
        return extended @ self._extended[first:].T

    def both(self, others: Matrix, first: int = 0) -> tuple[Array, Array]:
        return self.distances(others, first), others @ self._rows[first:].T


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


class SparsePairs:
    """Centring would fill a sparse matrix, whose rows lie near the origin anyway."""

    def __init__(self, rows: Matrix) -> None:
        self._transposed = sparse.csr_array(rows.T)
        self._norms = row_norms(rows, squared=True)

    def distances(self, others: Matrix, first: int = 0) -> Array:
        return self.both(others, first)[0]

    def both(self, others: Matrix, first: int = 0) -> tuple[Array, Array]:
        others = sparse.csr_array(others)
        products = (others @ self._transposed).toarray()[:, first:].copy()
        return self._norms[first:] + row_norms(others, True)[:, None] - 2 * products, products
