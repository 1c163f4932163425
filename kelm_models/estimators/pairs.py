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
        # Far from the origin, |a|^2 + |b|^2 - 2 a.b would cancel to nothing.
        self._centre = rows.mean(axis=0)
        self._centred = rows - self._centre
        self._norms = row_norms(self._centred, squared=True)
        self._shifts = rows @ self._centre

    def against(self, others: Matrix, first: int = 0) -> tuple[Array, Array]:
        """Squared distances, and inner products."""
        centred = (others.toarray() if sparse.issparse(others) else others) - self._centre
        products = centred @ self._centred[first:].T
        distances = _distances(products, centred, self._norms[first:])
        products += self._shifts[first:]
        products += (centred @ self._centre)[:, None]
        return distances, products


class SparsePairs:
    """Centring would fill a sparse matrix, whose rows lie near the origin anyway."""

    def __init__(self, rows: Matrix) -> None:
        self._transposed = sparse.csr_array(rows.T)
        self._norms = row_norms(rows, squared=True)

    def against(self, others: Matrix, first: int = 0) -> tuple[Array, Array]:
        others = sparse.csr_array(others)
        products = (others @ self._transposed).toarray()[:, first:].copy()
        return _distances(products, others, self._norms[first:]), products


def _distances(products: Array, others: Matrix, norms: Array) -> Array:
    distances = products * -2
    distances += norms
    distances += row_norms(others, squared=True)[:, None]
    return np.maximum(distances, 0, out=distances)
