"""Particle swarm optimisation with an inertia weight."""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Group, Score
from optuna_swarm.algorithms.draws import Array, Box, Draws, Slot


@dataclass(kw_only=True)
class Particles(Algorithm):
    """``members`` are the personal bests. A velocity is the last step that was really taken."""

    _tag = "Particles"
    moves_in_turn = False

    inertia: float = 0.7298
    cognitive_weight: float = 1.49618
    social_weight: float = 1.49618

    def start(self, members: Group, iterations: int) -> None:
        super().start(members, iterations)
        self.positions = members.points.copy()
        self._earlier = self.positions.copy()

    def move(self, slot: Slot, draws: Draws) -> Array:
        x, box = self.positions[slot], draws.box
        at_wall = (x <= box.low) | (x >= box.high)
        velocity = (
            self.inertia * np.where(at_wall, 0.0, x - self._earlier[slot])
            + self.cognitive_weight * draws.vector() * (self.members.points[slot] - x)
            + self.social_weight * draws.vector() * (self.leader - x)
        )
        return x + Box(-box.width / 2, box.width / 2).clip(velocity)

    def select(self, slot: int, point: Array, score: Score) -> None:
        self.members.put_if_better(slot, point, score)
        self._earlier[slot] = self.positions[slot]
        self.positions[slot] = point
