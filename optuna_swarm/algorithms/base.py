"""The base class of the optimisers, and the bounds, populations and random draws that it uses."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
# Lower is better. Scores are only ever compared, so failures, constraints and infinite values
# need no special case in an update rule.
Score: TypeAlias = tuple[float, ...]
UNEVALUATED: Score = (math.inf,)
Variant: TypeAlias = Literal["published", "unbiased", "guided"]

# This takes the place of `Algorithm.size_factor` in the guided variant.
_GUIDED_SIZE_FACTOR = 1.1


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
    """A population: points of shape (members, dimensions), each with its score."""

    points: Array
    scores: list[Score]

    def __len__(self) -> int:
        return len(self.scores)

    def __deepcopy__(self, memo: object) -> Group:
        return self.copy()

    def copy(self) -> Group:
        return Group(self.points.copy(), self.scores.copy())

    def take(self, members: Sequence[int]) -> Group:
        """Return a new group with copies of these members."""
        return Group(self.points[list(members)], [self.scores[member] for member in members])

    def ranking(self) -> list[int]:
        """Return the members' indices from best to worst. Of two equals, the earlier is first."""
        return sorted(range(len(self)), key=self.scores.__getitem__)

    def best(self) -> int:
        """Return the index of the best member."""
        return self.scores.index(min(self.scores))

    def worst(self) -> int:
        """Return the index of the worst member."""
        return self.scores.index(max(self.scores))

    def holds(self, point: Array) -> bool:
        """Return whether some member is at exactly this point."""
        return bool((self.points == point).all(axis=1).any())

    def put(self, member: int, point: Array, score: Score) -> None:
        self.points[member] = point
        self.scores[member] = score

    def put_if_better(self, member: int, point: Array, score: Score) -> None:
        if score < self.scores[member]:
            self.put(member, point, score)


