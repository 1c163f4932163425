"""Differential evolution, rand/1 with binomial crossover (Storn and Price 1997)."""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Score
from optuna_swarm.algorithms.draws import Array, Draws, Slot


@dataclass(kw_only=True)
class DifferentialEvolution(Algorithm):
    """A member is replaced by its trial vector if that is at least as good."""

    _tag = "DifferentialEvolution"
    published_size = 100
    size_factor = 1.0
    moves_in_turn = False

    mutation_factor: float = 0.5
    crossover_rate: float = 0.9

    def move(self, slot: Slot, draws: Draws) -> Array:
        points = self.previous.points
        x1, x2, x3 = points[draws.others(slot, len(points), 3)]
        mutant = x1 + self.mutation_factor * (x2 - x3)
        return np.where(draws.mask(self.crossover_rate), mutant, points[slot])

    def select(self, slot: int, point: Array, score: Score) -> None:
        if score <= self.members.scores[slot]:
            self.members.put(slot, point, score)
