"""Minimising a plain function over a box, with no study."""

import math
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from optuna_swarm.algorithms.base import Algorithm, Score, Variant, with_variant
from optuna_swarm.algorithms.draws import Array, Box
from optuna_swarm.algorithms.registry import ALGORITHMS
from optuna_swarm.engine.evaluation import FAILURE, plain_scores
from optuna_swarm.engine.generations import generations
from optuna_swarm.engine.schedule import (
    SMALLEST_POPULATION,
    Schedule,
    optional_whole_number,
    whole_number,
)

type Function = Callable[[Array], Any]
type BoundsLike = Sequence[Sequence[float]] | Array | Bounds


def minimize(
    f: Function,
    bounds: BoundsLike,
    method: str | Algorithm | type[Algorithm] = "dbo",
    *,
    variant: Variant = "unbiased",
    n_trials: int = 15_000,
    population_size: int | None = None,
    seed: int | None = None,
    vectorized: bool = False,
    callback: Callable[[OptimizeResult], bool | None] | None = None,
) -> OptimizeResult:
    """Minimise a function of floats by the rules of the samplers, at a fraction of a study's cost.

    Args:
        f: Takes a point of shape (dimensions,) and returns a number. NaN marks a failed point,
            which ranks last.
        bounds: A finite (low, high) for each coordinate. Equal ends fix the coordinate.
        method: A key of :data:`SAMPLERS`, ``"random"``, or an :class:`Algorithm`, which is copied.
        variant: ``"unbiased"``, ``"published"``, or ``"guided"``, which costs a millisecond or
            two for each point and suits budgets of hundreds.
        n_trials: Exactly how many points are evaluated, unless ``callback`` stops the search.
        population_size: The number of members, at least 4. By default it is the paper's for
            ``"published"``, and otherwise follows from the dimensions and the budget.
        seed: The seed of all random numbers. Without it, one is drawn and given in the result.
        vectorized: Whether ``f`` takes an array with a point in each row, and returns a number
            for each. No point then waits for another of its stage, although in the papers each
            whale and goshawk sees the moves of those before it.
        callback: Called after each generation, with a result that has ``x``, ``fun``, ``nfev``
            and ``nit``. It stops the search by returning true or raising ``StopIteration``.

    Returns:
        SciPy's ``OptimizeResult``, with the best point ``x``, its value ``fun``, the number of
        evaluations ``nfev``, the number of generations after the first ``nit``, the best value
        after each generation ``history``, and ``seed``, ``message`` and ``success``, which is
        false if every value was NaN or infinite.

    Raises:
        ValueError: If an argument is out of range, or ``f`` does not return a number for a point.

    Example:
        >>> def sphere(points):
        ...     return ((points - 1) ** 2).sum(axis=1)
        >>> result = minimize(sphere, [(-5, 5)] * 3, "woa", n_trials=3000, seed=0, vectorized=True)
        >>> result.x.round(2).tolist(), result.nfev
        ([1.0, 1.0, 1.0], 3000)
    """
    algorithm, box = with_variant(_algorithm_of(method), variant), box_of(bounds)
    schedule = Schedule(
        secrets.randbits(32) if seed is None else whole_number("seed", seed, 0),
        whole_number("n_trials", n_trials, 1),
        optional_whole_number("population_size", population_size, SMALLEST_POPULATION),
    )
    schedule.warn_of_small_budget(algorithm)
    evaluator, history = _Evaluator(f, box, vectorized), []
    message = "The budget is spent."
    search = generations(algorithm, evaluator.searched, schedule, evaluator, in_batches=vectorized)
    for _ in search:
        history.append(evaluator.fun)
        if callback and _stops(callback, evaluator.result(nit=len(history) - 1)):
            message = "The callback stopped the search."
            break
    has_value = evaluator.fun < math.inf
    return evaluator.result(
        nit=len(history) - 1,
        history=np.array(history),
        seed=schedule.seed,
        success=has_value,
        message=message if has_value else "The function returned NaN or infinity at every point.",
    )


def box_of(bounds: BoundsLike) -> Box:
    """Return the box of a user's bounds, which must be finite pairs with the low end first."""
    pairs = np.column_stack([bounds.lb, bounds.ub]) if isinstance(bounds, Bounds) else bounds
    try:
        low, high = np.array([(float(low), float(high)) for low, high in pairs]).T.copy()
    except TypeError, ValueError:
        raise ValueError(
            f"bounds must have a pair (low, high) for each coordinate, as [(-5, 5)] * 30 has, got "
            f"{bounds!r}."
        ) from None
    for j, ends in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
        if not 0 <= ends[1] - ends[0] < math.inf:
            raise ValueError(f"bounds[{j}] must be finite, and have the low end first, got {ends}.")
    if not (low < high).any():
        raise ValueError(f"bounds leave nothing to search: {bounds!r}.")
    return Box(low, high)


def _algorithm_of(method: str | Algorithm | type[Algorithm]) -> Algorithm:
    if not isinstance(method, str):
        return method() if isinstance(method, type) else method
    if method.lower() not in ALGORITHMS:
        known = ", ".join(ALGORITHMS)
        raise ValueError(f"Unknown method {method!r}. Choose from {known}, or pass an Algorithm.")
    return ALGORITHMS[method.lower()]()


def _stops(callback: Callable[[OptimizeResult], bool | None], result: OptimizeResult) -> bool:
    try:
        return bool(callback(result))
    except StopIteration:
        return True


class _Evaluator:
    """Calls the function, counts its points, and keeps the best.

    Attributes:
        searched: The box of the coordinates that are not fixed, which is all that the rules see.
        fun: The best value so far.
    """

    def __init__(self, f: Function, box: Box, vectorized: bool) -> None:
        self._f, self._box, self._vectorized = f, box, vectorized
        self._free = np.flatnonzero(box.width)
        self.searched = Box(box.low[self._free], box.high[self._free])
        self.fun, self._nfev = math.nan, 0
        self._best, self._score = self.searched.low, FAILURE

    def __call__(self, points: Array) -> list[Score]:
        losses = losses_at(self._f, self._whole(points), self._vectorized)
        scores = plain_scores(losses)
        if (lowest := min(scores)) < self._score:
            row = scores.index(lowest)
            self._best, self._score, self.fun = points[row].copy(), lowest, losses[row]
        self._nfev += len(scores)
        return scores

    def result(self, **more: Any) -> OptimizeResult:
        (x,) = self._whole(self._best[None])
        return OptimizeResult(x=x, fun=self.fun, nfev=self._nfev, **more)

    def _whole(self, points: Array) -> Array:
        """Return a copy with the fixed coordinates, which the function is free to change."""
        if len(self._free) == len(self._box.low):
            return points.copy()
        whole = np.tile(self._box.low, (len(points), 1))
        whole[:, self._free] = points
        return whole


def losses_at(f: Function, points: Array, vectorized: bool) -> list[float]:
    """Return a function's value at each point, or raise ``ValueError`` if one is no number."""
    returned = f(points) if vectorized else [f(points[row]) for row in range(len(points))]
    values = np.asarray(returned)
    if values.size == len(points) and values.dtype.kind in "biuf":
        return values.astype(float, copy=False).ravel().tolist()
    if not vectorized:
        odd = next((value for value in returned if not isinstance(value, float)), returned[0])
        raise ValueError(f"The function must return one number for a point, got {odd!r}.")
    raise ValueError(
        f"With vectorized=True, the function must return a number for each of the {len(points)} "
        f"rows of its argument, got {values.dtype} of shape {values.shape}. Reduce along axis=1."
    )
