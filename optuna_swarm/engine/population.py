"""An algorithm's population, carried through the cycles of a schedule one trial at a time."""

from __future__ import annotations

import copy

import numpy as np

from optuna_swarm.algorithms.base import UNEVALUATED, Algorithm, Array, Group
from optuna_swarm.engine.evaluation import Evaluation
from optuna_swarm.engine.schedule import Cycle, Schedule
from optuna_swarm.engine.space import Space
from optuna_swarm.guide.archive import Archive, Observation


class Population:
    """The state of a search after the results so far.

    Call :meth:`enter` for every trial number in turn, and then :meth:`observe` if it has a result.

    Attributes:
        algorithm: Holds the members. It is ready to propose whenever ``is_moving`` is true.
        archive: The results that the surrogate learns from, across all cycles.
        is_moving: False while a cycle is still evaluating its initial members.
    """

    _initial: Group
    _best: Group

    def __init__(self, algorithm: Algorithm, space: Space) -> None:
        self.algorithm = copy.deepcopy(algorithm)
        self.archive = Archive()
        self.is_moving = False
        self._space = space

    def enter(self, number: int, schedule: Schedule) -> None:
        """Begin any cycle or generation that starts at this trial."""
        cycle = schedule.cycle_of(number)
        assert cycle is not None
        if number == cycle.begin:
            self._begin_cycle(cycle, schedule)
        if number == cycle.first_move:
            self.algorithm.start(self._initial.copy(), cycle.iterations)
            self.is_moving = True
        iteration, slot = cycle.locate(number)
        if iteration and slot == 0:
            self.algorithm.advance()

    def observe(self, evaluation: Evaluation, schedule: Schedule) -> None:
        """Apply a result. A member keeps its coordinate for a parameter that was not used."""
        cycle = schedule.cycle_of(evaluation.number)
        if cycle is None or not evaluation.has_point:
            return
        score, (_, slot) = evaluation.score, cycle.locate(evaluation.number)
        point = self._space.encode(evaluation.values, evaluation.unrounded)
        if self.algorithm.guided:
            evaluated = self._space.encode(evaluation.values, {}) if evaluation.unrounded else point
            self.archive.add(
                Observation(score, evaluation.number, evaluated, evaluation.constraints)
            )
        if self.is_moving:
            point = np.where(np.isnan(point), self.algorithm.position(slot), point)
            self.algorithm.select(slot, point, score)
        else:
            member = slot if slot < len(self._initial) else self._initial.worst()
            point = np.where(np.isnan(point), self._initial.points[member], point)
            self._initial.put_if_better(member, point, score)
        self._best.put_if_better(0, point, score)

    def _begin_cycle(self, cycle: Cycle, schedule: Schedule) -> None:
        """Keep the best members of the last cycle, and leave the other places to random trials."""
        initial = Group(self._placeholders(cycle, schedule), [UNEVALUATED] * cycle.size)
        if cycle.begin == 0:
            self._best = initial.take([0])
        else:
            members = self.algorithm.members if self.is_moving else self._initial
            if not members.holds(self._best.points[0]):
                members.put(members.worst(), self._best.points[0], self._best.scores[0])
            newcomers = cycle.first_move - cycle.begin
            for place, kept in zip(range(newcomers, cycle.size), members.ranking(), strict=False):
                initial.put(place, members.points[kept], members.scores[kept])
        self._initial = initial
        self.is_moving = False

    def _placeholders(self, cycle: Cycle, schedule: Schedule) -> Array:
        """Return random points for the members whose first trial has no result yet."""
        columns = []
        for name, axis in self._space.axes.items():
            fractions = schedule.rng("stand-ins", cycle.begin, name).random(cycle.size)
            columns.append([axis.encode(axis.at(fraction)) for fraction in fractions])
        return np.hstack(columns, dtype=float)
