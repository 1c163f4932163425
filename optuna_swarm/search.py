"""An algorithm carried through the cycles of a plan, one trial number at a time."""

from __future__ import annotations

import copy

import numpy as np

from optuna_swarm.algorithms.base import UNEVALUATED, Algorithm, Array, Group, Score
from optuna_swarm.guide.archive import Archive
from optuna_swarm.plan import Cycle


class Search:
    """The state after the results so far.

    Attributes:
        algorithm: Ready to propose whenever ``moving`` is true.
        archive: What the surrogate learns from, across all cycles.
        moving: False while a cycle is still gathering its population.
    """

    _gathered: Group
    _best: Group

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = copy.deepcopy(algorithm)
        self.archive = Archive()
        self.moving = False

    def open_cycle(self, cycle: Cycle, stand_ins: Array) -> None:
        """Start gathering. ``stand_ins`` hold the places of members that have no result yet."""
        gathered = Group(stand_ins, [UNEVALUATED] * cycle.size)
        if cycle.begin == 0:
            self._best = gathered.take([0])
        else:
            members = self.algorithm.members if self.moving else self._gathered
            if not members.holds(self._best.points[0]):
                members.put(members.worst(), self._best.points[0], self._best.scores[0])
            newcomers = cycle.first_move - cycle.begin
            for place, kept in zip(range(newcomers, cycle.size), members.ranking(), strict=False):
                gathered.put(place, members.points[kept], members.scores[kept])
        self._gathered = gathered
        self.moving = False

    def enter(self, cycle: Cycle, number: int) -> None:
        """Do what is due before trial ``number``."""
        iteration, slot = cycle.locate(number)
        if number == cycle.first_move:
            self.algorithm.start(self._gathered.copy(), cycle.iterations)
            self.moving = True
        if iteration and slot == 0:
            self.algorithm.advance()

    def observe(self, slot: int, point: Array, score: Score) -> None:
        """Take in a result. Where ``point`` is NaN, the member keeps its coordinate."""
        if self.moving:
            point = np.where(np.isnan(point), self.algorithm.position(slot), point)
            self.algorithm.select(slot, point, score)
        else:
            member = slot if slot < len(self._gathered) else self._gathered.worst()
            point = np.where(np.isnan(point), self._gathered.points[member], point)
            self._gathered.put_if_better(member, point, score)
        self._best.put_if_better(0, point, score)
