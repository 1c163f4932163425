"""Adaptive differential evolution, ACODE (Wang et al.), with their equation numbers.

The source's formulas are lost. Its text fixes the shape of the method; the linear schedules and
their limits, the chance of best/1 and the restart threshold are our reconstruction.
"""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Group, Move, Score
from optuna_swarm.algorithms.draws import Array, Draws, Slot


@dataclass(kw_only=True)
class AdaptiveEvolution(Algorithm):
    """The rules of ACODE. A member that has failed to improve too often is drawn anew.

    A subclass can replace :meth:`mutate`, :meth:`cross` and :meth:`restart`.

    Args:
        mutation_factor: The scale F at the start and at the end of a cycle.
        crossover_rate: The crossover rate CR at the start and at the end of a cycle.
        restart_after: The trials without gain after which a member is redrawn, or ``None`` for
            never.

    Example:
        >>> from optuna_swarm import minimize
        >>> class Nearby(AdaptiveEvolution):
        ...     def restart(self, slot, draws):
        ...         return (self.leader + draws.point()) / 2
        >>> round(minimize(lambda x: (x[0] - 2) ** 2, [(-5, 5)], method=Nearby(), seed=0).x[0])
        2
    """

    _tag = "AdaptiveEvolution"
    published_size = 20
    moves_in_turn = False

    mutation_factor: tuple[float, float] = (0.9, 0.4)
    crossover_rate: tuple[float, float] = (0.3, 0.9)
    restart_after: int | None = 20

    def __post_init__(self) -> None:
        for name in ("mutation_factor", "crossover_rate"):
            if np.shape(value := getattr(self, name)) != (2,):
                raise ValueError(f"{name} must be a pair (first, last), got {value!r}.")
        if self.restart_after is not None and self.restart_after < 1:
            raise ValueError(f"restart_after must be at least 1 or None, got {self.restart_after}.")

    def start(self, members: Group, iterations: int) -> None:
        super().start(members, iterations)
        self.failures = [0] * len(members)

    def advance(self) -> None:
        super().advance()
        limit = self.restart_after or np.inf
        self.restarting = [count >= limit for count in self.failures]  # (7)
        self.restarting[self.members.best()] = False

    def move_for(self, slot: int) -> Move:
        return self.restart if self.restarting[slot] else self.move

    def move(self, slot: Slot, draws: Draws) -> Array:
        return self.cross(slot, self.mutate(slot, draws), draws)

    def mutate(self, slot: Slot, draws: Draws) -> Array:
        """Return mutants by rand/1 or, with a chance equal to the progress, by best/1.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        points, (first, last) = self.previous.points, self.mutation_factor
        x1, x2, x3 = points[draws.others(slot, len(points), 3)]
        base = np.where(draws.scalar() < self.progress, self.leader, x1)  # (5)
        F = first + (last - first) * self.progress  # (1)
        return base + F * (x2 - x3)  # (3, 4)

    def cross(self, slot: Slot, mutants: Array, draws: Draws) -> Array:
        """Mix the mutants with their members, by binomial crossover.

        Args:
            slot: As for :meth:`Algorithm.move`.
            mutants: What :meth:`mutate` has returned.
            draws: The random numbers.
        """
        first, last = self.crossover_rate
        CR = first + (last - first) * self.progress  # (2)
        return np.where(draws.mask(CR), mutants, self.previous.points[slot])

    def restart(self, slot: Slot, draws: Draws) -> Array:
        """Draw the point that replaces a member that is stuck.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        return draws.point()

    def select(self, slot: int, point: Array, score: Score) -> None:
        standing = self.members.scores[slot]
        if self.restarting[slot]:
            self.failures[slot] = 0
        elif score >= standing:
            self.failures[slot] += 1  # (6): an improvement does not clear the count
        if self.restarting[slot] or score <= standing:
            self.members.put(slot, point, score)
