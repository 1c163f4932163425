"""A search over a box of floats that runs a generation at a time, with no record of its trials.

Without a guide, the rules move whole stages of a generation as arrays. The guide judges one trial
at a time, so a guided search goes through the :class:`Optimizer` that the samplers use.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.base import Algorithm, Group, Move, Score, overrides
from optuna_swarm.algorithms.draws import Array, Box, Draws, as_rows
from optuna_swarm.engine.candidates import clipped, shaped
from optuna_swarm.engine.evaluation import FAILURE, Evaluation
from optuna_swarm.engine.optimizer import Optimizer
from optuna_swarm.engine.proposals import first_shares
from optuna_swarm.engine.repeats import nudges
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.engine.space import NumberAxis, Space

# A function from points, one in each row, to their scores.
type Evaluate = Callable[[Array], list[Score]]
# The slots of a stage that have one move, and their rows among the stage's points.
type _Role = tuple[Move, NDArray[np.intp], NDArray[np.intp]]

# After this many points the record of tried ones starts anew, so that its memory is bounded.
_MOST_REMEMBERED = 2**20
# Each generation has this many numbers of a shared stream. NumPy's `jumped` takes the same step,
# since streams that lie a power of two apart are correlated.
_STREAM_LENGTH = 0x9E3779B97F4A7C15F39CC0605CEDC835


def generations(
    algorithm: Algorithm, box: Box, schedule: Schedule, evaluate: Evaluate, *, in_batches: bool
) -> Iterator[None]:
    """Spend the schedule's budget, and yield after each generation.

    With ``in_batches``, no point waits for the result of another of its stage.
    """
    bounds = enumerate(zip(box.low.tolist(), box.high.tolist(), strict=True))
    # A space sorts its names, so they are padded to keep the order of the coordinates.
    space = Space({f"x{j:0{len(str(len(box.low)))}}": NumberAxis(*ends) for j, ends in bounds})
    if algorithm.guided:
        return _guided(Optimizer(algorithm, schedule, space), evaluate, in_batches)
    return _Unguided(algorithm, space, schedule, evaluate).run(in_batches)


def _guided(optimizer: Optimizer, evaluate: Evaluate, in_batches: bool) -> Iterator[None]:
    budget, space, asked = optimizer.schedule.n_trials or 0, optimizer.space, {}
    size = optimizer.schedule.size_for(optimizer.algorithm, len(space.axes))
    for number in range(budget):
        asked[number], schedule = optimizer.ask(number), optimizer.schedule
        is_last = schedule.generation(number) != schedule.generation(number + 1)
        is_last |= number + 1 == budget or not (schedule.cycles or (number + 1) % size)
        if is_last or not in_batches:
            scores = evaluate(np.array([space.encode(p.values, {}) for p in asked.values()]))
            for (told, proposal), score in zip(asked.items(), scores, strict=True):
                optimizer.tell(Evaluation(told, proposal.values, score, carried=proposal.carried))
            asked.clear()
        if is_last:
            yield


class _Unguided:
    """One cycle of the published or the unbiased variant."""

    def __init__(
        self, algorithm: Algorithm, space: Space, schedule: Schedule, evaluate: Evaluate
    ) -> None:
        self._algorithm, self._space, self._schedule = algorithm, space, schedule
        self._evaluate = evaluate
        self._rng = schedule.rng("moves")
        self._shared = _SharedStreams(schedule)
        self._takes_arrays = not overrides(algorithm, "propose")
        self._has_roles = overrides(algorithm, "move_for")
        self._tried: set[int] = set()
        self._known_roles: dict[range, tuple[list[Move], list[_Role]]] = {}
        self._row_type = np.dtype(f"V{space.box.low.nbytes}")
        self._axes, self._limits = [*space.axes.values()], space.box
        if not algorithm.published:
            ends = [(axis.inside(axis.low), axis.inside(axis.high)) for axis in self._axes]
            self._limits = Box(*np.transpose(ends).copy())

    def run(self, in_batches: bool) -> Iterator[None]:
        algorithm, schedule, box = self._algorithm, self._schedule, self._space.box
        left, dimensions = schedule.n_trials or 0, len(box.low)
        # A sampler lays out its cycle when the first trial has shown it the parameters.
        cycle = schedule.covering(1, algorithm, dimensions).cycles[0]
        scores = [FAILURE]
        while min(scores) == FAILURE and left:  # As in a study, there is no move without a result.
            shares = first_shares(algorithm, (cycle.size, dimensions), schedule, left)[:left]
            points = self._limits.clip(box.low + shares * box.width)
            self._remember(points)
            scores = self._evaluate(points)
            left -= len(points)
            yield
        if left:
            algorithm.start(Group(points, scores), math.ceil(left / cycle.slots))
        for generation, remaining in enumerate(range(left, 0, -cycle.slots)):
            algorithm.advance()
            self._shared.generation = generation
            is_in_turn = not self._takes_arrays or (algorithm.published and algorithm.moves_in_turn)
            stages = _stages(algorithm, cycle.slots, is_in_turn and not in_batches)
            if remaining < cycle.slots:
                stages = [range(s.start, min(s.stop, remaining), s.step) for s in stages]
            for slots in filter(None, stages):
                self._run_stage(slots)
            yield

    def _run_stage(self, slots: range) -> None:
        """Move a stage's slots, evaluate their points, and let the algorithm select."""
        algorithm = self._algorithm
        points, carried = self._moved(slots)
        if not algorithm.published:
            for row in self._remember(points):
                points[row] = self._untried_near(points[row])
        select, scores = algorithm.select, self._evaluate(points)
        for row, slot in enumerate(slots):
            if carried:
                algorithm.carried = carried.get(row, {})
            select(slot, points[row], scores[row])
        if carried:
            algorithm.carried = {}

    def _moved(self, slots: range) -> tuple[Array, dict[int, dict[str, Any]]]:
        """Return a point for each slot, and by row whatever is carried to its selection."""
        algorithm, box = self._algorithm, self._space.box
        carried: dict[int, dict[str, Any]] = {}
        points = np.empty((len(slots), len(box.low)))
        if self._takes_arrays and len(slots) > 1:
            for move, indices, rows in self._roles(slots):
                draws = Draws(box, len(rows), self._rng, self._shared, {})
                moved = algorithm.confine(as_rows(move(indices, draws), draws), box)
                points[rows if len(rows) < len(slots) else ...] = shaped(moved, draws, algorithm)
                if draws.carried:
                    carried |= {row: draws.carried_by(at) for at, row in enumerate(rows.tolist())}
        else:
            for row, slot in enumerate(slots):
                draws = Draws(box, 1, self._rng, self._shared, {})
                moved = as_rows(algorithm.propose(slot, draws), draws)
                points[row] = shaped(moved, draws, algorithm)
                if draws.carried:
                    carried[row] = draws.carried_by(0)
        return clipped(points, self._limits, algorithm), carried

    def _roles(self, slots: range) -> list[_Role]:
        """Group the slots by their move. Most generations have the groups of the one before."""
        if slots in self._known_roles and not self._has_roles:
            return self._known_roles[slots][1]
        moves = list(map(self._algorithm.move_for, slots))
        known_moves, roles = self._known_roles.get(slots, ([], []))
        if moves != known_moves:
            groups: dict[Move, list[int]] = {}
            for row, move in enumerate(moves):
                groups.setdefault(move, []).append(row)
            arrays = ((move, np.array(rows)) for move, rows in groups.items())
            roles = [(move, slots.start + slots.step * rows, rows) for move, rows in arrays]
            self._known_roles[slots] = moves, roles
        return roles

    def _remember(self, points: Array) -> list[int]:
        """Note the points as tried, and return the rows that have been tried before."""
        tried, repeats = self._tried, []
        if len(tried) > _MOST_REMEMBERED:
            tried.clear()
        for row, key in enumerate(map(hash, points.view(self._row_type).ravel().tolist())):
            if key in tried:
                repeats.append(row)
            tried.add(key)
        return repeats

    def _untried_near(self, point: Array) -> Array:
        for nudged in nudges(point, self._axes, self._rng):
            if (key := hash(nudged.tobytes())) not in self._tried:
                self._tried.add(key)
                return nudged
        return point


class _SharedStreams:
    """Gives :attr:`Draws.shared` its generators, several times faster than seeding them anew."""

    def __init__(self, schedule: Schedule) -> None:
        self.generation = 0
        self._schedule = schedule
        self._streams: dict[int, tuple[np.random.Generator, Any]] = {}

    def __call__(self, key: int) -> np.random.Generator:
        if key not in self._streams:
            self._streams[key] = (rng := self._schedule.rng("shared", key)), rng.bit_generator.state
        rng, first_state = self._streams[key]
        rng.bit_generator.state = first_state
        cast(np.random.PCG64, rng.bit_generator).advance(self.generation * _STREAM_LENGTH)
        return rng


def _stages(algorithm: Algorithm, n_slots: int, is_in_turn: bool) -> Sequence[range]:
    # A subclass may have added slots without splitting its generation anew.
    if is_in_turn or sum(map(len, stages := algorithm.split_generation())) != n_slots:
        return [range(slot, slot + 1) for slot in range(n_slots)]
    return stages
