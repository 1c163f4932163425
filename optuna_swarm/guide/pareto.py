"""Several losses: dominance, and the hypervolume as a sum over rays.

The hypervolume of a set is in proportion to the mean of r^m, where r is how far the set reaches
along a random ray from the reference point, and m the number of losses. One formula thus serves any
m, and a single ray picks out one point of the front.
"""

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.draws import Array

# With two losses, the reference point lies this share of the front's extent beyond its worst ends.
# With more it lies nearer, or the front's edges would hold most of the volume.
_MARGIN = 0.7
# A point sets no scale if it gains less than about this much in one loss for a unit in another.
_WORST_TRADE = 0.02
_FARTHEST = 1e6


def count_dominators(losses: Array, rivals: Array) -> NDArray[np.intp]:
    """Count the rivals that are no worse than each row in any loss, and better in one."""
    is_worse = np.zeros((len(losses), len(rivals)), dtype=bool)
    is_better = is_worse.copy()
    for own, theirs in zip(losses.T, rivals.T, strict=True):
        is_worse |= own[:, None] > theirs
        is_better |= own[:, None] < theirs
    return (is_worse > is_better).sum(axis=1)


class Front:
    """The best trade-offs of some losses, which set the scale of each."""

    def __init__(self, losses: Array) -> None:
        self.dominators = count_dominators(losses, losses)
        self.losses = losses[self.dominators == 0]
        halves = self.losses / 2  # Halving keeps the largest floats from overflowing.
        self._lowest, self._extent = halves.min(axis=0), np.ptp(halves, axis=0)
        if self._extent.all():
            scaled = self.scaled(self.losses)
            scaled += _WORST_TRADE * scaled.sum(axis=1, keepdims=True)
            fair = halves[count_dominators(scaled, scaled) == 0]
            self._extent = np.maximum(fair.max(axis=0) - self._lowest, self._extent / 10)
        else:
            typical = np.median(losses / 2 - self._lowest, axis=0)
            self._extent = np.where(self._extent, self._extent, np.where(typical, typical, 1))

    def scaled(self, losses: Array) -> Array:
        """Scale losses so that the front spans 0 to 1."""
        with np.errstate(over="ignore"):
            return ((losses / 2 - self._lowest) / self._extent).clip(-_FARTHEST, _FARTHEST)

    def most_crowded(self) -> int:
        """Return the place within the front of the point that its neighbours best make up for."""
        scaled = self.scaled(self.losses)
        gaps = sum((column[:, None] - column) ** 2 for column in scaled.T)
        nearest = np.partition(gaps, 2, axis=1)[:, 1:3].prod(axis=1)
        nearest[scaled.argmin(axis=0)] = np.inf
        return int(nearest.argmin())

    def rays(self, count: int, rng: np.random.Generator) -> Array:
        """Draw directions of shape (losses, count)."""
        rays = np.abs(rng.standard_normal((self.losses.shape[1], count))) + 1e-12
        return rays / np.linalg.norm(rays, axis=0)

    def reach(self, losses: Array, rays: Array) -> Array:
        """Return how far each row dominates along each ray."""
        room = 1 + _MARGIN / (len(rays) - 1) ** 2 - self.scaled(losses)
        reach = np.multiply.outer(room[:, 0], 1 / rays[0])
        for own, ray in zip(room.T[1:], rays[1:], strict=True):
            np.minimum(reach, np.multiply.outer(own, 1 / ray), out=reach)
        return reach
