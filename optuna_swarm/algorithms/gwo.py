"""Grey wolf optimiser (Mirjalili, Mirjalili and Lewis 2014)."""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Draws, Group, Score
from optuna_swarm.algorithms.woa import encircle


@dataclass
class Wolves(Algorithm):
    """``leaders`` are the three best points evaluated before this iteration."""

    _tag = "Wolves"

    def start(self, members: Group, iterations: int) -> None:
        super().start(members, iterations)
        self.leaders = members.take(members.ranking()[:3])

    def advance(self) -> None:
        super().advance()
        for member in self.members.ranking()[:3]:
            point, score = self.members.points[member], self.members.scores[member]
            if not self.leaders.holds(point):
                self.leaders.put_if_better(self.leaders.worst(), point, score)

    def propose(self, slot: int, draws: Draws) -> Array:
        x, a = self.members.points[slot], 2 * (1 - self.progress)
        anchor = 0.0 if self.published else draws.point()
        pulls = [
            encircle(leader, x, a * (2 * draws.vector() - 1), 2 * draws.vector(), anchor)
            for leader in self.leaders.points
        ]
        return np.mean(pulls, axis=0)

    def select(self, slot: int, point: Array, score: Score) -> None:
        self.members.put(slot, point, score)
