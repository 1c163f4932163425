"""One sampler's view of one study: its plan, its survey and its search, kept up to date."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, replace

from optuna import Study

from optuna_swarm import _optuna
from optuna_swarm.algorithms.base import Algorithm
from optuna_swarm.history import History
from optuna_swarm.plan import Plan
from optuna_swarm.proposals import Proposal, propose_move, propose_random, random_value
from optuna_swarm.space import Axis, NumberAxis, Space, Values
from optuna_swarm.survey import Survey


@dataclass(frozen=True)
class Settings:
    """A sampler's arguments. Those left as ``None`` are taken from the study."""

    algorithm: Algorithm
    variant: str
    n_trials: int | None
    population_size: int | None
    seed: int | None

    @property
    def plan_key(self) -> str:
        return f"optuna_swarm:{type(self.algorithm).__name__}:{self.variant}"

    def applied_to(self, stored: Plan | None) -> Plan:
        plan = stored or Plan(secrets.randbits(32), None, None)
        return replace(
            plan,
            seed=plan.seed if self.seed is None else self.seed,
            n_trials=self.n_trials or plan.n_trials,
            population_size=self.population_size or plan.population_size,
        )


class Tracker:
    """A cache: everything in it can be rebuilt from the study."""

    def __init__(self, settings: Settings, study: Study, number: int) -> None:
        self._settings = settings
        self._forget(study, number)

    def _forget(self, study: Study, number: int) -> None:
        self.survey = Survey()
        self._history: History | None = None
        self._read_for: int | None = None
        self._proposed: dict[int, tuple[Values, Space]] = {}
        self.plan = self._settle_plan(study, number)

    def open_trial(self, study: Study, number: int) -> int:
        """Make sure that the plan covers a new trial, and return its generation."""
        if not self.survey.expects(number):
            self._forget(study, number)
        cycle = self.plan.cycle_of(number)
        # Workers that open a cycle together may each store a plan; all follow the last one.
        if cycle is None or number < cycle.first_move + cycle.slots:
            if cycle is None:
                self._read_trials(study, number)
            plan = self._settle_plan(study, number)
            if plan.cycles[: len(self.plan.cycles)] != self.plan.cycles:
                self._history = None
            self.plan = plan
        self._read_for = None
        return self.plan.generation(number)

    def refresh(self, study: Study, number: int) -> None:
        """Catch up with the study, once for each trial."""
        if self._read_for != number:
            self._read_trials(study, number)
            self._read_for = number

    def propose(self, study: Study, number: int) -> Proposal:
        self.refresh(study, number)
        self._read_for = None
        proposal = self._propose(study, number)
        self._proposed[number] = proposal.values, self.survey.space
        for finished in [n for n in self._proposed if not self.survey.expects(n)]:
            del self._proposed[finished]
        return proposal

    def single_value(self, number: int, name: str, axis: Axis) -> float:
        """The proposed place within the parameter's new range; a random one if there is none."""
        if number in self._proposed:
            values, space = self._proposed[number]
            if isinstance(known := space.axes.get(name), NumberAxis):
                return axis.at(known.fraction(values[name]))
        return random_value(axis, name, number, self.plan, self._settings.algorithm)

    def _propose(self, study: Study, number: int) -> Proposal:
        algorithm, plan, survey = self._settings.algorithm, self.plan, self.survey
        if not survey.space.axes:
            return Proposal({})
        cycle = plan.cycle_of(number)
        if cycle and number >= cycle.first_move:
            if self._history is None:
                self._history = History(algorithm, survey.first_space, study.direction)
            self._history.follow(self._trials, plan, survey.newest)
            if self._history.search.moving:
                algorithm = self._history.search.algorithm
                # A trial that asks for its parameters late may meet another cycle's population.
                slot = cycle.locate(number)[1] % algorithm.slots(len(algorithm.members))
                return propose_move(number, slot, plan, self._history, survey)
        return propose_random(number, plan, algorithm, survey)

    def _read_trials(self, study: Study, number: int) -> None:
        self._trials = _optuna.all_trials(study)
        if not self.survey.describes(self._trials):
            self._forget(study, number)
        first_space = self.survey.first_space
        self.survey.update(self._trials)
        if self.survey.first_space is not first_space:
            self._history = None

    def _settle_plan(self, study: Study, number: int) -> Plan:
        settings = self._settings
        record = _optuna.get_study_attr(study, settings.plan_key)
        stored = Plan.from_json(record) if record else None
        plan = settings.applied_to(stored).suited_to(settings.algorithm, number)
        if self.survey.has_result:
            plan = plan.covering(number, settings.algorithm, len(self.survey.space.axes))
        if plan != stored:
            _optuna.set_study_attr(study, settings.plan_key, plan.to_json())
        return plan
