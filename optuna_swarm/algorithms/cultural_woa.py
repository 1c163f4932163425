"""Cultural whale optimisation (Yan and Cao), with their equation numbers.

The source's formulas are lost. Its text fixes the steps, periods and probabilities; both mutation
operators, the use of the normative interval as the Cauchy scale, and taking that interval to be
the belief set's range are our reconstruction.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.base import Group, Move, Score
from optuna_swarm.algorithms.draws import Array, Draws, Slot
from optuna_swarm.algorithms.woa import Whales

_ACCEPT_PERIOD = 3
_INFLUENCE_PERIOD = 4
_NON_UNIFORM_PROBABILITY = 0.4
_CAUCHY_PROBABILITY = 0.5
_CAUCHY_SCALE = 0.1
_NARROWEST_INTERVAL = 0.001


@dataclass(kw_only=True)
class CulturalWhales(Whales):
    """The rules of cultural whale optimisation.

    The first N slots move the whales, and the other M mutate the points of the belief set. Beside
    the moves of :class:`Whales`, a subclass can replace :meth:`mutate_early` and
    :meth:`mutate_late`, which are called as :meth:`Algorithm.move` is.

    Args:
        spiral_shape: The constant b of the logarithmic spiral.
        acceptance_rate: The size of the belief set, as a share of the population, in (0, 1].

    Attributes:
        beliefs: The belief set, a population like ``members``. Slot N + i mutates its point i.

    Example:
        >>> from optuna_swarm import minimize
        >>> class AlwaysCauchy(CulturalWhales):
        ...     mutate_early = CulturalWhales.mutate_late
        >>> result = minimize(lambda x: (x[0] - 2) ** 2, [(-5, 5)], method=AlwaysCauchy(), seed=0)
        >>> round(result.x[0])
        2
    """

    _tag = "CulturalWhales"
    published_size = 100

    acceptance_rate: float = 0.3

    def __post_init__(self) -> None:
        if not 0 < self.acceptance_rate <= 1:
            raise ValueError(f"acceptance_rate must be in (0, 1], got {self.acceptance_rate}.")

    def slots(self, size: int) -> int:
        return size + self._belief_size(size)

    def position(self, slot: int) -> Array:
        if 0 <= (belief := slot - self._n_whales) < len(self.beliefs):
            return self.beliefs.points[belief]
        return super().position(slot)

    def start(self, members: Group, iterations: int) -> None:
        super().start(members, iterations)
        self._n_whales = len(members)
        self.beliefs = members.take(members.ranking()[: self._belief_size(len(members))])  # (15)

    def advance(self) -> None:
        self.interval = self.beliefs.points.max(axis=0) - self.beliefs.points.min(axis=0)  # (11-14)
        if self.iteration and self.iteration % _INFLUENCE_PERIOD == 0:
            _replace_worst(self.members, self.beliefs)  # (17)
        super().advance()
        best_whale = self.members.points[self.members.best()]
        if self.iteration % _ACCEPT_PERIOD == 0 and not self.beliefs.holds(best_whale):
            _replace_worst(self.beliefs, self.members)  # (16)

    def move_for(self, slot: int) -> Move:
        if slot < self._n_whales:
            return self.move
        return self.mutate_early if self.iteration <= self.iterations / 2 else self.mutate_late

    def mutate_early(self, slot: Slot, draws: Draws) -> Array:
        """Move some coordinates of a belief towards a bound, in the first half of a cycle.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        z, box = self.beliefs.points[slot - self._n_whales], draws.box
        mutated = draws.mask(_NON_UNIFORM_PROBABILITY)
        edge = np.where(draws.vector() < 0.5, box.low, box.high)
        step = (edge - z) * (1 - draws.vector() ** ((1 - self.progress) ** 2))  # (7)
        return np.where(mutated, z + step, z)

    def mutate_late(self, slot: Slot, draws: Draws) -> Array:
        """Give some coordinates of a belief a Cauchy step, in the second half of a cycle.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        z = self.beliefs.points[slot - self._n_whales]
        mutated = draws.mask(_CAUCHY_PROBABILITY)
        scale = _CAUCHY_SCALE * np.maximum(self.interval, _NARROWEST_INTERVAL * draws.box.width)
        return np.where(mutated, z + scale * draws.rng.standard_cauchy(draws.shape), z)  # (8)

    def select(self, slot: int, point: Array, score: Score) -> None:
        if slot < self._n_whales:
            self.members.put(slot, point, score)
        else:
            self.beliefs.put_if_better(slot - self._n_whales, point, score)  # (10)

    def _belief_size(self, n_whales: int) -> int:
        return max(1, round(self.acceptance_rate * n_whales))

    def _encircles(self, heads: NDArray[np.bool_], far: NDArray[np.bool_]) -> NDArray[np.bool_]:
        # The paper tests |A| >= 1 before it draws p, so a whale with a large A never spirals.
        return heads | far


def _replace_worst(receivers: Group, donors: Group) -> None:
    best = donors.best()
    receivers.put(receivers.worst(), donors.points[best], donors.scores[best])
