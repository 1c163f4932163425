"""A kernel that is a sum of terms, each on weighted columns of an expansion of the features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from kelm_models.arrays import Array
from kelm_models.linalg.kernels import Gram
from kelm_models.linalg.pairs import Pairs

type Family = Literal["rbf", "matern", "linear"]

# Lower exponents would lead to subnormal numbers in single precision, which are slow.
_LOWEST_EXPONENT = -30.0


def radial(family: Family, squares: Array) -> tuple[Array, Array]:
    """A family's values at these squared distances, and its falloff. ``squares`` is overwritten.

    The derivative of the values by the squares is -``STEEPNESS[family]`` / 2 times the falloff.
    """
    if family == "rbf":
        squares *= -0.5
        values = np.exp(squares.clip(_LOWEST_EXPONENT, 0, out=squares), out=squares)
        return values, values
    squares *= 3
    distances = np.sqrt(squares.clip(0, _LOWEST_EXPONENT**2, out=squares), out=squares)
    falloff = np.negative(distances)
    np.exp(falloff, out=falloff)
    distances += 1
    return np.multiply(distances, falloff, out=distances), falloff


STEEPNESS = {"rbf": 1, "matern": 3, "linear": 1}


@dataclass
class Term:
    """amplitude * k(u, v), where u and v are the columns from ``start`` on, times ``weights``.

    With r = |u - v|, k is exp(-r^2 / 2), the Matérn (1 + sqrt(3) r) exp(-sqrt(3) r), or u.v.
    """

    family: Family
    start: int
    weights: Array
    amplitude: float

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + len(self.weights))

    def view(self, expanded: Array) -> Array:
        return expanded[:, self.columns] * self.weights


@dataclass
class TermKernel:
    """The sum of a constant and of terms on ``basis(rows)``.

    Attributes:
        slopes: For each feature, how fast the kernel falls along it.
        noise: The variance of the noise that was learned with it. Format 4 did not store it.
    """

    # With hundreds of columns, the matrix products take longer than the passes over their results.
    block_rows: ClassVar = 96

    basis: Callable[[Array], Array]
    terms: list[Term]
    constant: float
    slopes: Array
    noise: float | None = None

    def gram(self, rows: Array) -> Gram:
        expanded = self.basis(rows)
        views = [term.view(expanded) for term in self.terms]
        fixed = [
            v if t.family == "linear" else Pairs(v) for t, v in zip(self.terms, views, strict=True)
        ]
        return partial(self._between, fixed)

    def coordinates(self, rows: Array) -> Array:
        return rows * self.slopes

    def _between(self, fixed: list[Array | Pairs], others: Array, first: int = 0) -> Array:
        expanded = self.basis(others)
        total: Any = self.constant
        for term, own in zip(self.terms, fixed, strict=True):
            view = term.view(expanded)
            if isinstance(own, Pairs):
                values = radial(term.family, own.distances(view, first))[0]
                values *= term.amplitude
            else:
                values = (view * term.amplitude) @ own[first:].T
            total = np.add(values, total, out=values)
        return total
