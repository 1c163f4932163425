"""Adaptive differential evolution, ACODE (Wang et al.), with their equation numbers.

The source's formulas are lost. Its text fixes the shape of the method; the linear schedules and
their limits, the chance of best/1 and the restart threshold are our reconstruction.
"""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Draws, Group, Score


@dataclass(kw_only=True)
class AdaptiveEvolution(Algorithm):
    """A member that has failed to improve too often is replaced by a random point in its slot."""

    _tag = "AdaptiveEvolution"
    published_size = 20

    mutation_factor: tuple[float, float]
    crossover_rate: tuple[float, float]
    restart_after: int | None

    def __post_init__(self) -> None:
        for name in ("mutation_factor", "crossover_rate"):
            if np.shape(value := getattr(self, name)) != (2,):
                raise ValueError(f"{name} must be a pair (first, last), got {value!r}.")
        if self.restart_after is not None and self.restart_after < 1:
            raise ValueError(f"restart_after must be at least 1 or None, got {self.restart_after}.")

    def start(self, members: Group, iterations: int) -> None:
        super().start(members, iterations)
        self.failures = np.zeros(len(members), dtype=int)

    def advance(self) -> None:
        super().advance()
        self.restarting = self.failures >= (self.restart_after or np.inf)  # (7)
        self.restarting[self.members.best()] = False

    def propose(self, slot: int, draws: Draws) -> Array:
        if self.restarting[slot]:
            return draws.point()
        s, points = self.progress, self.previous.points
        F, CR = (
            first + (last - first) * s  # (1, 2)
            for first, last in (self.mutation_factor, self.crossover_rate)
        )
        x1, x2, x3 = points[draws.others(slot, len(points), 3)]
        base = np.where(draws.scalar() < s, self.leader, x1)  # (5)
        return np.where(draws.mask(CR), base + F * (x2 - x3), points[slot])  # (3, 4)

    def select(self, slot: int, point: Array, score: Score) -> None:
        standing = self.members.scores[slot]
        if self.restarting[slot]:
            self.failures[slot] = 0
        elif score >= standing:
            self.failures[slot] += 1  # (6): an improvement does not clear the count
        if self.restarting[slot] or score <= standing:
            self.members.put(slot, point, score)
