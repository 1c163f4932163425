"""Whale optimisation algorithm (Mirjalili and Lewis 2016), following the authors' code."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.base import Algorithm, Score
from optuna_swarm.algorithms.draws import Array, Draws, Slot


def encircled(prey: Array, x: Array, A: Array, C: Array, anchor: Array | None) -> Array:
    """Return prey - A |C prey - x|, with both positions measured from the anchor or the origin."""
    distance = C * prey - x if anchor is None else C * (prey - anchor) - (x - anchor)
    return prey - A * np.abs(distance)


@dataclass(kw_only=True)
class Whales(Algorithm):
    """The rules of the whale optimisation algorithm. A whale takes even a worse new position.

    A subclass can replace :meth:`encircle`, :meth:`spiral` and :attr:`convergence_factor`.

    Args:
        spiral_shape: The constant b of the logarithmic spiral.

    Example:
        >>> from optuna_swarm import minimize
        >>> class Patient(Whales):
        ...     @property
        ...     def convergence_factor(self):
        ...         return 2 * (1 - self.progress**2)
        >>> round(minimize(lambda x: (x[0] - 2) ** 2, [(-5, 5)], method=Patient(), seed=0).x[0])
        2
    """

    _tag = "Whales"
    size_factor = 0.4

    spiral_shape: float = 1.0

    @property
    def convergence_factor(self) -> float:
        """The bound a of the coefficient A, which falls from 2 towards 0."""
        return 2 * (1 - self.progress)

    @property
    def moves_in_turn(self) -> bool:
        """Only a whale whose A is at least 1 in size looks at the others."""
        return self.convergence_factor >= 1

    def move(self, slot: Slot, draws: Draws) -> Array:
        points = self.members.points
        # The paper draws one number for all coordinates, which biases steps towards the diagonal.
        uniform = draws.scalar if self.published else draws.vector
        A = self.convergence_factor * (2 * uniform() - 1)
        C = 2 * uniform()
        turn = 1 - (2 + self.progress) * uniform()  # l, in [-1 - s, 1]
        heads = draws.scalar() < 0.5
        whales = draws.rng.integers(len(points), size=draws.shape)

        x, prey, far = points.take(slot, axis=0), self.leader, np.abs(A) >= 1
        encircles = self._encircles(heads, far)
        # A single whale has only its own rule worked out, which takes half the time.
        if encircles.size == 1 and not encircles:
            return self.spiral(x, turn, draws)
        if np.count_nonzero(far):
            prey = np.where(far, points[whales, np.arange(points.shape[1])], prey)
        circled = self.encircle(x, prey, A, C, draws)
        if encircles.size == 1:
            return circled
        return np.where(encircles, circled, self.spiral(x, turn, draws))

    def encircle(self, x: Array, prey: Array, A: Array, C: Array, draws: Draws) -> Array:
        """Close in on the prey.

        Args:
            x: The whales' positions.
            prey: The leader or, where ``A`` is at least 1 in size, coordinates of random whales.
            A: The step's coefficient, within the convergence factor.
            C: The weight of the prey, from 0 to 2.
            draws: The random numbers.
        """
        return encircled(prey, x, A, C, None if self.published else draws.point())

    def spiral(self, x: Array, turn: Array, draws: Draws) -> Array:
        """Move along a spiral around the leader.

        Args:
            x: The whales' positions.
            turn: The place on the spiral, l.
            draws: The random numbers.
        """
        g = self.leader
        return g + np.abs(g - x) * np.exp(self.spiral_shape * turn) * np.cos(2 * np.pi * turn)

    def select(self, slot: int, point: Array, score: Score) -> None:
        self.members.put(slot, point, score)

    def _encircles(self, heads: NDArray[np.bool_], far: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return where to encircle and not spiral, given p < 0.5 (heads) and |A| >= 1 (far)."""
        return heads
