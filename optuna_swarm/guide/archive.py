"""The bounded set of results that the surrogate learns from."""

from __future__ import annotations

import bisect
import copy
import math
from collections.abc import Mapping
from typing import NamedTuple

from optuna_swarm.algorithms.base import Array, Score

_BEST = 100
_RECENT = 25
_RECENT_SETBACKS = 60
_LONGEST_SNAPSHOT = 25


class Observation(NamedTuple):
    """A trial as the surrogate sees it. ``point`` is NaN for a parameter that was not used."""

    score: Score
    number: int
    point: Array
    constraints: Mapping[str, float]


class Archive:
    """The best results and the latest ones, so that a trial's cost does not grow with the study.

    Attributes:
        snapshot: :meth:`measured` as it was when the hyperparameters were last due for a refit.
        setbacks: Recent trials that failed, or were pruned or infeasible while others were not.
    """

    def __init__(self) -> None:
        self._best: list[Observation] = []
        self._recent: list[Observation] = []
        self.setbacks: list[Observation] = []
        self._until_snapshot = 0
        self.snapshot: list[Observation] = []

    def __deepcopy__(self, memo: object) -> Archive:
        return copy.copy(self)  # The lists are replaced and never changed, so copies share them.

    def add(self, result: Observation) -> None:
        kind, *numbers = result.score
        leading_kind = self._best[0].score[0] if self._best else kind
        if not numbers or not math.isfinite(numbers[0]) or kind > leading_kind:
            self.setbacks = [*self.setbacks, result][-_RECENT_SETBACKS:]
            return
        if kind < leading_kind:
            # A better class of result has appeared, such as the first feasible trial. The earlier
            # results measure something else, such as the violation, so the archive starts anew.
            self.setbacks = [*self.setbacks, *self._recent][-_RECENT_SETBACKS:]
            self._best, self._recent, self._until_snapshot = [], [], 0
        place = bisect.bisect(self._best, result)
        self._best = [*self._best[:place], result, *self._best[place:]][:_BEST]
        self._recent = [*self._recent, result][-_RECENT:]
        self._until_snapshot -= 1
        if self._until_snapshot <= 0:
            self.snapshot = self.measured()
            self._until_snapshot = min(_LONGEST_SNAPSHOT, len(self.snapshot) // 5)

    def measured(self) -> list[Observation]:
        """Return the results whose ``score[1]`` are finite and comparable, from best to worst."""
        return self._best + sorted(r for r in self._recent if r[:2] > self._best[-1][:2])
