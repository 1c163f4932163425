"""Kernels, and the kernel expansion that a fitted kernel model predicts with."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Protocol

import numpy as np

from kelm_models.arrays import Array, Matrix
from kelm_models.linalg.pairs import FEWEST_BLOCK_ROWS, Pairs, SparsePairs, blocks, pairs_with
from kelm_models.linalg.threads import thread_map

# Smaller exponents lead to subnormal numbers, which are many times slower to compute with.
_LOWEST_EXPONENT = -100.0
# Fewer pairs of rows take less time than it does to start threads.
_FEWEST_THREADED_PAIRS = 2**17


class Gram(Protocol):
    def __call__(self, others: Matrix, first: int = 0) -> Array:
        """The kernel between ``others`` and a fixed set of rows, from row ``first`` on."""


class Kernel(Protocol):
    """What the solvers need from a kernel.

    Attributes:
        block_rows: The fewest rows that it compares efficiently in one call.
    """

    block_rows: ClassVar[int]

    def gram(self, rows: Matrix) -> Gram:
        """A function that compares other rows with these."""

    def coordinates(self, rows: Matrix) -> Matrix:
        """The rows in a space where those that the kernel finds alike lie close together."""


def decay(distances: Array, rate: float = 1.0) -> Array:
    """exp(-rate * distances)"""
    values = distances * -rate
    values.clip(_LOWEST_EXPONENT, 0, out=values)
    return np.exp(values, out=values)


@dataclass(frozen=True)
class HybridKernel:
    """mix * exp(-gamma |a - b|^2) + (1 - mix) * (scale * a.b + offset)^degree"""

    block_rows: ClassVar = FEWEST_BLOCK_ROWS

    mix: float
    gamma: float
    scale: float = 1.0
    offset: float = 0.0
    degree: int = 1

    def gram(self, rows: Matrix) -> Gram:
        return partial(self._between, pairs_with(rows))

    def coordinates(self, rows: Matrix) -> Matrix:
        return rows

    def of_pairs(self, distances: Array, products: Array) -> Array:
        """The kernel, from the pairs' squared distances and inner products."""
        if self.mix == 0:
            return self._polynomial(products)
        values = decay(distances, self.gamma)
        if self.mix < 1:
            values *= self.mix
            values += self._polynomial(products)
        return values

    def diagonal(self, squared_norms: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.of_pairs(np.zeros_like(squared_norms), squared_norms)

    def _between(self, pairs: Pairs | SparsePairs, others: Matrix, first: int = 0) -> Array:
        if self.mix == 1:
            return decay(pairs.distances(others, first), self.gamma)
        return self.of_pairs(*pairs.both(others, first))

    def _polynomial(self, products: Array) -> Array:
        base = products * self.scale
        base += self.offset
        values = base * (1 - self.mix)
        for _ in range(self.degree - 1):  # several times faster than np.power
            values *= base
        return values


@dataclass
class KernelExpansion:
    """K(rows, centres) coefficients + intercept"""

    kernel: Kernel
    centres: Matrix
    coefficients: Array
    intercept: Array

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_gram"}

    @cached_property
    def _gram(self) -> Gram:
        return self.kernel.gram(self.centres)

    def __call__(self, rows: Matrix) -> Array:
        parts = blocks(rows.shape[0], len(self.coefficients), self.kernel.block_rows)
        is_large = rows.shape[0] * len(self.coefficients) >= _FEWEST_THREADED_PAIRS
        gram, mapped = self._gram, thread_map if is_large else map
        outputs = mapped(lambda part: gram(rows[part]) @ self.coefficients, parts)
        return np.concatenate([*outputs]) + self.intercept
