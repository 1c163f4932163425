"""Distances and inner products between rows, in blocks that suit the processor's cache."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from kelm_models.arrays import Array, Matrix

# Blocks of this many entries stay in the cache over a kernel's several passes.
_BLOCK_ENTRIES = 2**15
FEWEST_BLOCK_ROWS = 16


def blocks(n_rows: int, n_columns: int, fewest: int = FEWEST_BLOCK_ROWS) -> Iterator[slice]:
    """Slices that cut the rows of a matrix of this shape into blocks that fit the cache."""
    height = max(fewest, _BLOCK_ENTRIES // n_columns)
    return (slice(start, start + height) for start in range(0, n_rows, height))


def squared_norms(rows: Matrix) -> Array:
    if not sparse.issparse(rows):
        return np.einsum("ij,ij->i", rows, rows)
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape)
    return squares @ np.ones(rows.shape[1])


def pairs_with(rows: Matrix) -> Pairs | SparsePairs:
    return SparsePairs(rows) if sparse.issparse(rows) else Pairs(rows)


class Pairs:
    """Compares other rows with a fixed set of dense rows.

    Results have a row for each of ``others``, and a column for each fixed row from ``first`` on.
    """

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        # The rows are centred, since far from the origin |a|^2 + |b|^2 - 2 a.b loses its digits.
        self._centre = rows.mean(axis=0)
        centred = rows - self._centre
        # With two further columns, one matrix product computes all three terms.
        ones = np.ones(len(rows), centred.dtype)
        self._extended = np.column_stack([-2 * centred, ones, squared_norms(centred)])

    def distances(self, others: Matrix, first: int = 0) -> Array:
        """Squared distances. Rounding may leave one just below zero."""
        extended = np.ones((others.shape[0], len(self._centre) + 2), self._extended.dtype)
        extended[:, :-2] = (others.toarray() if sparse.issparse(others) else others) - self._centre
        extended[:, -2] = squared_norms(extended[:, :-2])
        return extended @ self._extended[first:].T

    def both(self, others: Matrix, first: int = 0) -> tuple[Array, Array]:
        """Squared distances and inner products."""
        return self.distances(others, first), others @ self._rows[first:].T


class SparsePairs:
    """Like :class:`Pairs`, but without centring, which would make a sparse matrix dense."""

    def __init__(self, rows: Matrix) -> None:
        self._transposed = sparse.csr_array(rows.T)
        self._norms = squared_norms(rows)

    def distances(self, others: Matrix, first: int = 0) -> Array:
        return self.both(others, first)[0]

    def both(self, others: Matrix, first: int = 0) -> tuple[Array, Array]:
        others = sparse.csr_array(others)
        products = (others @ self._transposed).toarray()[:, first:].copy()
        return self._norms[first:] + squared_norms(others)[:, None] - 2 * products, products
