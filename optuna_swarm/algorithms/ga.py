"""A real-coded genetic algorithm: the baseline of Yan and Cao.

The source names no operators. Ours are a binary tournament, arithmetic crossover, uniform reset
and one elite.
"""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Draws, Score


@dataclass(kw_only=True)
class Genetic(Algorithm):
    """Slots 2i and 2i + 1 are the two children of one pair of parents."""

    _tag = "Genetic"
    published_size = 100
    size_factor = 0.4

    crossover_rate: float
    mutation_rate: float

    def advance(self) -> None:
        if self.iteration and not self.members.holds(self.leader):
            elite_score = min(self.previous.scores)
            self.members.put_if_better(self.members.worst(), self.leader, elite_score)
        super().advance()

    def propose(self, slot: int, draws: Draws) -> Array:
        pair, sibling = divmod(slot, 2)
        rng, scores = draws.shared(pair), self.previous.scores
        tournaments = rng.integers(len(scores), size=(2, 2))
        a, b = (self.previous.points[min(rivals, key=scores.__getitem__)] for rivals in tournaments)
        shift = rng.random() * (b - a) if rng.random() < self.crossover_rate else 0.0
        child = b - shift if sibling else a + shift
        return np.where(draws.vector() < self.mutation_rate, draws.point(), child)

    def select(self, slot: int, point: Array, score: Score) -> None:
        self.members.put(slot, point, score)
