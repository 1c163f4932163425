"""The bounded set of results that the surrogate learns from, and that holds the Pareto front."""

import bisect
import copy
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from optuna_swarm.algorithms.base import Score
from optuna_swarm.algorithms.draws import Array
from optuna_swarm.guide.pareto import Front

_BEST = 100
_RECENT = 25
_RECENT_SETBACKS = 60
_LONGEST_SNAPSHOT = 25
# An improvement counts as a gain if it exceeds this share of the distance from the best loss to
# the upper quartile of the best results.
_GAIN = 1e-4


class Observation(NamedTuple):
    """A trial as the surrogate sees it.

    Attributes:
        point: NaN for a parameter that was not used.
        trade_off: The losses of a feasible trial with several objectives.
        is_pruned: Whether it was cut short, perhaps before it had set its constraints.
    """

    score: Score
    number: int
    point: Array
    constraints: Mapping[str, float]
    trade_off: tuple[float, ...] = ()
    is_pruned: bool = False

    @property
    def has_failed(self) -> bool:
        return len(self.score) == 1

    def lacks(self, constraint: str) -> bool:
        """Return whether the trial ran to its end without this constraint, and so satisfies it."""
        return not (constraint in self.constraints or self.is_pruned or self.has_failed)


def stack_points(results: list[Observation]) -> Array:
    return np.array([result.point for result in results])


def stack_losses(results: list[Observation]) -> Array:
    """Return what is minimised, with a column for each objective or one for the violation."""
    return np.array([result.trade_off or result.score[1:2] for result in results])


class Archive:
    """The best results and the latest ones, so that a trial's cost does not grow with the study.

    Attributes:
        best: From best to worst; with several objectives, by how many others dominate each.
        front: The front of ``best``, once there is a feasible trial with several objectives.
        snapshot: :meth:`measured` as it was when the hyperparameters were last due for a refit.
        setbacks: Recent trials that failed, or were pruned or infeasible while others were not.
        since_gain: With one loss, the number of results since it last fell noticeably.
    """

    def __init__(self) -> None:
        self.best: list[Observation] = []
        self.front: Front | None = None
        self._recent: list[Observation] = []
        self.setbacks: list[Observation] = []
        self._until_snapshot = 0
        self.snapshot: list[Observation] = []
        self.since_gain = 0
        self._to_beat = math.inf

    def __deepcopy__(self, memo: object) -> Archive:
        return copy.copy(self)  # The lists are replaced and never changed, so copies share them.

    def add(self, result: Observation) -> None:
        kind, *numbers = result.score
        leading_kind = self.best[0].score[0] if self.best else kind
        if not numbers or not math.isfinite(numbers[0]) or kind > leading_kind:
            self.setbacks = [*self.setbacks, result][-_RECENT_SETBACKS:]
            return
        if kind < leading_kind:
            # A better class of result has appeared, such as the first feasible trial. The earlier
            # results measure something else, such as the violation, so the archive starts anew.
            self.setbacks = [*self.setbacks, *self._recent][-_RECENT_SETBACKS:]
            self.best, self._recent, self._until_snapshot, self._to_beat = [], [], 0, math.inf
        (self._admit_by_dominance if result.trade_off else self._admit_by_score)(result)
        self._recent = [*self._recent, result][-_RECENT:]
        self._until_snapshot -= 1
        if self._until_snapshot <= 0:
            self.snapshot = self.measured()
            self._until_snapshot = min(_LONGEST_SNAPSHOT, len(self.snapshot) // 5)

    def measured(self) -> list[Observation]:
        """Return the results whose losses are finite and comparable, the best first."""
        kept = {result.number for result in self.best}
        return self.best + sorted(r for r in self._recent if r.number not in kept)

    def _admit_by_score(self, result: Observation) -> None:
        place = bisect.bisect(self.best, result)
        self.best = [*self.best[:place], result, *self.best[place:]][:_BEST]
        self.since_gain += 1
        if (loss := result.score[1]) < self._to_beat:
            usual = self.best[3 * len(self.best) // 4].score[1]
            self._to_beat, self.since_gain = loss - (_GAIN * usual - _GAIN * loss), 0

    def _admit_by_dominance(self, result: Observation) -> None:
        pool, self.since_gain = [result, *self.best], 0
        self.front = front = Front(stack_losses(pool))
        self.best = [pool[place] for place in front.dominators.argsort(kind="stable")]
        if len(pool) > _BEST:
            del self.best[-1 if front.dominators.any() else front.most_crowded()]
