"""What a study's trials say about its search space: the parameters, and the points tried."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.results import values_of
from optuna_swarm.space import Space, Values

# The sorted names of the parameters that one path through the objective uses.
Branch = tuple[str, ...]
Key = tuple[Branch, tuple[float, ...]]

# A trial that is this far behind and still lacks parameters belongs to a dead worker.
_RACE_WINDOW = 256
# A branch this well established that ends where a longer one begins was an older objective.
_ESTABLISHED = 8


@dataclass
class _Span:
    first: int
    last: int
    count: int = 0


class Survey:
    """An incremental summary of the trials that does not depend on the order they finished in.

    Attributes:
        first_space: Each parameter as it was first seen. Replaced only when that changes.
        space: Each parameter as it was last seen.
        newest: The highest number among trials that have started.
        exhausted: Set by the caller once every point of the grid has been tried.
    """

    def __init__(self) -> None:
        self.first_space = self.space = Space({})
        self.newest = -1
        self.exhausted = False
        self.choice_counts: Counter[tuple[str, float]] = Counter()
        self._first: dict[str, tuple[int, BaseDistribution]] = {}
        self._last: dict[str, tuple[int, BaseDistribution]] = {}
        self._spans: dict[Branch, _Span] = {}
        self._branches: list[Branch] = []
        self._tried: dict[Branch, set[tuple[float, ...]]] = defaultdict(set)
        # Trial number -> how many parameters it had when last read, and its point.
        self._unfinished: dict[int, tuple[int, Key]] = {}
        self._running: set[Key] = set()
        self._last_read: FrozenTrial | None = None

    @property
    def has_result(self) -> bool:
        return bool(self._spans)

    def expects(self, number: int) -> bool:
        """Whether a trial with this number could still be running in the surveyed study."""
        return number >= self._n_read or number in self._unfinished

    def describes(self, trials: Sequence[FrozenTrial]) -> bool:
        """False once the study has been replaced or rolled back."""
        if (known := self._last_read) is None:
            return True
        return known.number < len(trials) and known.datetime_start in (
            None,
            trials[known.number].datetime_start,
        )

    @property
    def _n_read(self) -> int:
        return self._last_read.number + 1 if self._last_read else 0

    def update(self, trials: Sequence[FrozenTrial]) -> None:
        for number in [*self._unfinished, *range(self._n_read, len(trials))]:
            trial = trials[number]
            if trial.state != TrialState.WAITING:
                self.newest = max(self.newest, number)
            if trial.state.is_finished():
                self._unfinished.pop(number, None)
                self._record(trial)
            elif self._unfinished.get(number, (-1,))[0] != len(trial.params):
                self._unfinished[number] = len(trial.params), _key_of(values_of(trial))
        self._running = {key for _, key in self._unfinished.values()}
        self._last_read = trials[-1] if trials else None
        self.first_space = _refreshed(self.first_space, self._first)
        space, branches = _refreshed(self.space, self._last), self._live_branches()
        self.exhausted &= space is self.space and branches == self._branches
        self.space, self._branches = space, branches

    def is_tried(self, values: Values) -> bool:
        """Whether a trial with these values would repeat a finished or a running one."""
        for branch in self._branches:
            point = _point_on(branch, values)
            if point in self._tried[branch] or (branch, point) in self._running:
                return True
        return False

    def is_racing(self, number: int) -> bool:
        """Whether an earlier trial may be about to store a point that cannot be seen yet."""
        return any(
            number - _RACE_WINDOW < other < number and branch not in self._spans
            for other, (_, (branch, _)) in self._unfinished.items()
        )

    def _record(self, trial: FrozenTrial) -> None:
        number, values = trial.number, values_of(trial)
        for name in values:
            distribution = trial.distributions[name]
            if number <= self._first.get(name, (number,))[0]:
                self._first[name] = number, distribution
            if number >= self._last.get(name, (number,))[0]:
                self._last[name] = number, distribution
            if isinstance(distribution, CategoricalDistribution):
                self.choice_counts[name, values[name]] += 1
        branch, point = _key_of(values)
        self._tried[branch].add(point)
        # A failed trial may have stopped before it asked for all of its parameters.
        if branch and trial.state != TrialState.FAIL:
            span = self._spans.setdefault(branch, _Span(number, number))
            span.first, span.last = min(span.first, number), max(span.last, number)
            span.count += 1

    def _live_branches(self) -> list[Branch]:
        return [
            branch
            for branch, span in self._spans.items()
            if span.count < _ESTABLISHED
            or not any(
                later.first > span.last and set(branch) < set(other)
                for other, later in self._spans.items()
            )
        ]


def _refreshed(space: Space, seen: dict[str, tuple[int, BaseDistribution]]) -> Space:
    distributions = {name: distribution for name, (_, distribution) in seen.items()}
    return space if distributions == space.distributions else Space(distributions)


def _key_of(values: Values) -> Key:
    branch = tuple(sorted(values))
    return branch, _point_on(branch, values)


def _point_on(branch: Branch, values: Values) -> tuple[float, ...]:
    return tuple([values[name] for name in branch])
