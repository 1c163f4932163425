"""A real-coded genetic algorithm: the baseline of Yan and Cao.

The source names no operators. Ours are a binary tournament, arithmetic crossover, uniform reset
and one elite.
"""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Score
from optuna_swarm.algorithms.draws import Array, Draws, Slot


@dataclass(kw_only=True)
class Genetic(Algorithm):
    """Slots 2i and 2i + 1 are the two children of one pair of parents."""

    _tag = "Genetic"
    published_size = 100
    size_factor = 0.4
    moves_in_turn = False

    crossover_rate: float = 0.4
    mutation_rate: float = 0.05

    def advance(self) -> None:
        if self.iteration and not self.members.holds(self.leader):
            elite_score = min(self.previous.scores)
            self.members.put_if_better(self.members.worst(), self.leader, elite_score)
        super().advance()

    def move(self, slot: Slot, draws: Draws) -> Array:
        pair, sibling = divmod(np.reshape(slot, -1), 2)
        rng, n_pairs = draws.shared(int(pair[0])), pair[-1] - pair[0] + 1
        one, other = rng.integers(len(self.previous), size=(2 * n_pairs, 2)).T
        winners = np.where(self.previous.beats(other, one)[:, 0], other, one)
        a, b = self.previous.points[winners[::2]], self.previous.points[winners[1::2]]
        is_crossed = rng.random((n_pairs, 1)) < self.crossover_rate
        shift = is_crossed * rng.random((n_pairs, 1)) * (b - a)
        child = np.array([a + shift, b - shift])[sibling, pair - pair[0]]
        return np.where(draws.vector() < self.mutation_rate, draws.point(), child)

    def select(self, slot: int, point: Array, score: Score) -> None:
        self.members.put(slot, point, score)
