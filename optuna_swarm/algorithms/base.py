"""What every optimiser is given, and what it must provide."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
# Lower is better. Scores are only ever compared, so failures, constraints and infinite values
# need no special case in an update rule.
Score: TypeAlias = tuple[float, ...]
UNEVALUATED: Score = (math.inf,)

_GUIDED_SIZE_FACTOR = 0.85


@dataclass(frozen=True)
class Box:
    """The bounds of the search, each of shape (dimensions,)."""

    low: Array
    high: Array

    @property
    def width(self) -> Array:
        return self.high - self.low

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.low), self.high)


@dataclass
class Group:
    """Points of shape (members, dimensions), each with its score."""

    points: Array
    scores: list[Score]

    def __len__(self) -> int:
        return len(self.scores)

    def __deepcopy__(self, memo: object) -> Group:
        return self.copy()

    def copy(self) -> Group:
        return Group(self.points.copy(), self.scores.copy())

    def take(self, members: Sequence[int]) -> Group:
        return Group(self.points[list(members)], [self.scores[member] for member in members])

    def ranking(self) -> list[int]:
        """Members from best to worst; ties go by index."""
        return sorted(range(len(self)), key=self.scores.__getitem__)

    def best(self) -> int:
        return self.scores.index(min(self.scores))

    def worst(self) -> int:
        return self.scores.index(max(self.scores))

    def holds(self, point: Array) -> bool:
        return bool((self.points == point).all(axis=1).any())

    def put(self, member: int, point: Array, score: Score) -> None:
        self.points[member] = point
        self.scores[member] = score

    def put_if_better(self, member: int, point: Array, score: Score) -> None:
        if score < self.scores[member]:
            self.put(member, point, score)


@dataclass(frozen=True)
class Draws:
    """The randomness of one trial. Each draw has one row per candidate.

    ``shared(key)`` gives the same stream to every trial of a generation that passes that key.
    """

    box: Box
    count: int
    rng: np.random.Generator
    shared: Callable[[int], np.random.Generator]

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, len(self.box.low)

    def scalar(self) -> Array:
        """One U(0, 1) number per candidate, shape (count, 1)."""
        return self.rng.random((self.count, 1))

    def vector(self) -> Array:
        """One U(0, 1) number per coordinate, shape (count, dimensions)."""
        return self.rng.random(self.shape)

    def point(self) -> Array:
        """Uniform points of the box."""
        return self.box.low + self.box.width * self.vector()

    def mask(self, probability: float | Array) -> NDArray[np.bool_]:
        """Choose each coordinate with the given probability, and one for certain."""
        chosen = self.vector() < probability
        chosen[np.arange(self.count), self.rng.integers(self.shape[1], size=self.count)] = True
        return chosen

    def others(self, member: int, size: int, how_many: int) -> NDArray[np.intp]:
        """Distinct members other than ``member``, shape (how_many, count)."""
        picks = np.argsort(self.rng.random((self.count, size - 1)), axis=1)[:, :how_many].T
        return picks + (picks >= member)


class Algorithm(ABC):
    """An optimiser's constants, state and update rules.

    The caller evaluates a first population and passes it to :meth:`start`. Each iteration then
    has one :meth:`advance`, and one :meth:`propose` and :meth:`select` per slot. Only
    :meth:`propose` draws random numbers, and it changes nothing, so the state can be rebuilt
    from evaluated points alone. With several workers a slot's :meth:`select` may be missing.

    Attributes:
        published: Whether to follow the source, including its pull towards the origin.
        guided: Whether a surrogate picks among many candidates.
        members: The population as it stands.
        previous: The population at the start of this iteration.
        leader: The best point that the population held at the start of any iteration.
        iteration: t, counted from 1 to ``iterations``.
    """

    published_size: ClassVar[int] = 30
    # Methods that only recombine their members collapse unless there are more of them.
    size_factor: ClassVar[float] = 0.55
    published: bool = False
    guided: bool = False
    latin_hypercube: bool = False

    def default_size(self, dimensions: int, budget: int) -> int:
        """The population that suits a cycle of ``budget`` trials."""
        factor = _GUIDED_SIZE_FACTOR if self.guided else self.size_factor
        return round(factor * math.sqrt(budget) * (dimensions / 10) ** 0.1)

    def slots(self, size: int) -> int:
        """How many trials one iteration takes with ``size`` members."""
        return size

    def position(self, slot: int) -> Array:
        """The point that a slot moves."""
        return self.members.points[slot]

    @property
    def progress(self) -> float:
        """s = (t - 1) / T."""
        return (self.iteration - 1) / self.iterations

    def start(self, members: Group, iterations: int) -> None:
        self.members = members
        self.iteration = 0
        self.iterations = iterations
        self._record = members.take([members.best()])

    @property
    def leader(self) -> Array:
        return self._record.points[0]

    def advance(self) -> None:
        """Begin the next iteration."""
        self.iteration += 1
        self.previous = self.members.copy()
        best = self.members.best()
        self._record.put_if_better(0, self.members.points[best], self.members.scores[best])

    @abstractmethod
    def propose(self, slot: int, draws: Draws) -> Array:
        """Candidates for a slot, of shape ``draws.shape``. The caller clips them to the box."""

    def select(self, slot: int, point: Array, score: Score) -> None:
        """Take in a slot's result. By default it replaces its member if strictly better."""
        self.members.put_if_better(slot, point, score)
