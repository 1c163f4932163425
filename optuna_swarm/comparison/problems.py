"""A benchmark problem: a function over a box, as it is given or with its optimum moved."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from optuna.trial import BaseTrial

from optuna_swarm.algorithms.draws import Array, Box
from optuna_swarm.optimize import BoundsLike, Function, box_of, losses_at

# The least and the greatest share of a range by which its centre moves.
_SHIFT = (0.1, 0.2)
# Within this share of the range on either side of the centre, the function moves undistorted.
_RIGID = 0.2


@dataclass(frozen=True, eq=False)
class Problem:
    """A function of floats over a box, which :func:`compare` searches without storing trials.

    It is also an Optuna objective, whose parameters are ``x0``, ``x1`` and so on.

    Args:
        f: As for :func:`minimize`.
        bounds: A finite (low, high) for each coordinate.
        vectorized: Whether ``f`` takes an array with a point in each row.

    Example:
        >>> from optuna_swarm import minimize
        >>> moved = Problem(lambda x: (x**2).sum(), [(-10, 10)] * 2).shifted()
        >>> minimize(moved.f, moved.bounds, n_trials=2000, seed=0).x.round(1).tolist()
        [-3.3, -2.1]
    """

    f: Function
    bounds: BoundsLike
    _: KW_ONLY
    vectorized: bool = False

    def __post_init__(self) -> None:
        if not callable(self.f):
            raise TypeError(f"A Problem takes a function first, got {self.f!r}.")
        box = box_of(self.bounds)
        object.__setattr__(self, "bounds", np.column_stack([box.low, box.high]))

    def __call__(self, trial: BaseTrial) -> float | list[float]:
        bounds = enumerate(np.asarray(self.bounds).tolist())
        x = np.array([trial.suggest_float(f"x{j}", *ends) for j, ends in bounds])
        values = np.ravel(self.f(x[None] if self.vectorized else x)).tolist()
        return values[0] if len(values) == 1 else values

    def values_at(self, points: Array) -> list[float]:
        """Evaluate the function.

        Args:
            points: One in each row.

        Returns:
            A value for each.
        """
        return losses_at(self.f, points.copy(), self.vectorized)

    def shifted(self, seed: int = 0) -> Problem:
        """Move the centre of the function by 10 to 20% of each range, within the same bounds.

        Over the middle 40% of each range the result is exactly ``f(x - shift)``. The outer parts
        are squeezed and stretched to fit, so that no optimum leaves the box and ``f`` is never
        called outside it.

        Args:
            seed: Chooses the length and the sign of each coordinate's shift.

        Returns:
            A new problem with the same optimal value.
        """
        box = box_of(self.bounds)
        lengths, signs = np.random.default_rng(seed).random((len(box.low), 2)).T
        shares = np.copysign(_SHIFT[0] + (_SHIFT[1] - _SHIFT[0]) * lengths, signs - 0.5)
        return replace(self, f=_Shifted(self.f, box, shares))


class _Shifted:
    def __init__(self, f: Function, box: Box, shares: Array) -> None:
        self.f, self._box, self._shift = f, box, shares * box.width
        width = np.where(box.width > 0, box.width, 1)
        self._below, self._above = (width * (0.5 - _RIGID + side * shares) for side in (1, -1))

    def __call__(self, x: Array) -> object:
        box = self._box
        ramp = np.minimum((x - box.low) / self._below, (box.high - x) / self._above)
        return self.f(box.clip(x - self._shift * np.minimum(ramp, 1)))
