"""The base class of the optimisers, and the population that they move."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.draws import Array, Box, Draws, Slot, as_rows
from optuna_swarm.algorithms.subclasses import check_subclass

type Move = Callable[[Slot, Draws], Array]
# Lower is better. Scores are only ever compared, so failures, constraints and infinite values
# need no special case in an update rule.
type Score = tuple[float, ...]
UNEVALUATED: Score = (math.inf,)
Variant = Literal["published", "unbiased", "guided"]
VARIANTS: tuple[str, ...] = get_args(Variant)

# This takes the place of `Algorithm.size_factor` in the guided variant.
_GUIDED_SIZE_FACTOR = 1.1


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

    def beats(self, rivals: NDArray[np.intp], members: Slot) -> NDArray[np.bool_]:
        """Return a column that says where a rival is strictly better than its member."""
        own = members.tolist() if isinstance(members, np.ndarray) else [members] * len(rivals)
        pairs, scores = zip(rivals.tolist(), own, strict=True), self.scores
        return np.array([scores[rival] < scores[member] for rival, member in pairs])[:, None]

    def holds(self, point: Array) -> bool:
        """Return whether some member is at exactly this point."""
        return bool((self.points == point).all(axis=1).any())

    def put(self, member: int, point: Array, score: Score) -> None:
        self.points[member] = point
        self.scores[member] = score

    def put_if_better(self, member: int, point: Array, score: Score) -> None:
        if score < self.scores[member]:
            self.points[member], self.scores[member] = point, score


class Algorithm:
    """The base class of an optimiser: its constants, its state and its update rules.

    Subclass it, write :meth:`move` or :meth:`propose`, and pass an instance to
    :class:`SwarmSampler`, :func:`minimize` or :func:`compare`.

    The engine evaluates a first population and passes it to :meth:`start`. Each generation then
    has one :meth:`advance`, and one move and one :meth:`select` for each slot. A slot is a
    trial's place in its generation, and by default the index of the member that it moves. Only
    moves draw random numbers, and they change nothing, so the state can be rebuilt from the
    evaluated points alone. With several workers, a slot's :meth:`select` may be missing.

    With several objectives, the engine spreads ``members`` over the Pareto front before each
    :meth:`advance`, so a rule needs no change.

    Attributes:
        members: The population as it stands. It has ``points`` of shape (members, dimensions), a
            list of ``scores``, and the methods ``best()``, ``worst()`` and ``ranking()``, which
            give indices. ``beats(rivals, members)`` compares two arrays of indices, and
            ``put(member, point, score)`` and ``put_if_better`` replace a member.
        previous: The population at the start of this generation.
        iteration: The generation t within this cycle, counted from 1.
        iterations: The number of generations T in this cycle.
        carried: During :meth:`select`, what the move gave to :meth:`Draws.carry`. It is empty for
            a point that no move proposed, such as an enqueued one.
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
        ...     def move(self, slot, draws):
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
    carried: Mapping[str, Any] = MappingProxyType({})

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
        """Find the point that a slot moves.

        Args:
            slot: The trial's place in the generation.

        Returns:
            A point of shape (dimensions,). By default it is that of the member ``slot``, and for a
            further slot the leader.
        """
        return self.members.points[slot] if slot < len(self.members) else self.leader

    def split_generation(self) -> Sequence[range]:
        """Split a generation into the stages that :func:`minimize` proposes at once.

        Returns:
            Ranges that hold every slot once. A stage is proposed when those before it have been
            selected. By default there is one.
        """
        return [range(self.slots(len(self.members)))]

    @property
    def moves_in_turn(self) -> bool:
        """Whether a move may read what an earlier slot of its stage has changed.

        If so, :func:`minimize` runs the published variant one slot at a time.
        """
        return True

    @property
    def plans_first_population(self) -> bool:
        """Whether the first members depend on each other, so that their number is fixed early."""
        return self.latin_hypercube or overrides(self, "first_population")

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

    def first_population(self, draws: Draws) -> Array:
        """Place the members of a cycle's first generation. By default they are uniform.

        Args:
            draws: Random numbers, with a row for each member. Their box is the unit cube, with
                a column for each parameter.

        Returns:
            Shares of each parameter's range, from 0 to 1, of shape ``draws.shape``.
        """
        if not self.latin_hypercube:
            return draws.vector()
        strata = draws.rng.permuted(np.indices(draws.shape)[0], axis=0)
        return (strata + draws.vector()) / draws.count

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

    def move(self, slot: Slot, draws: Draws) -> Array:
        """Apply the update rule, to one slot or to many at once. It must change no state.

        Args:
            slot: One slot, for which all rows are candidates, or an array with a slot for each
                row. ``self.previous.points[slot]`` broadcasts against the draws either way.
            draws: The only source of random numbers that the rule may use.

        Returns:
            Points of shape ``draws.shape``, or one point for all rows. The engine clips them to
            the box.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method move or propose.")

    def move_for(self, slot: int) -> Move:
        """Choose a slot's rule. Override it if the members have different roles.

        Args:
            slot: The trial's place in the generation.

        Returns:
            A method that is called as :meth:`move` is, and by default that one.
        """
        return self.move

    def confine(self, points: Array, box: Box) -> Array:
        """Change the result of every move, for instance to reflect it at the bounds.

        Args:
            points: Candidates, one in each row.
            box: The bounds, to which the engine clips afterwards.

        Returns:
            Points of the same shape. By default they are unchanged.
        """
        return points

    def propose(self, slot: int, draws: Draws) -> Array:
        """Draw candidates for one slot. Override it for a rule that cannot take many at once.

        Args:
            slot: The trial's place in the generation.
            draws: The only source of random numbers that the rule may use.

        Returns:
            Candidates of shape ``draws.shape``, one in each row. The engine clips them to the box
            and evaluates one of them.
        """
        return self.confine(as_rows(self.move_for(slot)(slot, draws), draws), draws.box)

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


def overrides(algorithm: Algorithm, method: str) -> bool:
    """Return whether an algorithm has replaced a method of the base class."""
    return getattr(type(algorithm), method) is not getattr(Algorithm, method)


def check_variant(variant: str, accepted: tuple[str, ...] = VARIANTS) -> None:
    if variant not in accepted:
        raise ValueError(f"variant must be one of {accepted}, got {variant!r}.")


def with_variant(algorithm: Algorithm, variant: str) -> Algorithm:
    """Return a copy of an algorithm that is set to a variant."""
    check_variant(variant)
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"Expected an instance of a subclass of Algorithm, got {algorithm!r}.")
    check_subclass(type(algorithm))
    if not any(overrides(algorithm, method) for method in ("move", "move_for", "propose")):
        raise TypeError(f"{type(algorithm).__name__} needs a method move or propose.")
    algorithm = copy.deepcopy(algorithm)
    algorithm.published = variant == "published"
    algorithm.guided = variant == "guided"
    return algorithm