@dataclass(frozen=True)
class Draws:
    """The random numbers of one trial, for :meth:`Algorithm.propose`.

    A rule proposes several candidates at once, so each draw has one row for each candidate.

    Attributes:
        box: The bounds of the search. It has the arrays ``low``, ``high`` and ``width``, and the
            method ``clip(points)``.
        count: The number of candidates.
        rng: The trial's NumPy generator, for any draw that has no short-cut here.
        shared: ``shared(key)`` returns a generator that gives the same numbers to every trial of
            the generation that passes this whole number.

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

    def others(self, member: int, size: int, how_many: int) -> NDArray[np.intp]:
        """Draw different members of the population for each candidate.

        Args:
            member: The index of the member to leave out.
            size: The number of members in the population.
            how_many: The number of members to draw, which must be below ``size``.

        Returns:
            Indices of shape (how_many, count).
        """
        picks = np.argsort(self.rng.random((self.count, size - 1)), axis=1)[:, :how_many].T
        return picks + (picks >= member)


class Algorithm(ABC):
    """The base class of an optimiser: its constants, its state and its update rules.

    Subclass it, write :meth:`propose`, and pass an instance to :class:`SwarmSampler`.

    The engine evaluates a first population and passes it to :meth:`start`. Each generation then
    has one :meth:`advance`, and one :meth:`propose` and :meth:`select` for each slot. A slot is a
    trial's place in its generation, and by default the index of the member that it moves. Only
    :meth:`propose` draws random numbers, and it changes nothing, so the state can be rebuilt from
    the evaluated points alone. With several workers, a slot's :meth:`select` may be missing.

    With several objectives, the engine spreads ``members`` over the Pareto front before each
    :meth:`advance`, so a rule needs no change.

    Attributes:
        members: The population as it stands. It has ``points`` of shape (members, dimensions), a
            list of ``scores``, and the methods ``best()``, ``worst()`` and ``ranking()``, which
            give indices. ``put(member, point, score)`` and ``put_if_better`` replace a member.
        previous: The population at the start of this generation.
        iteration: The generation t within this cycle, counted from 1.
        iterations: The number of generations T in this cycle.
        published: Whether to follow the paper, including any pull towards the origin. The
            sampler sets it from its variant.
        guided: Whether a surrogate picks among many candidates. The sampler sets it too.
        published_size: The default population size of the published variant.
        size_factor: The default population size of the unbiased variant, as a multiple of the
            square root of the budget. A method that only recombines its members needs more.
        latin_hypercube: Whether random members are drawn from a Latin hypercube.

    Example:
        >>> import optuna
        >>> from optuna_swarm import SwarmSampler
        >>> class AroundTheLeader(Algorithm):
        ...     def propose(self, slot, draws):
        ...         reach = (1 - self.progress) * draws.box.width / 4
        ...         return self.leader + reach * (2 * draws.vector() - 1)
        >>> sampler = SwarmSampler(AroundTheLeader(), n_trials=60, seed=0, variant="unbiased")
        >>> study = optuna.create_study(sampler=sampler)
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    published_size: ClassVar[int] = 30
    size_factor: ClassVar[float] = 0.55
    published: bool = False
    guided: bool = False
    latin_hypercube: bool = False

    def default_size(self, dimensions: int, budget: int) -> int:
        """Choose the population size, where neither the user nor the paper does.

        Args:
            dimensions: The number of parameters.
            budget: The number of trials in the cycle.

        Returns:
            The number of members. The engine raises it to 4 if it is lower.
        """
        factor = _GUIDED_SIZE_FACTOR if self.guided else self.size_factor
        return round(factor * math.sqrt(budget) * (dimensions / 10) ** 0.1)

    def slots(self, size: int) -> int:
        """Count the trials of one generation.

        Args:
            size: The number of members.

        Returns:
            The number of slots. By default there is one for each member.
        """
        return size

    def position(self, slot: int) -> Array:
        """Find the point that a slot moves. Override it together with :meth:`slots`.

        Args:
            slot: The trial's place in the generation.

        Returns:
            A point of shape (dimensions,). By default it is that of the member ``slot``.
        """
        return self.members.points[slot]

    @property
    def progress(self) -> float:
        """The share of the cycle that has passed, s = (t - 1) / T."""
        return (self.iteration - 1) / self.iterations

    @property
    def leader(self) -> Array:
        """The best point that the population has held at the start of any generation.

        With several objectives, the engine sets it to another point of the front for each trial.
        """
        return self._record.points[0]

    @leader.setter
    def leader(self, point: Array) -> None:
        self._record.points[0] = point

    def start(self, members: Group, iterations: int) -> None:
        """Begin a cycle. Override it to set up state of your own, and call ``super()``.

        Args:
            members: The first population, with its scores.
            iterations: The number of generations that the cycle will have.
        """
        self.members = members
        self.iteration = 0
        self.iterations = iterations
        self._record = members.take([members.best()])

    def advance(self) -> None:
        """Begin a generation. Override it to act between generations, and call ``super()``."""
        self.iteration += 1
        self.previous = self.members.copy()
        best = self.members.best()
        self._record.put_if_better(0, self.members.points[best], self.members.scores[best])

    @abstractmethod
    def propose(self, slot: int, draws: Draws) -> Array:
        """Apply the update rule. It must change no state.

        Args:
            slot: The trial's place in the generation.
            draws: The only source of random numbers that the rule may use.

        Returns:
            Candidates of shape ``draws.shape``, one in each row. The engine clips them to the box
            and evaluates one of them.
        """

    def select(self, slot: int, point: Array, score: Score) -> None:
        """Take in a slot's result. By default it replaces its member if it is strictly better.

        Args:
            slot: The trial's place in the generation.
            point: The point that was evaluated, of shape (dimensions,).
            score: A tuple, of which lower is better. It also encodes failures and constraints, so
                compare scores and do no arithmetic on them. With several objectives, it ranks by
                Pareto dominance.
        """
        self.members.put_if_better(slot, point, score)


def with_variant(algorithm: Algorithm, variant: Variant) -> Algorithm:
    """Return a copy of an algorithm that is set to a variant."""
    algorithm = copy.deepcopy(algorithm)
    algorithm.published = variant == "published"
    algorithm.guided = variant == "guided"
    return algorithm
