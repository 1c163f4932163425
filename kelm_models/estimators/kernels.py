"""The hybrid kernel. The RBF, polynomial and linear kernels are its special cases."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kelm_models.arrays import Array

# Smaller exponents lead to subnormal numbers, which are many times slower to compute with.
_LOWEST_EXPONENT = -100.0
# Blocks of this many entries stay in the processor's cache over the kernel's several passes.
_BLOCK_ENTRIES = 2**15
_FEWEST_BLOCK_ROWS = 16


@dataclass(frozen=True)
class Kernel:
    """mix * exp(-gamma |a - b|^2) + (1 - mix) * (scale * a.b + offset)^degree"""

    mix: float
    gamma: float
    scale: float
    offset: float
    degree: int

    def of_pairs(self, distances: Array, products: Array) -> Array:
        """The kernel, from the pairs' squared distances and inner products."""
        if self.mix == 0:
            return self._polynomial(products)
        values = distances * -self.gamma
        np.maximum(values, _LOWEST_EXPONENT, out=values)
        np.exp(values, out=values)
        if self.mix < 1:
            values *= self.mix
            values += self._polynomial(products)
        return values

    def trace(self, squared_norms: Array) -> float:
        """The sum of the diagonal, which bounds the largest eigenvalue."""
        with np.errstate(over="ignore"):
            return float(self.of_pairs(np.zeros_like(squared_norms), squared_norms).sum())

    def _polynomial(self, products: Array) -> Array:
        base = products * self.scale
        base += self.offset
        values = base * (1 - self.mix)
        for _ in range(self.degree - 1):  # several times faster than np.power
            values *= base
        return values


class Pairs:
    """Squared distances and inner products between any rows and a fixed set of rows."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        # Far from the origin, |a|^2 + |b|^2 - 2 a.b would cancel to nothing.
        self._centre = rows.mean(axis=0)
        self._centred = rows - self._centre
        self._norms = np.einsum("ij,ij->i", self._centred, self._centred)
        self._shifts = rows @ self._centre

    def blocks(self, n_rows: int) -> Iterator[slice]:
        height = max(_FEWEST_BLOCK_ROWS, _BLOCK_ENTRIES // len(self.rows))
        return (slice(start, start + height) for start in range(0, n_rows, height))

    def against(self, others: Array, first: int = 0) -> tuple[Array, Array]:
        """Two arrays of shape (others, fixed rows from ``first`` on)."""
        centred = others - self._centre
        products = centred @ self._centred[first:].T
        distances = products * -2
        distances += self._norms[first:]
        distances += np.einsum("ij,ij->i", centred, centred)[:, None]
        np.maximum(distances, 0, out=distances)
        products += self._shifts[first:]
        products += (centred @ self._centre)[:, None]
        return distances, products

    def triangle(self) -> Iterator[tuple[slice, Array, Array]]:
        """The fixed rows against themselves, in blocks that cover one triangle."""
        for block in self.blocks(len(self.rows)):
            yield block, *self.against(self.rows[block], block.start)
