"""Northern goshawk optimisation (Dehghani, Hubálovský and Trojovský 2021).

Unlike in the authors' code, a goshawk never takes itself as prey, which would repeat a point.
The numbers behind ``perturbation`` and the width of ``shrinking`` are our reconstruction.
"""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Box, Draws, Score

_PERTURBATION_PERIOD = 5
_PERTURBED_SHARE = 0.2
_SHRINK_FROM = 0.8
_SHRUNK_REACH = 0.1


@dataclass(kw_only=True)
class Goshawks(Algorithm):
    """Member i attacks in slot 2i and chases in slot 2i + 1; both update it in place."""

    _tag = "Goshawks"
    published_size = 20
    size_factor = 0.6

    chase_radius: float
    latin_hypercube: bool = False
    perturbation: bool
    shrinking: bool

    def slots(self, size: int) -> int:
        return 2 * size

    def position(self, slot: int) -> Array:
        return self.members.points[slot // 2]

    def advance(self) -> None:
        super().advance()
        finished = self.iteration - 1
        self.redrawn_slots: list[int] = []
        if self.perturbation and finished and finished % _PERTURBATION_PERIOD == 0:
            how_many = round(_PERTURBED_SHARE * len(self.members))
            self.redrawn_slots = [2 * member for member in self.members.ranking()[-how_many:]]

    def propose(self, slot: int, draws: Draws) -> Array:
        g = self.members.points[self.members.best()]
        if slot in self.redrawn_slots:
            points = draws.point()
        elif slot % 2 == 0:
            points = self._attack(slot // 2, g, draws)
        else:
            points = self._chase(self.position(slot), draws)
        if self.shrinking and self.progress >= _SHRINK_FROM:
            reach = _SHRUNK_REACH * draws.box.width
            return Box(g - reach, g + reach).clip(points)
        return points

    def select(self, slot: int, point: Array, score: Score) -> None:
        if slot in self.redrawn_slots:
            self.members.put(slot // 2, point, score)
        else:
            self.members.put_if_better(slot // 2, point, score)

    def _attack(self, member: int, g: Array, draws: Draws) -> Array:
        points, scores = self.members.points, self.members.scores
        (chosen,) = draws.others(member, len(scores), 1)
        x, prey = points[member], points[chosen]
        prey_is_better = np.array([[scores[index] < scores[member]] for index in chosen])
        intensity = draws.rng.integers(1, 3, size=(draws.count, 1))
        anchor = 0.0 if self.published else g
        strike = (prey - anchor) - intensity * (x - anchor)
        return x + draws.vector() * np.where(prey_is_better, strike, x - prey)

    def _chase(self, x: Array, draws: Draws) -> Array:
        radius = self.chase_radius * (1 - self.progress)
        return x + radius * (2 * draws.vector() - 1) * (x if self.published else draws.box.width)
