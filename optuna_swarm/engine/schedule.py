"""The schedule of a search: the generation, slot and random numbers of each trial number.

No two trials have the same number, so workers that derive a trial's role from it need no lock and
never wait. A search is a series of cycles, or restarts. Each opens with a generation of random
points, and then runs the algorithm from its first iteration to its last.
"""

import math
import warnings
import zlib
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from optuna_swarm.algorithms.base import Algorithm

FORMAT_VERSION = 1
SMALLEST_POPULATION = 4
_FIRST_OPEN_CYCLE = 100
_GROWTH = 2
# A cycle with fewer generations than this has no trials to spare for new random members.
_SHORTEST_RESTART = 5


class SmallBudgetWarning(UserWarning):
    """The budget ends before the second generation does, so the search is nearly random.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("ignore", SmallBudgetWarning)
    """


def whole_number(name: str, value: int, smallest: int) -> int:
    """Return a budget, population size or seed as a plain integer, or raise ``ValueError``."""
    if not isinstance(value, Integral) or value < smallest:
        raise ValueError(f"{name} must be a whole number of at least {smallest}, got {value!r}.")
    return int(value)


def optional_whole_number(name: str, value: int | None, smallest: int) -> int | None:
    return None if value is None else whole_number(name, value, smallest)


class Shortfall(NamedTuple):
    """For a budget under two generations, the trials that the first takes, and that both take."""

    n_random: int
    n_needed: int


@dataclass(frozen=True)
class Cycle:
    """One run of the algorithm. The names of the fields are keys of the stored schedule.

    Attributes:
        begin: The number of the first trial. Trials are random from here up to ``first_move``.
        first_move: The number of the first trial that follows the update rules.
        end: The number of the first trial after the cycle.
        size: The number of members in the population.
        slots: The number of trials in a generation.
        first_generation: The number of the generation before the first moves.
    """

    begin: int
    first_move: int
    end: int
    size: int
    slots: int
    first_generation: int

    @property
    def iterations(self) -> int:
        return math.ceil((self.end - self.first_move) / self.slots)

    def locate(self, number: int) -> tuple[int, int]:
        """Return a trial's iteration, which is 0 for the random points, and its slot."""
        if number < self.first_move:
            return 0, number - self.begin
        finished, slot = divmod(number - self.first_move, self.slots)
        return finished + 1, slot


@dataclass(frozen=True)
class Schedule:
    """All that a search needs to resume, beside its trials.

    It has no cycles until a trial has a result. The fields' names are keys of the stored form.
    """

    seed: int
    n_trials: int | None = None
    population_size: int | None = None
    cycles: tuple[Cycle, ...] = ()

    def to_json(self) -> dict[str, Any]:
        cycles = [asdict(cycle) for cycle in self.cycles]
        return asdict(self) | {"cycles": cycles, "format_version": FORMAT_VERSION}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schedule:
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError("This study was written by a newer optuna-swarm. Upgrade to resume.")
        cycles = tuple(Cycle(**cycle) for cycle in stored["cycles"])
        return cls(stored["seed"], stored["n_trials"], stored["population_size"], cycles)

    def rng(self, *purpose: int | str) -> np.random.Generator:
        """Return a generator that depends on the seed and its purpose, and on no earlier draw."""
        # Strings go through CRC-32, because Python's hash of a string differs between processes.
        key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    @property
    def end(self) -> int:
        return self.cycles[-1].end if self.cycles else 0

    def cycle_of(self, number: int) -> Cycle | None:
        return next((cycle for cycle in self.cycles if number < cycle.end), None)

    def generation(self, number: int) -> int:
        cycle = self.cycle_of(number)
        return cycle.first_generation + cycle.locate(number)[0] if cycle else 0

    def suited_to(self, algorithm: Algorithm, number: int) -> Schedule:
        """Adjust the cycles to a population size or budget that changed before trial ``number``."""
        if not self.cycles:
            return self
        last = self.cycles[-1]
        if (self.population_size or last.size) != last.size or any(
            cycle.slots != algorithm.slots(cycle.size) for cycle in self.cycles
        ):
            return replace(self, cycles=())
        if self.n_trials and max(number, last.first_move) < self.n_trials < last.end:
            return replace(self, cycles=(*self.cycles[:-1], replace(last, end=self.n_trials)))
        return self

    def covering(self, number: int, algorithm: Algorithm, dimensions: int) -> Schedule:
        """Add cycles until one holds trial ``number``."""
        schedule = self
        while schedule.end <= number:
            cycle = schedule._next_cycle(number, algorithm, dimensions)
            schedule = replace(schedule, cycles=(*schedule.cycles, cycle))
        return schedule

    def size_for(self, algorithm: Algorithm, dimensions: int, length: int | None = None) -> int:
        """Return the population size for a cycle of ``length`` trials."""
        if self.population_size:
            return self.population_size
        if algorithm.published:
            return algorithm.published_size
        length = length or self.n_trials or _FIRST_OPEN_CYCLE
        return max(SMALLEST_POPULATION, algorithm.default_size(dimensions, length))

    def planned_size(self, algorithm: Algorithm) -> int:
        """Return the size of a first population that is drawn before any parameter is known."""
        return self.size_for(algorithm, dimensions=10)

    def shortfall(self, algorithm: Algorithm) -> Shortfall | None:
        size = self.planned_size(algorithm)
        needed = size + algorithm.slots(size)
        return Shortfall(size, needed) if self.n_trials and self.n_trials < needed else None

    def warn_of_small_budget(self, algorithm: Algorithm) -> None:
        if self.n_trials != 1 and (shortfall := self.shortfall(algorithm)):
            warnings.warn(
                f"A budget of {self.n_trials} trials is little more than random search: the "
                f"first {shortfall.n_random} are random, and two generations take "
                f"{shortfall.n_needed}. Raise n_trials, or lower population_size.",
                SmallBudgetWarning,
                stacklevel=1,
            )

    def _next_cycle(self, number: int, algorithm: Algorithm, dimensions: int) -> Cycle:
        last = self.cycles[-1] if self.cycles else None
        # Trials from before the first cycle, whoever proposed them, are its random generation.
        now = last.end if last else number
        remaining = (self.n_trials or 0) - now
        length = remaining if remaining > 0 else self._open_length(algorithm, dimensions)
        if last is None:
            size = self.size_for(algorithm, dimensions, length)
            if algorithm.plans_first_population:
                size = self.planned_size(algorithm)
            first_move = max(size, number)
            end = max(now + length, first_move)
            return Cycle(0, first_move, end, size, algorithm.slots(size), 0)
        size = self.size_for(algorithm, dimensions, length)
        if length < _SHORTEST_RESTART * algorithm.slots(size):
            size, newcomers = last.size, 0
        else:
            newcomers = size - min(size // 2, last.size)
        generation = last.first_generation + last.iterations + (newcomers > 0)
        return Cycle(now, now + newcomers, now + length, size, algorithm.slots(size), generation)

    def _open_length(self, algorithm: Algorithm, dimensions: int) -> int:
        """Return the length of the next cycle, where there is no budget or it has been used up."""
        longest = max((cycle.end - cycle.first_move for cycle in self.cycles), default=0)
        ten_generations = 10 * algorithm.slots(self.size_for(algorithm, dimensions))
        return max(_FIRST_OPEN_CYCLE, ten_generations, _GROWTH * longest)
