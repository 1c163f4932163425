"""Dung beetle optimiser (Xue and Shen 2022), following the authors' code.

Departures from that code: roles scale with the population instead of being fixed for 30, a dance
of 90 or 180 degrees stands still, the brood area's ends are sorted before clipping, and the
schedule is (t - 1) / T so that the last iteration still has an area to search.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Group, Move, Score
from optuna_swarm.algorithms.draws import Array, Box, Draws, Slot

# The roles are consecutive slices of the population. The rollers, the brood balls and the small
# beetles end at these shares of it, and the rest are thieves.
_ROLE_ENDS = (6 / 30, 12 / 30, 19 / 30)
_ROLL_PROBABILITY = 0.9
_ON_COURSE_PROBABILITY = 0.9


@dataclass(kw_only=True)
class DungBeetles(Algorithm):
    """The rules of the dung beetle optimiser. A beetle's slot decides its role.

    A subclass can replace :meth:`roll`, :meth:`dance`, :meth:`breed`, :meth:`forage` and
    :meth:`steal`, which are called as :meth:`Algorithm.move` is, and :attr:`area_size`.

    Args:
        light_weight: How far a roller moves with its distance from the worst beetle (b).
        deflection: How far a roller's earlier position deflects it (k).
        theft_scale: The spread of the thieves around the best point (S).

    Attributes:
        members: Each beetle's best position so far, m.
        earlier: Those positions as they were one iteration earlier, q.
        latest: Each beetle's last evaluated position, whether or not it was better.
        worst: The worst of ``latest`` at the start of the generation, w.

    Example:
        >>> from optuna_swarm import minimize
        >>> class BoldThieves(DungBeetles):
        ...     def steal(self, slot, draws):
        ...         return self.leader + 2 * (super().steal(slot, draws) - self.leader)
        >>> round(minimize(lambda x: (x[0] - 2) ** 2, [(-5, 5)], method=BoldThieves(), seed=0).x[0])
        2
    """

    _tag = "DungBeetles"
    size_factor = 0.85
    moves_in_turn = False

    light_weight: float = 0.3
    deflection: float = 0.1
    theft_scale: float = 0.5

    def start(self, members: Group, iterations: int) -> None:
        super().start(members, iterations)
        self.previous = members.copy()
        self.latest = members.copy()
        self.rollers_end, self.brood_end, self.small_end = (
            int(share * len(members) + 0.5) for share in _ROLE_ENDS
        )

    def advance(self) -> None:
        self.earlier = self.previous.points
        super().advance()
        self.worst = self.latest.points[self.latest.worst()].copy()
        self._after_rolling = self.latest.copy()
        # The paper measures positions from the origin, and the other variants from the mean.
        points = self.previous.points
        self._anchor = 0.0 if self.published else points.sum(axis=0) / len(points)

    def split_generation(self) -> Sequence[range]:
        return range(self.rollers_end), range(self.rollers_end, len(self.members))

    def move_for(self, slot: int) -> Move:
        if slot < self.brood_end:
            return self._roll_or_dance if slot < self.rollers_end else self.breed
        return self.forage if slot < self.small_end else self.steal

    def select(self, slot: int, point: Array, score: Score) -> None:
        self.members.put_if_better(slot, point, score)
        self.latest.put(slot, point, score)
        if slot < self.rollers_end:
            self._after_rolling.put(slot, point, score)

    @property
    def local_best(self) -> Array:
        """The best of the latest positions, counting only the rollers of this generation, c."""
        return self._after_rolling.points[self._after_rolling.best()]

    @property
    def area_size(self) -> float:
        """The size R of the spawning and foraging areas, which falls from 1 towards 0."""
        return 1 - self.progress

    def roll(self, slot: Slot, draws: Draws) -> Array:
        """Roll away from the worst beetle, deflected by the earlier position.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        m, q = self.previous.points[slot], self.earlier[slot]
        k = np.where(draws.scalar() < _ON_COURSE_PROBABILITY, self.deflection, -self.deflection)
        return m + self.light_weight * np.abs(m - self.worst) + k * (q - self._anchor)

    def dance(self, slot: Slot, draws: Draws) -> Array:
        """Turn by a random angle. All rollers do this in one generation out of ten.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        m, q = self.previous.points[slot], self.earlier[slot]
        degrees = draws.rng.integers(1, 181, size=(draws.count, 1))
        slope = np.where(degrees % 90 == 0, 0.0, np.tan(np.radians(degrees)))
        return m + slope * np.abs(m - q)

    def breed(self, slot: Slot, draws: Draws) -> Array:
        """Lay an egg within the area around :attr:`local_best`.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        m, c = self.previous.points[slot], self.local_best
        lo, hi = self._area(c, draws.box)
        egg = c + draws.vector() * (m - lo) + draws.vector() * (m - hi)
        return Box(np.minimum(lo, hi), np.maximum(lo, hi)).clip(egg)

    def forage(self, slot: Slot, draws: Draws) -> Array:
        """Step by the distances to the ends of the area around the leader.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        m, (lo, hi) = self.previous.points[slot], self._area(self.leader, draws.box)
        z = draws.rng.standard_normal((draws.count, 1))
        return m + z * (m - lo) + draws.vector() * (m - hi)

    def steal(self, slot: Slot, draws: Draws) -> Array:
        """Land near the leader, and the nearer the closer the thief already is.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        m, g = self.previous.points[slot], self.leader
        spread = np.abs(m - self.local_best) + np.abs(m - g)
        return g + self.theft_scale * draws.rng.standard_normal(draws.shape) * spread

    def _roll_or_dance(self, slot: Slot, draws: Draws) -> Array:
        is_rolling = draws.shared(0).random() < _ROLL_PROBABILITY
        return (self.roll if is_rolling else self.dance)(slot, draws)

    def _area(self, centre: Array, box: Box) -> tuple[Array, Array]:
        reach = self.area_size * (centre if self.published else np.abs(centre - self._anchor))
        return box.clip(centre - reach), box.clip(centre + reach)
