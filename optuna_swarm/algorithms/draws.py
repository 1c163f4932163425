"""The bounds of a search, and the random numbers that an update rule draws within them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[np.float64]
# One index for all rows of the candidates, or an array with an index for each row.
type Slot = int | NDArray[np.intp]


@dataclass(frozen=True)
class Box:
    """The bounds of the search, each of shape (dimensions,)."""

    low: Array
    high: Array

    @cached_property
    def width(self) -> Array:
        return self.high - self.low

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.low), self.high)


@dataclass(slots=True)
class Draws:
    """The random numbers for a move of an :class:`Algorithm`.

    A rule proposes several candidates at once, so each draw has one row for each candidate.

    Attributes:
        box: The bounds of the search. It has the arrays ``low``, ``high`` and ``width``, and the
            method ``clip(points)``.
        count: The number of candidates.
        rng: A NumPy generator, for any draw that has no short-cut here.
        shared: ``shared(key)`` returns a generator that gives the same numbers to every trial of
            the generation that passes this whole number.
        carried: What :meth:`carry` has been given.

    Example:
        >>> box = Box(low=np.zeros(3), high=np.ones(3))
        >>> draws = Draws(box, count=8, rng=np.random.default_rng(0), shared=np.random.default_rng)
        >>> draws.scalar().shape, draws.vector().shape
        ((8, 1), (8, 3))
        >>> draws.mask(0.0).sum(axis=1).tolist()
        [1, 1, 1, 1, 1, 1, 1, 1]
    """

    box: Box
    count: int
    rng: np.random.Generator
    shared: Callable[[int], np.random.Generator]
    carried: dict[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the candidates: (count, dimensions)."""
        return self.count, len(self.box.low)

    def scalar(self) -> Array:
        """Draw one uniform number for each candidate.

        Returns:
            Numbers in [0, 1), of shape (count, 1).
        """
        return self.rng.random((self.count, 1))

    def vector(self) -> Array:
        """Draw one uniform number for each coordinate of each candidate.

        Returns:
            Numbers in [0, 1), of shape (count, dimensions).
        """
        return self.rng.random(self.shape)

    def point(self) -> Array:
        """Draw a uniform point of the box for each candidate.

        Returns:
            Points of shape (count, dimensions).
        """
        return self.box.low + self.box.width * self.vector()

    def mask(self, probability: float | Array) -> NDArray[np.bool_]:
        """Choose coordinates at random, and at least one in each row, as binomial crossover does.

        Args:
            probability: The chance of each coordinate: a number, or an array of shape (count, 1).

        Returns:
            Booleans of shape (count, dimensions).
        """
        chosen = self.vector() < probability
        chosen[np.arange(self.count), self.rng.integers(self.shape[1], size=self.count)] = True
        return chosen

    def others(self, member: Slot, size: int, how_many: int) -> NDArray[np.intp]:
        """Draw different members of the population for each candidate.

        Args:
            member: The index of the member to leave out, or an index for each candidate.
            size: The number of members in the population.
            how_many: The number of members to draw, which must be below ``size``.

        Returns:
            Indices of shape (how_many, count).
        """
        keys = self.rng.random((self.count, size - 1))
        picks = keys.argmin(axis=1)[None] if how_many == 1 else keys.argsort(axis=1)[:, :how_many].T
        return picks + (picks >= member)

    def carry(self, **values: ArrayLike) -> None:
        """Keep numbers for :meth:`Algorithm.select`, which finds them in ``self.carried``.

        Only the row of the candidate that is evaluated arrives there. A study stores it with the
        trial, so that resuming stays exact.

        Args:
            values: By name, a single number or an array with a row for each candidate. A row of
                one element arrives as a number, and a longer one as an array.
        """
        for name, value in values.items():
            array = np.array(value)
            if array.dtype.kind not in "biuf" or array.shape[:1] not in ((), (self.count,)):
                raise ValueError(
                    f"carry({name}=...) takes a number, or numbers with a row for each of the "
                    f"{self.count} candidates, got {value!r}."
                )
            self.carried[name] = array if array.ndim else array.repeat(self.count)

    def carried_by(self, row: int) -> dict[str, Any]:
        """Return what one candidate carries.

        Args:
            row: The index of the candidate.

        Returns:
            Numbers and arrays by name.
        """
        rows = ((name, array[row]) for name, array in self.carried.items())
        return {name: value.item() if value.size == 1 else value for name, value in rows}


def as_rows(points: Array, draws: Draws) -> Array:
    """Repeat a single point for each candidate, as a move without random numbers gives only one."""
    shape, row = np.asarray(points).shape, draws.box.low.shape
    if shape == row or (draws.count > 1 and shape == (1, *row)):
        return np.tile(points, (draws.count, 1))
    return points
