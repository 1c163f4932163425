"""Dung beetle optimiser (Xue and Shen 2022), following the authors' code.

Departures from that code: roles scale with the population instead of being fixed for 30, a dance
of 90 or 180 degrees stands still, the brood area's ends are sorted before clipping, and the
schedule is (t - 1) / T so that the last iteration still has an area to search.
"""

from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Box, Draws, Group, Score

# The roles are consecutive slices of the population. The rollers, the brood balls and the small
# beetles end at these shares of it, and the rest are thieves.
_ROLE_ENDS = (6 / 30, 12 / 30, 19 / 30)
_ROLL_PROBABILITY = 0.9
_ON_COURSE_PROBABILITY = 0.9


@dataclass(kw_only=True)
class DungBeetles(Algorithm):
    """A beetle's slot decides its role.

    Attributes:
        members: Each beetle's best position so far, m.
        earlier: Those positions as they were one iteration earlier, q.
        latest: Each beetle's last evaluated position, whether or not it was better.
        after_rolling: ``latest`` with only the rollers' moves of this iteration. Its best is c.
    """

    _tag = "DungBeetles"
    size_factor = 0.85

    light_weight: float
    deflection: float
    theft_scale: float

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
        self.after_rolling = self.latest.copy()

    def propose(self, slot: int, draws: Draws) -> Array:
        m = self.previous.points[slot]
        if slot < self.rollers_end:
            rolling = draws.shared(0).random() < _ROLL_PROBABILITY
            return (self._roll if rolling else self._dance)(m, self.earlier[slot], draws)
        c = self.after_rolling.points[self.after_rolling.best()]
        if slot < self.brood_end:
            return self._breed(m, c, draws)
        if slot < self.small_end:
            return self._forage(m, draws)
        return self._steal(m, c, draws)

    def select(self, slot: int, point: Array, score: Score) -> None:
        super().select(slot, point, score)
        self.latest.put(slot, point, score)
        if slot < self.rollers_end:
            self.after_rolling.put(slot, point, score)

    def _from_anchor(self, point: Array) -> Array:
        """Measure a point from the origin, as the paper does, or from the population's mean."""
        return point if self.published else point - self.previous.points.mean(axis=0)

    def _area(self, centre: Array, box: Box) -> tuple[Array, Array]:
        """Return the bounds of the spawning or foraging area, which shrinks over the cycle."""
        offset = self._from_anchor(centre)
        reach = (1 - self.progress) * (offset if self.published else np.abs(offset))
        return box.clip(centre - reach), box.clip(centre + reach)

    def _roll(self, m: Array, q: Array, draws: Draws) -> Array:
        alpha = np.where(draws.scalar() < _ON_COURSE_PROBABILITY, 1.0, -1.0)
        light = self.light_weight * np.abs(m - self.worst)
        return m + light + alpha * self.deflection * self._from_anchor(q)

    def _dance(self, m: Array, q: Array, draws: Draws) -> Array:
        degrees = draws.rng.integers(1, 181, size=(draws.count, 1))
        slope = np.where(degrees % 90 == 0, 0.0, np.tan(np.radians(degrees)))
        return m + slope * np.abs(m - q)

    def _breed(self, m: Array, c: Array, draws: Draws) -> Array:
        lo, hi = self._area(c, draws.box)
        egg = c + draws.vector() * (m - lo) + draws.vector() * (m - hi)
        return Box(np.minimum(lo, hi), np.maximum(lo, hi)).clip(egg)

    def _forage(self, m: Array, draws: Draws) -> Array:
        lo, hi = self._area(self.leader, draws.box)
        z = draws.rng.standard_normal((draws.count, 1))
        return m + z * (m - lo) + draws.vector() * (m - hi)

    def _steal(self, m: Array, c: Array, draws: Draws) -> Array:
        spread = np.abs(m - c) + np.abs(m - self.leader)
        return self.leader + self.theft_scale * draws.rng.standard_normal(draws.shape) * spread
