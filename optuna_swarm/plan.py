"""Which generation and slot each trial number stands for.

The trial number is the only ticket that Optuna hands out exactly once, so deriving a trial's role
from it needs no lock and no waiting. A study is a series of cycles. Each opens with a generation
of random points and then runs the method's schedule from start to end.
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from optuna_swarm.algorithms.base import Algorithm

FORMAT_VERSION = 1
SMALLEST_POPULATION = 4
_FIRST_OPEN_CYCLE = 100
_GROWTH = 2
# A cycle with fewer generations than this has no trials to spare for newcomers.
_SHORTEST_RESTART = 5


@dataclass(frozen=True)
class Cycle:
    """Trials ``begin`` to ``first_move`` are random; those up to ``end`` follow the rules."""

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
        """A trial's iteration, which is 0 for the random points, and its slot."""
        if number < self.first_move:
            return 0, number - self.begin
        finished, slot = divmod(number - self.first_move, self.slots)
        return finished + 1, slot


@dataclass(frozen=True)
class Plan:
    """All that a sampler stores about a study. It has no cycles until a trial has a result."""

    seed: int
    n_trials: int | None
    population_size: int | None
    cycles: tuple[Cycle, ...] = ()

    def to_json(self) -> dict[str, Any]:
        cycles = [asdict(cycle) for cycle in self.cycles]
        return asdict(self) | {"cycles": cycles, "format_version": FORMAT_VERSION}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Plan:
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError("This study was written by a newer optuna-swarm. Upgrade to resume.")
        cycles = tuple(Cycle(**cycle) for cycle in stored["cycles"])
        return cls(stored["seed"], stored["n_trials"], stored["population_size"], cycles)

    @property
    def end(self) -> int:
        return self.cycles[-1].end if self.cycles else 0

    def cycle_of(self, number: int) -> Cycle | None:
        return next((cycle for cycle in self.cycles if number < cycle.end), None)

    def generation(self, number: int) -> int:
        cycle = self.cycle_of(number)
        return cycle.first_generation + cycle.locate(number)[0] if cycle else 0

    def suited_to(self, algorithm: Algorithm, number: int) -> Plan:
        """Apply settings that changed on resume, at trial ``number``."""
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

    def covering(self, number: int, algorithm: Algorithm, dimensions: int) -> Plan:
        """Add cycles until one holds trial ``number``."""
        plan = self
        while plan.end <= number:
            cycle = plan._next_cycle(number, algorithm, dimensions)
            plan = replace(plan, cycles=(*plan.cycles, cycle))
        return plan

    def size_for(self, algorithm: Algorithm, dimensions: int, length: int | None = None) -> int:
        if self.population_size:
            return self.population_size
        if algorithm.published:
            return algorithm.published_size
        length = length or self.n_trials or _FIRST_OPEN_CYCLE
        return max(SMALLEST_POPULATION, algorithm.default_size(dimensions, length))

    def hypercube_size(self, algorithm: Algorithm) -> int:
        """The first population of a Latin hypercube, needed before any parameter is known."""
        return self.size_for(algorithm, dimensions=10)

    def _next_cycle(self, number: int, algorithm: Algorithm, dimensions: int) -> Cycle:
        last = self.cycles[-1] if self.cycles else None
        # Trials from before the first cycle, whoever proposed them, are its random generation.
        now = last.end if last else number
        remaining = (self.n_trials or 0) - now
        length = remaining if remaining > 0 else self._open_length(algorithm, dimensions)
        if last is None:
            size = self.size_for(algorithm, dimensions, length)
            if algorithm.latin_hypercube:
                size = self.hypercube_size(algorithm)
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
        """The length of a cycle that no budget bounds."""
        longest = max((cycle.end - cycle.first_move for cycle in self.cycles), default=0)
        ten_generations = 10 * algorithm.slots(self.size_for(algorithm, dimensions))
        return max(_FIRST_OPEN_CYCLE, ten_generations, _GROWTH * longest)
