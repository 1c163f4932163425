"""The hypervolume of trials with several objectives, for plots, early stopping and comparisons.

Arrays of losses have a row for each trial and a column for each objective. Lower is better.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from optuna_swarm.adapter.conversions import is_feasible, losses_of
from optuna_swarm.algorithms.draws import Array

# A derived reference point lies this share of the front's extent beyond it, so that its ends count.
_MARGIN = 0.1
# Penalties near the largest float are cut to this, so that their differences do not overflow.
_LARGEST = 1e300
# Outliers are taken to stretch an objective's range if it exceeds this many typical gaps.
_STRETCHED = 4


def loss_table(trials: Sequence[FrozenTrial], directions: Sequence[StudyDirection]) -> Array:
    """Return the trials' losses. A trial that is not complete, feasible and finite has infinity."""
    table = np.full((len(trials), len(directions)), np.inf)
    for place, trial in enumerate(trials):
        if is_feasible(trial):
            table[place] = losses_of(trial, directions)
    return np.where(finite_rows(table)[:, None], table.clip(-_LARGEST, _LARGEST), np.inf)


def finite_rows(losses: Array) -> NDArray[np.bool_]:
    """Return which rows can be part of a front."""
    return np.all(np.isfinite(losses), axis=1)


def is_on_front(losses: Array) -> NDArray[np.bool_]:
    """Return which rows are finite, and are dominated by no other."""
    import moocore

    chosen = finite_rows(losses)
    chosen[chosen.copy()] = moocore.is_nondominated(losses[chosen], keep_weakly=True)
    return chosen


def front_of(*losses: Array) -> Array:
    """Return the Pareto front of all the arrays together, sorted and without repeats."""
    rows = np.concatenate(losses)
    return np.unique(rows[is_on_front(rows)], axis=0)


def flipped(point: Sequence[float] | Array, directions: Sequence[StudyDirection]) -> Array:
    """Turn the objectives' values into losses, or losses into values."""
    return np.where([way == StudyDirection.MAXIMIZE for way in directions], -1.0, 1.0) * point


@dataclass(frozen=True, eq=False)
class Hypervolume:
    """Measures the volume that losses dominate, up to a reference point.

    Attributes:
        reference: The losses of the reference point.
        unit: The length that counts as 1 in each objective.
        ideal: The losses whose hypervolume is 1, if volumes are shares of a box.
    """

    reference: Array
    unit: Array
    ideal: Array | None = None

    @classmethod
    def up_to(cls, point: Sequence[float], directions: Sequence[StudyDirection]) -> Hypervolume:
        """Measure in the objectives' own units, up to a user's reference point."""
        if len(directions) == 1:
            raise ValueError("reference_point applies only to several objectives.")
        try:
            values = np.array(point, float)
        except TypeError, ValueError:
            values = np.empty(0)
        if values.shape != (len(directions),) or not np.isfinite(values).all():
            raise ValueError(
                f"reference_point must be {len(directions)} finite numbers, one for each "
                f"objective, got {point!r}."
            )
        return cls(flipped(values, directions), np.ones(len(values)))

    @classmethod
    def around(cls, searches: Sequence[Array]) -> Hypervolume:
        """Measure shares of a box around the searches' common front. Some row must be finite.

        The box also takes in the nearest point of each search, or the poor ones would tie at 0.
        """
        fronts = [front for front in map(front_of, searches) if len(front)]
        common, rows = front_of(*fronts), np.concatenate(searches)
        best, extent = common.min(axis=0), _extent(common, rows[finite_rows(rows)])
        with np.errstate(over="ignore"):
            nearest = [f[((f - best) / extent).max(axis=1).argmin()] - best for f in fronts]
        unit = np.max([extent, *nearest], axis=0) * (1 + _MARGIN)
        return cls(best + unit, unit, best)

    def of(self, losses: Array) -> float:
        """Return the hypervolume of all rows together."""
        return _volume(self._scaled(losses[self._is_inside(losses)]), np.zeros(len(self.unit)))

    def history(self, losses: Array) -> Array:
        """Return the hypervolume so far, after each row."""
        gains, places = np.zeros(len(losses)), np.flatnonzero(self._is_inside(losses))
        front = np.empty((len(self.unit), 0))
        for place, point in zip(places, self._scaled(losses[places])[:, :, None], strict=True):
            if not (front <= point).all(axis=0).any():
                gains[place] = _contribution(point, front)
                front = np.hstack([front.compress((front < point).any(axis=0), axis=1), point])
        # Equal fronts must tie exactly, in whatever order their contributions were rounded.
        sums, total = gains.cumsum(), self.of(front_of(losses))
        return np.where(sums == sums[-1:], total, sums.clip(max=total))

    def _is_inside(self, losses: Array) -> NDArray[np.bool_]:
        return np.all(losses < self.reference, axis=1)

    def _scaled(self, losses: Array) -> Array:
        return (losses - self.reference) / self.unit


def has_grown(earlier: Array, front: Array, tolerance: float) -> bool:
    """Return whether a front's hypervolume exceeds an earlier front's by more than ``tolerance``.

    The present front spans 0 to 1 in each objective, so trials that it has left behind do not set
    the scale. The reference point is at 2, so moving an end out by some length gains at least that.
    """
    if np.array_equal(earlier, front):
        return False
    if not tolerance:
        return True
    best, extent = front.min(axis=0), _extent(front, earlier)
    # A very poor trial stays on the front if it is the best in one objective. On the scale that
    # it sets, all other progress would vanish, so the bulk of the front is measured as well.
    bulk = np.minimum(extent, _STRETCHED * _typical_gaps(front, best, extent))
    units = [extent] if np.array_equal(bulk, extent) else [extent, bulk]
    measures = (Hypervolume(best + 2 * unit, unit) for unit in units)
    return any(measure.of(front) - measure.of(earlier) > tolerance for measure in measures)


def _extent(front: Array, others: Array) -> Array:
    """Return a front's range in each objective. Where it has none, other losses give the scale."""
    best, extent = front.min(axis=0), np.ptp(front, axis=0)
    return np.where(extent, extent, _typical_gaps(others, best, np.where(best, abs(best), 1)))


def _typical_gaps(losses: Array, best: Array, default: Array) -> Array:
    """Return, for each objective, the median distance from the best of the losses that lag it."""
    columns = (np.sort(gaps[gaps > 0]) for gaps in (losses - best).T)
    pairs = zip(columns, default, strict=True)
    return np.array([gaps[(len(gaps) - 1) // 2] if len(gaps) else other for gaps, other in pairs])


def _contribution(point: Array, front: Array) -> float:
    """Return the volume below 0 that only ``point`` dominates. Here each point is a column."""
    # A member that is worse in just one objective covers all that lies beyond it there. Few
    # members reach into the box that is left, which keeps large fronts quick.
    is_worse = front > point
    walls = front.compress(is_worse.sum(axis=0, dtype=np.uint8) == 1, axis=1)
    corner = np.where(walls > point, walls, 0).min(axis=1, initial=0)
    near = front.compress((front < corner[:, None]).all(axis=0), axis=1)
    return max(math.prod(corner - point[:, 0]) - _volume(np.maximum(near, point).T, corner), 0)


def _volume(points: Array, reference: Array) -> float:
    import moocore

    return float(moocore.hypervolume(points, ref=reference)) if len(points) else 0.0
