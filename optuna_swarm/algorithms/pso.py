"""Particle swarm optimisation with an inertia weight."""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Draws, Group, Score


@dataclass(kw_only=True)
class Particles(Algorithm):
    """``members`` are the personal bests. A velocity is the last step that was really taken."""

    _tag = "Particles"

    inertia: float
    cognitive_weight: float
    social_weight: float

    def start(self, members: Group, iterations: int) -> None:
        super().start(members, iterations)
        self.positions = members.points.copy()
        self.velocities = np.zeros_like(self.positions)

    def propose(self, slot: int, draws: Draws) -> Array:
        x, box = self.positions[slot], draws.box
        at_wall = (x <= box.low) | (x >= box.high)
        velocity = (
            self.inertia * np.where(at_wall, 0.0, self.velocities[slot])
            + self.cognitive_weight * draws.vector() * (self.members.points[slot] - x)
            + self.social_weight * draws.vector() * (self.leader - x)
        )
        return x + np.clip(velocity, -box.width / 2, box.width / 2)

    def select(self, slot: int, point: Array, score: Score) -> None:
        super().select(slot, point, score)
        self.velocities[slot] = point - self.positions[slot]
        self.positions[slot] = point
