"""Whale optimisation algorithm (Mirjalili and Lewis 2016), following the authors' code."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.base import Algorithm, Array, Draws, Score


def encircle(prey: Array, x: Array, A: Array, C: Array, anchor: Array | float) -> Array:
    """Return prey - A |C prey - x|, with both positions measured from the anchor."""
    return prey - A * np.abs(C * (prey - anchor) - (x - anchor))


@dataclass(kw_only=True)
class Whales(Algorithm):
    """A whale always takes its new position, even a worse one."""

    _tag = "Whales"
    size_factor = 0.4

    spiral_shape: float

    def propose(self, slot: int, draws: Draws) -> Array:
        x, g, s = self.members.points[slot], self.leader, self.progress
        # The paper draws one number for all coordinates, which biases steps towards the diagonal.
        uniform = draws.scalar if self.published else draws.vector
        A = 2 * (1 - s) * (2 * uniform() - 1)
        C = 2 * uniform()
        turn = 1 - (2 + s) * uniform()  # l, in [-1 - s, 1]
        heads = draws.scalar() < 0.5
        far = np.abs(A) >= 1

        whales = draws.rng.integers(len(self.members), size=draws.shape)
        stranger = np.take_along_axis(self.members.points, whales, axis=0)
        anchor = 0.0 if self.published else draws.point()
        circled = encircle(np.where(far, stranger, g), x, A, C, anchor)
        spiralled = g + np.abs(g - x) * np.exp(self.spiral_shape * turn) * np.cos(2 * np.pi * turn)
        return np.where(self._encircles(heads, far), circled, spiralled)

    def select(self, slot: int, point: Array, score: Score) -> None:
        self.members.put(slot, point, score)

    def _encircles(self, heads: NDArray[np.bool_], far: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return where to encircle and not spiral, given p < 0.5 (heads) and |A| >= 1 (far)."""
        return heads
