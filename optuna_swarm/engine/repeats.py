"""Avoiding repeats: the points that have been tried, and the search for an untried one nearby."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.engine.evaluation import FAILURE, Evaluation
from optuna_swarm.engine.ranges import DependentRanges
from optuna_swarm.engine.space import Axis, Space, Values

# A branch is the sorted names of the parameters that one path through the objective uses.
type _Branch = tuple[str, ...]
type _Point = tuple[float, ...]

# A trial that is this far behind and still lacks parameters is taken to belong to a dead worker.
_RACE_WINDOW = 256
# A branch is taken to belong to an earlier version of the objective if it has this many trials,
# and all came before the first trial of a branch with further parameters.
_ESTABLISHED = 8
_MOST_PENDING = 64
_NUDGES = 32
_LONGEST_SCAN = 200_000


@dataclass
class _BranchUse:
    """The numbers of the first and the last trial on a branch, and how many trials took it."""

    first: int
    last: int
    count: int = 0


class TriedPoints:
    """The points of finished and pending trials, whatever the order in which they finished.

    After any change, call :meth:`refresh` before you test ``values in tried``.

    Attributes:
        choice_counts: How many finished trials took each (parameter name, index of a choice).
    """

    def __init__(self) -> None:
        self.choice_counts: Counter[tuple[str, float]] = Counter()
        self._finished: dict[_Branch, set[_Point]] = defaultdict(set)
        self._pending: dict[int, tuple[_Branch, _Point]] = {}
        self._uses: dict[_Branch, _BranchUse] = {}
        self._ranges = DependentRanges()
        self._space = Space({})
        self._fixed: Values = {}
        self._branches: list[_Branch] = []
        self._pending_points: set[tuple[_Branch, _Point]] = set()
        self._is_exhausted = False

    @property
    def has_result(self) -> bool:
        """Whether some trial has used a parameter and has not failed."""
        return bool(self._uses)

    def set_pending(self, number: int, values: Values) -> None:
        self._pending[number] = _branch_and_point(values)

    def pending_near(self, number: int) -> list[Values]:
        """Return the values of other trials that are running, unless they are long overdue."""
        return [
            dict(zip(branch, point, strict=True))
            for other, (branch, point) in sorted(self._pending.items())
            if other != number and other > number - _RACE_WINDOW and branch in self._uses
        ][-_MOST_PENDING:]

    def add(self, evaluation: Evaluation, space: Space) -> None:
        number, values = evaluation.number, evaluation.values
        self._pending.pop(number, None)
        self._ranges.add(evaluation, space)
        self.choice_counts.update((name, values[name]) for name in space.choices if name in values)
        branch, point = _branch_and_point(values)
        self._finished[branch].add(point)
        # A failed trial may have stopped before it asked for all of its parameters.
        if branch and evaluation.score != FAILURE:
            use = self._uses.setdefault(branch, _BranchUse(number, number))
            use.first, use.last = min(use.first, number), max(use.last, number)
            use.count += 1

    def refresh(self, space: Space, fixed: Values) -> None:
        """Work out which branches the objective still takes, and which points are pending.

        The next trial will have the ``fixed`` values, whatever is proposed.
        """
        branches = [branch for branch in self._uses if not self._is_outdated(branch)]
        self._is_exhausted &= (space, branches, fixed) == (self._space, self._branches, self._fixed)
        self._space, self._branches, self._fixed = space, branches, fixed
        self._pending_points = set(self._pending.values())

    def __contains__(self, values: Values) -> bool:
        """Return whether a trial with these values would repeat a finished or a pending one."""
        values = self._ranges.as_evaluated(values, self._fixed, self._space)
        for branch in self._branches:
            point = _point_on(branch, values)
            if point in self._finished[branch] or (branch, point) in self._pending_points:
                return True
        return False

    def is_racing(self, number: int) -> bool:
        """Return whether an earlier trial may be about to store a point that is not seen yet."""
        return any(
            number - _RACE_WINDOW < other < number and branch not in self._uses
            for other, (branch, _) in self._pending.items()
        )

    def untried_near(self, values: Values, rng: np.random.Generator) -> Values:
        """Return the first untried point that a widening search finds, or else ``values``."""
        if self._is_exhausted:
            return values
        axes = self._space.axes | self._ranges.widest
        free = {name: axis for name, axis in axes.items() if name not in self._fixed}
        if not free:
            return values
        near = nudges([values[name] for name in free], [*free.values()], rng)
        nearby = (values | dict(zip(free, point, strict=True)) for point in near)
        for candidate in chain(nearby, _grid(values, free, rng)):
            if candidate not in self:
                return candidate
        self._is_exhausted = math.prod(float(axis.size) for axis in free.values()) <= _LONGEST_SCAN
        return values

    def _is_outdated(self, branch: _Branch) -> bool:
        use = self._uses[branch]
        return use.count >= _ESTABLISHED and any(
            later.first > use.last and set(branch) < set(other)
            for other, later in self._uses.items()
        )


def _branch_and_point(values: Values) -> tuple[_Branch, _Point]:
    branch = tuple(sorted(values))
    return branch, _point_on(branch, values)


def _point_on(branch: _Branch, values: Values) -> _Point:
    return tuple([values[name] for name in branch])


def nudges[Coordinates: (list[float], Array)](
    point: Coordinates, axes: Sequence[Axis], rng: np.random.Generator
) -> Iterator[Coordinates]:
    """Yield random neighbours, which lie ever further away and differ in ever more parameters."""
    for attempt in range(_NUDGES):
        nudged = point.copy()
        reach = 10 ** rng.uniform(-2.5, -0.5) * (1 + attempt / 4)
        for index in [int(rng.integers(len(axes))) for _ in range(1 + attempt // 4)]:
            nudged[index] = axes[index].near(point[index], reach, rng)
        yield nudged


def _grid(values: Values, axes: dict[str, Axis], rng: np.random.Generator) -> Iterator[Values]:
    """Yield every combination of the discrete parameters, from a random one onwards."""
    discrete = {name: axis for name, axis in axes.items() if axis.size < math.inf}
    size = math.prod(int(axis.size) for axis in discrete.values())
    offset = int(rng.integers(min(size, 2**62)))
    for cell in range(offset, offset + min(size, _LONGEST_SCAN)):
        candidate = dict(values)
        for name, axis in discrete.items():
            cell, index = divmod(cell, int(axis.size))
            candidate[name] = axis.nth(index)
        yield candidate
