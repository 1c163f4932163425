"""Northern goshawk optimisation (Dehghani, Hubálovský and Trojovský 2021).

Unlike in the authors' code, a goshawk never takes itself as prey, which would repeat a point.
The numbers behind ``perturbation`` and the width of ``shrinking`` are our reconstruction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Move, Score
from optuna_swarm.algorithms.draws import Array, Box, Draws, Slot

_PERTURBATION_PERIOD = 5
_PERTURBED_SHARE = 0.2
_SHRINK_FROM = 0.8
_SHRUNK_REACH = 0.1


@dataclass(kw_only=True)
class Goshawks(Algorithm):
    """The rules of northern goshawk optimisation.

    Member i attacks in slot 2i and chases in slot 2i + 1, and both update it in place. A subclass
    can replace :meth:`attack`, :meth:`chase` and :meth:`redraw`, which are called as
    :meth:`Algorithm.move` is.

    Args:
        chase_radius: The first radius of the local step, which falls to zero.
        latin_hypercube: Whether to draw the first population from a Latin hypercube.
        perturbation: Whether to redraw the worst fifth of the members after every fifth generation.
        shrinking: Whether the last fifth of a cycle stays within a tenth of each range of the best
            point.

    Example:
        >>> from optuna_swarm import minimize
        >>> class Homing(Goshawks):
        ...     def chase(self, slot, draws):
        ...         x = self.members.points[slot // 2]
        ...         return x + draws.vector() * (self.leader - x)
        >>> round(minimize(lambda x: (x[0] - 2) ** 2, [(-5, 5)], method=Homing(), seed=0).x[0])
        2
    """

    _tag = "Goshawks"
    published_size = 20
    size_factor = 0.6

    chase_radius: float = 0.02
    latin_hypercube: bool = False
    perturbation: bool = False
    shrinking: bool = False

    def slots(self, size: int) -> int:
        return 2 * size

    def position(self, slot: int) -> Array:
        return self.members.points[slot // 2] if slot < 2 * len(self.members) else self.leader

    def advance(self) -> None:
        super().advance()
        finished = self.iteration - 1
        self.redrawn_slots: list[int] = []
        if self.perturbation and finished and finished % _PERTURBATION_PERIOD == 0:
            how_many = round(_PERTURBED_SHARE * len(self.members))
            self.redrawn_slots = [2 * member for member in self.members.ranking()[-how_many:]]

    def split_generation(self) -> Sequence[range]:
        return [range(phase, 2 * len(self.members), 2) for phase in (0, 1)]

    def move_for(self, slot: int) -> Move:
        if slot % 2:
            return self.chase
        return self.redraw if slot in self.redrawn_slots else self.attack

    def confine(self, points: Array, box: Box) -> Array:
        if not self.shrinking or self.progress < _SHRINK_FROM:
            return points
        g, reach = self.members.points[self.members.best()], _SHRUNK_REACH * box.width
        return Box(g - reach, g + reach).clip(points)

    def select(self, slot: int, point: Array, score: Score) -> None:
        if slot in self.redrawn_slots:
            self.members.put(slot // 2, point, score)
        else:
            self.members.put_if_better(slot // 2, point, score)

    def attack(self, slot: Slot, draws: Draws) -> Array:
        """Move towards a random other member if that is better, and otherwise away from it.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        member, points = slot // 2, self.members.points
        (chosen,) = draws.others(member, len(points), 1)
        x, prey = points[member], points[chosen]
        intensity = draws.rng.integers(1, 3, size=(draws.count, 1))
        if self.published:
            strike = prey - intensity * x
        else:
            g = points[self.members.best()]
            strike = (prey - g) - intensity * (x - g)
        prey_is_better = self.members.beats(chosen, member)
        return x + draws.vector() * np.where(prey_is_better, strike, x - prey)

    def chase(self, slot: Slot, draws: Draws) -> Array:
        """Take a small step, whose radius falls to zero over the cycle.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        x, radius = self.members.points[slot // 2], self.chase_radius * (1 - self.progress)
        return x + radius * (2 * draws.vector() - 1) * (x if self.published else draws.box.width)

    def redraw(self, slot: Slot, draws: Draws) -> Array:
        """Draw a perturbed member anew, in place of its attack.

        Args:
            slot: As for :meth:`Algorithm.move`.
            draws: The random numbers.
        """
        return draws.point()
