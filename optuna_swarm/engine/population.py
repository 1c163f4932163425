"""An algorithm's population, carried through the cycles of a schedule one trial at a time."""

import copy

import numpy as np

from optuna_swarm.algorithms.base import UNEVALUATED, Algorithm, Group
from optuna_swarm.engine.escape import has_stalled
from optuna_swarm.engine.evaluation import Evaluation, pareto_score
from optuna_swarm.engine.schedule import Cycle, Schedule
from optuna_swarm.engine.space import Space
from optuna_swarm.guide.archive import Archive, Observation, stack_losses
from optuna_swarm.guide.pareto import Front, count_dominators


class Population:
    """The state of a search after the results so far.

    Call :meth:`enter` for every trial number in turn, and then :meth:`observe` if it has a result.

    Attributes:
        algorithm: Holds the members. It is ready to propose whenever ``is_moving`` is true.
        archive: The results that the surrogate learns from, across cycles until the search stalls.
        is_moving: False while random members are being evaluated, in a new cycle or after a stall.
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
        iteration, slot = cycle.locate(number)
        if iteration and slot == 0:
            self._begin_generation(number, cycle, schedule)
        if self.is_moving and (front := self.archive.front):
            self._follow(front, schedule.rng("leader", number))

    def observe(self, evaluation: Evaluation, schedule: Schedule) -> None:
        """Apply a result. A member keeps its coordinate for a parameter that was not used."""
        cycle = schedule.cycle_of(evaluation.number)
        if cycle is None or not evaluation.has_point:
            return
        score, (_, slot) = evaluation.score, cycle.locate(evaluation.number)
        point = self._space.encode(evaluation.values, evaluation.unrounded)
        if self.algorithm.guided or evaluation.trade_off:
            details = evaluation.constraints, evaluation.trade_off, evaluation.is_pruned
            self.archive.add(Observation(score, evaluation.number, point, *details))
        if evaluation.trade_off and (front := self.archive.front):
            (n_dominators,) = count_dominators(np.array([evaluation.trade_off]), front.losses)
            score = pareto_score(int(n_dominators), evaluation.number + 1)
        if self.is_moving:
            point = np.where(np.isnan(point), self.algorithm.position(slot), point)
            self.algorithm.carried = evaluation.carried
            self.algorithm.select(slot, point, score)
        else:
            member = slot if slot < len(self._initial) else self._initial.worst()
            point = np.where(np.isnan(point), self._initial.points[member], point)
            self._initial.put_if_better(member, point, score)
        self._best.put_if_better(0, point, score)

    def _begin_generation(self, number: int, cycle: Cycle, schedule: Schedule) -> None:
        remaining = cycle.iterations - cycle.locate(number)[0] + 1
        if not self.is_moving:
            self.algorithm.start(self._initial.copy(), remaining)
            self.is_moving = True
        elif has_stalled(self.archive, self._space, cycle.end - number):
            self._initial = self._placeholders(cycle, schedule)
            self._best, self.archive, self.is_moving = self._initial.take([0]), Archive(), False
            return
        if front := self.archive.front:
            self._regroup(front, number, schedule.rng("regroup", number))
        self.algorithm.advance()

    def _regroup(self, front: Front, number: int, rng: np.random.Generator) -> None:
        """Spread the members over the front: each becomes the best result along a random ray."""
        members, pool = self.algorithm.members, self.archive.best
        losses = stack_losses(pool)
        reach = front.reach(losses, front.rays(len(members), rng))
        counts = count_dominators(losses, front.losses)
        for member in rng.permutation(len(members))[: len(pool)]:
            place = reach[:, member].argmax()
            if counts[place]:
                continue  # While the front has few points, the other members keep exploring.
            reach[place] = -np.inf
            point = np.where(np.isnan(pool[place].point), members.points[member], pool[place].point)
            members.put(int(member), point, pareto_score(0, number + rng.random()))

    def _follow(self, front: Front, rng: np.random.Generator) -> None:
        """Give this trial a leader of its own, so that no part of the front draws all moves."""
        pool = self.archive.best
        point = pool[front.reach(stack_losses(pool), front.rays(1, rng)).argmax()].point
        self.algorithm.leader = np.where(np.isnan(point), self.algorithm.leader, point)

    def _begin_cycle(self, cycle: Cycle, schedule: Schedule) -> None:
        """Keep the best members of the last cycle, and leave the other places to random trials."""
        initial = self._placeholders(cycle, schedule)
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

    def _placeholders(self, cycle: Cycle, schedule: Schedule) -> Group:
        """Return random points for the members whose first trial has no result yet."""
        columns = []
        for name, axis in self._space.axes.items():
            fractions = schedule.rng("stand-ins", cycle.begin, name).random(cycle.size)
            columns.append([axis.encode(axis.at(fraction)) for fraction in fractions])
        return Group(np.hstack(columns, dtype=float), [UNEVALUATED] * cycle.size)
