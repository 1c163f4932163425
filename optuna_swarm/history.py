"""The state of a search, rebuilt from a study's trials.

The state is defined as the finished trials applied in the order of their numbers. It therefore
depends on the study alone, and not on when this process happened to look at it. Caching only
saves work: a result that arrives late rewinds to a checkpoint and replays what followed.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from optuna_swarm.algorithms.base import Algorithm, Array
from optuna_swarm.guide.archive import Result
from optuna_swarm.plan import Cycle, Plan
from optuna_swarm.randomness import stream
from optuna_swarm.results import score_of, unrounded_of, values_of
from optuna_swarm.search import Search
from optuna_swarm.space import Space

if TYPE_CHECKING:
    from optuna_swarm.guide.screen import Screen


class History:
    """A search that follows one study, for as long as its parameters and plan stay the same."""

    def __init__(self, algorithm: Algorithm, space: Space, direction: StudyDirection) -> None:
        self.search = Search(algorithm)
        self._space = space
        self._direction = direction
        # The search has entered this trial, and has not yet looked at its result.
        self._current = -1
        self._checkpoints: dict[int, Search] = {}

    def follow(self, trials: Sequence[FrozenTrial], plan: Plan, newest: int) -> None:
        """Apply the results below trial ``newest`` and enter that trial."""
        late = [number for number in self._checkpoints if trials[number].state.is_finished()]
        if late:
            self._current = min(late)
            self.search = self._checkpoints[self._current]
            self._checkpoints = {n: s for n, s in self._checkpoints.items() if n < self._current}
        while self._current < newest and (cycle := plan.cycle_of(self._current + 1)):
            if self._current >= 0:
                trial = trials[self._current]
                if trial.state.is_finished():
                    self._apply(trial, plan)
                else:
                    self._checkpoints[self._current] = copy.deepcopy(self.search)
            self._current += 1
            if self._current == cycle.begin:
                self.search.open_cycle(cycle, self._stand_ins(cycle, plan.seed))
            self.search.enter(cycle, self._current)

    def ranking(self, candidates: Array) -> NDArray[np.intp]:
        """Candidates from most to least promising, by the results applied so far."""
        return self._screen.ranking(candidates, self.search.archive)

    @cached_property
    def _screen(self) -> Screen:
        # Imported late, since SciPy's optimisers take longer to load than all of Optuna.
        from optuna_swarm.guide.screen import Screen

        return Screen(self._space)

    def _apply(self, trial: FrozenTrial, plan: Plan) -> None:
        if trial.params and (cycle := plan.cycle_of(trial.number)):
            values, score = values_of(trial), score_of(trial, self._direction)
            unrounded = unrounded_of(trial)
            point = self._space.encode(values, unrounded)
            if self.search.algorithm.guided:
                evaluated = self._space.encode(values, {}) if unrounded else point
                self.search.archive.add(Result(score, trial.number, evaluated, trial.constraints))
            self.search.observe(cycle.locate(trial.number)[1], point, score)

    def _stand_ins(self, cycle: Cycle, seed: int) -> Array:
        columns = []
        for name, axis in self._space.axes.items():
            fractions = stream(seed, "stand-ins", cycle.begin, name).random(cycle.size)
            columns.append([axis.encode(axis.at(fraction)) for fraction in fractions])
        return np.hstack(columns, dtype=float)
