"""The ask-and-tell interface of the engine, which a sampler or a plain loop can drive."""

import copy
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from optuna_swarm.algorithms.base import Algorithm
from optuna_swarm.algorithms.draws import Array, Draws
from optuna_swarm.engine.candidates import Ranked, screened
from optuna_swarm.engine.escape import jumps
from optuna_swarm.engine.evaluation import Evaluation
from optuna_swarm.engine.population import Population
from optuna_swarm.engine.proposals import Proposal, propose_move, propose_random
from optuna_swarm.engine.repeats import TriedPoints
from optuna_swarm.engine.retries import retried_choices
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.engine.space import Space, Values

if TYPE_CHECKING:
    from optuna_swarm.guide.screen import Screen


class Optimizer:
    """Proposes a point for each trial number, and minimises.

    The state is defined as the finished trials applied in the order of their numbers, so it does
    not depend on the order in which they were told. A result that is told late rewinds the
    population to a checkpoint, and the later results are applied again.

    A loop needs only :meth:`ask` and :meth:`tell`. A driver that shares its search with other
    workers calls the steps of :meth:`ask` itself, so that it can store the schedule between them.

    Attributes:
        algorithm: The update rules, set to a variant. The population works on a copy.
        schedule: The generation and slot of each trial number.
        space: The parameters that are searched.

    Example:
        >>> from optuna_swarm.algorithms.base import with_variant
        >>> from optuna_swarm.algorithms.gwo import Wolves
        >>> from optuna_swarm.engine.evaluation import make_score
        >>> from optuna_swarm.engine.space import NumberAxis
        >>> algorithm, space = with_variant(Wolves(), "unbiased"), Space({"x": NumberAxis(-5, 5)})
        >>> optimizer = Optimizer(algorithm, Schedule(seed=0, n_trials=100), space)
        >>> for number in range(100):
        ...     values = optimizer.ask(number).values
        ...     optimizer.tell(Evaluation(number, values, make_score((values["x"] - 2) ** 2)))
        >>> round(values["x"])
        2
    """

    def __init__(self, algorithm: Algorithm, schedule: Schedule, space: Space) -> None:
        self.algorithm = algorithm
        self.schedule = schedule
        self.space = self._first_space = space
        self._tried = TriedPoints()
        self._evaluations: dict[int, Evaluation] = {}
        self._newest_started = -1
        self._reset_population()

    def ask(self, number: int) -> Proposal:
        """Start a trial and propose its point. Earlier trials need not have finished."""
        self.extend_schedule(number, self.schedule)
        self.set_pending(number, {})
        proposal = self.propose(number)
        self.set_pending(number, proposal.values)
        return proposal

    def tell(self, evaluation: Evaluation) -> None:
        """Take in a finished trial. Trials may be told in any order, and again without effect."""
        if evaluation.number in self._evaluations:
            return
        self._evaluations[evaluation.number] = evaluation
        self._newest_started = max(self._newest_started, evaluation.number)
        self._tried.add(evaluation, self.space)

    def set_pending(self, number: int, values: Values, *, has_started: bool = True) -> None:
        """Note the values that an unfinished trial has so far, so that they are not repeated."""
        self._tried.set_pending(number, values)
        if has_started:
            self._newest_started = max(self._newest_started, number)

    def set_space(self, space: Space, first_space: Space) -> None:
        """Search ``space`` from now on.

        ``first_space`` has the same parameters, each with the range that it first had. The
        population is built in that one, so that a new range does not change the past.
        """
        self.space = space
        if first_space is not self._first_space:
            self._first_space = first_space
            self._reset_population()

    def extend_schedule(self, number: int, schedule: Schedule) -> None:
        """Follow ``schedule``, with cycles added up to trial ``number`` once there is a result."""
        schedule = schedule.suited_to(self.algorithm, number)
        if self._tried.has_result:
            schedule = schedule.covering(number, self.algorithm, len(self.space.axes))
        if schedule.cycles[: len(self.schedule.cycles)] != self.schedule.cycles:
            self._reset_population()
        self.schedule = schedule

    def propose(self, number: int, fixed: Values | None = None) -> Proposal:
        """Propose the point of a trial that has started, from the results that are in.

        ``fixed`` has the values that the trial will take, whatever is proposed.
        """
        if not self.space.axes:
            return Proposal({})
        self._tried.refresh(self.space, fixed := fixed or {})
        cycle = self.schedule.cycle_of(number)
        if cycle and number >= cycle.first_move:
            self._catch_up()
            if self._population.is_moving:
                algorithm = self._population.algorithm
                # A trial that asks for its parameters late may meet another cycle's population.
                slot = cycle.locate(number)[1] % algorithm.slots(len(algorithm.members))
                screen = partial(self._screened, number, fixed)
                return propose_move(
                    number, slot, algorithm, self.schedule, self.space, self._tried, screen
                )
        return propose_random(number, self.algorithm, self.schedule, self.space, self._tried)

    def _reset_population(self) -> None:
        self._population = Population(self.algorithm, self._first_space)
        self._screen: Screen | None = None
        # The population has entered this trial, and has not yet observed its result.
        self._current = -1
        # For each trial that was passed over as unfinished, the population just before its result.
        self._checkpoints: dict[int, Population] = {}

    def _catch_up(self) -> None:
        """Apply the results before the newest trial that has started, and enter that trial."""
        if late := [number for number in self._checkpoints if number in self._evaluations]:
            self._current = min(late)
            self._population = self._checkpoints[self._current]
            self._checkpoints = {n: p for n, p in self._checkpoints.items() if n < self._current}
        while self._current < min(self._newest_started, self.schedule.end - 1):
            if self._current in self._evaluations:
                self._population.observe(self._evaluations[self._current], self.schedule)
            elif self._current >= 0:
                self._checkpoints[self._current] = copy.deepcopy(self._population)
            self._current += 1
            self._population.enter(self._current, self.schedule)

    def _screened(self, number: int, fixed: Values, candidates: Array, draws: Draws) -> Ranked:
        space, archive = self.space, self._population.archive
        if not archive.best:
            return Ranked(candidates, np.arange(len(candidates)))
        if self._screen is None:
            # The import is late because SciPy's optimisers take longer to load than Optuna.
            from optuna_swarm.guide.covariance import Layout
            from optuna_swarm.guide.screen import Screen

            first = self._first_space
            self._screen = Screen(Layout(first.box, first.is_choice, first.steps, first.owners))
        running = [space.encode(values, {}) for values in self._tried.pending_near(number)]
        pending = np.reshape(running, (-1, candidates.shape[1]))
        progress = self._population.algorithm.progress
        fixed = retried_choices(archive, number, self._first_space, fixed) | fixed
        with self._screen.surrogate(archive, pending, progress, draws.rng) as surrogate:
            # An idle parameter is drawn at random, so that it gains no favourite value by chance.
            drawn = {
                name: axis.at(draws.rng.random())
                for name, axis in space.axes.items()
                if surrogate.is_idle[space.columns[name].start]
            }
            settled = space.encode(drawn | fixed, {})
            if (jumped := jumps(archive, is_free := np.isnan(settled), draws, space)) is None:
                return screened(candidates, surrogate, draws, space, settled)
            jumped = np.where(is_free, jumped, settled)
            return Ranked(jumped[surrogate(jumped)[1].argsort(kind="stable")], None)
