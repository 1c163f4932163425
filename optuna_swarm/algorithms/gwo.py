"""Grey wolf optimiser (Mirjalili, Mirjalili and Lewis 2014)."""

from dataclasses import dataclass

from optuna_swarm.algorithms.base import Algorithm, Group, Score
from optuna_swarm.algorithms.draws import Array, Draws, Slot
from optuna_swarm.algorithms.woa import encircled


@dataclass
class Wolves(Algorithm):
    """``leaders`` are the three best points evaluated before this iteration."""

    _tag = "Wolves"
    moves_in_turn = False

    def start(self, members: Group, iterations: int) -> None:
        super().start(members, iterations)
        self.leaders = members.take(members.ranking()[:3])

    def advance(self) -> None:
        super().advance()
        for member in self.members.ranking()[:3]:
            point, score = self.members.points[member], self.members.scores[member]
            if score < max(self.leaders.scores) and not self.leaders.holds(point):
                self.leaders.put(self.leaders.worst(), point, score)

    def move(self, slot: Slot, draws: Draws) -> Array:
        x, a = self.members.points[slot], 2 * (1 - self.progress)
        anchor = None if self.published else draws.point()
        first, second, third = (
            encircled(leader, x, a * (2 * draws.vector() - 1), 2 * draws.vector(), anchor)
            for leader in self.leaders.points
        )
        return (first + second + third) / 3

    def select(self, slot: int, point: Array, score: Score) -> None:
        self.members.put(slot, point, score)
